"""One person's data as a ZIP archive that they can read without voxlatch."""

import zipfile
from pathlib import Path

import msgspec

from voxlatch.errors import VoxlatchError
from voxlatch.roster.diff import describe_access
from voxlatch.roster.manifest import Person, get_model_path
from voxlatch.roster.names import get_name_key
from voxlatch.roster.rules import to_list
from voxlatch_trainer.admin.audit import record_action
from voxlatch_trainer.admin.backup import open_output
from voxlatch_trainer.admin.console_records import export_records
from voxlatch_trainer.admin.console_store import has_store
from voxlatch_trainer.admin.file_repair import read_intact
from voxlatch_trainer.admin.toml_edit import rewrite_toml
from voxlatch_trainer.admin.transaction import RosterTransaction, read_roster
from voxlatch_trainer.enrollment.recordings import get_recording_path

FORMAT = 1


def export_person(path: Path, roster_directory: Path, name: str, database: str | None) -> list[str]:
    """Write what the roster and `database` hold about `name` to `path`, and return the names of the files.

    Someone who was forgotten may still be in `database`. The hashes of their PIN and card are omitted.
    """
    transaction = read_roster(roster_directory)
    files = _read_attendance(database, name) if database else {}
    member_id = None
    if not files or get_name_key(name) in transaction.people:
        files |= _read_person_files(transaction, person := transaction.get_person(name))
        assert transaction.manifest.history
        member_id = transaction.manifest.history.members[person.name]
        if has_store(roster_directory):
            files["console.json"] = export_records(roster_directory, member_id)
    with open_output(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for file_name, content in files.items():
            archive.writestr(file_name, content)
    record_action(roster_directory, "exported one person's data", member_id)
    return list(files)


def _read_person_files(transaction: RosterTransaction, person: Person) -> dict[str, bytes]:
    entry = transaction.tables.get("people", {}).get(transaction.find_entry_name(person), {})
    groups = {
        name: transaction.tables["groups"][name]
        for name in transaction.resolve_group_names(to_list(entry.get("groups")))
    }
    description = {
        "format": FORMAT,
        "name": person.name,
        "access": describe_access(transaction.rules.get_entry(person.name)),
        "speech_s": person.speech_s,
        "has_pin": person.pin is not None,
        "has_card": person.card is not None,
    }
    files = {
        "person.json": msgspec.json.format(msgspec.json.encode(description)),
        "rules.toml": rewrite_toml(
            "", {"people": {person.name: entry} if entry else {}, "groups": groups}
        ).encode(),
    }
    sources = (
        {"voiceprint.model": get_model_path(transaction.directory, person.voice)} if person.voice else {}
    )
    for number, recording in enumerate(person.recordings, 1):
        label = recording.text if recording.digit is None else f"digit-{recording.digit}"
        sources[f"recordings/{number:03}-{label}.wav"] = get_recording_path(
            transaction.directory, recording.file
        )
    for file_name, source in sources.items():
        if (content := read_intact(source)) is None:
            raise VoxlatchError(
                f"{source} of {person.name} is missing or damaged; `voxlatch restore` repairs it"
            )
        files[file_name] = content
    return files


def _read_attendance(database: str, name: str) -> dict[str, bytes]:
    from voxlatch_attendance.store.snapshot import export_sheets

    return {f"attendance/{sheet}.csv": content for sheet, content in export_sheets(database, name).items()}
