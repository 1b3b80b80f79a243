"""The access rules in `people.toml`: who may use which door, and when. The default is to deny."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import msgspec

from voxlatch.errors import VoxlatchError
from voxlatch.paths import path_exists
from voxlatch.roster import toml_file
from voxlatch.roster.dates import (
    DateRange,
    get_end_time,
    get_start_time,
    parse_date_or_datetime,
    parse_date_range,
)
from voxlatch.roster.manifest import RULES_FILE
from voxlatch.roster.names import build_key_function, get_name_key
from voxlatch.roster.schedule import WeeklySpan, parse_span

ANY = "any"
DOOR_NAME_PATTERN = re.compile("[A-Za-z0-9_-]{1,64}")  # safe as a topic level and as a Home Assistant id
CLOSED_DAYS_WARNING = (
    "while any closed day is listed, a door that boots without network time refuses everyone except those "
    "with when_closed and no other time limit; fit a clock module, and remove closed days that have passed"
)

DenialReason = Literal[
    "no_entry",
    "disabled",
    "wrong_door",
    "clock_untrusted",
    "not_yet_valid",
    "no_longer_valid",
    "closed",
    "outside_hours",
]


class Group(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    doors: str | list[str]
    hours: str | list[str]
    when_closed: bool = False


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One person's table in `people.toml`."""

    doors: str | list[str] | None = None
    hours: str | list[str] | None = None
    groups: str | list[str] | None = None
    valid_from: Any = None  # once parsed, a date or a naive datetime
    valid_until: Any = None  # the last day allowed, or the first instant denied
    disabled: bool = False
    when_closed: bool = False
    visitor: bool = False  # must have `valid_until`, and attendance counts no hours


class _NewcomersTable(msgspec.Struct, forbid_unknown_fields=True):
    groups: str | list[str]


class _ClosedTable(msgspec.Struct, forbid_unknown_fields=True):
    days: Any


class _RulesFile(msgspec.Struct, forbid_unknown_fields=True):
    people: dict[str, Any] = {}
    groups: dict[str, Any] = {}
    newcomers: _NewcomersTable | None = None
    closed: _ClosedTable | None = None


@dataclass(frozen=True)
class Permit:
    """The doors and hours that one rule allows. None means any door, or any time."""

    doors: frozenset[str] | None
    hours: tuple[WeeklySpan, ...] | None
    when_closed: bool = False


@dataclass(frozen=True)
class Rules:
    """The parsed rules. `entries` and `permits` are keyed by `key(name)`, and `groups` by literal name."""

    entries: Mapping[str, Entry] = field(default_factory=dict)
    permits: Mapping[str, tuple[Permit, ...]] = field(default_factory=dict)
    groups: Mapping[str, Group] = field(default_factory=dict)
    closed: tuple[DateRange, ...] = ()
    key: Callable[[str], str] = field(default=get_name_key, compare=False)

    def get_entry(self, name: str) -> Entry | None:
        return self.entries.get(self.key(name))

    def get_permits(self, name: str, door: str) -> list[Permit]:
        permits = self.permits.get(self.key(name), ())
        return [permit for permit in permits if permit.doors is None or door.lower() in permit.doors]

    def is_closed(self, day: date) -> bool:
        return any(first <= day <= last for first, last in self.closed)

    @cached_property
    def door_names(self) -> frozenset[str]:
        """Every door that some person's rule names, in lower case."""
        permits = (permit for permits in self.permits.values() for permit in permits)
        return frozenset(door for permit in permits for door in permit.doors or ())

    @cached_property
    def expiries(self) -> frozenset[datetime]:
        """The naive times at which some person's access ends."""
        return frozenset(
            get_end_time(entry.valid_until) for entry in self.entries.values() if entry.valid_until
        )

    def find_expired(self, local_time: datetime) -> frozenset[datetime]:
        """Return the `expiries` that have passed at `local_time`."""
        return frozenset(expiry for expiry in self.expiries if _has_passed(expiry, local_time))

    def is_visitor(self, name: str) -> bool:
        return bool((entry := self.get_entry(name)) and entry.visitor)

    def find_denial_reason(
        self,
        name: str,
        door: str,
        local_time: datetime,
        *,
        clock_trusted: bool,
        expired: Collection[datetime] = (),
    ) -> DenialReason | None:
        """Return why `name` may not use `door` at `local_time`, in the door's zone, or None if they may.

        `expired` holds the `expiries` that passed earlier, and so stay in effect if the clock is set back.
        """
        if (entry := self.get_entry(name)) is None:
            return "no_entry"
        if entry.disabled:
            return "disabled"
        if not (permits := self.get_permits(name, door)):
            return "wrong_door"
        is_always_allowed = any(
            permit.hours is None and (permit.when_closed or not self.closed) for permit in permits
        )
        if not clock_trusted and (entry.valid_from or entry.valid_until or not is_always_allowed):
            return "clock_untrusted"
        now = local_time.replace(tzinfo=None)
        if entry.valid_from and now < get_start_time(entry.valid_from):
            return "not_yet_valid"
        expiry = entry.valid_until and get_end_time(entry.valid_until)
        if expiry and (expiry in expired or _has_passed(expiry, local_time)):
            return "no_longer_valid"
        if self.is_closed(now.date()):
            permits = [permit for permit in permits if permit.when_closed]
            if not permits:
                return "closed"
        for permit in permits:
            if permit.hours is None or any(span.contains_time(now) for span in permit.hours):
                return None
        return "outside_hours"


def _has_passed(expiry: datetime, local_time: datetime) -> bool:
    """Return whether `expiry` has passed. In the hour that daylight saving repeats, the first one counts."""
    return local_time.replace(tzinfo=None) >= expiry or (
        bool(local_time.fold)
        and local_time.timestamp() >= expiry.replace(tzinfo=local_time.tzinfo).timestamp()
    )


def is_near_miss(first: str, second: str) -> bool:
    """Return whether one insertion, deletion, substitution or transposition separates two door names."""
    while first and first[0] == second[:1]:
        first, second = first[1:], second[1:]
    transposed = first[:2][::-1] + first[2:]
    return first != second and (second in (first[1:], transposed) or second[1:] in (first, first[1:]))


def read_rules(roster_directory: Path, names: Iterable[str]) -> Rules:
    """Read the rules in `roster_directory`, whose enrolled people are `names`."""
    return parse_rules(read_rules_text(roster_directory), roster_directory / RULES_FILE, names)


def read_rules_text(roster_directory: Path) -> str:
    """Return the content of `people.toml`, or "" (no access for anyone) if the file is missing."""
    return (
        toml_file.read_text(roster_directory / RULES_FILE)
        if path_exists(roster_directory / RULES_FILE)
        else ""
    )


def parse_rules(text: str, path: Path, names: Iterable[str]) -> Rules:
    return build_rules(toml_file.parse_toml(text, path), path, names)


def build_rules(tables: Mapping[str, Any], path: Path, names: Iterable[str]) -> Rules:
    file = toml_file.convert_table(tables, _RulesFile, str(path))
    names = list(names)
    get_person_key, get_group_key = build_key_function(names), build_key_function(file.groups)
    groups: dict[str, Group] = {}
    group_permits: dict[str, Permit] = {}
    for name, table in file.groups.items():
        groups[name] = group = toml_file.convert_table(table, Group, location := f"{path}, group {name!r}")
        with _prefix_errors(location):
            if get_group_key(name) in group_permits:
                raise VoxlatchError("defined twice; keep one")
            group_permits[get_group_key(name)] = _build_permit(group.doors, group.hours, group.when_closed)

    def get_group_permit(group: str) -> Permit:
        if get_group_key(group) not in group_permits:
            raise VoxlatchError(f"there is no group {group!r}; correct the name or define the group")
        return group_permits[get_group_key(group)]

    enrolled_keys = set(map(get_person_key, names))
    entries: dict[str, Entry] = {}
    permits: dict[str, tuple[Permit, ...]] = {}
    for name, table in file.people.items():
        entry = toml_file.convert_table(table, Entry, location := f"{path}, person {name!r}")
        with _prefix_errors(location):
            if (person_key := get_person_key(name)) not in enrolled_keys:
                raise VoxlatchError("nobody of that name is enrolled; correct the name or remove the entry")
            if person_key in entries:
                raise VoxlatchError("listed twice; keep one entry")
            entries[person_key], permits[person_key] = (
                _parse_validity(entry),
                _build_permits(entry, get_group_permit),
            )
    with _prefix_errors(f"{path}, newcomers"):
        for name in to_list(file.newcomers.groups) if file.newcomers else ():
            get_group_permit(name)
    with _prefix_errors(f"{path}, closed"):
        closed = tuple(map(parse_date_range, to_list(file.closed.days))) if file.closed else ()
    return Rules(entries, permits, groups, closed, get_person_key)


def to_list(value: Any) -> list[Any]:
    """Return `value` as a list, since the rules accept a single item wherever they accept a list."""
    return value if isinstance(value, list) else [] if value is None else [value]


@contextmanager
def _prefix_errors(location: str) -> Iterator[None]:
    """Prefix the message of any `VoxlatchError` with `location`."""
    try:
        yield
    except VoxlatchError as error:
        location = ": ".join(filter(None, [location, error.location]))
        raise VoxlatchError(error.problem, location=location, command_hint=error.command_hint) from None


def _parse_validity(entry: Entry) -> Entry:
    """Return `entry` with `valid_from` and `valid_until` parsed and validated."""
    if entry.visitor and entry.valid_until is None and not entry.disabled:
        raise VoxlatchError(
            "a visitor's access must have an end",
            command_hint="give valid_until, or make them a member with `access --no-visitor`",
        )
    limits = {}
    for key in ("valid_from", "valid_until"):
        if (value := getattr(entry, key)) is not None:
            with _prefix_errors(key):
                limits[key] = parse_date_or_datetime(value)
    if len(limits) == 2 and get_start_time(limits["valid_from"]) >= get_end_time(limits["valid_until"]):
        raise VoxlatchError(
            "the start is not before the end", command_hint="correct valid_from or valid_until"
        )
    return msgspec.structs.replace(entry, **limits)


def _build_permits(entry: Entry, get_group_permit: Callable[[str], Permit]) -> tuple[Permit, ...]:
    if entry.groups is None:
        if entry.doors is None or entry.hours is None:
            raise VoxlatchError('give both doors and hours (each may be "any"), or groups')
        return (_build_permit(entry.doors, entry.hours, entry.when_closed),)
    # Permits are additive, so beside the default "any door, any time" a group would restrict nothing.
    if entry.doors is not None or entry.hours is not None:
        raise VoxlatchError("groups replace doors and hours; remove those two lines, or groups")
    permits = map(get_group_permit, to_list(entry.groups))
    return tuple(replace(permit, when_closed=True) if entry.when_closed else permit for permit in permits)


def _build_permit(doors: str | list[str], hours: str | list[str], when_closed: bool) -> Permit:
    door_names = [door.strip().lower() for door in to_list(doors)]
    for door in door_names:
        if not DOOR_NAME_PATTERN.fullmatch(door) or (door == ANY and len(door_names) > 1):
            raise VoxlatchError(f'{door!r} is not a door\'s name; write "any" or ["front", "back"]')
    is_any_time = [span.strip().lower() for span in to_list(hours)] == [ANY]
    spans = None if is_any_time else tuple(map(parse_span, to_list(hours)))
    return Permit(None if door_names == [ANY] else frozenset(door_names), spans, when_closed)
