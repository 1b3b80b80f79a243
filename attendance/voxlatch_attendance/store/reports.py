"""Presence and hours, computed from the stored events and corrections."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import date, timedelta
from functools import cached_property
from operator import itemgetter
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, func, select

from voxlatch.errors import VoxlatchError
from voxlatch.roster.names import get_name_key
from voxlatch_attendance.messages import PRESENCE_EVENT_TYPES
from voxlatch_attendance.names import fold_text
from voxlatch_attendance.store.database import read_site
from voxlatch_attendance.store.doors import read_exits_recorded_until_ms
from voxlatch_attendance.store.schema import corrections, events, people
from voxlatch_attendance.timekeeping.presence import PresenceEvent, PresenceHistory, resolve_entries_and_exits
from voxlatch_attendance.timekeeping.site import (
    CLOCK_TOLERANCE_MS,
    DAY_MS,
    EITHER,
    FOREVER_MS,
    VALID_YEARS,
    Period,
)
from voxlatch_attendance.timekeeping.timesheet import Timesheet
from voxlatch_attendance.timekeeping.workdays import NO_IN, Workday, compute_workdays

PRESENCE_ACTIONS = ("in", "out", "seen", EITHER)
_INFERENCE_MARGIN_MS = 14 * DAY_MS  # an inferred direction depends on the events back to a day off
_MAX_PERSON_SEEKS = 100  # above this many people, scanning by time is faster than seeking by person

# Appending "" keeps SQLite from using the type's index, which it would prefer to the person's.
IS_PRESENCE_EVENT = (events.c.event_type + "").in_(PRESENCE_EVENT_TYPES)
_IS_MANUAL_PRESENCE = corrections.c.action.in_(PRESENCE_ACTIONS)
_PRESENCE_SOURCES = ((events, IS_PRESENCE_EVENT), (corrections, _IS_MANUAL_PRESENCE))


def _build_absence_condition(period: Period) -> ColumnElement[bool]:
    return (corrections.c.first_day <= period.last) & (corrections.c.last_day >= period.first)


class Reports:
    """Read-only reports as of `now_ms`. A `person` parameter is the `get_name_key` of a name."""

    def __init__(self, connection: Connection, now_ms: int) -> None:
        self.connection = connection
        self.now_ms = now_ms
        self.site = read_site(connection)
        self.today = self.site.get_day(now_ms)
        self.exits_recorded_until_ms = (
            FOREVER_MS if self.site.alternating_doors else read_exits_recorded_until_ms(connection)
        )
        self.has_out_door = self.exits_recorded_until_ms == FOREVER_MS

    @cached_property
    def names(self) -> dict[str, str]:
        """The display name of each person, in alphabetical order."""
        rows = self.connection.execute(select(people.c.person, people.c.name))
        return {
            row.person: row.name for row in sorted(rows, key=lambda row: (fold_text(row.name), row.person))
        }

    def find_person(self, name: str) -> str:
        if get_name_key(name) not in self.names:
            raise VoxlatchError(f"nobody called {name!r} is in the database; check the spelling")
        return get_name_key(name)

    def find_present_people(self, period: Period, excluded: Collection[str] = ()) -> list[str]:
        start_ms, end_ms = self.site.get_bounds_ms(period)
        bounds = start_ms, end_ms + self.site.max_stay_ms  # for a shift that lacks its in
        first_event_queries = (
            select(table.c.time_ms)
            .where(table.c.person == people.c.person, table.c.time_ms.between(*bounds), condition)
            .limit(1)
            .scalar_subquery()
            for table, condition in _PRESENCE_SOURCES
        )
        query = select(people.c.person).where(people.c.person.not_in(list(excluded)))
        return list(self.connection.scalars(query.where(func.coalesce(*first_event_queries).is_not(None))))

    def read_histories(
        self, start_ms: int, end_ms: int, persons: Collection[str] | None = None
    ) -> dict[str, PresenceHistory]:
        """Return the events that affect `start_ms` to `end_ms`, for `persons` or else for everyone."""

        def read_window(margin_ms: int, persons: Collection[str] | None) -> dict[str, PresenceHistory]:
            window = start_ms - margin_ms, end_ms + margin_ms
            return {
                person: PresenceHistory(person_events, *window, self.now_ms)
                for person, person_events in self._read_presence_events(*window, persons).items()
            }

        shift_margin_ms = 2 * self.site.max_stay_ms  # a shift across either edge, and the one next to it
        histories = read_window(shift_margin_ms, persons)
        if ambiguous_people := [person for person, history in histories.items() if history.is_ambiguous]:
            histories |= read_window(shift_margin_ms + _INFERENCE_MARGIN_MS, ambiguous_people)
        return histories

    def read_workdays(
        self, period: Period, persons: Collection[str] | None = None
    ) -> dict[str, list[Workday]]:
        """Return the workdays of `period`, for `persons` or else for everyone."""
        histories = self.read_histories(*self.site.get_bounds_ms(period), persons)
        return {person: self.compute_days(history, period) for person, history in histories.items()}

    def compute_days(self, history: PresenceHistory, period: Period) -> list[Workday]:
        """Return the days of `period`, and any later one whose missed in may lie in `period`."""
        _, end_ms = self.site.get_bounds_ms(period)
        days = []
        history = history._replace(events=[event for event in history.events if not event.visitor])
        for day in compute_workdays(history, self.site, exits_recorded_until_ms=self.exits_recorded_until_ms):
            if day.day > period.last:
                day.anomalies = tuple(
                    anomaly
                    for anomaly in day.anomalies
                    if anomaly.note == NO_IN and anomaly.earliest_ms <= end_ms
                )
            if period.first <= day.day and (day.day <= period.last or day.anomalies):
                days.append(day)
        return days

    def find_workday(self, person: str, time_ms: int) -> date:
        """Return the workday of the event at `time_ms`, ignored or not. A night shift runs past midnight."""
        if not (history := self.read_histories(time_ms, time_ms, [person]).get(person)):
            return self.site.get_day(time_ms)
        unignored_events = [
            event._replace(ignored=False) if event.time_ms == time_ms else event for event in history.events
        ]
        days = compute_workdays(
            history._replace(events=unignored_events),
            self.site,
            exits_recorded_until_ms=self.exits_recorded_until_ms,
        )
        enclosing_days = (day.day for day in days if day.first_ms <= time_ms <= day.last_ms)
        return next(enclosing_days, self.site.get_day(time_ms))

    def build_timesheets(self, period: Period, days: Mapping[str, list[Workday]]) -> dict[str, Timesheet]:
        """Return everyone's timesheet for `period`, from `days` and the absences, in order of name."""
        sheets = {
            person: Timesheet(name, days.get(person, ()), period.last) for person, name in self.names.items()
        }
        absences = select(corrections).where(_build_absence_condition(period)).order_by(corrections.c.number)
        for row in self.connection.execute(absences):
            overlap = Period(max(row.first_day, period.first), min(row.last_day, period.last))
            if sheet := sheets.get(row.person):
                dates = (day for day in overlap.list_days() if not (row.weekdays_only and day.weekday() > 4))
                sheet.apply_absence(row.action, dates)
        return sheets

    def iterate_monthly_timesheets(
        self, period: Period, person: str | None = None
    ) -> Iterator[list[Timesheet]]:
        """Yield the non-empty timesheets of `period` one month at a time, which bounds the memory use."""
        for month in self.iterate_months(period):
            overlap = Period(max(month.first, period.first), min(month.last, period.last))
            sheets = self.build_timesheets(
                overlap, self.read_workdays(overlap, None if person is None else [person])
            )
            yield [sheet for key, sheet in sheets.items() if sheet.dates and person in (None, key)]

    def iterate_months(self, period: Period) -> Iterator[Period]:
        """Yield the calendar months of `period` that have any record."""
        first = period.first
        while (next_day := self._find_next_recorded_day(first)) and next_day <= period.last:
            yield (month := Period.from_month_containing(next_day))
            first = month.last + timedelta(days=1)

    def list_on_site(self) -> list[tuple[str, PresenceEvent]]:
        """Return (name, last event) for everyone on site or, if no door records exits, seen today."""
        max_stay_ms = self.site.max_stay_ms
        since_ms = self.now_ms - max_stay_ms if self.has_out_door else self.site.get_day_start_ms(self.today)
        until_ms = self.now_ms + CLOCK_TOLERANCE_MS
        histories = self.read_histories(since_ms, self.now_ms)
        present = []
        for person, name in self.names.items():
            if history := histories.get(person):
                counted_events = [
                    event for event in history.events if not event.ignored and event.time_ms <= until_ms
                ]
                for last_event in resolve_entries_and_exits(
                    history._replace(events=counted_events), max_stay_ms
                )[-1:]:
                    if last_event.time_ms >= since_ms and last_event.direction != "out":
                        present.append((name, last_event))
        return present

    def iterate_corrections(self, period: Period, person: str | None = None) -> Iterator[Any]:
        """Yield the corrections of the workdays in `period`, including night shifts that end after it."""
        start_ms, end_ms = self.site.get_bounds_ms(period)
        max_stay_ms = self.site.max_stay_ms
        is_in_range = corrections.c.time_ms.between(start_ms, end_ms + max_stay_ms)
        query = (
            select(corrections, people.c.name, events.c.id.label("event_id"), *events.c["door", "direction"])
            .join(people, people.c.person == corrections.c.person)
            .outerjoin(events, events.c.number == corrections.c.event_number)
            .where((is_in_range & corrections.c.first_day.is_(None)) | _build_absence_condition(period))
            .order_by(corrections.c.time_ms, corrections.c.number)
        )
        if person is not None:
            query = query.where(corrections.c.person == person)
        for row in self.connection.execute(query).all():
            is_certainly_in_period = row.first_day or start_ms + max_stay_ms <= row.time_ms <= end_ms
            if (
                is_certainly_in_period
                or period.first <= self.find_workday(row.person, row.time_ms) <= period.last
            ):
                yield row

    def stream_rows(self, query: Select[*tuple[Any, ...]]) -> Iterator[Any]:
        with self.connection.execute(query.execution_options(yield_per=2000)) as rows:
            for batch in rows.partitions():
                yield from batch

    def _find_next_recorded_day(self, first: date) -> date | None:
        if first.year not in VALID_YEARS:
            return None
        start_ms, scalar = self.site.get_day_start_ms(first), self.connection.scalar
        first_times_ms = [
            scalar(select(func.min(table.c.time_ms)).where(table.c.time_ms >= start_ms))
            for table, _ in _PRESENCE_SOURCES
        ]
        first_absence_day = scalar(
            select(func.min(corrections.c.first_day)).where(corrections.c.last_day >= first)
        )
        # The shift of an out whose in was missed may have begun up to `max_stay_ms` earlier.
        dates = [
            self.site.get_day(time_ms - self.site.max_stay_ms)
            for time_ms in first_times_ms
            if time_ms is not None
        ]
        dates += [first_absence_day] if first_absence_day else []
        return max(first, min(dates)) if dates else None

    def _read_presence_events(
        self, start_ms: int, end_ms: int, persons: Collection[str] | None
    ) -> dict[str, list[PresenceEvent]]:
        def select_rows(table: Any, condition: ColumnElement[bool], *columns: Any) -> Iterator[Any]:
            person_column = table.c.person + "" if len(persons or ()) > _MAX_PERSON_SEEKS else table.c.person
            person_condition = person_column.is_not(None) if persons is None else person_column.in_(persons)
            query = select(table.c.person, table.c.time_ms, *columns)
            query = query.where(table.c.time_ms.between(start_ms, end_ms), person_condition, condition)
            return self.stream_rows(query.order_by(table.c.time_ms, table.c.number))

        ignored_numbers = {
            number
            for *_, number in select_rows(corrections, ~_IS_MANUAL_PRESENCE, corrections.c.event_number)
        }
        events_by_person = defaultdict(list)
        event_rows = select_rows(
            events, IS_PRESENCE_EVENT, *events.c["direction", "door", "clock_trusted", "number", "visitor"]
        )
        for person, time_ms, direction, door, trusted, number, visitor in event_rows:
            direction = self.site.get_direction(door, direction)
            events_by_person[person].append(
                PresenceEvent(
                    time_ms, direction, door, trusted, number in ignored_numbers, visitor=bool(visitor)
                )
            )
        for person, time_ms, action in select_rows(corrections, _IS_MANUAL_PRESENCE, corrections.c.action):
            events_by_person[person].append(PresenceEvent(time_ms, None if action == "seen" else action))
        return {
            person: sorted(person_events, key=itemgetter(0))
            for person, person_events in events_by_person.items()
        }
