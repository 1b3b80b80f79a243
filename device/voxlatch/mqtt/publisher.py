"""The door's side of the MQTT contract: events in order, replays, health and commands."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable
from datetime import datetime
from typing import Any

import msgspec
from paho.mqtt.client import MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from voxlatch.daemon.journal import EventRecord, Journal
from voxlatch.door.state_machine import Command
from voxlatch.mqtt import home_assistant
from voxlatch.mqtt.connection import Connection
from voxlatch.mqtt.schema import (
    MAX_RESEND_EVENTS,
    ResendRequest,
    TopicSuffix,
    build_health_payload,
    build_topic,
)
from voxlatch.settings import Mqtt, Settings

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 1000
DENIED_RETRY_S = 5
_WINDOW_SIZE = 20  # events in flight
_MAX_REQUESTS = 64


class Publisher:
    """Publishes the journal's events and the door's health, and receives requests and commands.

    The callbacks on paho's thread only queue their input and call `wake_outbox`. All publishing happens on
    the caller's thread.
    """

    def __init__(self, settings: Settings, mqtt: Mqtt, wake_outbox: Callable[[], None]) -> None:
        self.commands: deque[Command] = deque(maxlen=_MAX_REQUESTS)
        self.denial_message: str | None = None  # set while the broker denies events
        self.connection = Connection(mqtt, f"voxlatch-{settings.name}", self._on_connected)
        self._settings, self._mqtt, self._wake_outbox = settings, mqtt, wake_outbox
        self._client = self.connection.client
        self._client.will_set(self._build_topic("availability"), "offline", 1, retain=True)
        self._client.on_message = self._on_message
        self._client.on_publish = self._on_publish
        self._acks: deque[tuple[int, ReasonCode]] = deque()
        self._requests: deque[ResendRequest] = deque(maxlen=_MAX_REQUESTS)
        self._unacknowledged: dict[int, tuple[str, Journal | None, int]] = {}
        self._denied_topics: set[str] = set()
        self._discovery_topic = home_assistant.build_discovery_topic(settings.name)
        self._should_announce = self._should_withdraw_discovery = False
        self._retry_time_s = self._last_health_s = -math.inf
        self._last_health: EventRecord = {}

    @property
    def is_idle(self) -> bool:
        return not self._unacknowledged

    def publish_pending(self, journals: list[Journal]) -> None:
        """Publish what is due: availability, discovery, undelivered events of `journals`, and replays."""
        self._process_acks()
        # paho resends unacknowledged messages after reconnecting, so a retry here would duplicate them. The
        # backlog stays in the journal rather than in paho's memory.
        if not self._client.is_connected():
            return
        if self._should_announce:
            self._should_announce, self._last_health_s = False, -math.inf
            self._publish(self._build_topic("availability"), "online", retain=True)
            if self._mqtt.home_assistant:
                for config in home_assistant.build_discovery_payloads(self._settings):
                    self._publish(self._discovery_topic, msgspec.json.encode(config), retain=True)
        if self._should_withdraw_discovery:
            self._should_withdraw_discovery = False
            self._publish(self._discovery_topic, b"", retain=True)
        if self.is_idle and time.monotonic() >= self._retry_time_s:
            self._deliver_events(journals)
        while self._requests and len(self._unacknowledged) < MAX_RESEND_EVENTS:
            self._replay_events(self._requests.popleft(), journals)

    def publish_health(self, health: EventRecord, wall_time: datetime) -> None:
        """Publish `health` if it is due or has changed. A changed `seq` range waits for idle delivery."""
        changed_keys = {key for key, value in health.items() if self._last_health.get(key) != value}
        is_due = time.monotonic() >= self._last_health_s + self._mqtt.health_s
        if self._client.is_connected() and (
            is_due or changed_keys - {"first_seq", "last_seq"} or (changed_keys and self.is_idle)
        ):
            self._last_health, self._last_health_s = health, time.monotonic()
            payload = build_health_payload(health, wall_time, self._mqtt.health_s)
            self._publish(self._build_topic("health"), msgspec.json.encode(payload), retain=True)

    def publish_prompt(self, payload: str) -> None:
        self._client.publish(self._build_topic("prompt"), payload)  # QoS 0, because a late prompt is useless

    def close(self) -> None:
        if self._client.is_connected():  # a clean disconnect sends no last will
            message_info = self._client.publish(self._build_topic("availability"), "offline", 1, retain=True)
            if not message_info.rc:
                message_info.wait_for_publish(0.5)
        self.connection.stop()

    def _deliver_events(self, journals: list[Journal]) -> None:
        for journal in journals:
            # Nothing is in flight, so any later event was denied.
            journal.sent_seq = journal.delivered_seq
        if pending_journal := next(
            (journal for journal in journals if journal.delivered_seq < journal.last_seq), None
        ):
            first_seq = max(pending_journal.delivered_seq + 1, pending_journal.first_seq)
            for seq, payload in pending_journal.read(
                first_seq, first_seq + (0 if self.denial_message else _WINDOW_SIZE - 1)
            ):
                self._publish(self._build_topic("event"), payload, journal=pending_journal, seq=seq)
                pending_journal.sent_seq = seq

    def _replay_events(self, request: ResendRequest, journals: list[Journal]) -> None:
        last_seq = min(request.last_seq, request.first_seq + MAX_RESEND_EVENTS - 1)
        for journal in journals:
            if journal.epoch == request.epoch:
                for _, payload in journal.read(request.first_seq, last_seq):
                    self._publish(self._build_topic("replay"), payload)

    def _process_acks(self) -> None:
        while self._acks:
            message_id, reason = self._acks.popleft()
            if message_id not in self._unacknowledged:
                continue
            topic, journal, seq = self._unacknowledged.pop(message_id)
            error_message = f"the broker denied a publish to {topic} ({reason}); check its ACL"
            if not reason.is_failure:
                self._denied_topics.discard(topic)
            elif topic not in self._denied_topics:
                self._denied_topics.add(topic)
                log.error("%s", error_message)
            if journal and reason.is_failure:
                self.denial_message, self._retry_time_s = error_message, time.monotonic() + DENIED_RETRY_S
            elif journal and seq == journal.delivered_seq + 1:
                self.denial_message, journal.delivered_seq = None, seq

    def _publish(
        self,
        topic: str,
        payload: str | bytes,
        *,
        retain: bool = False,
        journal: Journal | None = None,
        seq: int = 0,
    ) -> None:
        self._unacknowledged[self._client.publish(topic, payload, 1, retain).mid] = (topic, journal, seq)

    def _build_topic(self, suffix: TopicSuffix) -> str:
        return build_topic(self._settings.name, suffix)

    def _on_connected(self) -> None:
        self._client.subscribe(self._build_topic("resend"), 1)
        if self._mqtt.home_assistant:
            self._client.subscribe(home_assistant.STATUS_TOPIC)
        else:  # to find a discovery message from before `home_assistant` was disabled
            self._client.subscribe(self._discovery_topic)
        if self._mqtt.remote_unlock or self._mqtt.remote_lockdown:
            retain_handling = SubscribeOptions.RETAIN_DO_NOT_SEND
            options = SubscribeOptions(1, retainAsPublished=True, retainHandling=retain_handling)
            self._client.subscribe(self._build_topic("command"), options=options)
        self._should_announce = True
        self._wake_outbox()

    def _on_publish(self, _client: Any, _data: Any, mid: int, reason: ReasonCode, _: Any) -> None:
        self._acks.append((mid, reason))
        self._wake_outbox()

    def _on_message(self, _client: Any, _data: Any, message: MQTTMessage) -> None:
        if message.topic == home_assistant.STATUS_TOPIC:
            self._should_announce |= message.payload == b"online" and not message.retain
        elif message.topic == self._discovery_topic:
            self._should_withdraw_discovery |= bool(message.payload)
        elif message.topic == self._build_topic("resend"):
            self._requests += _decode_request(message, ResendRequest)
        elif message.topic == self._build_topic("command"):
            self.commands += _decode_request(message, Command)
        self._wake_outbox()


def _decode_request[T](message: MQTTMessage, schema: type[T]) -> list[T]:
    """Return a list of the one request in `message`, or log why it is invalid and return an empty list."""
    if message.retain:
        cause = "it is retained; publish it without the retain flag"
    elif len(message.payload) > MAX_REQUEST_BYTES:
        cause = f"it is longer than {MAX_REQUEST_BYTES} bytes"
    else:
        try:
            return [msgspec.json.decode(message.payload, type=schema)]
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            cause = str(error)
    log.warning("ignored a message on %s: %s", message.topic, cause)
    return []
