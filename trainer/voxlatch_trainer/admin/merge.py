"""Merges two copies of a roster, keeping the changes of both. A removal always wins."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from voxlatch.errors import VoxlatchError
from voxlatch.paths import is_file, list_directory
from voxlatch.roster.history import (
    PERSON_KEYS,
    ROSTER_OWNER,
    VOICE_FIELDS,
    PartKey,
    Parts,
    Stamp,
    build_tables,
    extract_parts,
    get_head,
    group_by_owner,
    is_adoption,
    record_changes,
)
from voxlatch.roster.lockdown import read_lockdown
from voxlatch.roster.manifest import History, Manifest, Person, is_door_copy, read_manifest
from voxlatch.roster.names import build_key_function, get_name_key
from voxlatch.roster.recovery import find_rule_damage, recover_rules
from voxlatch.roster.rules import read_rules_text, to_list
from voxlatch.roster.snapshot import RosterSnapshot
from voxlatch.roster.tombstones import find_tombstones
from voxlatch_trainer.admin.closed_days import get_closed_items
from voxlatch_trainer.admin.commit import commit_change, has_manifest
from voxlatch_trainer.admin.doors import update_lockdown
from voxlatch_trainer.admin.file_repair import describe_files, repair_files
from voxlatch_trainer.admin.toml_edit import format_toml_value
from voxlatch_trainer.admin.transaction import RosterTransaction, edit_roster, lock_roster
from voxlatch_trainer.enrollment.speaker_models import rebuild_people

Side = Literal["ours", "theirs"]
Preference = Side | Literal["auto"]
"""A `Side`, or "auto": theirs, except for a voice that both copies extended from one enrollment."""

_MODEL_PART = (ROSTER_OWNER, "model")
_ROSTER_FILE_PATTERN = re.compile(r"\..*|doors\.json|lockdown\.json|(roster\.json|people\.toml)\..+")


@dataclass
class _Replica:
    """One copy of the roster, split into the parts that are merged independently."""

    snapshot: RosterSnapshot
    parts: Parts = field(init=False)
    change_ids: set[str] = field(init=False)

    def __post_init__(self) -> None:
        self.parts = extract_parts(
            self.snapshot.manifest, self.snapshot.history.members, self.snapshot.tables
        )
        self.change_ids = set(self.snapshot.history.changes)

    def get_stamp(self, part: PartKey) -> Stamp:
        return self.snapshot.history.parts[part[0]][part[1]]


def merge_directory(
    source_directory: Path,
    roster_directory: Path,
    keep: Preference | None = None,
    *,
    allow_damaged_recordings: bool = False,
) -> list[str]:
    """Merge the copy in `source_directory` into the roster, or clone it if there is no roster.

    `keep` resolves the parts that both copies changed. Return warnings.
    """
    manifest, lockdown = read_manifest(source_directory), read_lockdown(source_directory)
    damage = find_rule_damage(source_directory, manifest)
    if damage and not (is_door_copy(source_directory) and has_manifest(roster_directory)):
        raise VoxlatchError(f"nothing is merged, since the other copy's rules are damaged: {damage}")
    if not has_manifest(roster_directory):
        clone_roster(
            RosterSnapshot.read(source_directory),
            roster_directory,
            allow_damaged_recordings=allow_damaged_recordings,
        )
    with edit_roster(roster_directory) as transaction:
        ours = RosterSnapshot(transaction.directory, transaction.manifest, transaction.tables)
        unverified_ids = set()
        if manifest.id != transaction.manifest.id:
            raise VoxlatchError("that is a different roster, and only copies of one roster can be merged")
        if damage:
            recovered = recover_rules(source_directory, manifest, ours)
            theirs = RosterSnapshot(source_directory, manifest, recovered.tables)
            unverified_ids = recovered.get_unverified_ids(ours.history.changes)
        else:
            theirs = RosterSnapshot.read(source_directory)
            _ = ours.rules, theirs.rules  # raises with the name of the invalid file
            transaction.comment_source = read_rules_text(source_directory)
        warnings = _merge_replicas(
            transaction, _Replica(ours), _Replica(theirs), keep, unverified_ids, allow_damaged_recordings
        )
    if lockdown.revision:
        update_lockdown(roster_directory, lambda current: current | lockdown)
    return warnings + ["the door's rules are damaged; `voxlatch push` repairs them"] * bool(damage)


def _merge_replicas(
    transaction: RosterTransaction,
    ours: _Replica,
    theirs: _Replica,
    keep: Preference | None,
    unverified_ids: set[str],
    allow_damaged_recordings: bool,
) -> list[str]:
    _fill_missing_recordings(ours, theirs)
    _fill_missing_recordings(theirs, ours)
    sources, conflicts = _select_sources(ours, theirs, keep)
    parts_by_person: dict[str, dict[str, Any]] = {}
    for (owner, kind), source in sources.items():
        parts_by_person.setdefault(owner, {})[kind] = source.parts[owner, kind]
    roster_parts = parts_by_person.pop(ROSTER_OWNER)
    names = {person_id: person_parts["name"] for person_id, person_parts in parts_by_person.items()}
    _check_unique_names(names, ours, theirs)
    warnings = _resolve_shared_codes(parts_by_person, ours, theirs, keep)
    people = {
        person_id: _build_person(person_id, person_parts, names, sources)
        for person_id, person_parts in parts_by_person.items()
    }
    for person_id, person_parts in parts_by_person.items():
        cause = "a door has disabled them or lost their rules" if person_id in unverified_ids else None
        if cause := cause or _find_possible_removal(person_id, ours, theirs):
            person_parts["rule disabled"] = True
            warnings.append(
                f"{names[person_id]} is disabled until you `forget` them or `access --enable` them: {cause}"
            )

    _apply_merged_rules(transaction, roster_parts, parts_by_person, ours.snapshot)
    _keep_used_groups(transaction)
    transaction.manifest = replace(
        transaction.manifest.with_background(*roster_parts["model"]),
        stranger_rate=roster_parts["stranger_rate"],
        tombstones=tuple(tombstone for _, tombstone in _select_by_prefix(roster_parts, "tombstone ")),
    )
    transaction.set_people(people.values())
    optional_paths = set(describe_files(ours.snapshot.manifest))
    warnings += _copy_files(
        transaction.manifest,
        theirs.snapshot.directory,
        transaction.directory,
        optional_paths,
        allow_damaged_recordings,
    )
    outdated_ids = (
        person_id
        for person_id in people
        if sources[person_id, "voice"].parts[_MODEL_PART] != roster_parts["model"]
    )
    if outdated_people := [people[person_id] for person_id in outdated_ids if people[person_id].voice]:
        transaction.upsert_people(*rebuild_people(transaction, outdated_people))
    # A resolved conflict is recorded as a new change, so that it supersedes the other copy's value too.
    stamps = {part: source.get_stamp(part) for part, source in sources.items() if part not in conflicts}
    _merge_histories(transaction, ours, theirs, stamps, names)
    if unrecorded_names := [
        person.name for person in transaction.manifest.people if person.voice and not person.recordings
    ]:
        warnings.append(
            f"a door has no recordings, so this copy lacks those of {', '.join(unrecorded_names)}; "
            "merge the directory in which they were enrolled to get them"
        )
    return warnings


def clone_roster(
    source: RosterSnapshot, roster_directory: Path, *, allow_damaged_recordings: bool = False
) -> None:
    """Copy `source` into `roster_directory`, which is empty or holds only an interrupted clone."""
    if any(
        is_file(path) and not _ROSTER_FILE_PATTERN.fullmatch(path.name)
        for path in list_directory(roster_directory)
    ):
        raise VoxlatchError(
            f"{roster_directory} holds no roster, and is not empty; copy into a new directory"
        )
    _ = source.rules
    with lock_roster(roster_directory, create=True):
        _copy_files(source.manifest, source.directory, roster_directory, set(), allow_damaged_recordings)
        commit_change(roster_directory, source.manifest, read_rules_text(source.directory))


def _fill_missing_recordings(source: _Replica, target: _Replica) -> None:
    """Give people who have no recordings in `target`, as on a door, their recordings from `source`.

    That requires the same speaker model, or the same speech on another background model.
    """
    is_rebuilt = source.parts[_MODEL_PART] != target.parts[_MODEL_PART]
    for person_id, target_person in target.snapshot.people.items():
        if (source_person := source.snapshot.people.get(person_id)) and not target_person.recordings:
            has_same_speech = all(
                getattr(source_person, attribute) == getattr(target_person, attribute)
                for attribute in ("speech_s", "digits", "phrase")
            )
            if source_person.voice == target_person.voice or (is_rebuilt and has_same_speech):
                target.parts[person_id, "voice"] = replace(target_person, recordings=source_person.recordings)


def _select_sources(
    ours: _Replica, theirs: _Replica, keep: Preference | None
) -> tuple[dict[PartKey, _Replica], list[PartKey]]:
    """Return the replica that supplies each part, and the conflicting parts that `keep` resolved."""
    sources, conflicts = {}, []
    for part in {**ours.parts, **theirs.parts}:
        holders = [replica for replica in (ours, theirs) if part in replica.parts]
        if len(holders) == 1:
            other_replica = theirs if holders[0] is ours else ours
            if holders[0].get_stamp(part)[0] not in other_replica.change_ids:
                sources[part] = holders[0]
        elif source := _find_newer_replica(part, ours, theirs, sources.get(_MODEL_PART)):
            sources[part] = source
        else:
            is_extended = (
                part[1] == "voice" and ours.parts[part].adaptation_id == theirs.parts[part].adaptation_id
            )
            sources[part] = theirs if keep == "theirs" or (keep == "auto" and not is_extended) else ours
            conflicts.append(part)
    if conflicts and not keep:
        lines = "".join(f"\n  {_describe_conflict(part, ours, theirs)}" for part in conflicts)
        raise VoxlatchError(
            f"nothing is merged, since the copies disagree on:{lines}\n"
            "Make them agree, or merge again with --keep ours or --keep theirs"
        )
    retained_owners = {ROSTER_OWNER, *(owner for owner, kind in sources if kind == "member")}
    return {part: replica for part, replica in sources.items() if part[0] in retained_owners}, conflicts


def _find_newer_replica(
    part: PartKey, ours: _Replica, theirs: _Replica, model_source: _Replica | None
) -> _Replica | None:
    """Return the replica whose value of `part` supersedes the other's, or None if they conflict."""
    (our_change, our_digest), (their_change, their_digest) = ours.get_stamp(part), theirs.get_stamp(part)
    ours_has_their_change = their_change in ours.change_ids
    theirs_has_our_change = our_change in theirs.change_ids
    if ours_has_their_change and not theirs_has_our_change:
        return ours
    if part[1] != "voice":
        return (
            theirs
            if our_digest == their_digest or (theirs_has_our_change and not ours_has_their_change)
            else None
        )
    our_recordings, their_recordings = (set(replica.parts[part].recordings) for replica in (ours, theirs))
    if our_digest == their_digest or (
        theirs_has_our_change and not ours_has_their_change and (their_recordings or not our_recordings)
    ):
        return theirs
    if our_recordings and their_recordings and our_recordings == their_recordings:  # one of them was rebuilt
        return model_source
    return (
        None
        if not (our_recordings and their_recordings)
        else ours
        if our_recordings > their_recordings
        else theirs
        if their_recordings > our_recordings
        else None
    )


def _describe_conflict(part: PartKey, ours: _Replica, theirs: _Replica) -> str:
    owner, kind = part
    subject = kind if owner == ROSTER_OWNER else f"{ours.parts[owner, 'name']}, {kind.removeprefix('rule ')}"
    if kind == "voice" and not theirs.parts[part].recordings:
        return (
            f"{subject}: theirs has no recordings and would erase ours, "
            "unlike the directory that it came from"
        )
    if kind.split()[0] not in ("name", "access", "rule", "group", "newcomers", "stranger_rate"):
        return subject
    our_value, their_value = (
        replica.parts[part][1] if kind.startswith("group") else replica.parts[part]
        for replica in (ours, theirs)
    )
    return (
        f"{subject}: ours {format_toml_value(our_value) if our_value else 'none'}, "
        f"theirs {format_toml_value(their_value) if their_value else 'none'}"
    )


def _check_unique_names(names: dict[str, str], ours: _Replica, theirs: _Replica) -> None:
    first_id_by_key: dict[str, str] = {}
    for person_id, name in names.items():
        first_id = first_id_by_key.setdefault(get_name_key(name), person_id)
        coexisted = any(
            all(
                replica.parts.get((either_id, "name")) == names[either_id]
                for either_id in (person_id, first_id)
            )
            for replica in (ours, theirs)
        )
        if first_id != person_id and not coexisted:
            raise VoxlatchError(
                f"nothing is merged, since each copy has its own {name!r}; `rename` or `forget` one first"
            )


def _build_person(
    person_id: str, person_parts: dict[str, Any], names: dict[str, str], sources: dict[PartKey, _Replica]
) -> Person:
    voice_part: Person = person_parts["voice"]
    ids = sources[person_id, "voice"].snapshot.history.members
    similar_names = tuple(names[ids[name]] for name in voice_part.similar_names if ids.get(name) in names)
    attributes = {field: person_parts[key] for field, key in PERSON_KEYS.items() if key in person_parts}
    return replace(
        Person(**attributes | {kind: getattr(voice_part, kind) for kind in VOICE_FIELDS}),
        similar_names=similar_names,
    )


def _resolve_shared_codes(
    parts_by_person: dict[str, dict[str, Any]], ours: _Replica, theirs: _Replica, keep: Preference | None
) -> list[str]:
    """Where the copies gave one PIN or card to two people, revoke it on the side that `keep` rejects."""
    warnings = []
    for kind in ("pin", "card"):
        ours_only, theirs_only = (
            [
                person_id
                for person_id, person_parts in parts_by_person.items()
                if kind in person_parts and other.parts.get((person_id, kind)) != person_parts[kind]
            ]
            for other in (theirs, ours)
        )
        for our_id, their_id in product(ours_only, theirs_only):
            our_secret, their_secret = parts_by_person[our_id].get(kind), parts_by_person[their_id].get(kind)
            holders = f"{parts_by_person[our_id]['name']} and {parts_by_person[their_id]['name']}"
            if our_secret and our_secret == their_secret:
                if not keep:
                    raise VoxlatchError(
                        f"nothing is merged, since {holders} would hold the same {kind}; take it from one "
                        f"with `access --no-{kind}`, or merge again with --keep ours or --keep theirs"
                    )
                revoked_parts = parts_by_person[their_id if keep == "ours" else our_id]
                del revoked_parts[kind]
                warnings.append(f"{holders} held the same {kind}; {revoked_parts['name']} now has none")
            elif our_secret and their_secret and our_secret.salt != their_secret.salt:
                warnings.append(f"cannot tell whether {holders} hold the same {kind}; if so, doors refuse it")
    return warnings


def _find_possible_removal(person_id: str, ours: _Replica, theirs: _Replica) -> str | None:
    """Return why a person whom only one replica has may have been removed from the other, or None."""
    holder, other = (ours, theirs) if person_id in ours.snapshot.people else (theirs, ours)
    if person_id in other.snapshot.people:
        return None
    if any(map(is_adoption, other.change_ids - holder.change_ids)) and is_adoption(
        holder.get_stamp((person_id, "member"))[0]
    ):
        return "only one copy had them, from before rosters had a history"
    tombstones = find_tombstones(other.snapshot.manifest, holder.snapshot.people[person_id].name)
    if set(tombstones) - set(holder.snapshot.manifest.tombstones):
        return "one copy enrolled them while the other forgot someone of that name"
    return None


def _apply_merged_rules(
    transaction: RosterTransaction,
    roster_parts: dict[str, Any],
    parts_by_person: dict[str, dict[str, Any]],
    ours: RosterSnapshot,
) -> None:
    get_key = build_key_function(ours.history.members)
    entry_names = {get_key(name): name for name in ours.tables.get("people", {})}
    names = {}
    for person_id, person_parts in parts_by_person.items():
        name, our_person = person_parts["name"], ours.people.get(person_id)
        if our_person and (entry_name := entry_names.get(get_key(our_person.name))):
            name = transaction.renamed_keys["people", entry_name] = (
                entry_name if our_person.name == name else name
            )
        names[person_id] = name
    merged = {
        (owner, kind): value
        for owner, person_parts in (parts_by_person | {ROSTER_OWNER: roster_parts}).items()
        for kind, value in person_parts.items()
    }
    transaction.tables = build_tables(merged, names)
    if get_closed_items(transaction.tables) == get_closed_items(ours.tables) and "closed" in ours.tables:
        transaction.tables["closed"] = ours.tables["closed"]
    transaction.tables = {
        name: table for name, table in ours.tables.items() if not table
    } | transaction.tables


def _select_by_prefix(parts: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    return ((kind.removeprefix(prefix), value) for kind, value in parts.items() if kind.startswith(prefix))


def _keep_used_groups(transaction: RosterTransaction) -> None:
    """Restore, with no access, each group that one copy deleted while the other put someone in it."""
    for table in [*transaction.tables.get("people", {}).values(), transaction.tables.get("newcomers", {})]:
        for group in to_list(table.get("groups")):
            if not transaction.find_group_name(group):
                transaction.tables.setdefault("groups", {})[group] = {"doors": [], "hours": []}


def _copy_files(
    manifest: Manifest,
    source_directory: Path,
    target_directory: Path,
    optional_paths: set[Path],
    allow_damaged_recordings: bool,
) -> list[str]:
    """Copy or repair the files of `manifest`. Raise if neither copy has one intact, unless it is optional."""
    descriptions, warnings = describe_files(manifest), []
    for path, is_repaired in repair_files(manifest, source_directory, target_directory):
        problem = f"{descriptions[path]} ({source_directory / path}) is missing or damaged"
        if is_repaired:
            warnings += [f"repaired {descriptions[path]}, which was missing or damaged"] * (
                path in optional_paths
            )
        elif path in optional_paths or (allow_damaged_recordings and path.suffix):
            warnings.append(
                f"{descriptions[path]} ({target_directory / path}) is missing or damaged in both copies"
            )
        else:
            raise VoxlatchError(
                f"nothing is merged, since {problem}; "
                "repair that copy with `voxlatch restore` or `enroll --replace`"
            )
    return list(dict.fromkeys(warnings))


def _merge_histories(
    transaction: RosterTransaction,
    ours: _Replica,
    theirs: _Replica,
    stamps: dict[PartKey, Stamp],
    names: dict[str, str],
) -> None:
    ours_is_ahead = get_head(theirs.snapshot.manifest) in ours.change_ids
    theirs_is_ahead = get_head(ours.snapshot.manifest) in theirs.change_ids
    first, second = (ours, theirs) if ours_is_ahead else (theirs, ours)
    changes = tuple(dict.fromkeys(first.snapshot.history.changes + second.snapshot.history.changes))
    manifest = replace(
        transaction.manifest,
        revision=max(replica.snapshot.manifest.revision for replica in (ours, theirs)),
        history=History(
            changes, {name: person_id for person_id, name in names.items()}, group_by_owner(stamps)
        ),
    )
    transaction.manifest = record_changes(
        manifest, transaction.tables, force=not (ours_is_ahead or theirs_is_ahead)
    )
