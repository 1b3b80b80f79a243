"""Dates and times in the access rules. Like weekly hours, they are in the door's local time."""

import re
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from voxlatch.errors import VoxlatchError

# Hour 24 is excluded: `time.fromisoformat` rejects it on Python 3.13, and returns 00:00 from 3.14.
_DATETIME_PATTERN = re.compile(r"(\d{4}-\d\d-\d\d)(?:(?: +|T)((?!24)\d?\d:\d\d(?::\d\d)?))?")


class DateRange(NamedTuple):
    """The days from `first` to `last`, both included."""

    first: date
    last: date

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first}..{self.last}"


def parse_date_or_datetime(value: object) -> date:
    """Return a `date`, or a naive `datetime` if `value` has a time. `value` is a TOML date or a string."""
    if isinstance(value, datetime) and value.tzinfo:
        raise VoxlatchError(f"leave the offset out of {value}, which is read in the door's own time zone")
    if isinstance(value, date):
        return value
    try:
        if isinstance(value, str) and (match := _DATETIME_PATTERN.fullmatch(value.strip())):
            day = date.fromisoformat(match[1])
            return datetime.combine(day, time.fromisoformat(match[2].zfill(5))) if match[2] else day
    except ValueError:
        pass
    raise VoxlatchError(f'{str(value)!r} is not a date; write it like 2030-12-31 or "2030-12-31 18:00"')


def parse_date_range(value: object) -> DateRange:
    bounds = [
        parse_date_or_datetime(bound)
        for bound in (value.split("..", 1) if isinstance(value, str) else [value])
    ]
    if any(isinstance(bound, datetime) for bound in bounds) or bounds[0] > bounds[-1]:
        raise VoxlatchError(f'{str(value)!r} is not whole days, like 2030-12-25 or "2030-12-24..2030-12-26"')
    return DateRange(bounds[0], bounds[-1])


def subtract_date_ranges(days: DateRange, excluded_ranges: Iterable[DateRange]) -> list[DateRange]:
    """Return the parts of `days` that no range in `excluded_ranges` covers."""
    remaining_ranges, first = [], days.first
    for excluded in sorted(candidate for candidate in excluded_ranges if candidate.first <= days.last):
        if excluded.first > first:
            remaining_ranges.append(DateRange(first, excluded.first - timedelta(1)))
        if excluded.last >= days.last:
            return remaining_ranges
        first = max(first, excluded.last + timedelta(1))
    return [*remaining_ranges, DateRange(first, days.last)]


def get_start_time(value: date) -> datetime:
    return value if isinstance(value, datetime) else datetime.combine(value, time.min)


def get_end_time(value: date) -> datetime:
    return value if isinstance(value, datetime) else datetime.combine(value, time.max)


def format_date_or_datetime(value: date) -> str:
    return str(value).removesuffix(":00")
