"""The audit log: who changed what and when, in the console or with a command.

An entry refers to a person by member id, and never holds a PIN or a card number. A failure to write the log
is only a warning, since it must not prevent a revocation or a lockdown.
"""

import logging
import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from voxlatch.errors import VoxlatchError
from voxlatch.roster.diff import describe_access, describe_person_changes, describe_roster_changes
from voxlatch.roster.history import ROSTER_OWNER
from voxlatch.roster.manifest import RULES_FILE, Manifest
from voxlatch.roster.rules import to_list
from voxlatch.roster.snapshot import RosterSnapshot
from voxlatch_attendance.actor import get_command_actor
from voxlatch_trainer.admin.console_store import StoreError, has_store, open_store

log = logging.getLogger(__name__)

ERASED_ACTION = "a change to a person who was later forgotten"
_MANUAL_EDIT_ACTOR = f"manual edit of {RULES_FILE}"

current_actor: ContextVar[str | None] = ContextVar("current_actor", default=None)
"""The console's account on whose behalf this thread acts, or None in a command."""

_Change = tuple[str | None, str]  # a member id, or None for the site, and the action


class AuditEntry(NamedTuple):
    id: str
    time_s: float
    actor: str
    member_id: str | None
    action: str


def get_actor() -> str:
    return current_actor.get() or get_command_actor()


def record_action(roster_directory: Path, action: str, member_id: str | None = None) -> None:
    """Log `action`, which must not name a person. A roster without a store has no log."""
    if has_store(roster_directory):
        with _warn_on_store_error(), open_store(roster_directory, write=True) as connection:
            insert_entry(connection, action, member_id)


def insert_entry(
    connection: sqlite3.Connection, action: str, member_id: str | None = None, actor: str | None = None
) -> None:
    entry = AuditEntry(secrets.token_hex(8), time.time(), actor or get_actor(), member_id, action)
    connection.execute("INSERT INTO audit VALUES (?, ?, ?, ?, ?)", entry)


def read_entries(roster_directory: Path, member_id: str | None = None, limit: int = -1) -> list[AuditEntry]:
    """Return the entries, newest first: all of them, or those about `member_id`."""
    condition, parameters = ("WHERE member_id = ?", [member_id]) if member_id else ("", [])
    query = f"SELECT * FROM audit {condition} ORDER BY time_s DESC, rowid DESC LIMIT ?"
    with open_store(roster_directory) as connection:
        return [AuditEntry(*row) for row in connection.execute(query, [*parameters, limit])]


def record_commit(stored: Manifest | None, before: RosterSnapshot, after: RosterSnapshot) -> None:
    """Log a transaction, and erase what the store holds about anyone whom it removed.

    `stored` is the previous manifest on disk, which lacks any manual edits that `before` has. The caller
    holds the roster's lock.
    """
    if not has_store(after.directory):
        return
    with _warn_on_store_error(), open_store(after.directory, write=True) as connection:
        for member_id, action in _describe_manual_edits(stored, before):
            insert_entry(connection, action, member_id, _MANUAL_EDIT_ACTOR)
        if stored is None:
            insert_entry(connection, "created the roster")
        if before.manifest.revision != after.manifest.revision:
            for member_id, action in _describe_transaction(before, after):
                insert_entry(connection, action, member_id)
        erase_former_members(connection, after)


def erase_former_members(connection: sqlite3.Connection, snapshot: RosterSnapshot) -> None:
    """Erase the records of people who are not in `snapshot`, and cancel the enrollments of blocked people."""
    query = "SELECT member_id FROM audit UNION SELECT member_id FROM consents"
    former_ids = [row for row in connection.execute(query) if row[0] and row[0] not in snapshot.people]
    connection.executemany("DELETE FROM consents WHERE member_id = ?", former_ids)
    connection.executemany(
        "UPDATE audit SET member_id = NULL, action = ? WHERE member_id = ?",
        [(ERASED_ACTION, member_id) for (member_id,) in former_ids],
    )
    for (member_id,) in connection.execute("SELECT member_id FROM enrollments").fetchall():
        if member_id not in snapshot.people or _is_blocked(snapshot, member_id):
            connection.execute("DELETE FROM enrollments WHERE member_id = ?", [member_id])


@contextmanager
def _warn_on_store_error() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        log.warning("warning: the console's audit log and consents are not updated: %s", error)


def _is_blocked(snapshot: RosterSnapshot, member_id: str) -> bool:
    try:
        entry = snapshot.rules.get_entry(snapshot.people[member_id].name)
    except VoxlatchError:
        return False
    return bool(entry and entry.disabled)


def _describe_manual_edits(stored: Manifest | None, before: RosterSnapshot) -> Iterator[_Change]:
    if not (stored and stored.history) or stored.revision == before.manifest.revision:
        return
    for owner, stamps in before.history.parts.items():
        if stamps == stored.history.parts.get(owner):
            continue
        if owner == ROSTER_OWNER:
            yield None, "changed groups or closed days"
            continue
        try:
            yield (
                owner,
                f"access set to: {describe_access(before.rules.get_entry(before.people[owner].name))}",
            )
        except VoxlatchError:
            yield owner, "rules changed, and left invalid"


def _describe_transaction(before: RosterSnapshot, after: RosterSnapshot) -> list[_Change]:
    changes: list[_Change] = [(None, "forgot a person")] * len(before.people.keys() - after.people.keys())
    try:
        changes += _describe_people(before, after)
        changes += [(None, action) for action in describe_roster_changes(before, after)]
    except VoxlatchError:  # the transaction repaired the rules, so the earlier ones cannot be described
        changes.append((None, "corrected invalid rules"))
    if (newcomers := after.tables.get("newcomers", {})) != before.tables.get("newcomers", {}):
        groups = ", ".join(to_list(newcomers.get("groups")))
        changes.append((None, f"newcomers start in {groups}" if groups else "newcomers start in no group"))
    return changes


def _describe_people(before: RosterSnapshot, after: RosterSnapshot) -> Iterator[_Change]:
    for member_id, person in after.people.items():
        entry = after.rules.get_entry(person.name)
        if (previous := before.people.get(member_id)) is None:
            credentials = {"a voice": person.voice, "a PIN": person.pin, "a card": person.card}
            held = " and ".join(label for label, value in credentials.items() if value)
            yield member_id, f"added{held and f' with {held}'}: {describe_access(entry)}"
        elif (previous, before.rules.get_entry(previous.name)) != (person, entry):
            actions = list(describe_person_changes(before, previous, after, person))
            if not actions and previous == person:
                actions.append("rules changed while disabled")
            yield from ((member_id, action) for action in actions)
