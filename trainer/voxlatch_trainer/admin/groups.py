"""Shows, defines, changes and deletes groups, which give several people the same doors and hours."""

from dataclasses import dataclass, field
from pathlib import Path

from voxlatch.errors import VoxlatchError
from voxlatch.roster.diff import describe_access
from voxlatch.roster.history import RuleTables
from voxlatch.roster.names import get_name_key, normalize_name
from voxlatch.roster.rules import to_list
from voxlatch_trainer.admin.access import ListEdit, check_typed_lists, edit_lists, set_flag
from voxlatch_trainer.admin.transaction import RosterTransaction, edit_roster, read_roster
from voxlatch_trainer.shipped import DEFAULT_RECIPE

INVALID_RULES = "invalid rules"


@dataclass(frozen=True)
class GroupEdit:
    """A change to one group. A field of None stays unchanged."""

    doors: ListEdit = field(default_factory=ListEdit)
    hours: ListEdit = field(default_factory=ListEdit)
    when_closed: bool | None = None
    newcomers: bool | None = None  # whether newly enrolled people start in it
    delete: bool = False

    def __bool__(self) -> bool:
        return any((self.doors, self.hours, self.delete)) or (self.when_closed, self.newcomers) != (
            None,
            None,
        )


@dataclass(frozen=True)
class GroupSummary:
    name: str
    description: str
    member_names: list[str] | None  # None if the group does not exist


@dataclass(frozen=True)
class GroupChange:
    group: GroupSummary
    previous_description: str
    is_new_roster: bool
    has_newcomer_rule: bool  # without one, a newly enrolled person may use any door at any time


def read_groups(roster_directory: Path, name: str | None = None) -> list[GroupSummary]:
    """Return the group `name`, or else every group."""
    transaction = read_roster(roster_directory)
    names = transaction.rules.groups if name is None else transaction.resolve_group_names([name])
    return [_summarize_group(transaction, group) for group in names]


def change_group(roster_directory: Path, name: str, edit: GroupEdit) -> GroupChange:
    """Apply `edit` to the group `name`. Replacing both doors and hours creates a missing group or roster."""
    check_typed_lists(roster_directory, edit.doors, edit.hours)
    is_definition = bool(edit.doors.replacement and edit.hours.replacement)
    with edit_roster(roster_directory, DEFAULT_RECIPE if is_definition else None) as transaction:
        if not (transaction.find_group_name(name) or (is_definition and not edit.delete)):
            raise VoxlatchError(
                f"there is no group {name!r}", command_hint="to define it, give both --door and --hours"
            )
        name = transaction.find_group_name(name) or normalize_name(name)
        previous = describe_group(transaction, name)
        table = transaction.tables.setdefault("groups", {}).setdefault(name, {})
        edit_lists(table, doors=edit.doors, hours=edit.hours)
        set_flag(table, "when_closed", edit.when_closed)
        if edit.newcomers is not None:
            _set_newcomer_group(transaction.tables, name, edit.newcomers)
        if edit.delete:
            _delete_group(transaction.tables, name)
    return GroupChange(
        _summarize_group(transaction, name),
        previous,
        is_new_roster=not transaction.manifest.revision,
        has_newcomer_rule="newcomers" in transaction.tables,
    )


def describe_group(transaction: RosterTransaction, name: str) -> str:
    if not transaction.find_group_name(name):
        return "no such group"
    try:
        description = describe_access(transaction.rules.groups[name])
    except VoxlatchError:  # the pending edit may repair the rules
        return INVALID_RULES
    return description + ", for newcomers" * _is_newcomer_group(transaction.tables, name)


def _summarize_group(transaction: RosterTransaction, name: str) -> GroupSummary:
    member_names = _list_members(transaction.tables, name) if name in transaction.rules.groups else None
    return GroupSummary(name, describe_group(transaction, name), member_names)


def _set_newcomer_group(tables: RuleTables, name: str, is_included: bool) -> None:
    if is_included != _is_newcomer_group(tables, name):
        entry = tables.setdefault("newcomers", {})
        edit_lists(entry, groups=ListEdit(add=[name]) if is_included else ListEdit(remove=[name]))
        if not entry["groups"]:
            del tables["newcomers"]


def _delete_group(tables: RuleTables, name: str) -> None:
    if users := _list_members(tables, name) + ["newcomers"] * _is_newcomer_group(tables, name):
        raise VoxlatchError(f"the group {name} still has {', '.join(users)}; remove them from it first")
    del tables["groups"][name]


def _list_members(tables: RuleTables, group: str) -> list[str]:
    return [name for name, entry in tables.get("people", {}).items() if _has_group(entry, group)]


def _is_newcomer_group(tables: RuleTables, group: str) -> bool:
    return _has_group(tables.get("newcomers", {}), group)


def _has_group(entry: RuleTables, group: str) -> bool:
    return get_name_key(group) in (get_name_key(str(name)) for name in to_list(entry.get("groups")))
