"""The MQTT subscriber that stores the doors' messages. Each is acknowledged only after it is committed."""

import logging
import math
import queue
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from voxlatch.errors import VoxlatchError
from voxlatch.mqtt.connection import BrokerSettings, Connection
from voxlatch.mqtt.schema import build_topic
from voxlatch_attendance.ingest.resend import ResendScheduler
from voxlatch_attendance.ingest.writer import store_messages
from voxlatch_attendance.messages import InvalidMessageError, Message, decode_message
from voxlatch_attendance.store import summaries
from voxlatch_attendance.store.database import Database, DatabaseError, read_site_id
from voxlatch_attendance.store.doors import read_doors, read_incomplete_journals
from voxlatch_attendance.store.problems import ProblemTracker
from voxlatch_attendance.store.retention import apply_retention
from voxlatch_attendance.store.roster_versions import RosterVersion
from voxlatch_attendance.timekeeping.site import get_now_ms

log = logging.getLogger(__name__)

MAX_QUEUED_MESSAGES = 20_000
BATCH_SIZE = 1000
BATCH_DELAY_S = 0.001  # lets the rest of a burst arrive and share one transaction
POLL_INTERVAL_S = 0.1
DATABASE_RETRY_S = 1.0
RETENTION_INTERVAL_S = 3600.0
WARNING_INTERVAL_S = 10.0
LOGIN_TIMEOUT_S = 3.0
REVIEW_INTERVAL_S = 1.0
SUMMARY_INTERVAL_S = 30.0
SUMMARY_DEBOUNCE_S = 1.0  # summaries are refreshed this long after the last new event
RECONNECT_GRACE_S = 20.0  # doors reconnect within 8 s of the broker's return
LOGIN_TIMEOUT_MESSAGE = "the broker has not answered the login; it may need --protocol 3.1.1"

# Health and availability are retained, so they arrive at QoS 0 without filling the broker's event queue.
SUBSCRIPTIONS = [
    (build_topic("+", "event"), 1),
    (build_topic("+", "replay"), 1),
    (build_topic("+", "health"), 0),
    (build_topic("+", "availability"), 0),
]


class _Delivery(NamedTuple):
    message: Message | None  # None for an invalid message, which is still acknowledged in order
    connection_number: int
    mid: int
    qos: int


class Subscriber:
    """Stores messages, requests missing events, and runs the database's periodic maintenance."""

    def __init__(
        self,
        database: Database,
        settings: BrokerSettings,
        read_roster_version: Callable[[], RosterVersion | None] = lambda: None,
    ) -> None:
        """`read_roster_version` returns the version of the workstation's roster, if that is known."""
        self._database, self._read_roster_version = database, read_roster_version
        self._roster_version = read_roster_version()
        with database.connect() as connection:
            client_id = f"voxlatch-{read_site_id(connection)[:14]}"  # MQTT 3.1.1 promises only 23 characters
        self._broker = Connection(settings, client_id, self._on_connected, persistent=True, manual_ack=True)
        self._client = self._broker.client
        self._client.on_message = self._on_message
        self._client.on_subscribe = self._on_subscribe
        self._client.on_publish = self._on_publish
        self._client.on_socket_open = self._on_socket_open
        self._queue: queue.SimpleQueue[_Delivery] = queue.SimpleQueue()
        self._batch: list[_Delivery] = []
        self._resend_scheduler = ResendScheduler()
        self._connection_number = 0
        self._login_deadline_s = math.inf
        self._subscription_error: str | None = None
        self._database_error: str | None = None
        self._next_warning_s: dict[str, float] = {}
        self._next_resend_s = 0.0
        self._last_retention_s: float | None = None
        self._next_review_s = time.monotonic() + REVIEW_INTERVAL_S
        self._next_summary_s = time.monotonic() + SUMMARY_INTERVAL_S
        self._debounced_summary_s = math.inf
        self._grace_end_s = 0.0
        self._had_outage = False

    @property
    def error_message(self) -> str | None:
        """The reason why new events are not being stored, or None."""
        return self._database_error or self._broker_error

    @property
    def _broker_error(self) -> str | None:
        login_error = None if self._client.is_connected() else LOGIN_TIMEOUT_MESSAGE
        return self._broker.error_message or login_error or self._subscription_error

    @property
    def _is_broker_stable(self) -> bool:
        """Whether the broker has been up for long enough that a missing heartbeat is the door's fault."""
        return not self._broker_error and time.monotonic() >= self._grace_end_s

    def run(self, should_stop: Callable[[], bool]) -> None:
        self._broker.start()
        try:
            while not should_stop():
                if time.monotonic() > self._login_deadline_s and self.error_message == LOGIN_TIMEOUT_MESSAGE:
                    # Some older brokers do not answer an MQTT 5 login.
                    self._log_warning("login", LOGIN_TIMEOUT_MESSAGE)
                try:
                    self._store_batch()
                    self._request_missing_events()
                    self._review_doors()
                    self._apply_retention()
                    self._refresh_summaries()
                    self._database_error = None
                except DatabaseError as error:
                    self._database_error = str(error)
                    self._log_warning("database", f"{error}; events stay queued until it is available")
                    time.sleep(DATABASE_RETRY_S)
        finally:
            self._broker.stop()

    def _store_batch(self) -> None:
        with suppress(queue.Empty):
            if not self._batch:
                self._batch.append(self._queue.get(timeout=POLL_INTERVAL_S))
                time.sleep(BATCH_DELAY_S)
            while len(self._batch) < BATCH_SIZE:
                self._batch.append(self._queue.get_nowait())
        if messages := [delivery.message for delivery in self._batch if delivery.message is not None]:
            with self._database.begin_transaction() as connection:
                if store_messages(
                    connection, messages, get_now_ms(), is_broker_stable=self._is_broker_stable
                ):
                    self._debounced_summary_s = time.monotonic() + SUMMARY_DEBOUNCE_S
        for delivery in self._batch:
            # Message ids are valid for one connection only.
            if delivery.connection_number == self._connection_number:
                self._client.ack(delivery.mid, delivery.qos)
        self._batch.clear()

    def _request_missing_events(self) -> None:
        now_s = time.monotonic()
        if now_s < self._next_resend_s or not self._client.is_connected():
            return
        self._next_resend_s = now_s + POLL_INTERVAL_S
        with self._database.connect() as connection:
            journals = read_incomplete_journals(connection)
        for door, request in self._resend_scheduler.iterate_due_requests(journals, now_s):
            log.info("requesting events %d to %d from %s", request.first_seq, request.last_seq, door)
            self._client.publish(build_topic(door, "resend"), msgspec.json.encode(request), qos=1)

    def _review_doors(self) -> None:
        # A heartbeat may be queued.
        if time.monotonic() < self._next_review_s or not self._queue.empty():
            return
        self._next_review_s = time.monotonic() + REVIEW_INTERVAL_S
        try:
            self._roster_version = self._read_roster_version()
        except (VoxlatchError, OSError) as error:
            self._log_warning("roster", str(error))
        with self._database.connect() as connection:  # no write lock: usually nothing changes
            tracker = ProblemTracker(connection, get_now_ms())
            tracker.handle_broker_status(broker_error := self._broker_error)
            self._had_outage |= bool(broker_error)
            if self._is_broker_stable:
                tracker.review_doors(read_doors(connection), self._roster_version)
            connection.commit()

    def _refresh_summaries(self) -> None:
        if time.monotonic() >= min(self._next_summary_s, self._debounced_summary_s):
            summaries.refresh_summaries(self._database, get_now_ms())
            self._next_summary_s, self._debounced_summary_s = time.monotonic() + SUMMARY_INTERVAL_S, math.inf

    def _apply_retention(self) -> None:
        now_s = time.monotonic()
        elapsed_s = now_s - (self._last_retention_s or now_s)
        if self._last_retention_s is None or elapsed_s >= RETENTION_INTERVAL_S:
            with self._database.begin_transaction() as connection:
                if event_count := apply_retention(connection, get_now_ms(), round(1000 * elapsed_s)):
                    log.info("erased %d events older than the retention period", event_count)
            self._last_retention_s = now_s

    def _log_warning(self, category: str, message: str) -> None:
        """Log `message` as a warning, at most once per WARNING_INTERVAL_S for each `category`."""
        if time.monotonic() >= self._next_warning_s.get(category, 0):
            self._next_warning_s[category] = time.monotonic() + WARNING_INTERVAL_S
            log.warning("%s", message)

    # The following callbacks run on the network thread.

    def _on_socket_open(self, _client: Client, _data: Any, broker_socket: Any) -> None:
        self._connection_number += 1
        self._login_deadline_s = time.monotonic() + LOGIN_TIMEOUT_S
        # The broker sends more only after an acknowledgment, so Nagle's algorithm must not delay it.
        broker_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _on_connected(self) -> None:
        self._login_deadline_s = math.inf
        self._next_review_s = time.monotonic() + REVIEW_INTERVAL_S  # for the retained heartbeats to arrive
        if self._connection_number > 1 or self._had_outage:
            self._grace_end_s = time.monotonic() + RECONNECT_GRACE_S
        self._client.subscribe(SUBSCRIPTIONS)

    def _on_subscribe(
        self, _client: Client, _data: Any, _mid: int, reasons: list[ReasonCode], _: Any
    ) -> None:
        denied_topics = [
            topic for (topic, _), reason in zip(SUBSCRIPTIONS, reasons, strict=True) if reason.is_failure
        ]
        self._subscription_error = (
            f"the broker refused to send {', '.join(denied_topics)}; check its ACL" if denied_topics else None
        )
        log.log(
            logging.WARNING if denied_topics else logging.INFO,
            "%s",
            self._subscription_error or "listening for events",
        )

    def _on_publish(self, _client: Client, _data: Any, _mid: int, reason: ReasonCode, _: Any) -> None:
        if reason.is_failure:
            self._log_warning(
                "request", f"the broker denied a request on {build_topic('+', 'resend')}; check its ACL"
            )

    def _on_message(self, _client: Client, _data: Any, mqtt_message: MQTTMessage) -> None:
        message = None
        try:
            message = decode_message(
                mqtt_message.topic, mqtt_message.payload, retained=bool(mqtt_message.retain)
            )
        except InvalidMessageError as error:
            self._log_warning(
                "invalid_message", f"dropped a message on {mqtt_message.topic[:250]!r}: {error}"
            )
        # The broker's in-flight window bounds the QoS 1 messages. Only this limit bounds QoS 0.
        if mqtt_message.qos or self._queue.qsize() < MAX_QUEUED_MESSAGES:
            self._queue.put(_Delivery(message, self._connection_number, mqtt_message.mid, mqtt_message.qos))
        else:
            self._log_warning(
                "queue_full",
                f"over {MAX_QUEUED_MESSAGES} messages are queued, so those sent at QoS 0 are dropped",
            )
