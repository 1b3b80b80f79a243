"""Correcting the times of events from an unset clock, once that run of the daemon has set its clock."""

from collections.abc import Sequence

from sqlalchemy import Connection, insert, select, update

from voxlatch_attendance.messages import Event
from voxlatch_attendance.store import summaries
from voxlatch_attendance.store.schema import corrections, events, runs
from voxlatch_attendance.timekeeping.site import datetime_to_ms


def get_monotonic_ms(event: Event) -> int | None:
    return round(event.monotonic_s * 1000) if event.run and event.monotonic_s is not None else None


class ClockCorrector:
    """Derives each run's clock origin from `incoming_events`, and corrects that run's stored events.

    `connection` must be in a write transaction.
    """

    def __init__(self, connection: Connection, incoming_events: Sequence[Event]) -> None:
        self._connection = connection
        self._origins_ms: dict[tuple[str, str | None], int] = {}
        if run_ids := {event.run for event in incoming_events if event.run}:
            rows = connection.execute(select(runs).where(runs.c.run.in_(run_ids)))
            self._origins_ms = {(row.door, row.run): row.origin_ms for row in rows}
        for event in incoming_events:
            elapsed_ms = get_monotonic_ms(event)
            if (
                event.clock_trusted
                and elapsed_ms is not None
                and (event.door, event.run) not in self._origins_ms
            ):
                self._apply_origin(event.door, event.run, datetime_to_ms(event.time) - elapsed_ms)

    def get_corrected_ms(self, event: Event) -> int | None:
        """Return the true time of `event`, or None if its clock was set or its run's origin is unknown."""
        origin_ms, elapsed_ms = self._origins_ms.get((event.door, event.run)), get_monotonic_ms(event)
        return (
            None if event.clock_trusted or origin_ms is None or elapsed_ms is None else origin_ms + elapsed_ms
        )

    def _apply_origin(self, door: str, run: str | None, origin_ms: int) -> None:
        execute = self._connection.execute
        self._origins_ms[door, run] = origin_ms
        execute(insert(runs).values(door=door, run=run, origin_ms=origin_ms))
        # Appending "" keeps SQLite from using the door's less selective index.
        run_conditions = events.c.run == run, events.c.door + "" == door
        true_ms = events.c.monotonic_ms + origin_ms
        affected_rows = execute(
            select(events.c.person, events.c.time_ms, true_ms).where(*run_conditions)
        ).all()
        summaries.invalidate_summaries(
            self._connection,
            [(person, time_ms) for person, *times_ms in affected_rows for time_ms in times_ms],
        )
        refers_to_event = corrections.c.event_number == events.c.number
        execute(update(corrections).where(refers_to_event, *run_conditions).values(time_ms=true_ms))
        execute(
            update(events)
            .where(*run_conditions)
            .values(
                stamped_ms=events.c.time_ms, time_ms=true_ms, clock_trusted=True, run=None, monotonic_ms=None
            )
        )
