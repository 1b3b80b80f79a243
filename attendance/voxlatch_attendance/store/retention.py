"""Retention by `keep_days`, on a separate clock that follows elapsed time and ignores clock jumps."""

from sqlalchemy import Connection, select, update

from voxlatch_attendance.store.database import read_site
from voxlatch_attendance.store.erasure import purge_before
from voxlatch_attendance.store.schema import events, site
from voxlatch_attendance.timekeeping.site import DAY_MS

# Downtime is indistinguishable from a clock jump. Up to this lag the retention clock catches up gradually,
# and beyond it only on request.
MAX_LAG_MS = 10 * DAY_MS
_CATCH_UP_RATE = 8


def apply_retention(connection: Connection, now_ms: int, elapsed_ms: int = 0) -> int:
    """Erase what is older than `keep_days`, and return the event count.

    `elapsed_ms` is the monotonic time since this process last called, and 0 on its first call.
    """
    clock_ms = _advance_clock(connection, now_ms, elapsed_ms)
    settings = read_site(connection)
    newest_ms = connection.scalar(select(events.c.time_ms).order_by(events.c.number.desc()).limit(1))
    if not settings.keep_days or newest_ms is None:
        return 0
    first_day = settings.get_day(max(min(clock_ms, now_ms, newest_ms) - settings.keep_days * DAY_MS, 0))
    cutoff_ms = settings.get_day_start_ms(first_day)
    # An event received before the cutoff, yet stored after a retained one, arrived during a backward jump.
    retained_query = select(events.c.number).where(events.c.time_ms.between(cutoff_ms, now_ms))
    oldest_retained_number = connection.scalar(retained_query.order_by(events.c.time_ms).limit(1))
    is_in_order = (events.c.received_ms >= cutoff_ms) | (events.c.number < (oldest_retained_number or 0))
    return purge_before(connection, first_day, now_ms, *([is_in_order] if oldest_retained_number else []))


def get_retention_lag_ms(connection: Connection, now_ms: int) -> int:
    clock_ms = connection.scalar(select(site.c.retention_clock_ms))
    return now_ms - int(clock_ms or 0)


def set_retention_clock(connection: Connection, clock_ms: int) -> None:
    connection.execute(update(site).values(retention_clock_ms=clock_ms))


def _advance_clock(connection: Connection, now_ms: int, elapsed_ms: int) -> int:
    lag_ms = get_retention_lag_ms(connection, now_ms)
    step_ms = min(lag_ms, _CATCH_UP_RATE * elapsed_ms) if abs(lag_ms) <= MAX_LAG_MS else elapsed_ms
    set_retention_clock(connection, clock_ms := now_ms - lag_ms + step_ms)
    return clock_ms
