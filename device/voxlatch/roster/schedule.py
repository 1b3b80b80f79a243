"""Weekly hours such as "mon-fri 22:00-06:00", in the door's local time."""

import re
from dataclasses import dataclass
from datetime import datetime

from voxlatch.errors import VoxlatchError

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
DAY_NUMBERS = {name: number for number, day in enumerate(_DAYS) for name in (day, day[:3])}
DAY_MINUTES = 24 * 60
_TIME = r"(?:[01]?[0-9]|2[0-3]|24(?=:00)):[0-5][0-9]"
_TIME_12_HOUR = r"(?:0?[1-9]|1[0-2])(?::[0-5][0-9])?"
_SPAN = re.compile(rf"([a-z,-]+)? ?(?:({_TIME})-({_TIME})|({_TIME_12_HOUR}[ap]m)-({_TIME_12_HOUR}[ap]m))?")
_RANGE_WITHOUT_SUFFIX = re.compile(rf"[a-z,-]* ?({_TIME_12_HOUR})-({_TIME_12_HOUR})")
_EARLY_TIME = re.compile("[1-6](?::[0-5][0-9])?")  # without a leading zero, more often meant as pm


@dataclass(frozen=True)
class WeeklySpan:
    """An interval that starts on each of `days` (Monday is 0) and may extend past midnight."""

    days: frozenset[int]
    start_min: int
    length_min: int

    def contains_time(self, local_time: datetime) -> bool:
        days_ago, elapsed_min = divmod(local_time.hour * 60 + local_time.minute - self.start_min, DAY_MINUTES)
        return elapsed_min < self.length_min and (local_time.weekday() + days_ago) % 7 in self.days


def parse_span(text: str) -> WeeklySpan:
    """Parse weekly hours. Days without times mean all day, and times without days mean every day."""
    syntax_error = VoxlatchError(
        f'cannot read the hours {text!r}; write them like "mon-fri 08:00-18:00" or "mon-fri 8am-6pm"'
    )
    if not (normalized := _normalize_text(text)) or not (match := _SPAN.fullmatch(normalized)):
        raise syntax_error
    try:
        days = frozenset(day for part in (match[1] or "mon-sun").split(",") for day in _parse_days(part))
    except KeyError:
        raise syntax_error from None
    if not (times := [time for time in match.groups()[1:] if time]):
        return WeeklySpan(days, 0, DAY_MINUTES)
    start, end = map(_parse_minutes, times)
    if start in (end, DAY_MINUTES):
        raise VoxlatchError(f"the hours {text!r} are unclear; a whole day is 00:00-24:00")
    return WeeklySpan(days, start, end - start if end > start else end + DAY_MINUTES - start)


def check_unambiguous_span(text: str) -> None:
    """Reject a newly typed range that a 12-hour clock would read differently from `parse_span`."""
    if not (match := _RANGE_WITHOUT_SUFFIX.fullmatch(_normalize_text(text))):
        return
    start, end = match[1], match[2]
    if _parse_minutes(end) < _parse_minutes(start):
        is_noon_start = _parse_minutes(start) >= 12 * 60
        literal_start = f"{start}{'pm' if is_noon_start else 'am'}"
        interpretations = f"{literal_start}-{end}pm", f"{literal_start}-{end}am"
    elif _EARLY_TIME.fullmatch(start) and _parse_minutes(end) < 12 * 60:
        interpretations = f"{start}pm-{end}pm", f"{start}am-{end}am"
    else:
        return
    first, second = (
        f'"{interpretation}" ({_format_range(interpretation)})' for interpretation in interpretations
    )
    raise VoxlatchError(f"the hours {text!r} are ambiguous; write {first} or {second}")


def convert_to_24_hour(text: str) -> str:
    """Return a newly typed time of day, such as "5pm", as "17:00". Other text is returned unchanged."""
    normalized = _normalize_text(text)
    if _EARLY_TIME.fullmatch(normalized):
        raise VoxlatchError(f'the time {text!r} is ambiguous; write "{text}am" or "{text}pm"')
    return _format_time(normalized) if re.fullmatch(f"{_TIME_12_HOUR}[ap]m", normalized) else text


def _normalize_text(text: str) -> str:
    words = " ".join(text.lower().replace("\u2013", "-").split())
    return re.sub(r"(?<=[0-9]) (?=[ap]m)| ?([,-]) ?", r"\1", words)


def _parse_minutes(time: str) -> int:
    """Return the minutes since midnight of a `time` such as "17:30", "5:30pm" or "5pm"."""
    hour, _, minute = time.rstrip("apm").partition(":")
    hours = int(hour) % 12 + 12 * time.endswith("pm") if time.endswith("m") else int(hour)
    return hours * 60 + int(minute or 0)


def _format_time(time: str) -> str:
    return "{:02}:{:02}".format(*divmod(_parse_minutes(time), 60))


def _format_range(text: str) -> str:
    return "-".join(map(_format_time, text.split("-")))


def _parse_days(text: str) -> list[int]:
    """Return the day numbers of `text`, which is a day or a range such as "fri-mon"."""
    first, dash, last = text.partition("-")
    start, end = DAY_NUMBERS[first], DAY_NUMBERS[last if dash else first]
    return [(start + step) % 7 for step in range((end - start) % 7 + 1)]
