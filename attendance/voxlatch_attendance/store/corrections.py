"""Manual corrections. They have their own table, so the doors' events are never modified.

Adding one is idempotent: a repeat, as from a double tap, returns the first one's number unless a later
absence overrides that.
"""

from typing import Any

from sqlalchemy import Connection, delete, exists, insert, select, update

from voxlatch.errors import VoxlatchError
from voxlatch.roster.names import get_name_key, normalize_name
from voxlatch_attendance.messages import PRESENCE_EVENT_TYPES, validate_storable_name
from voxlatch_attendance.store import summaries
from voxlatch_attendance.store.database import read_site
from voxlatch_attendance.store.reports import IS_PRESENCE_EVENT, PRESENCE_ACTIONS
from voxlatch_attendance.store.schema import corrections, events, people
from voxlatch_attendance.timekeeping.presence import DUPLICATE_WINDOW_MS, PresenceEvent, combine_directions
from voxlatch_attendance.timekeeping.site import Period
from voxlatch_attendance.timekeeping.timesheet import ABSENCE_ACTIONS

MAX_NOTE_LENGTH = 500
MAX_ABSENCE_DAYS = 366


def add_person(connection: Connection, name: str) -> bool:
    """Add the person `name`, and return whether they are new."""
    name = validate_storable_name(normalize_name(name))
    if connection.scalar(select(people.c.name).filter_by(person=get_name_key(name))):
        return False
    connection.execute(insert(people).values(person=get_name_key(name), name=name))
    return True


def add_presence_event(
    connection: Connection, name: str, action: str, time_text: str, note: str, now_ms: int
) -> int:
    """Record the presence `action` of `name` at `time_text`, and return the correction's number."""
    if action not in PRESENCE_ACTIONS:
        raise VoxlatchError(f"a correction is one of {', '.join(PRESENCE_ACTIONS)}, not {action!r}")
    time_ms = read_site(connection).parse_time_ms(time_text)
    if time_ms > now_ms:
        raise VoxlatchError(f"{time_text.replace('T', ' ')} is in the future; give a time that has passed")
    return _insert_correction(
        connection, note, now_ms, person=_require_person(connection, name), time_ms=time_ms, action=action
    )


def add_absence(
    connection: Connection,
    name: str,
    kind: str,
    period: Period,
    note: str,
    now_ms: int,
    *,
    weekdays_only: bool,
) -> int:
    """Record an absence, and return its number. Where two absences overlap, the later one applies."""
    if kind not in ABSENCE_ACTIONS:
        raise VoxlatchError(f"an absence is illness or leave, or none or partial to amend one, not {kind!r}")
    if (day_count := (period.last - period.first).days + 1) > MAX_ABSENCE_DAYS:
        raise VoxlatchError(
            f"an absence lasts at most {MAX_ABSENCE_DAYS} days, and this one has {day_count:,}; split it"
        )
    if weekdays_only and all(day.weekday() > 4 for day in period.list_days()):
        raise VoxlatchError("none of these days is a Monday to Friday; change the dates, or count all days")
    return _insert_correction(
        connection,
        note,
        now_ms,
        person=_require_person(connection, name),
        time_ms=read_site(connection).get_day_start_ms(period.first),
        action=kind,
        first_day=period.first,
        last_day=period.last,
        weekdays_only=weekdays_only,
    )


def ignore_event(
    connection: Connection, event_id: str, note: str, now_ms: int, door: str | None = None
) -> int:
    """Exclude the event `event_id` from attendance, and return the correction's number."""
    return _insert_ignore_correction(
        connection, _find_presence_event(connection, event_id, door), note, now_ms
    )


def move_event(
    connection: Connection, event_id: str, name: str, note: str, now_ms: int, door: str | None = None
) -> int:
    """Reassign `event_id` and its duplicates at other doors to `name`. Return the correction's number."""
    event, person = _find_presence_event(connection, event_id, door), _require_person(connection, name)
    if person == event.person:
        raise VoxlatchError(f"event {event_id!r} already belongs to {name!r}; choose another person")
    if not event.clock_trusted:
        raise VoxlatchError(
            f"event {event_id!r} has an untrusted time; ignore it, and add a correction for {name!r}"
        )
    if previous_number := connection.scalar(
        select(corrections.c.move_number).filter_by(event_number=event.number)
    ):
        if (previous_move := get_correction(connection, previous_number)) and previous_move.person == person:
            return int(previous_number)
        raise VoxlatchError(f"event {event_id!r} has been moved already; undo that move first")
    is_nearby = events.c.time_ms.between(
        event.time_ms - DUPLICATE_WINDOW_MS, event.time_ms + DUPLICATE_WINDOW_MS
    )
    rows = connection.execute(
        select(events).where(events.c.person == event.person, is_nearby, IS_PRESENCE_EVENT)
    ).all()
    site = read_site(connection)
    utterance = [PresenceEvent(row.time_ms, site.get_direction(row.door, row.direction)) for row in rows]
    action = combine_directions(utterance) or "seen"
    number = _insert_correction(connection, note, now_ms, person=person, time_ms=event.time_ms, action=action)
    numbers = [number, *(_insert_ignore_correction(connection, row, note, now_ms) for row in rows)]
    connection.execute(
        update(corrections).where(corrections.c.number.in_(numbers)).values(move_number=number)
    )
    return number


def is_overridden(connection: Connection, correction: Any) -> bool:
    """Return whether `correction` is an absence that shares a day with a later one."""
    if correction.first_day is None:
        return False
    is_later = corrections.c.person == correction.person, corrections.c.number > correction.number
    overlaps = corrections.c.first_day <= correction.last_day, corrections.c.last_day >= correction.first_day
    return bool(connection.scalar(select(exists().where(*is_later, *overlaps))))


def get_correction(connection: Connection, number: int) -> Any:
    """Return the row of the correction `number`, or None."""
    query = select(corrections).filter_by(number=number)
    return connection.execute(query).first() if 0 < number < 2**63 else None


def undo_correction(connection: Connection, number: int) -> None:
    if not (correction := get_correction(connection, number)):
        raise VoxlatchError(
            f"there is no correction {number}", command_hint="`export --corrections` shows the numbers"
        )
    condition = corrections.c.number == number
    if correction.move_number:
        condition = corrections.c.move_number == correction.move_number
    query = delete(corrections).where(condition).returning(corrections.c.person, corrections.c.time_ms)
    summaries.invalidate_summaries(
        connection, [(person, time_ms) for person, time_ms in connection.execute(query)]
    )


def _find_presence_event(connection: Connection, event_id: str, door: str | None) -> Any:
    query = select(events).where(events.c.id == _sanitize_text(event_id))
    rows = [row for row in connection.execute(query) if door in (None, row.door)]
    presence_rows = [row for row in rows if row.person and row.event_type in PRESENCE_EVENT_TYPES]
    if not presence_rows:
        raise VoxlatchError(
            f"no event {event_id!r} counts as presence", command_hint="`export --events` shows the ids"
        )
    if len(presence_rows) > 1:
        raise VoxlatchError(f"several doors sent an event {event_id!r}; correct it from the person's page")
    return presence_rows[0]


def _insert_ignore_correction(connection: Connection, event: Any, note: str, now_ms: int) -> int:
    fields = {"person": event.person, "time_ms": event.time_ms, "event_number": event.number}
    return _insert_correction(connection, note, now_ms, action="ignore", **fields)


def _require_person(connection: Connection, name: str) -> str:
    """Return the key of `name`. Raise VoxlatchError if the database has no such person."""
    person = get_name_key(normalize_name(name))
    if not connection.scalar(select(people.c.name).filter_by(person=person)):
        raise VoxlatchError(
            f"no door has seen {name!r}; check the spelling", command_hint="--new-person adds them"
        )
    return person


def _insert_correction(connection: Connection, note: str, now_ms: int, **fields: Any) -> int:
    if len(note) > MAX_NOTE_LENGTH:
        raise VoxlatchError(
            f"a note holds at most {MAX_NOTE_LENGTH} characters, and this one has {len(note)}; shorten it"
        )
    query = select(corrections).filter_by(**fields).order_by(corrections.c.number.desc())
    if (duplicate := connection.execute(query).first()) and not is_overridden(connection, duplicate):
        if _sanitize_text(note) not in ("", duplicate.note):
            raise VoxlatchError(
                f"correction {duplicate.number} is identical; to change its note, undo it first"
            )
        return int(duplicate.number)
    summaries.invalidate_summaries(connection, [(fields["person"], fields["time_ms"])])
    insertion = insert(corrections).values(note=_sanitize_text(note), made_ms=now_ms, **fields)
    return int(connection.execute(insertion.returning(corrections.c.number)).scalar_one())


def _sanitize_text(text: str) -> str:
    """Return `text` as one line, without the characters that a database rejects."""
    return "".join(
        character if character >= " " else " " for character in text.encode(errors="replace").decode()
    ).strip()
