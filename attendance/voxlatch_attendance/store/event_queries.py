"""Queries for individual events and denial counts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, func, select, tuple_

from voxlatch_attendance.names import fold_text
from voxlatch_attendance.store.reports import IS_PRESENCE_EVENT, Reports
from voxlatch_attendance.store.schema import corrections, doors, events
from voxlatch_attendance.timekeeping.site import DAY_MS, Period

DENIAL_WINDOW_DAYS = 30
MIN_DENIAL_COUNT = 3


@dataclass(frozen=True)
class EventFilter:
    types: Sequence[str] = ()
    person: str | None = None  # matches `person` or `guess`
    door: str | None = None
    period: Period | None = None
    before: int | None = None  # the pagination cursor: the number of the previous page's last event


class DenialSummary(NamedTuple):
    name: str
    denial_count: int
    admission_count: int
    most_common_reason: str | None
    noisy: bool  # with `most_common_reason`, the most common combination


def search_events(reports: Reports, event_filter: EventFilter, limit: int) -> list[Any]:
    """Return at most `limit` events that match `event_filter`, newest first.

    Each row also has the number of the `correction` that ignores it, or None, and that correction's `note`.
    """
    query = _select_with_corrections().order_by(events.c.time_ms.desc(), events.c.number.desc()).limit(limit)
    if event_filter.period:
        query = query.where(events.c.time_ms.between(*reports.site.get_bounds_ms(event_filter.period)))
    if event_filter.before and (cursor_row := get_event(reports, event_filter.before)):
        is_earlier = tuple_(events.c.time_ms, events.c.number) < (cursor_row.time_ms, cursor_row.number)
        query = query.where(events.c.time_ms <= cursor_row.time_ms, is_earlier)
    queries = (query.where(*conditions) for conditions in _build_condition_sets(event_filter))
    rows_by_number = {row.number: row for subquery in queries for row in reports.connection.execute(subquery)}
    return sorted(rows_by_number.values(), key=lambda row: (row.time_ms, row.number), reverse=True)[:limit]


def get_event(reports: Reports, number: int) -> Any:
    return reports.connection.execute(_select_with_corrections().where(events.c.number == number)).first()


def read_latest_events(reports: Reports, limit: int) -> list[Any]:
    """Return the latest `limit` events, newest first. An untrusted or future time is ordered by arrival."""
    by_time = (
        _select_with_corrections().where(events.c.time_ms <= reports.now_ms).order_by(events.c.time_ms.desc())
    )
    by_arrival = _select_with_corrections().order_by(events.c.number.desc())
    rows_by_number = {
        row.number: row
        for query in (by_time, by_arrival)
        for row in reports.connection.execute(query.limit(limit))
    }

    def get_sort_key(row: Any) -> tuple[int, int]:
        return min(row.time_ms, row.received_ms) if row.clock_trusted else row.received_ms, row.number

    return sorted(rows_by_number.values(), key=get_sort_key, reverse=True)[:limit]


def stream_events(
    reports: Reports, columns: tuple[str, ...], period: Period, person: str | None
) -> Iterator[Any]:
    query = select(*events.c[columns]).order_by(events.c.time_ms, events.c.number)
    if period != Period():
        query = query.where(events.c.time_ms.between(*reports.site.get_bounds_ms(period)))
    if person is not None:
        query = query.where((events.c.person == person) | (events.c.guess == person))
    return reports.stream_rows(query)


def read_door_names(reports: Reports) -> list[str]:
    """Return all door names, including retired and unused doors.

    The recursive query is a loose index scan, which is much faster than DISTINCT.
    """
    door_names = select(func.min(events.c.door).label("door")).cte(recursive=True)
    next_name = select(func.min(events.c.door)).where(events.c.door > door_names.c.door).scalar_subquery()
    door_names = door_names.union_all(select(next_name).where(door_names.c.door.is_not(None)))
    names = reports.connection.scalars(select(door_names.c.door).union(select(doors.c.door)))
    return sorted(filter(None, names), key=fold_text)


def find_frequently_denied(
    reports: Reports, limit: int, only_person: str | None = None
) -> list[DenialSummary]:
    """Return the `limit` people with the most denials in DENIAL_WINDOW_DAYS, by `person` or `guess`.

    With `only_person`, a name key, only the events of that person are read.
    """
    is_recent = events.c.time_ms >= reports.now_ms - DENIAL_WINDOW_DAYS * DAY_MS
    person_column = func.coalesce(events.c.person, events.c.guess)
    groups = person_column, events.c.reason, events.c.noisy
    query = select(*groups, func.count()).where(is_recent).group_by(*groups)
    condition_sets = _build_condition_sets(EventFilter(["denied"], only_person))
    if only_person is not None:  # the second set matches `guess`, which counts only without a `person`
        condition_sets[1].append((events.c.person + "").is_(None))
    reasons: dict[str, Counter[tuple[str | None, bool]]] = {}
    for conditions in condition_sets:
        for person, reason, noisy, count in reports.connection.execute(query.where(*conditions)):
            reasons.setdefault(person, Counter())[reason, bool(noisy)] += count
    denied_people = [
        person
        for person in reports.names
        if person in reasons and reasons[person].total() >= MIN_DENIAL_COUNT
    ]
    denied_people = sorted(denied_people, key=lambda person: -reasons[person].total())[:limit]
    admission_query = select(events.c.person, func.count()).where(
        events.c.person.in_(denied_people), is_recent, IS_PRESENCE_EVENT
    )
    admissions = dict(reports.connection.execute(admission_query.group_by(events.c.person)).all())
    return [
        DenialSummary(
            reports.names[key],
            reasons[key].total(),
            admissions.get(key, 0),
            *reasons[key].most_common(1)[0][0],
        )
        for key in denied_people
    ]


def _select_with_corrections() -> Select[*tuple[Any, ...]]:
    query = select(events, corrections.c.number.label("correction"), *corrections.c["note", "move_number"])
    return query.outerjoin(corrections, corrections.c.event_number == events.c.number)


def _build_condition_sets(event_filter: EventFilter) -> list[list[ColumnElement[bool]]]:
    """Return sets of conditions whose union is `event_filter`, each served by one time-ordered index.

    Appending "" to a column keeps the planner from using that column's index.
    """
    if event_filter.person is None and not event_filter.types:
        return [[] if event_filter.door is None else [events.c.door == event_filter.door]]
    conditions = [] if event_filter.door is None else [events.c.door + "" == event_filter.door]
    if event_filter.person is None:
        return [[events.c.event_type == event_type, *conditions] for event_type in event_filter.types]
    if event_filter.types:
        conditions.append((events.c.event_type + "").in_(event_filter.types))
    return [[column == event_filter.person, *conditions] for column in (events.c.person, events.c.guess)]
