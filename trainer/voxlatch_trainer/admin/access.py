"""Edits to one table of the access rules: its lists, its flags and its period of validity."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path

from voxlatch.errors import VoxlatchError
from voxlatch.roster.dates import (
    format_date_or_datetime,
    get_end_time,
    get_start_time,
    parse_date_or_datetime,
)
from voxlatch.roster.history import RuleTables
from voxlatch.roster.names import get_name_key
from voxlatch.roster.rules import ANY, to_list
from voxlatch.roster.schedule import DAY_NUMBERS, check_unambiguous_span, convert_to_24_hour, parse_span
from voxlatch_trainer.admin.doors import read_door_names
from voxlatch_trainer.admin.validation import find_misspelled_doors

_TIME_OF_DAY = re.compile(r"\d\d?:\d\d|\d\d?(:\d\d)? ?[ap]m")
_KEY_FUNCTIONS: dict[str, Callable[[str], object]] = {
    "groups": get_name_key,
    "doors": get_name_key,
    "hours": lambda text: ANY if get_name_key(text) == ANY else parse_span(text),
}


@dataclass(frozen=True)
class ListEdit:
    """An edit to a list of groups, doors or hours. `replacement` applies before `remove` and `add`."""

    replacement: Sequence[str] | None = None
    add: Sequence[str] | None = None
    remove: Sequence[str] | None = None

    def __bool__(self) -> bool:
        return bool(self.replacement or self.add or self.remove)


def check_typed_lists(roster_directory: Path, doors: ListEdit, hours: ListEdit) -> None:
    """Reject a misspelled door or an ambiguous span. Either may still be removed from a list."""
    if names := [*(doors.replacement or ()), *(doors.add or ())]:
        for message in find_misspelled_doors(names, read_door_names(roster_directory)):
            raise VoxlatchError(message)
    for span in [*(hours.replacement or ()), *(hours.add or ())]:
        check_unambiguous_span(span)


def edit_lists(table: RuleTables, **edits: ListEdit) -> None:
    """Apply `edits` to the lists of the same names in `table`.

    A table has either groups or its own doors and hours. Only a replacement switches between the two.
    """
    edits = {key: edit for key, edit in edits.items() if edit}
    if "groups" in edits and len(edits) > 1:
        raise VoxlatchError("a group replaces a person's own doors and hours; give one or the other")
    for key, edit in edits.items():
        conflicting_keys = [
            other_key
            for other_key in _KEY_FUNCTIONS
            if other_key in table and (other_key == "groups") != (key == "groups")
        ]
        if conflicting_keys and not edit.replacement:
            raise VoxlatchError(
                "they have doors and hours of their own, and no groups; --group replaces those"
                if key == "groups"
                else "their groups give their doors and hours; change a group, or give --door and --hours"
            )
        for other_key in conflicting_keys:
            del table[other_key]
        table[key] = _apply_list_edit(key, list(edit.replacement or to_list(table.get(key))), edit)


def _apply_list_edit(key: str, items: list[str], edit: ListEdit) -> str | list[str]:
    get_key = _KEY_FUNCTIONS[key]
    is_unrestricted = key != "groups" and list(map(get_key, items)) == [ANY]
    for item in edit.remove or ():
        if get_key(item) not in map(get_key, items):
            advice = "; name the ones to keep instead" if is_unrestricted else ""
            raise VoxlatchError(f"{item!r} is not among the {key} ({', '.join(items) or 'none'}){advice}")
        items = [other_item for other_item in items if get_key(other_item) != get_key(item)]
    for item in edit.add or ():
        if not (is_unrestricted and items) and get_key(item) not in map(get_key, items):
            items.append(item)
    return ANY if key != "groups" and items == [ANY] else items


def set_flag(table: RuleTables, key: str, value: bool | None) -> None:
    """Set `key` in `table` if `value` is True, remove it if False, and leave it if None."""
    if value:
        table[key] = True
    elif value is not None:
        table.pop(key, None)


def set_validity(entry: RuleTables, valid_from: str | None, valid_until: str | None, now: datetime) -> None:
    """Set the period of validity of `entry`. A limit of None is unchanged, and "any" is removed.

    A weekday means its next occurrence: from today for `valid_from`, and from the start of the period for
    `valid_until`. `now` is naive local time.
    """
    for key, text in [("valid_from", valid_from), ("valid_until", valid_until)]:
        if text is not None and get_name_key(text) == ANY:
            entry.pop(key, None)
        elif text is not None and key == "valid_from":
            entry[key] = _parse_time_point(
                text, now.date(), get_start_time(now.date()) - timedelta.resolution
            )
        elif text is not None:
            start_time = get_start_time(parse_date_or_datetime(entry.get("valid_from", now)))
            entry[key] = _parse_time_point(text, now.date(), max(now, start_time))
            if get_end_time(entry[key]) <= now:
                raise VoxlatchError(
                    f"the end {format_date_or_datetime(entry[key])} is in the past; give a later one",
                    command_hint="`voxlatch access NAME --disable` ends the access now",
                )


def _parse_time_point(text: str, today: date, earliest_time: datetime) -> date:
    """Return the date or datetime in `text`. A weekday means its first occurrence after `earliest_time`."""
    day_text, _, time_text = get_name_key(text).partition(" ")
    if _TIME_OF_DAY.fullmatch(get_name_key(text)):
        day_text, time_text = "today", get_name_key(text)
    time_text = convert_to_24_hour(time_text)
    if day_text in DAY_NUMBERS:
        days_ahead = (DAY_NUMBERS[day_text] - earliest_time.weekday()) % 7
        days = [
            earliest_time.date() + timedelta(days_ahead),
            earliest_time.date() + timedelta(days_ahead + 7),
        ]
    elif day_text in ("today", "tomorrow"):
        days = [today + timedelta(day_text == "tomorrow")]
    else:
        days = []
    try:
        candidates = [parse_date_or_datetime(f"{day} {time_text}") for day in days] or [
            parse_date_or_datetime(f"{day_text.upper()} {time_text}")
        ]
    except VoxlatchError:
        raise VoxlatchError(
            f"{text!r} is not a date; write it like 2030-12-31, '2030-12-31 18:00' or 'fri 18:00'"
        ) from None
    is_past = get_end_time(candidates[0]) <= earliest_time
    return candidates[-1] if is_past else candidates[0]


def get_local_time() -> datetime:
    """Return the workstation's wall clock time, naive like the dates in the rules."""
    return datetime.now().astimezone().replace(tzinfo=None)
