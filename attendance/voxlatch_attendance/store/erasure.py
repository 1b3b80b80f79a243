"""Erasing a person or old events, and the tombstones that keep erased events from being stored again."""

import hmac
from datetime import date

from sqlalchemy import ColumnElement, Connection, delete, exists, func, insert, or_, select, update

from voxlatch.errors import VoxlatchError
from voxlatch.roster.names import get_name_key, get_spelling_key, validate_name
from voxlatch_attendance.messages import Event
from voxlatch_attendance.names import build_redactor
from voxlatch_attendance.store.database import read_site, read_site_id
from voxlatch_attendance.store.schema import corrections, erased, events, people, problems, site, summaries
from voxlatch_attendance.timekeeping.site import Period, datetime_to_ms


class ErasureFilter:
    """Detects erased events, which a door or the broker may send again at any time."""

    def __init__(self, connection: Connection, now_ms: int) -> None:
        self._now_ms = now_ms
        self._salt, self._before_ms = connection.execute(select(site.c.id, site.c.purged_before_ms)).one()
        self._until_ms = {row.digest: row.until_ms for row in connection.execute(select(erased))}

    def is_event_erased(self, event: Event, was_received: bool) -> bool:
        """Return whether `event` was erased. `was_received` says that its `seq` was received before.

        Unlike the event's time, `was_received` does not depend on the door's clock.
        """
        time_ms, before_ms = datetime_to_ms(event.time), self._before_ms
        # A cutoff in the future shows that a clock has jumped, so only `was_received` is reliable.
        is_purged = (
            before_ms is not None
            and time_ms < before_ms
            and (was_received or (event.clock_trusted and before_ms <= self._now_ms))
        )
        return is_purged or self.is_name_erased(event.speaker, event, was_received)

    def is_name_erased(self, name: str | None, event: Event, was_received: bool) -> bool:
        """Return whether `name` was erased after `event` occurred."""
        if not (name and self._until_ms):
            return False
        # Erasures that release 0.1.0 stored are keyed by `get_spelling_key`.
        digests = {_compute_digest(self._salt, get_key(name)) for get_key in (get_name_key, get_spelling_key)}
        erasures_ms = [self._until_ms[digest] for digest in digests if digest in self._until_ms]
        return any(
            datetime_to_ms(event.time) <= until_ms <= self._now_ms or was_received for until_ms in erasures_ms
        )


def _compute_digest(salt: str, person: str) -> str:
    return hmac.new(salt.encode(), person.encode(), "sha256").hexdigest()


def erase_person(connection: Connection, name: str, now_ms: int) -> int:
    """Erase the person `name`, and return the count of deleted events.

    A denial that names them only in `resembles` is kept, with that field cleared.
    """
    person = get_name_key(validate_name(name))
    digest = _compute_digest(read_site_id(connection), person)
    was_known = connection.execute(delete(people).where(people.c.person == person)).rowcount
    was_erased = connection.execute(delete(erased).where(erased.c.digest == digest)).rowcount
    if not (was_known or was_erased):
        raise VoxlatchError(
            f"nobody called {name!r} is in the database", command_hint="`export` shows the names"
        )
    connection.execute(insert(erased).values(digest=digest, until_ms=now_ms))
    for table in (corrections, summaries):
        connection.execute(delete(table).where(table.c.person == person))
    redact = build_redactor(name, connection.scalars(select(people.c.name)).all())
    for number, note in connection.execute(select(corrections.c.number, corrections.c.note)).all():
        if (redacted := redact(note)) != note:
            connection.execute(update(corrections).filter_by(number=number).values(note=redacted))
    connection.execute(update(events).where(events.c.guess == person).values(resembles=None, guess=None))
    return connection.execute(delete(events).where(events.c.person == person)).rowcount


def purge_before(connection: Connection, day: date, now_ms: int, *conditions: ColumnElement[bool]) -> int:
    """Erase everything older than `day`, except events that fail `conditions`. Return the event count."""
    before_ms = read_site(connection).get_day_start_ms(Period(first=day).first)
    if before_ms > now_ms:  # incoming events would be dropped until then
        raise VoxlatchError(f"{day} is in the future; give today or an earlier day")
    person_columns = events.c.person, events.c.guess, corrections.c.person
    is_unreferenced = [~exists().where(column == people.c.person) for column in person_columns]
    people_without_records = connection.scalars(select(people.c.person).where(*is_unreferenced)).all()
    # The time of an event from an unset clock is arbitrary, so its age counts from its arrival.
    is_expired = (events.c.time_ms < before_ms) & or_(
        events.c.clock_trusted, events.c.received_ms < before_ms
    )
    event_count = connection.execute(delete(events).where(is_expired, *conditions)).rowcount
    has_event = exists().where(events.c.number == corrections.c.event_number)
    update_spanning_absences = update(corrections).where(
        corrections.c.first_day < day, corrections.c.last_day >= day
    )
    connection.execute(update_spanning_absences.values(first_day=day, time_ms=before_ms))
    has_ended = func.coalesce(corrections.c.last_day < day, corrections.c.time_ms < before_ms)
    connection.execute(delete(corrections).where(has_ended, ~has_event))
    connection.execute(delete(people).where(*is_unreferenced, people.c.person.not_in(people_without_records)))
    connection.execute(delete(problems).where(problems.c.settled, problems.c.ended_ms < before_ms))
    connection.execute(delete(summaries).where(summaries.c.from_ms < before_ms))
    is_later_cutoff = or_(site.c.purged_before_ms.is_(None), site.c.purged_before_ms < before_ms)
    connection.execute(update(site).where(is_later_cutoff).values(purged_before_ms=before_ms))
    return event_count
