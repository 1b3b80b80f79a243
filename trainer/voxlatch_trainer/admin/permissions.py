"""Shows and changes one person's access, including blocking them, their credentials, and visitors."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from voxlatch.errors import VoxlatchError
from voxlatch.roster.diff import describe_access
from voxlatch.roster.history import RuleTables
from voxlatch.roster.manifest import Person
from voxlatch.roster.names import get_name_key, normalize_name
from voxlatch.roster.rules import ANY, to_list
from voxlatch_trainer.admin.access import (
    ListEdit,
    check_typed_lists,
    edit_lists,
    get_local_time,
    set_flag,
    set_validity,
)
from voxlatch_trainer.admin.credentials import CredentialEdit, edit_credentials
from voxlatch_trainer.admin.groups import INVALID_RULES, describe_group
from voxlatch_trainer.admin.transaction import RosterTransaction, edit_roster, read_roster
from voxlatch_trainer.admin.validation import check_usable


@dataclass(frozen=True)
class AccessEdit:
    """A change to one person's access. A field of None stays unchanged; `set_validity` reads the dates."""

    groups: ListEdit = field(default_factory=ListEdit)
    doors: ListEdit = field(default_factory=ListEdit)
    hours: ListEdit = field(default_factory=ListEdit)
    valid_from: str | None = None
    valid_until: str | None = None
    when_closed: bool | None = None
    disabled: bool | None = None
    visitor: bool | None = None
    credentials: CredentialEdit = field(default_factory=CredentialEdit)

    def __bool__(self) -> bool:
        values = self.valid_from, self.valid_until, self.when_closed, self.disabled, self.visitor
        has_value = any(value is not None for value in values)
        return has_value or any((self.groups, self.doors, self.hours, self.credentials))


@dataclass(frozen=True)
class PersonAccess:
    name: str
    description: str
    group_descriptions: dict[str, str]
    has_pin: bool
    has_card: bool
    has_expiry: bool


@dataclass(frozen=True)
class AccessChange:
    access: PersonAccess
    previous_description: str
    new_pin: str | None = field(repr=False)  # only its hash is stored


def read_access(roster_directory: Path, name: str) -> PersonAccess:
    return _summarize_access(read_roster(roster_directory), name)


def change_access(roster_directory: Path, name: str, edit: AccessEdit) -> AccessChange:
    """Apply all of `edit` to the person `name`, or raise and change nothing."""
    check_typed_lists(roster_directory, edit.doors, edit.hours)
    with edit_roster(roster_directory) as transaction:
        new_pin = edit_credentials(transaction, name, edit.credentials)
        previous = "not enrolled" if edit.credentials.is_new_person else _describe_person(transaction, name)
        _edit_rules(transaction, name, edit)
    return AccessChange(_summarize_access(transaction, name), previous, new_pin)


def add_person(roster_directory: Path, name: str, edit: AccessEdit) -> PersonAccess:
    """Add `name` with the rules in `edit`. They open no door until they have a voice, a PIN or a card."""
    check_typed_lists(roster_directory, edit.doors, edit.hours)
    with edit_roster(roster_directory) as transaction:
        if existing := transaction.people.get(get_name_key(name)):
            raise VoxlatchError(f"there is already someone called {existing.name!r}; choose another name")
        transaction.upsert_people(Person(normalize_name(name), None, 0))
        _edit_rules(transaction, name, edit)
    return _summarize_access(transaction, name)


def _edit_rules(transaction: RosterTransaction, name: str, edit: AccessEdit) -> None:
    now = get_local_time()
    groups = ListEdit(
        transaction.resolve_group_names(edit.groups.replacement or ()),
        transaction.resolve_group_names(edit.groups.add or ()),
        edit.groups.remove,
    )
    for person in transaction.find_people(name):
        entry_name = transaction.find_entry_name(person) or person.name
        entry = transaction.tables.setdefault("people", {}).setdefault(entry_name, {})
        edit_lists(entry, doors=edit.doors, hours=edit.hours, groups=groups)
        set_validity(entry, edit.valid_from, edit.valid_until, now)
        set_flag(entry, "visitor", edit.visitor)
        set_flag(entry, "when_closed", edit.when_closed)
        set_flag(entry, "disabled", edit.disabled)
        if edit.valid_from or edit.valid_until or edit.hours or groups:
            check_usable(transaction.rules, person.name, now)


def admit_visitor(
    roster_directory: Path,
    name: str,
    valid_until: str,
    *,
    valid_from: str | None = None,
    doors: Sequence[str] = (),
    hours: Sequence[str] = (),
    when_closed: bool = False,
) -> AccessChange:
    """Give the new or returning visitor `name` a new PIN and new rules. Empty `doors` or `hours` mean any."""
    if get_name_key(valid_until) == ANY:
        raise VoxlatchError("a visitor always expires", command_hint="give --until a date or a time")
    door_edit, hour_edit, now = ListEdit(doors or [ANY]), ListEdit(hours or [ANY]), get_local_time()
    check_typed_lists(roster_directory, door_edit, hour_edit)
    entry: RuleTables = {}
    edit_lists(entry, doors=door_edit, hours=hour_edit)
    set_validity(entry, valid_from, valid_until, now)
    set_flag(entry, "when_closed", when_closed)
    with edit_roster(roster_directory) as transaction:
        is_new = get_name_key(name) not in transaction.people
        if not (is_new or transaction.rules.is_visitor(transaction.get_person(name).name)):
            raise VoxlatchError(f"{name!r} is enrolled and is not a visitor; give the visitor another name")
        new_pin = edit_credentials(transaction, name, CredentialEdit(pin=True, is_new_person=is_new))
        person = transaction.get_person(name)
        transaction.tables["people"][transaction.find_entry_name(person)] = entry | {"visitor": True}
        check_usable(transaction.rules, person.name, now)
    access = _summarize_access(transaction, name)
    return AccessChange(access, access.description, new_pin)


def _summarize_access(transaction: RosterTransaction, name: str) -> PersonAccess:
    person = transaction.get_person(name)
    entry = transaction.rules.get_entry(person.name)
    groups = transaction.resolve_group_names(to_list(entry.groups)) if entry else []
    return PersonAccess(
        person.name,
        describe_access(entry),
        {group: describe_group(transaction, group) for group in groups},
        has_pin=bool(person.pin),
        has_card=bool(person.card),
        has_expiry=bool(entry and entry.valid_until),
    )


def _describe_person(transaction: RosterTransaction, name: str) -> str:
    person = transaction.get_person(name)
    try:
        return describe_access(transaction.rules.get_entry(person.name))
    except VoxlatchError:  # the pending edit may repair the rules
        return INVALID_RULES
