"""A cache of each person's workdays by month, so that a page about everyone need not read every event.

Code that changes a presence event must call `invalidate_summaries`. Readers compute any missing rows.
"""

import time
import zlib
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import msgspec
from sqlalchemy import Connection, Select, bindparam, delete, insert, select

from voxlatch_attendance.store.database import Database
from voxlatch_attendance.store.reports import Reports
from voxlatch_attendance.store.schema import summaries
from voxlatch_attendance.timekeeping import directions, presence, workdays
from voxlatch_attendance.timekeeping.presence import PresenceHistory
from voxlatch_attendance.timekeeping.site import FOREVER_MS, Period
from voxlatch_attendance.timekeeping.workdays import Workday

_WORKDAYS_DECODER = msgspec.json.Decoder(list[Workday])


def read_month_workdays(reports: Reports, month: Period) -> dict[str, list[Workday]]:
    """Return everyone's workdays in `month`, as `Reports.read_workdays` does, using the cache."""
    rows = reports.connection.execute(_select_valid_summaries(reports, month).add_columns(summaries.c.days))
    cached_days = {person: _WORKDAYS_DECODER.decode(days) for person, days in rows}
    return cached_days | reports.read_workdays(
        month, reports.find_present_people(month, excluded=cached_days)
    )


def refresh_summaries(database: Database, now_ms: int) -> None:
    """Compute and store every missing summary, with one transaction per month."""
    with database.connect() as connection:
        reports = Reports(connection, now_ms)
        months = [
            month for month in reports.iterate_months(Period()) if _find_uncached_people(reports, month)
        ]
    for month in reversed(months):
        with database.begin_transaction() as connection:
            _store_summaries(Reports(connection, now_ms), month)


def invalidate_summaries(connection: Connection, changed: Iterable[tuple[str | None, int]]) -> None:
    """Delete the summaries that depend on `changed`: (person, time_ms) of each changed event."""
    times_by_person = defaultdict(list)
    for person, time_ms in changed:
        times_by_person[person].append(time_ms)
    if spans := [
        {"key": key, "first": min(times_ms), "last": max(times_ms)}
        for key, times_ms in times_by_person.items()
        if key
    ]:
        row = summaries.c
        conditions = (
            row.person == bindparam("key"),
            row.to_ms >= bindparam("first"),
            row.from_ms <= bindparam("last"),
        )
        connection.execute(delete(summaries).where(*conditions), spans)


def _select_valid_summaries(reports: Reports, month: Period) -> Select[str]:
    query = select(summaries.c.person).filter_by(month=month.first, basis=_build_cache_key(reports))
    return query.where(summaries.c.expires_ms >= reports.now_ms)


def _find_uncached_people(reports: Reports, month: Period) -> list[str]:
    return reports.find_present_people(
        month, excluded=set(reports.connection.scalars(_select_valid_summaries(reports, month)))
    )


def _store_summaries(reports: Reports, month: Period) -> None:
    start_ms, end_ms = reports.site.get_bounds_ms(month)
    cache_key = _build_cache_key(reports)
    histories = reports.read_histories(start_ms, end_ms, _find_uncached_people(reports, month))
    rows = [
        {
            "month": month.first,
            "person": person,
            "days": msgspec.json.encode(reports.compute_days(history, month)).decode(),
            "basis": cache_key,
            "from_ms": history.start_ms,
            "to_ms": history.end_ms,
            "expires_ms": _compute_expiry_ms(reports, history),
        }
        for person, history in histories.items()
    ]
    if rows:
        delete_stale = delete(summaries).where(
            summaries.c.month == month.first, summaries.c.person.in_(histories)
        )
        reports.connection.execute(delete_stale)
        reports.connection.execute(insert(summaries), rows)


def _compute_expiry_ms(reports: Reports, history: PresenceHistory) -> int:
    """Return when a summary expires: `max_stay_ms` after an event, `still in` or a direction can change."""
    deadlines_ms = (event.time_ms + reports.site.max_stay_ms for event in history.events)
    return min((time_ms for time_ms in deadlines_ms if time_ms >= reports.now_ms), default=FOREVER_MS)


def _build_cache_key(reports: Reports) -> str:
    """Return a key for everything other than the events on which a workday depends."""
    local_zone = f"{time.tzname} {time.timezone}"
    return f"{_compute_rules_checksum():x} {reports.site} {local_zone} {reports.exits_recorded_until_ms}"


@cache
def _compute_rules_checksum() -> int:
    """Return a checksum of the modules that compute workdays, so that an edit invalidates the cache."""
    return zlib.crc32(
        b"".join(Path(str(module.__file__)).read_bytes() for module in (directions, workdays, presence))
    )
