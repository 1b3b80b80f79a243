"""Storing a batch of messages, without duplicates and without events that were erased."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, bindparam, delete, insert, select, update

from voxlatch.roster.names import get_display_name, get_name_key
from voxlatch_attendance.ingest.clock_correction import ClockCorrector, get_monotonic_ms
from voxlatch_attendance.messages import PRESENCE_EVENT_TYPES, Availability, Event, Heartbeat, Message
from voxlatch_attendance.store import schema, summaries
from voxlatch_attendance.store.doors import (
    BIDIRECTIONAL,
    EXIT_DIRECTIONS,
    decode_health,
    decode_journal_progress,
)
from voxlatch_attendance.store.erasure import ErasureFilter
from voxlatch_attendance.store.problems import ProblemTracker
from voxlatch_attendance.store.sequence_gaps import JournalProgress
from voxlatch_attendance.timekeeping.site import datetime_to_ms, ms_to_datetime

Fields = dict[str, Any]

_UNCHANGED_COLUMNS = [name for name in Event.__struct_fields__ if name in schema.events.c]
_KEY_AND_NAME_COLUMNS = (("guess", "resembles"), ("person", "speaker"))


def store_messages(
    connection: Connection, messages: Sequence[Message], now_ms: int, *, is_broker_stable: bool = True
) -> int:
    """Store `messages` in the write transaction `connection`, and return the count of new events.

    If `is_broker_stable` is false, an `offline` message opens no problem, as the broker may be its cause.
    """
    batch = _Batch(connection, messages, now_ms)
    for message in messages:
        match message:
            case Event():
                batch.add_event(message)
            case Heartbeat():
                batch.add_heartbeat(message)
            case Availability(door, None):
                batch.retire_door(door)
            case Availability(door, bool(online)):
                batch.get_door(door)["online"] = online
                if online or is_broker_stable:
                    batch.tracker.handle_availability(door, online, batch.get_door(door)["heard_ms"])
    return batch.save()


class _Batch:
    def __init__(self, connection: Connection, messages: Sequence[Message], now_ms: int) -> None:
        self.connection = connection
        self.now_ms = now_ms
        self.erasure_filter = ErasureFilter(connection, now_ms)
        door_names = {
            (message.health if isinstance(message, Heartbeat) else message).door for message in messages
        }
        incoming_events = [message for message in messages if isinstance(message, Event)]
        event_ids = [event.id for event in incoming_events]
        self.clock_corrector = ClockCorrector(connection, incoming_events)
        self.tracker = ProblemTracker(connection, now_ms)
        events, doors, journals = schema.events.c, schema.doors.c, schema.journals.c
        self.stored_keys = {
            (event_id, door)
            for event_id, door in connection.execute(
                select(events.id, events.door).where(events.id.in_(event_ids))
            )
        }
        door_rows = connection.execute(select(*doors).where(doors.door.in_(door_names)))
        self.stored_doors = {row.door: row._asdict() for row in door_rows}
        self.doors = {name: dict(fields) for name, fields in self.stored_doors.items()}
        self.journals = {
            (row.door, row.epoch): decode_journal_progress(row)
            for row in connection.execute(select(*journals).where(journals.door.in_(door_names)))
        }
        self.events: list[Fields] = []

    def get_door(self, name: str) -> Fields:
        if name not in self.doors:
            self.doors[name] = dict.fromkeys(schema.doors.c.keys()) | {"door": name}
        return self.doors[name]

    def get_journal(self, door: str, epoch: str) -> JournalProgress:
        if (door, epoch) not in self.journals:
            self.journals[door, epoch] = JournalProgress(door, epoch)
            self.get_door(door)["epoch"] = epoch
        return self.journals[door, epoch]

    def retire_door(self, name: str) -> None:
        self.set_direction(self.get_door(name), None)
        del self.doors[name]
        self.stored_doors.pop(name, None)
        self.connection.execute(delete(schema.doors).filter_by(door=name))
        self.tracker.retire_door(name)

    def set_direction(self, door: Fields, direction: str | None) -> None:
        """Set the direction of `door`. If it stops recording exits, store until when exits were recorded."""
        if door["direction"] in EXIT_DIRECTIONS and direction not in EXIT_DIRECTIONS:
            self.connection.execute(update(schema.site).values(outs_until_ms=self.now_ms))
        door["direction"] = direction

    def add_event(self, event: Event) -> None:
        door = self.get_door(event.door)
        stamped_ms = None
        if (true_ms := self.clock_corrector.get_corrected_ms(event)) is not None:
            stamped_ms = datetime_to_ms(event.time)
            event = msgspec.structs.replace(event, time=ms_to_datetime(true_ms), clock_trusted=True)
        was_received = False
        if event.epoch and event.seq:
            journal = self.get_journal(event.door, event.epoch)
            was_received = journal.has_received(event.seq)
            journal.mark_received(event.seq)
        # Only the id identifies a duplicate: a journal restored from a backup reuses its `seq` numbers.
        if (event.id, event.door) in self.stored_keys or self.erasure_filter.is_event_erased(
            event, was_received
        ):
            return
        self.stored_keys.add((event.id, event.door))
        if event.event_type in PRESENCE_EVENT_TYPES:
            is_same_direction = door["direction"] in (None, event.direction) or event.direction is None
            self.set_direction(door, event.direction if is_same_direction else BIDIRECTIONAL)
        elif event.event_type in ("alarm", "fault", "recovered", "lockdown", "lost"):
            self.tracker.handle_event(event, decode_health(door["health"]), door["heard_ms"])
        resembles = (
            None
            if self.erasure_filter.is_name_erased(event.resembles, event, was_received)
            else event.resembles
        )
        elapsed_ms = None if event.clock_trusted else get_monotonic_ms(event)
        self.events.append(
            {name: getattr(event, name) for name in _UNCHANGED_COLUMNS}
            | {
                "time_ms": datetime_to_ms(event.time),
                "received_ms": self.now_ms,
                "stamped_ms": stamped_ms,
                "person": event.speaker and get_name_key(event.speaker),
                "resembles": resembles,
                "guess": resembles and get_name_key(resembles),
                "run": None if elapsed_ms is None else event.run,
                "monotonic_ms": elapsed_ms,
            }
        )

    def add_heartbeat(self, heartbeat: Heartbeat) -> None:
        health = heartbeat.health
        door = self.get_door(health.door)
        encoded = msgspec.json.encode(health).decode()
        if not heartbeat.retained:
            door["heard_ms"] = self.now_ms
        elif encoded != door["health"]:
            door["heard_ms"] = min(self.now_ms, datetime_to_ms(health.time))
        door.update(health=encoded, epoch=health.epoch)
        self.tracker.handle_heartbeat(health, door["heard_ms"])
        if health.epoch:
            journal = self.get_journal(health.door, health.epoch)
            journal.first_seq = health.first_seq
            # A live heartbeat overrides `last_seq`, or one corrupt `seq` would leave a permanent gap.
            journal.last_seq = max(journal.last_seq if heartbeat.retained else 0, health.last_seq)

    def save(self) -> int:
        if self.events:
            self.connection.execute(insert(schema.events), self.events)
        presence_rows = (row for row in self.events if row["event_type"] in PRESENCE_EVENT_TYPES)
        summaries.invalidate_summaries(
            self.connection, ((row["person"], row["time_ms"]) for row in presence_rows)
        )
        names = {
            row[key]: get_display_name(row[name])
            for row in self.events
            for key, name in _KEY_AND_NAME_COLUMNS
            if row[key]
        }
        people = schema.people.c
        stored_names = set(self.connection.scalars(select(people.name).where(people.person.in_(names))))
        self._upsert_rows(
            schema.people,
            ({"person": key, "name": name} for key, name in names.items() if name not in stored_names),
        )
        self._upsert_rows(
            schema.doors,
            (fields for name, fields in self.doors.items() if fields != self.stored_doors.get(name)),
        )
        self._upsert_rows(
            schema.journals,
            (
                vars(journal) | {"has_gaps": bool(journal.find_fetchable_ranges())}
                for journal in self.journals.values()
            ),
        )
        return len(self.events)

    def _upsert_rows(self, table: Table, new_rows: Iterable[Fields]) -> None:
        if rows := list(new_rows):
            same_key = (column == bindparam(column.name) for column in table.primary_key)
            self.connection.execute(delete(table).where(*same_key), rows)
            self.connection.execute(insert(table), rows)
