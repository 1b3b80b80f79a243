"""Finds whom a door that is behind still admits, from the access rules of the revision that it has.

Those rules are kept in the console's store under member ids, so they hold no name of anyone forgotten since.
"""

from collections.abc import Collection
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from voxlatch.roster.dates import get_end_time
from voxlatch.roster.diff import widens_access
from voxlatch.roster.history import RuleTables
from voxlatch.roster.manifest import History, Manifest, Person
from voxlatch.roster.snapshot import RosterSnapshot
from voxlatch_trainer.admin.console_store import open_store


class StaleAdmission(NamedTuple):
    member_id: str | None  # None for someone who was forgotten
    reason: str


class _AccessSnapshot(msgspec.Struct):
    manifest: Manifest
    tables: RuleTables


def store_access_snapshot(snapshot: RosterSnapshot, door_revisions: Collection[int]) -> None:
    """Store the access rules of `snapshot`, and delete all others that are not among `door_revisions`."""
    get_key = snapshot.rules.key
    entries = {get_key(name): entry for name, entry in snapshot.tables.get("people", {}).items()}
    people = tuple(
        Person(member_id, person.voice, 0, pin=person.pin, card=person.card)
        for member_id, person in snapshot.people.items()
    )
    history = History(members={member_id: member_id for member_id in snapshot.people})
    manifest = replace(snapshot.manifest, people=people, history=history, tombstones=())
    tables = snapshot.tables | {
        "people": {
            member_id: entries[get_key(person.name)]
            for member_id, person in snapshot.people.items()
            if get_key(person.name) in entries
        }
    }
    content = msgspec.json.encode(_AccessSnapshot(manifest.with_background(manifest.background), tables))
    with open_store(snapshot.directory, write=True) as connection:
        for (revision,) in connection.execute("SELECT revision FROM access_snapshots").fetchall():
            if revision not in door_revisions:
                connection.execute("DELETE FROM access_snapshots WHERE revision = ?", [revision])
        connection.execute("REPLACE INTO access_snapshots VALUES (?, ?)", [manifest.revision, content])


def read_access_snapshot(roster_directory: Path, revision: int) -> RosterSnapshot | None:
    """Return the stored rules of `revision`, in which each name is a member id, or None."""
    with open_store(roster_directory) as connection:
        row = connection.execute(
            "SELECT content FROM access_snapshots WHERE revision = ?", [revision]
        ).fetchone()
    if row is None:
        return None
    stored = msgspec.json.decode(row[0], type=_AccessSnapshot)
    return RosterSnapshot(roster_directory, stored.manifest, stored.tables)


def find_stale_admissions(
    stale: RosterSnapshot, current: RosterSnapshot, door_name: str, now: datetime
) -> list[StaleAdmission]:
    """Return those whom `stale` admits at `door_name` in a way that `current` does not. `now` is naive."""
    admissions = []
    for member_id, person in stale.people.items():
        entry = stale.rules.get_entry(member_id)
        if not (entry and (person.voice or person.pin or person.card)) or entry.disabled:
            continue
        has_ended = entry.valid_until and get_end_time(entry.valid_until) <= now
        if has_ended or not stale.rules.get_permits(member_id, door_name):
            continue
        if member_id not in current.people:
            admissions.append(StaleAdmission(None, "forgotten"))
        elif reason := _find_revocation(stale, current, member_id, door_name):
            admissions.append(StaleAdmission(member_id, reason))
    return admissions


def _find_revocation(stale: RosterSnapshot, current: RosterSnapshot, member_id: str, door_name: str) -> str:
    """Describe what `member_id` has lost at `door_name`, or return "" if nothing."""
    old, new = stale.people[member_id], current.people[member_id]
    if (entry := current.rules.get_entry(new.name)) is None or entry.disabled:
        return "blocked"
    if not (permits := current.rules.get_permits(new.name, door_name)):
        return "no longer allowed at this door"
    is_rebuilt = stale.manifest.background != current.manifest.background
    revoked = {
        "PIN": old.pin not in (None, new.pin),
        "card": old.card not in (None, new.card),
        "voice": old.voice not in (None, new.voice) and not is_rebuilt,
    }
    if any(revoked.values()):
        return f"with their previous {' and '.join(kind for kind in revoked if revoked[kind])}"
    is_unchanged = (entry, permits) == (
        stale.rules.get_entry(member_id),
        stale.rules.get_permits(member_id, door_name),
    )
    if not is_unchanged and widens_access(current, new, stale, old, door_name):
        return "outside their new hours or dates"
    return ""
