"""The console's audit log and consents as JSON, for a backup or for one person's export.

Accounts, sessions, links and alert addresses are left out, so that a restore revives no credential.
"""

from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec

from voxlatch.paths import path_exists
from voxlatch.roster.snapshot import RosterSnapshot
from voxlatch.roster.tombstones import find_tombstones
from voxlatch_trainer.admin.audit import ERASED_ACTION, insert_entry
from voxlatch_trainer.admin.console_store import StoreError, create_store, open_store
from voxlatch_trainer.admin.transaction import lock_roster

RECORDS_FILE = "console.json"


class _Record(msgspec.Struct):
    id: str
    time: datetime
    actor: str
    member_id: str | None
    text: str  # the action, or the consent text that was accepted


class _Records(msgspec.Struct):
    format: Literal[1]
    audit: list[_Record]
    consents: list[_Record]


def export_records(roster_directory: Path, member_id: str | None = None) -> bytes:
    """Return all records, or those about `member_id`."""
    with open_store(roster_directory) as connection:
        audit, consents = (
            [
                _Record(record_id, datetime.fromtimestamp(time_s, UTC), *fields)
                for record_id, time_s, *fields in connection.execute(
                    f"SELECT * FROM {table} WHERE :id IS NULL OR member_id = :id ORDER BY time_s, rowid",
                    {"id": member_id},
                )
            ]
            for table in ("audit", "consents")
        )
    return msgspec.json.format(msgspec.json.encode(_Records(1, audit, consents)))


def restore_records(backup_directory: Path, roster_directory: Path) -> list[str]:
    """Add the missing records of an extracted backup, except those of forgotten people. Return warnings."""
    if not path_exists(path := backup_directory / RECORDS_FILE):
        return []
    try:
        records = msgspec.json.decode(path.read_bytes(), type=_Records)
        create_store(roster_directory)
        with lock_roster(roster_directory), open_store(roster_directory, write=True) as connection:
            snapshot = RosterSnapshot.read(roster_directory)
            for table, table_records in [("audit", records.audit), ("consents", records.consents)]:
                for record in table_records:
                    member_id, text = record.member_id, record.text
                    if _is_forgotten(record, snapshot):
                        member_id, text = None, ERASED_ACTION
                    if member_id or table == "audit":
                        row = record.id, record.time.timestamp(), record.actor, member_id, text
                        connection.execute(f"INSERT OR IGNORE INTO {table} VALUES (?, ?, ?, ?, ?)", row)
            insert_entry(connection, "restored a backup")
    except (StoreError, msgspec.MsgspecError) as error:
        return [f"the console's audit log and consents are not restored: {error}"]
    return []


def _is_forgotten(record: _Record, snapshot: RosterSnapshot) -> bool:
    """Return whether the person of `record` was forgotten. A later namesake may have the same member id."""
    if record.member_id is None:
        return False
    if (person := snapshot.people.get(record.member_id)) is None:
        return True
    tombstones = find_tombstones(snapshot.manifest, person.name)
    return bool(tombstones) and tombstones[-1].time > record.time
