"""The site's settings and calendar. A `_ms` time is in integer milliseconds since the Unix epoch."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

from voxlatch.errors import VoxlatchError

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
FULL_DAY_MS = 8 * HOUR_MS
CLOCK_TOLERANCE_MS = 5 * MINUTE_MS
FOREVER_MS = 2**62
EITHER = "either"  # the direction of an event that may be an entry or an exit
UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# An unset clock starts at 1970 in UTC, which is 1969 in time zones west of it.
VALID_YEARS = range(1969, 9000)


def get_now_ms() -> int:
    return time.time_ns() // 1_000_000


def datetime_to_ms(timestamp: datetime) -> int:
    return (timestamp - UNIX_EPOCH) // timedelta(milliseconds=1)


def ms_to_datetime(time_ms: int) -> datetime:
    return UNIX_EPOCH + timedelta(milliseconds=time_ms)


def _parse_date(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise VoxlatchError(f"{text!r} is not a date; write it like 2027-03-01") from None


@dataclass(frozen=True)
class Period:
    """The days from `first` to `last`, both included."""

    first: date = date(VALID_YEARS[0], 1, 1)
    last: date = date(VALID_YEARS[-1], 12, 31)

    def __post_init__(self) -> None:
        if self.first.year not in VALID_YEARS or self.last.year not in VALID_YEARS:
            raise VoxlatchError(f"dates must lie in the years {VALID_YEARS[0]} to {VALID_YEARS[-1]}")
        if self.first > self.last:
            raise VoxlatchError(f"the period starts on {self.first}, after its end on {self.last}")

    @classmethod
    def parse_month(cls, text: str) -> "Period":
        try:
            first = date.fromisoformat(f"{text}-01")
            return cls(first, (first + timedelta(days=31)).replace(day=1) - timedelta(days=1))
        except (ValueError, OverflowError):
            raise VoxlatchError(f"{text!r} is not a month; write it like 2027-03") from None

    @classmethod
    def parse_dates(cls, first: str, last: str = "") -> "Period":
        """Return the period between the ISO dates `first` and `last`, or one day if `last` is empty."""
        return cls(_parse_date(first), _parse_date(last or first))

    @classmethod
    def from_month_containing(cls, day: date) -> "Period":
        return cls.parse_month(f"{day:%Y-%m}")

    def list_days(self) -> list[date]:
        return [self.first + timedelta(days=offset) for offset in range((self.last - self.first).days + 1)]


@dataclass(frozen=True)
class Site:
    """The site's settings. The field names are the keys of the stored `site.settings`."""

    time_zone: str = "local"
    day_starts_h: int = 0
    longest_stay_h: int = 16
    keep_days: int = 0  # 0 keeps events forever
    # Each event there has the opposite direction to the previous one.
    alternating_doors: Sequence[str] = ()

    @cached_property
    def zone(self) -> ZoneInfo | None:
        """The time zone, or None, which `datetime` takes for this machine's zone."""
        try:
            return None if self.time_zone == "local" else ZoneInfo(self.time_zone)
        except (KeyError, ValueError, OSError):
            raise VoxlatchError(
                f"{self.time_zone!r} is not a time zone; give a name like Europe/Berlin, or 'local'"
            ) from None

    @property
    def max_stay_ms(self) -> int:
        return self.longest_stay_h * HOUR_MS

    def get_direction(self, door: str, reported_direction: str | None) -> str | None:
        """Return the effective direction of an event that `door` sent with `reported_direction`."""
        return EITHER if door in self.alternating_doors else reported_direction

    def to_local_time(self, time_ms: int) -> datetime:
        """Return `time_ms` on the site's wall clock, truncated to seconds."""
        return datetime.fromtimestamp(time_ms // 1000, self.zone)

    def format_timestamp(self, time_ms: int) -> str:
        return self.to_local_time(time_ms).isoformat(" ")[:19]

    def get_day(self, time_ms: int) -> date:
        local_time = self.to_local_time(time_ms)
        return (
            local_time.date()
            if local_time.hour >= self.day_starts_h
            else local_time.date() - timedelta(days=1)
        )

    def get_day_start_ms(self, day: date) -> int:
        start = datetime(day.year, day.month, day.day, self.day_starts_h, tzinfo=self.zone)
        return int(start.timestamp()) * 1000

    def get_bounds_ms(self, period: Period) -> tuple[int, int]:
        """Return the first and the last millisecond of `period`."""
        return self.get_day_start_ms(period.first), self.get_day_start_ms(period.last + timedelta(days=1)) - 1

    def parse_time_ms(self, text: str) -> int:
        """Return the time that the ISO `text` gives, in the site's zone unless it has a UTC offset."""
        try:
            parsed_time = datetime.fromisoformat(text.strip())
        except ValueError:
            parsed_time = None
        if parsed_time is None or parsed_time.year not in VALID_YEARS or ":" not in text:
            raise VoxlatchError(f"{text!r} is not a date and time; write it like '2027-03-01 17:30'")
        if parsed_time.tzinfo:
            return datetime_to_ms(parsed_time)
        earlier_s, later_s = (parsed_time.replace(tzinfo=self.zone, fold=fold).timestamp() for fold in (0, 1))
        if earlier_s != later_s:
            raise VoxlatchError(f"the clocks changed around {text}; add the offset from UTC, like +01:00")
        return round(earlier_s * 1000)
