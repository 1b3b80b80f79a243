"""The thread that does all disk, network and standard output I/O, so that the door's loop never blocks."""

import contextlib
import logging
import math
import queue
import sys
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable

import msgspec

from voxlatch.daemon.erasure import JournalEraser
from voxlatch.daemon.failover_journal import FailoverJournal
from voxlatch.daemon.journal import JOURNAL_ERRORS, EventRecord
from voxlatch.daemon.state import write_door_state
from voxlatch.door.events import Event, Prompt, Timestamp
from voxlatch.door.state_machine import Command, PersistentDoorState
from voxlatch.mqtt.publisher import Publisher
from voxlatch.mqtt.schema import EventMessage, build_event_payload, build_prompt_payload
from voxlatch.settings import Settings

log = logging.getLogger(__name__)

QUEUE_CAPACITY = 5000
_BATCH_SIZE = 100
_CLOCK_SET = Event("recovered", "clock")
_BROKER_CRASHED = Event("fault", "broker", details={"state": "crashed"})
_BROKER_RECOVERED = Event("recovered", "broker")
_SAVE_INTERVAL_S = 5  # how often `delivered_seq` is saved; after a crash, later events are sent again


class Outbox:
    """Journals, prints and publishes the door's events, and saves its persistent state.

    With `block_when_full`, `submit_item` blocks while the queue is full. Otherwise it drops the item, and an
    `events_dropped` fault reports the count.
    """

    def __init__(
        self,
        settings: Settings,
        get_timestamp: Callable[[], Timestamp],
        persistent_state: PersistentDoorState,
        *,
        block_when_full: bool,
    ) -> None:
        self._settings, self._get_timestamp, self._block_when_full = settings, get_timestamp, block_when_full
        self._persistent_state = persistent_state
        self._saved_persistent_state: PersistentDoorState | None = (
            None  # the first write repairs or upgrades the files
        )
        self._health_state: EventRecord = {}
        self._eraser: JournalEraser | None = None
        self._applied_eraser: JournalEraser | None = None
        self._queue: queue.Queue[EventRecord] = queue.Queue(QUEUE_CAPACITY)
        self._wakeup = threading.Event()
        self._dropped_count = self._reported_dropped_count = self._overwritten_count = 0
        self._last_save_s, self._deadline_s = -math.inf, math.inf
        # Not the kernel's boot id, which some Pi kernels have repeated from boot to boot.
        self._run_id = str(uuid.uuid4())
        self._has_untrusted_times = False  # whether an event of this run was stamped by an unset clock
        self._broker_crashed = False
        self._publisher = Publisher(settings, settings.mqtt, self._wakeup.set) if settings.mqtt else None
        self.commands: deque[Command] = self._publisher.commands if self._publisher else deque()
        self._failover_journal = FailoverJournal(
            settings.state, settings.limits.journal_events, self._build_record
        )
        self.thread = threading.Thread(target=self._run, name="outbox", daemon=True)

    def submit_item(self, item: Event | Prompt) -> None:
        if isinstance(item, Prompt):
            record = build_prompt_payload(
                str(uuid.uuid4()), self._get_timestamp().local, self._settings.name, item.digits
            )
        else:
            record = self._build_record(item)
        try:
            self._queue.put(record, block=self._block_when_full)
        except queue.Full:
            self._dropped_count += 1
        self._wakeup.set()

    def update_state(self, health_state: EventRecord, persistent_state: PersistentDoorState) -> None:
        if (health_state, persistent_state) != (self._health_state, self._persistent_state):
            self._health_state, self._persistent_state = health_state, persistent_state
            self._wakeup.set()

    def set_eraser(self, eraser: JournalEraser | None) -> None:
        self._eraser = eraser
        self._wakeup.set()

    @property
    def is_erasing(self) -> bool:
        """Whether the current eraser has yet to scan the journal."""
        return self._applied_eraser is not self._eraser

    def get_health(self) -> EventRecord:
        journal = self._failover_journal.active_journal
        journal_range = {"epoch": journal.epoch, "first_seq": journal.first_seq, "last_seq": journal.last_seq}
        return {
            "door": self._settings.name,
            **journal_range,
            "journal": self._failover_journal.fault or "ok",
            **self._health_state,
        }

    def get_delivery_status(self) -> EventRecord:
        if (publisher := self._publisher) is None:
            return {"broker": None, "undelivered": 0}
        connection_state = "ok" if publisher.connection.client.is_connected() else "connecting"
        error_message = publisher.connection.error_message or publisher.denial_message
        undelivered_count = sum(
            journal.last_seq - journal.delivered_seq for journal in self._failover_journal.journals
        )
        return {"broker": error_message or connection_state, "undelivered": undelivered_count}

    def close(self, linger_s: float) -> None:
        """Store the queued events, and continue delivering for at most `linger_s` seconds."""
        self._deadline_s = time.monotonic() + linger_s
        self._wakeup.set()
        if self.thread.is_alive():
            self.thread.join(linger_s + 1)

    def _run(self) -> None:
        if self._publisher:
            self._publisher.connection.start()
        self._failover_journal.verify_integrity()
        self._store_batch()
        while not self._is_finished():
            if self._queue.empty():
                self._wakeup.wait(1 if self._deadline_s == math.inf else 0.05)
            self._wakeup.clear()
            self._store_batch()
            if self._publisher:
                self._publish_pending(self._publisher)
            self._apply_eraser()
        self._last_save_s = -math.inf
        self._store_batch()
        if undelivered_count := self.get_delivery_status()["undelivered"]:
            log.warning("stopping with %d event(s) not yet delivered to the broker", undelivered_count)
        self._failover_journal.close()
        if self._publisher:
            self._publisher.close()

    def _is_finished(self) -> bool:
        if self._deadline_s == math.inf or not self._queue.empty():
            return False
        delivery = self.get_delivery_status()
        is_delivering = delivery["undelivered"] or delivery["broker"] == "connecting"
        return not is_delivering or time.monotonic() >= self._deadline_s

    def _store_batch(self) -> None:
        records = [self._queue.get() for _ in range(min(self._queue.qsize(), _BATCH_SIZE))]
        if (persistent_state := self._persistent_state) != self._saved_persistent_state and write_door_state(
            self._settings.state, persistent_state
        ):
            self._saved_persistent_state = persistent_state
        events = [record for record in records if record["event_type"] != "prompt"]
        if dropped_count := self._dropped_count - self._reported_dropped_count:
            self._reported_dropped_count += dropped_count
            events.append(
                self._build_record(Event("fault", "events_dropped", details={"lost": dropped_count}))
            )
        if self._has_untrusted_times and self._get_timestamp().clock_trusted:
            self._has_untrusted_times = False
            events.append(self._build_record(_CLOCK_SET))
        if self._publisher and self._publisher.connection.crashed_recently != self._broker_crashed:
            self._broker_crashed = not self._broker_crashed
            events.append(self._build_record(_BROKER_CRASHED if self._broker_crashed else _BROKER_RECOVERED))
        if events or time.monotonic() >= self._last_save_s + _SAVE_INTERVAL_S:
            self._last_save_s = time.monotonic()
            _print_lines(self._failover_journal.append(events))
        prompts = [
            msgspec.json.encode(record).decode() for record in records if record["event_type"] == "prompt"
        ]
        _print_lines(prompts)
        if self._publisher and prompts:
            self._publisher.publish_prompt(prompts[-1])

    def _apply_eraser(self) -> None:
        eraser = self._eraser
        try:
            if eraser:
                failover = self._failover_journal
                for journal in [failover.active_journal] if failover.fault else failover.journals:
                    eraser.erase_events(journal)
        except JOURNAL_ERRORS as error:
            self._failover_journal.handle_error(error)
        self._applied_eraser = eraser

    def _publish_pending(self, publisher: Publisher) -> None:
        self._report_overflow()
        try:
            publisher.publish_pending(self._failover_journal.journals)
        except JOURNAL_ERRORS as error:
            self._failover_journal.handle_read_error(error)
            _print_lines(self._failover_journal.append([]))
            self._wakeup.set()
        publisher.publish_health(self.get_health(), self._get_timestamp().local)

    def _report_overflow(self) -> None:
        """Report a fault when undelivered events are overwritten, and their count after the outage."""
        for journal in self._failover_journal.journals:
            if (overwritten_count := journal.first_seq - 1 - journal.delivered_seq) > 0:
                journal.delivered_seq += overwritten_count
                journal.sent_seq = max(journal.sent_seq, journal.delivered_seq)
                if not self._overwritten_count:
                    log.error(
                        "the journal is full of undelivered events, and the oldest are being overwritten; "
                        "restore the connection to the broker"
                    )
                    _print_lines(
                        self._failover_journal.append(
                            [self._build_record(Event("fault", "journal_overflow"))]
                        )
                    )
                self._overwritten_count += overwritten_count
        if self._overwritten_count and not self.get_delivery_status()["undelivered"]:
            overwritten_count, self._overwritten_count = self._overwritten_count, 0
            event = Event("recovered", "journal_overflow", details={"lost": overwritten_count})
            _print_lines(self._failover_journal.append([self._build_record(event)]))

    def _build_record(self, event: Event) -> EventRecord:
        """Return the payload of `event`, with a new id and the current time.

        While the clock is unset, events also carry the monotonic time, as does `_CLOCK_SET`. A subscriber
        computes their true times from the difference.
        """
        now = self._get_timestamp()
        message = EventMessage(
            id=str(uuid.uuid4()),
            time=now.local,
            door=self._settings.name,
            event_type=event.event_type,
            speaker=event.speaker,
            score=None if event.score is None else round(float(event.score), 2),
            reason=event.reason,
            clock_trusted=now.clock_trusted,
        )
        if not now.clock_trusted:
            self._has_untrusted_times = True
        if event is _CLOCK_SET or not now.clock_trusted:
            message.run, message.monotonic_s = self._run_id, round(now.monotonic_s, 3)
        if self._settings.direction:
            message.direction = "out" if event.event_type == "exit" else self._settings.direction
        return build_event_payload(message, event.details)


def _print_lines(lines: list[str]) -> None:
    if lines:
        # A closed pipe or a full disk must not stop the journal.
        with contextlib.suppress(OSError):
            sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())
            sys.stdout.buffer.flush()
