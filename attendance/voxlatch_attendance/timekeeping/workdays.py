"""Computing one person's workdays from their presence events. Hours count only from an in to its out."""

from collections.abc import Iterable, Iterator
from datetime import date
from typing import NamedTuple

from msgspec import Struct

from voxlatch_attendance.timekeeping.directions import REPEAT_MS
from voxlatch_attendance.timekeeping.presence import PresenceEvent, PresenceHistory, resolve_entries_and_exits
from voxlatch_attendance.timekeeping.site import FOREVER_MS, HOUR_MS, Site

MAX_BREAK_MS = 3 * HOUR_MS  # a return within this time continues the shift, even after midnight
MIN_REST_MS = 10 * HOUR_MS  # around a missed event, only a gap this long ends the shift
_HUNDREDTH_MS = HOUR_MS // 100

NO_OUT = "no out"
NO_IN = "no in"
STILL_IN = "still in"
CORRECTED = "corrected"
CLOCK_UNSURE = "clock not set"
DIRECTION_UNSURE = "direction unsure"


class Anomaly(NamedTuple):
    """A missed or uncertain event, which lies from `earliest_ms` to `latest_ms`.

    For an uncertain event, both are its recorded time. Summaries store the fields by position.
    """

    note: str
    earliest_ms: int
    latest_ms: int
    direction: str | None = None  # of the missed or uncertain event
    opposite_end_ms: int = 0  # the first time of the shift for a missed out, and the last for a missed in


type _Visit = tuple[list[PresenceEvent], Anomaly | None]


class Workday(Struct, array_like=True):
    """The shifts that began on `day`. Summaries store the fields by position."""

    day: date
    first_ms: int
    last_ms: int
    worked_ms: int | None = None
    anomalies: tuple[Anomaly, ...] = ()
    still_in: bool = False
    corrected: bool = False

    @property
    def hundredth_hours(self) -> int:
        """The worked time in hundredths of an hour. This is the only rounding; totals sum these values."""
        return ((self.worked_ms or 0) + _HUNDREDTH_MS // 2) // _HUNDREDTH_MS

    @property
    def hours(self) -> float | None:
        return None if self.worked_ms is None else self.hundredth_hours / 100

    @property
    def notes(self) -> list[str]:
        flags = [STILL_IN] * self.still_in + [CORRECTED] * self.corrected
        return sorted({*flags, *(anomaly.note for anomaly in self.anomalies)})


def compute_workdays(history: PresenceHistory, site: Site, *, exits_recorded_until_ms: int) -> list[Workday]:
    """Return the workdays of `history` in chronological order.

    No event counts as missed after `exits_recorded_until_ms`, because no door records exits then.
    """

    def build_days(events: Iterable[PresenceEvent]) -> dict[date, Workday]:
        return _build_days(history._replace(events=list(events)), site, exits_recorded_until_ms)

    def build_checked_days(counted_events: list[PresenceEvent]) -> dict[date, Workday]:
        workdays = build_days(event for event in counted_events if event.clock_trusted)
        # An unset clock may give any date, so it adds only an anomaly to a day that has trusted times.
        for work_date, day in build_days(
            event for event in counted_events if not event.clock_trusted
        ).items():
            workdays.setdefault(work_date, day).anomalies += (
                Anomaly(CLOCK_UNSURE, day.first_ms, day.first_ms),
            )
        return workdays

    events = history.events
    workdays = build_checked_days([event for event in events if not event.ignored])
    if ignored_dates := {site.get_day(event.time_ms) for event in events if event.ignored}:
        uncorrected_days = build_checked_days(events)
        for work_date, day in workdays.items():
            day.corrected |= work_date in ignored_dates or day != uncorrected_days.get(work_date)
    return [workdays[work_date] for work_date in sorted(workdays)]


def _build_days(history: PresenceHistory, site: Site, exits_recorded_until_ms: int) -> dict[date, Workday]:
    """Return the workdays by date. A whole shift belongs to the day on which it began."""
    days: dict[date, Workday] = {}
    for shift in _group_shifts(history, site.max_stay_ms, exits_recorded_until_ms):
        first_ms, last_ms = shift[0][0][0].time_ms, shift[-1][0][-1].time_ms
        work_date = site.get_day(first_ms)
        day = days.setdefault(work_date, Workday(work_date, first_ms, last_ms))
        day.last_ms = last_ms
        uncertain_events = []
        for visit, anomaly in shift:
            day.corrected |= any(event.door is None for event in visit)
            uncertain_events += [event for event in visit if event.uncertain]
            if len(visit) > 1:
                day.worked_ms = (day.worked_ms or 0) + visit[-1].time_ms - visit[0].time_ms
            if anomaly and anomaly.note == STILL_IN:
                day.still_in = True
            elif anomaly:
                day.anomalies += (
                    anomaly._replace(opposite_end_ms=first_ms if anomaly.note == NO_OUT else last_ms),
                )
        if uncertain_events and not day.anomalies:
            day.anomalies = (
                Anomaly(
                    DIRECTION_UNSURE,
                    uncertain_events[0].time_ms,
                    uncertain_events[0].time_ms,
                    uncertain_events[0].direction,
                ),
            )
    return days


def _group_shifts(
    history: PresenceHistory, max_stay_ms: int, exits_recorded_until_ms: int
) -> list[list[_Visit]]:
    shifts: list[list[_Visit]] = []
    shift_start_ms = last_exit_ms = last_event_ms = -FOREVER_MS
    is_unfinished = False
    for visit, anomaly in _iterate_visits(
        resolve_entries_and_exits(history, max_stay_ms), max_stay_ms, history.now_ms
    ):
        first, last = visit[0], visit[-1]
        if first.time_ms > exits_recorded_until_ms or (
            first.direction == "out" and first.time_ms - last_exit_ms <= REPEAT_MS
        ):
            anomaly = None
        follows_missed_event = (
            is_unfinished or (anomaly and anomaly.note == NO_IN)
        ) and first.time_ms - last_event_ms < MIN_REST_MS
        continues_shift = follows_missed_event or first.time_ms - last_exit_ms <= MAX_BREAK_MS
        if not (continues_shift and last.time_ms - shift_start_ms <= max_stay_ms):
            shift_start_ms, is_unfinished = first.time_ms, False
            shifts.append([])
        shifts[-1].append((visit, anomaly))
        last_event_ms = last.time_ms
        is_unfinished |= anomaly is not None
        if last.direction == "out":
            last_exit_ms, is_unfinished = last.time_ms, False
    return shifts


def _iterate_visits(events: Iterable[PresenceEvent], max_stay_ms: int, now_ms: int) -> Iterator[_Visit]:
    """Yield each stay from an in to its out, and each unpaired event, with its anomaly or None."""
    stay: list[PresenceEvent] = []
    last_exit_ms = -FOREVER_MS
    for event in events:
        time_ms, direction = event.time_ms, event.direction
        if stay and time_ms - stay[0].time_ms > (REPEAT_MS if direction == "in" else max_stay_ms):
            yield from _split_unfinished_stay(stay, NO_OUT, min(time_ms, stay[0].time_ms + max_stay_ms))
            stay = []
        if direction == "out":
            missed_in = (
                None if stay else Anomaly(NO_IN, max(last_exit_ms, time_ms - max_stay_ms), time_ms, "in")
            )
            yield [*stay, event], missed_in
            stay, last_exit_ms = [], time_ms
        elif stay or direction == "in":
            stay.append(event)
        else:
            yield [event], None
    if stay:
        latest_ms = stay[0].time_ms + max_stay_ms
        yield from _split_unfinished_stay(stay, STILL_IN if now_ms <= latest_ms else NO_OUT, latest_ms)


def _split_unfinished_stay(stay: list[PresenceEvent], note: str, latest_ms: int) -> list[_Visit]:
    anomaly = Anomaly(note, stay[-1].time_ms, latest_ms, "out")
    return [([event], None if index else anomaly) for index, event in enumerate(stay)]
