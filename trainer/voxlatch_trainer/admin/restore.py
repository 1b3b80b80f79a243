"""Restores a roster, or one person, from a backup."""

import tempfile
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from voxlatch.errors import VoxlatchError
from voxlatch.paths import list_directory, path_exists
from voxlatch.roster.atomic import write_atomically
from voxlatch.roster.diff import describe_changes
from voxlatch.roster.history import RuleTables
from voxlatch.roster.manifest import MANIFEST_FILE, RULES_FILE, DamagedManifestError, Person, read_manifest
from voxlatch.roster.names import get_name_key
from voxlatch.roster.recovery import find_rule_damage, recover_rules
from voxlatch.roster.rules import read_rules_text, to_list
from voxlatch.roster.snapshot import RosterSnapshot, parse_rule_tables
from voxlatch.roster.tombstones import compute_fingerprint, find_tombstones
from voxlatch_trainer.admin import doors
from voxlatch_trainer.admin.backup import DATABASE_FILE, extract_backup
from voxlatch_trainer.admin.commit import has_manifest
from voxlatch_trainer.admin.console_records import restore_records
from voxlatch_trainer.admin.file_repair import describe_files, repair_files
from voxlatch_trainer.admin.merge import Side, clone_roster, merge_directory
from voxlatch_trainer.admin.push import fetch_roster
from voxlatch_trainer.admin.revoked_cards import append_revoked_cards, read_revoked_cards
from voxlatch_trainer.admin.toml_edit import rewrite_toml
from voxlatch_trainer.admin.transaction import RosterTransaction, edit_roster, lock_roster, read_roster
from voxlatch_trainer.enrollment.speaker_models import rebuild_people
from voxlatch_trainer.shipped import DEFAULT_RECIPE


@dataclass(frozen=True)
class RestoreResult:
    changes: list[str]
    warnings: list[str]
    database_error: str | None  # set if the roster was restored, but attendance was not


def restore_backup(
    path: Path,
    roster_directory: Path,
    *,
    person_name: str | None = None,
    database: str | None = None,
    keep: Side | None = None,
    passphrase: str | None = None,
) -> RestoreResult:
    """Restore the roster or only `person_name` from the backup at `path`, and attendance to `database`."""
    if person_name is not None and database:
        raise VoxlatchError("--person restores no attendance, which `forget` leaves alone; omit --db")
    previous, database_error = _read_valid_snapshot(roster_directory), None
    with extract_backup(path, passphrase) as backup_directory:
        has_database = path_exists(backup_directory / DATABASE_FILE)
        if database and not has_database:
            raise VoxlatchError(f"{path} has no attendance, because it was made without --db")
        if person_name is not None:
            warnings = restore_person(backup_directory, roster_directory, person_name)
        else:
            warnings = restore_roster(backup_directory, roster_directory, keep)
            if has_database and not database:
                warnings.append("the backup also has attendance; --db restores that")
        if database:
            from voxlatch_attendance.store.snapshot import copy_database

            try:
                copy_database(str(backup_directory / DATABASE_FILE), database)
            except VoxlatchError as error:
                database_error = str(error)
    changes = describe_changes(previous, RosterSnapshot.read(roster_directory))
    return RestoreResult(changes, warnings, database_error)


def restore_roster(backup_directory: Path, roster_directory: Path, keep: Side | None = None) -> list[str]:
    """Merge an extracted backup into the roster, repair damaged files, and return warnings.

    Every revocation since the backup stays in effect.
    """
    backup = RosterSnapshot.read(backup_directory)
    _ = backup.rules
    is_lost = not _has_readable_manifest(roster_directory)
    surviving_tables = _read_tables_or_empty(roster_directory)
    if is_lost:
        warnings = _rename_replaced_file(roster_directory, RULES_FILE) + _rename_replaced_file(
            roster_directory, MANIFEST_FILE
        )
        clone_roster(backup, roster_directory, allow_damaged_recordings=True)
    else:
        warnings = _repair_rules(backup, roster_directory)
    warnings += merge_directory(backup_directory, roster_directory, keep, allow_damaged_recordings=True)
    doors.add_doors(roster_directory, doors.read_doors(backup_directory))
    if is_lost:
        warnings += _merge_doors(roster_directory)
        if surviving_tables.get("people"):
            _reapply_rules(roster_directory, surviving_tables)
    append_revoked_cards(roster_directory, read_revoked_cards(backup_directory))
    return warnings + restore_records(backup_directory, roster_directory)


def restore_person(backup_directory: Path, roster_directory: Path, name: str) -> list[str]:
    """Enroll `name` again from an extracted backup, and return warnings.

    Anything that was revoked before they were forgotten stays revoked.
    """
    backup = read_roster(backup_directory)
    if get_name_key(name) not in backup.people:
        raise VoxlatchError(f"nobody called {name!r} is in the backup; it has {_list_names(backup)}")
    person = backup.get_person(name)
    entry = deepcopy(backup.tables.get("people", {}).get(backup.find_entry_name(person), {}))
    with edit_roster(roster_directory, DEFAULT_RECIPE) as transaction:
        _check_absent(transaction, backup, person)
        person, warnings = _withhold_revoked(transaction, person, entry)
        transaction.upsert_people(_copy_voice(backup, transaction, person))
        for group in to_list(entry.get("groups")):
            if not transaction.find_group_name(group):
                is_deleted = transaction.manifest.id == backup.manifest.id
                definition = backup.tables["groups"][backup.find_group_name(group)]
                transaction.tables.setdefault("groups", {})[group] = (
                    {"doors": [], "hours": []} if is_deleted else definition
                )
                warnings += [f"the group {group} was deleted after the backup, and has no door"] * is_deleted
        del transaction.tables["people"][transaction.find_entry_name(person)]
        if entry:
            transaction.tables["people"][person.name] = entry
    return warnings


def _check_absent(transaction: RosterTransaction, backup: RosterTransaction, person: Person) -> None:
    assert transaction.manifest.history and backup.manifest.history
    person_id = backup.manifest.history.members[person.name]
    for name, other_id in transaction.manifest.history.members.items():
        if other_id == person_id or get_name_key(name) == get_name_key(person.name):
            raise VoxlatchError(f"{name} is in the roster; to repair their files, restore without --person")


def _withhold_revoked(
    transaction: RosterTransaction, person: Person, entry: RuleTables
) -> tuple[Person, list[str]]:
    """Return `person` without codes that were revoked or reassigned. Disable `entry` if it was changed."""
    tombstones, warnings = find_tombstones(transaction.manifest, person.name), []

    def was_changed(value: object) -> bool:
        return (
            bool(tombstones)
            and compute_fingerprint(transaction.manifest, value) not in tombstones[-1].fingerprints
        )

    for kind in ("pin", "card"):
        if secret := getattr(person, kind):
            others = list(filter(None, (getattr(other, kind) for other in transaction.manifest.people)))
            may_be_taken = any(other.digest == secret.digest or other.salt != secret.salt for other in others)
            if was_changed(secret) or may_be_taken:
                person = replace(person, **{kind: None})
                warnings.append(
                    f"their {kind} may have been revoked or reassigned; give one with `access --{kind}`"
                )
    if entry and was_changed(entry):
        entry["disabled"] = True
        warnings.append(
            "their rules changed after the backup, so they are disabled; review them, then `access --enable`"
        )
    return person, warnings


def _copy_voice(backup: RosterTransaction, transaction: RosterTransaction, person: Person) -> Person:
    """Copy the files of `person`, and rebuild their voice if the roster has another background model."""
    manifest = replace(transaction.manifest, people=(person,))
    for path, is_repaired in repair_files(manifest, backup.directory, transaction.directory):
        if not is_repaired:
            raise VoxlatchError(f"the backup lacks {describe_files(manifest)[path]}; use another backup")
    if person.voice and backup.manifest.background_files != transaction.manifest.background_files:
        (person,) = rebuild_people(transaction, [person])
    names = {other.name for other in transaction.manifest.people}
    return replace(person, similar_names=tuple(name for name in person.similar_names if name in names))


def _list_names(transaction: RosterTransaction) -> str:
    return ", ".join(person.name for person in transaction.manifest.people) or "nobody"


def _has_readable_manifest(roster_directory: Path) -> bool:
    """Raise if the manifest is inaccessible or of a later format, since it may well be intact."""
    try:
        return has_manifest(roster_directory) and bool(read_manifest(roster_directory))
    except DamagedManifestError:
        return False


def _read_valid_snapshot(roster_directory: Path) -> RosterSnapshot | None:
    try:
        snapshot = RosterSnapshot.read(roster_directory)
        _ = snapshot.rules
    except VoxlatchError:
        return None
    return snapshot


def _read_tables_or_empty(roster_directory: Path) -> RuleTables:
    try:
        return parse_rule_tables(read_rules_text(roster_directory), roster_directory)
    except VoxlatchError:
        return {}


def _rename_replaced_file(roster_directory: Path, name: str) -> list[str]:
    if not path_exists(path := roster_directory / name):
        return []
    number = len(list_directory(roster_directory, f"{name}.replaced-*")) + 1
    while path_exists(target := path.with_name(f"{name}.replaced-{number}")):
        number += 1
    path.rename(target)
    return [f"the previous {name} is now {target}; delete it when you have checked the roster"]


def _repair_rules(backup: RosterSnapshot, roster_directory: Path) -> list[str]:
    with lock_roster(roster_directory):
        manifest = read_manifest(roster_directory)
        if manifest.id != backup.manifest.id or not find_rule_damage(roster_directory, manifest):
            return []
        recovered = recover_rules(roster_directory, manifest, backup)
        text = rewrite_toml(read_rules_text(backup.directory), recovered.build_safe_tables())
        warnings = _rename_replaced_file(roster_directory, RULES_FILE)
        write_atomically(roster_directory / RULES_FILE, text.encode())
    if recovered.lost:
        owners = {recovered.names.get(owner, kind) for owner, kind in recovered.lost}
        warnings.append(
            f"the rules of {', '.join(sorted(owners))} changed after the backup and are lost, "
            "so they admit nobody until you set them again and `access NAME --enable`"
        )
    return warnings


def _merge_doors(roster_directory: Path) -> list[str]:
    """Merge what was pushed after the backup, which is the only record of later revocations."""
    warnings = []
    for remote in doors.get_remotes(roster_directory):
        with tempfile.TemporaryDirectory() as directory:
            try:
                fetch_roster(remote, Path(directory, "door"))
                warnings += merge_directory(Path(directory, "door"), roster_directory, "auto")
            except VoxlatchError as error:
                warnings.append(
                    f"later changes at {remote.host} are not merged, so it will refuse a push: {error}"
                )
    return list(dict.fromkeys(warnings))


def _reapply_rules(roster_directory: Path, tables: RuleTables) -> None:
    """Make `tables`, which outlived the manifest and are newer than the backup, the rules again."""
    with edit_roster(roster_directory) as transaction:
        entries = {
            name: entry
            for name, entry in tables["people"].items()
            if get_name_key(name) in transaction.people
        }
        transaction.tables = tables | {"people": entries}
