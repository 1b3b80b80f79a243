"""The stored status of each door: its health, and the counts of its pending and lost events."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from sqlalchemy import Connection, exists, select

from voxlatch.mqtt.schema import HealthMessage
from voxlatch_attendance.messages import PRESENCE_EVENT_TYPES
from voxlatch_attendance.store.schema import doors, events, journals, site
from voxlatch_attendance.store.sequence_gaps import JournalProgress, count_events
from voxlatch_attendance.timekeeping.site import FOREVER_MS

BIDIRECTIONAL = "in and out"
EXIT_DIRECTIONS = ("out", BIDIRECTIONAL)
MAX_MISSED_HEARTBEATS = 3


@dataclass
class DoorStatus:
    name: str
    direction: str | None
    online: bool | None
    health: HealthMessage | None
    heard_ms: int
    pending_count: int  # events that the door still holds
    lost_count: int  # events that it no longer holds

    def is_heartbeat_overdue(self, now_ms: int) -> bool:
        return bool(
            self.health and now_ms - self.heard_ms > MAX_MISSED_HEARTBEATS * self.health.interval_s * 1000
        )


def decode_health(encoded: str | None) -> HealthMessage | None:
    return msgspec.json.decode(encoded, type=HealthMessage) if encoded else None


def decode_journal_progress(row: Any) -> JournalProgress:
    return JournalProgress(
        row.door,
        row.epoch,
        row.first_seq,
        row.last_seq,
        [(first_seq, last_seq) for first_seq, last_seq in row.received],
    )


def read_doors(connection: Connection) -> list[DoorStatus]:
    journals_by_door = defaultdict(list)
    for row in connection.execute(select(journals)):
        journals_by_door[row.door].append(decode_journal_progress(row))
    statuses = []
    for row in connection.execute(select(doors).order_by(doors.c.door)):
        pending_count = sum(
            count_events(journal.find_fetchable_ranges())
            for journal in journals_by_door[row.door]
            if journal.epoch == row.epoch
        )
        lost_count = (
            sum(count_events(journal.find_missing_ranges()) for journal in journals_by_door[row.door])
            - pending_count
        )
        health = decode_health(row.health)
        statuses.append(
            DoorStatus(
                row.door, row.direction, row.online, health, row.heard_ms or 0, pending_count, lost_count
            )
        )
    return statuses


def read_incomplete_journals(connection: Connection) -> list[JournalProgress]:
    is_current_epoch = (doors.c.door == journals.c.door) & (doors.c.epoch == journals.c.epoch)
    query = (
        select(journals)
        .join(doors, is_current_epoch)
        .where(journals.c.has_gaps, doors.c.online.is_not(False))
    )
    return [decode_journal_progress(row) for row in connection.execute(query)]


def find_missing_directions(connection: Connection, alternating_doors: Sequence[str]) -> list[str]:
    """Return those of "in" and "out" that no door has recorded, once some door has recognized someone."""
    directions = set(connection.scalars(select(doors.c.direction)))
    has_presence = connection.scalar(select(exists().where(events.c.event_type.in_(PRESENCE_EVENT_TYPES))))
    if alternating_doors or BIDIRECTIONAL in directions or not has_presence:
        return []
    return [direction for direction in ("in", "out") if direction not in directions]


def read_exits_recorded_until_ms(connection: Connection) -> int:
    """Return the time until which some door recorded exits: FOREVER_MS if one still does."""
    query = select(exists().where(doors.c.direction.in_(EXIT_DIRECTIONS)), site.c.outs_until_ms)
    has_out_door, until_ms = connection.execute(query).one()
    return FOREVER_MS if has_out_door else until_ms or -FOREVER_MS
