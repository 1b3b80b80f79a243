"""Unfinished enrollments with their utterances, and the consents that they begin with.

An enrollment at the desk stays in the state "desk" until it is saved. One by link goes from "invited" to
"claimed" when its link is used, and to "submitted" when it awaits reception. None affects the roster.
"""

import secrets
import sqlite3
import time
from collections.abc import Collection
from pathlib import Path
from typing import Literal, NamedTuple

from voxlatch.errors import VoxlatchError
from voxlatch_trainer.admin.audit import get_actor, insert_entry
from voxlatch_trainer.admin.console_store import open_store
from voxlatch_trainer.console.store.tokens import LINK_LIFETIME_S, generate_token, hash_token

CONFIRMATION_LIFETIME_S = 7 * 24 * 3600
SELF_ACTOR = "the person, through their link"
_SELECT = "SELECT id, member_id, state, expires_s, has_passed_trial FROM enrollments WHERE expires_s > ?"


class Enrollment(NamedTuple):
    id: str
    member_id: str
    state: Literal["desk", "invited", "claimed", "submitted"]
    expires_s: float
    has_passed_trial: bool


class Consent(NamedTuple):
    time_s: float
    actor: str


def list_enrollments(roster_directory: Path) -> dict[str, Enrollment]:
    """Return the enrollments that have not expired, by member id."""
    with open_store(roster_directory) as connection:
        return {row[1]: Enrollment(*row) for row in connection.execute(_SELECT, [time.time()])}


def find_enrollment(roster_directory: Path, enrollment_id: str) -> Enrollment | None:
    with open_store(roster_directory) as connection:
        return _find_by_column(connection, "id", enrollment_id)


def find_link(roster_directory: Path, token: str) -> Enrollment | None:
    with open_store(roster_directory) as connection:
        return _find_by_column(connection, "token_hash", hash_token(token))


def start_at_desk(roster_directory: Path, member_id: str, consent_text: str) -> str:
    """Replace any enrollment of `member_id`, store that they accepted `consent_text`, and return the id."""
    with open_store(roster_directory, write=True) as connection:
        _insert_consent(connection, member_id, consent_text, get_actor())
        insert_entry(connection, "recorded their consent, and began an enrollment", member_id)
        return _replace_enrollment(connection, member_id, "desk", None)


def create_link(roster_directory: Path, member_id: str) -> str:
    """Replace any enrollment of `member_id`, and return the token of a one-time link."""
    token = generate_token()
    with open_store(roster_directory, write=True) as connection:
        _replace_enrollment(connection, member_id, "invited", hash_token(token))
        insert_entry(connection, "made an enrollment link", member_id)
    return token


def claim_link(roster_directory: Path, token: str, consent_text: str) -> Enrollment | None:
    """Use up `token` and store the consent. Of any number of concurrent calls, all but one return None."""
    with open_store(roster_directory, write=True) as connection:
        if enrollment := _find_by_column(connection, "token_hash", hash_token(token)):
            query = "UPDATE enrollments SET state = 'claimed', token_hash = NULL WHERE id = ?"
            connection.execute(query, [enrollment.id])
            _insert_consent(connection, enrollment.member_id, consent_text, SELF_ACTOR)
            insert_entry(connection, "accepted the consent text", enrollment.member_id, SELF_ACTOR)
        return enrollment


def list_utterances(roster_directory: Path, enrollment_id: str, text: str) -> set[int]:
    """Return the numbers of the stored utterances of `text`."""
    query = "SELECT number FROM utterances WHERE enrollment_id = ? AND text = ?"
    with open_store(roster_directory) as connection:
        return {number for (number,) in connection.execute(query, [enrollment_id, text])}


def read_utterances(roster_directory: Path, enrollment_id: str, text: str) -> dict[int, bytes]:
    """Return the 16-bit PCM of each stored utterance of `text`, by number."""
    query = "SELECT number, pcm FROM utterances WHERE enrollment_id = ? AND text = ?"
    with open_store(roster_directory) as connection:
        return dict(connection.execute(query, [enrollment_id, text]))


def write_utterances(
    roster_directory: Path, enrollment_id: str, text: str, pcm_by_number: dict[int, bytes]
) -> None:
    """Replace all utterances of `text`. What reception has been asked to confirm cannot change."""
    with open_store(roster_directory, write=True) as connection:
        _check_state(connection, enrollment_id, ("desk", "claimed"))
        connection.execute(
            "DELETE FROM utterances WHERE enrollment_id = ? AND text = ?", [enrollment_id, text]
        )
        rows = [(enrollment_id, text, number, pcm) for number, pcm in pcm_by_number.items()]
        connection.executemany("INSERT INTO utterances VALUES (?, ?, ?, ?)", rows)
        connection.execute("UPDATE enrollments SET has_passed_trial = 0 WHERE id = ?", [enrollment_id])


def mark_trial_passed(roster_directory: Path, enrollment_id: str) -> None:
    with open_store(roster_directory, write=True) as connection:
        connection.execute("UPDATE enrollments SET has_passed_trial = 1 WHERE id = ?", [enrollment_id])


def submit_enrollment(roster_directory: Path, enrollment: Enrollment) -> None:
    with open_store(roster_directory, write=True) as connection:
        _check_state(connection, enrollment.id, ("claimed",))
        query = "UPDATE enrollments SET state = 'submitted', expires_s = ? WHERE id = ?"
        connection.execute(query, [time.time() + CONFIRMATION_LIFETIME_S, enrollment.id])
        insert_entry(connection, "sent their recordings to reception", enrollment.member_id, SELF_ACTOR)


def delete_enrollment(roster_directory: Path, enrollment: Enrollment, action: str) -> None:
    """Delete `enrollment` with its audio, and log `action`."""
    with open_store(roster_directory, write=True) as connection:
        if connection.execute("DELETE FROM enrollments WHERE id = ?", [enrollment.id]).rowcount:
            insert_entry(connection, action, enrollment.member_id)


def delete_expired_enrollments(roster_directory: Path) -> None:
    with open_store(roster_directory, write=True) as connection:
        connection.execute("DELETE FROM enrollments WHERE expires_s <= ?", [time.time()])


def find_latest_consent(roster_directory: Path, member_id: str) -> Consent | None:
    query = "SELECT time_s, actor FROM consents WHERE member_id = ? ORDER BY time_s DESC"
    with open_store(roster_directory) as connection:
        row = connection.execute(query, [member_id]).fetchone()
    return Consent(*row) if row else None


def _find_by_column(connection: sqlite3.Connection, column: str, value: str) -> Enrollment | None:
    row = connection.execute(f"{_SELECT} AND {column} = ?", [time.time(), value]).fetchone()
    return Enrollment(*row) if row else None


def _check_state(connection: sqlite3.Connection, enrollment_id: str, states: Collection[str]) -> None:
    if (
        enrollment := _find_by_column(connection, "id", enrollment_id)
    ) is None or enrollment.state not in states:
        raise VoxlatchError("this enrollment has ended, and can no longer be changed")


def _replace_enrollment(
    connection: sqlite3.Connection, member_id: str, state: str, token_hash: str | None
) -> str:
    enrollment_id = secrets.token_hex(16)
    connection.execute("DELETE FROM enrollments WHERE member_id = ?", [member_id])
    row = enrollment_id, member_id, state, token_hash, time.time() + LINK_LIFETIME_S
    connection.execute("INSERT INTO enrollments VALUES (?, ?, ?, ?, ?, 0)", row)
    return enrollment_id


def _insert_consent(connection: sqlite3.Connection, member_id: str, text: str, actor: str) -> None:
    row = secrets.token_hex(8), time.time(), actor, member_id, text
    connection.execute("INSERT INTO consents VALUES (?, ?, ?, ?, ?)", row)
