"""Detecting damage to `people.toml`, and recovering its rules from the digests in the roster's history."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

from voxlatch.errors import VoxlatchError
from voxlatch.roster.history import (
    ROSTER_OWNER,
    PartKey,
    Parts,
    RuleTables,
    build_tables,
    compute_digests,
    extract_parts,
    get_stamps,
    is_rule,
)
from voxlatch.roster.manifest import RULES_FILE, Manifest, is_door_copy
from voxlatch.roster.rules import build_rules, read_rules_text
from voxlatch.roster.snapshot import RosterSnapshot, parse_rule_tables

_DISABLED_KIND = "rule disabled"


@dataclass(frozen=True)
class RecoveredRules:
    """The recorded rules, as far as they could be recovered.

    `tables` give no door for a lost group or access part. `lost` maps each lost part to the change that set
    it. `disabled_ids` are the members whom the damaged file disables by a manual edit.
    """

    names: dict[str, str]  # by member id
    tables: RuleTables
    lost: dict[PartKey, str]
    disabled_ids: set[str]

    def get_unverified_ids(self, known_changes: Collection[str] = ()) -> set[str]:
        """Return the members to disable, for a caller that has the values set by `known_changes`."""
        lost_owners = {owner for (owner, _), change in self.lost.items() if change not in known_changes}
        return lost_owners - {ROSTER_OWNER} | self.disabled_ids

    def build_safe_tables(self) -> RuleTables:
        """Return `tables` with every member disabled whose rules could not be verified."""
        tables = deepcopy(self.tables)
        for member_id in self.get_unverified_ids():
            tables.get("people", {}).get(self.names[member_id], {})["disabled"] = True
        return tables


def has_usable_history(manifest: Manifest) -> bool:
    """Return whether the history lists the manifest's people. Format 2 had no checksum."""
    history = manifest.history
    return (
        history is not None
        and history.members.keys() == {person.name for person in manifest.people}
        and history.parts.keys() == {ROSTER_OWNER, *history.members.values()}
    )


def find_rule_damage(roster_directory: Path, manifest: Manifest) -> str | None:
    """Return how `people.toml` is damaged, or None.

    On a workstation, any valid edit is deliberate unless it leaves no entry. On a door, the only deliberate
    edit is `disabled = true`, since any other is indistinguishable from a truncation or a flipped bit.
    """
    path = roster_directory / RULES_FILE
    try:
        tables = parse_rule_tables(read_rules_text(roster_directory), roster_directory)
        build_rules(tables, path, [person.name for person in manifest.people])
    except VoxlatchError as error:
        return str(error)
    if not (manifest.history and has_usable_history(manifest)):
        return f"{path} has no entries" if manifest.people and not tables.get("people") else None
    recorded_digests = {
        part: digest for part, (_, digest) in get_stamps(manifest.history).items() if is_rule(part)
    }
    file_parts = _get_rule_parts(manifest, tables)
    differences = {part for part, _ in recorded_digests.items() ^ compute_digests(file_parts).items()}
    differences -= {part for part, value in file_parts.items() if part[1] == _DISABLED_KIND and value}
    if differences and manifest.people and not tables.get("people"):
        return f"{path} has lost its entries"
    if differences and is_door_copy(roster_directory):
        return f"{path} differs from the rules that were pushed"
    return None


def recover_rules(
    roster_directory: Path, manifest: Manifest, donor: RosterSnapshot | None = None
) -> RecoveredRules:
    """Recover each recorded rule from the damaged `people.toml` or `donor`, whichever matches its digest."""
    if not (manifest.history and has_usable_history(manifest)):
        raise VoxlatchError(
            f"{roster_directory / RULES_FILE} is damaged, and there is no history to recover it from"
        )
    try:
        file_parts = _get_rule_parts(
            manifest, parse_rule_tables(read_rules_text(roster_directory), roster_directory)
        )
    except VoxlatchError:
        file_parts = {}
    sources = [file_parts, _get_rule_parts(donor.manifest, donor.tables) if donor else {}]
    values = {
        (part, digest): source[part] for source in sources for part, digest in compute_digests(source).items()
    }
    recovered: Parts = {}
    lost = {}
    for part, (change, digest) in get_stamps(manifest.history).items():
        category, _, name = part[1].partition(" ")
        if (part, digest) in values:
            recovered[part] = values[part, digest]
        elif category == "closed":
            recovered[part] = name
        elif is_rule(part):
            lost[part] = change
            if category in ("access", "group"):
                no_access: RuleTables = {"doors": [], "hours": []}
                recovered[part] = no_access if category == "access" else (name, no_access)
    names = {member_id: name for name, member_id in manifest.history.members.items()}
    disabled_ids = {owner for (owner, kind), value in file_parts.items() if kind == _DISABLED_KIND and value}
    disabled_ids -= {owner for (owner, kind), value in recovered.items() if kind == _DISABLED_KIND and value}
    return RecoveredRules(names, build_tables(recovered, names), lost, disabled_ids)


def _get_rule_parts(manifest: Manifest, tables: RuleTables) -> Parts:
    assert manifest.history
    all_parts = extract_parts(manifest, manifest.history.members, tables)
    return {part: value for part, value in all_parts.items() if is_rule(part)}
