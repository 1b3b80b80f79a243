"""The MQTT topics and messages that a door and attendance share.

A door builds its payloads from these structs, and attendance decodes into them. The constraints apply only to
decoding. Unknown fields are ignored and every field added since release 0.1.0 has a default, so a subscriber
accepts the messages of older and newer doors.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import asdict

MAX_RESEND_EVENTS = 500

TopicSuffix = Literal["event", "availability", "health", "resend", "replay", "prompt", "command"]
Payload = dict[str, Any]  # a message as a JSON object

# PostgreSQL cannot store a NUL, and one such message would block all later ones.
Identifier = Annotated[str, Meta(min_length=1, max_length=200, pattern=r"\A[^\x00-\x1f]*\Z")]
Description = Annotated[str, Meta(max_length=2000, pattern=r"\A[^\x00]*\Z")]
Count = Annotated[int, Meta(ge=0, le=2**53)]
SequenceNumber = Annotated[int, Meta(ge=0, le=2**62)]
AwareDatetime = Annotated[datetime, Meta(tz=True)]

# A subscriber keeps an event even if one of these fields is invalid.
EVENT_DETAIL_FIELDS = ("run", "monotonic_s", "resembles", "rounds", "noisy", "visitor", "state")
_NULLABLE_EVENT_FIELDS = ("speaker", "score", "reason")  # sent as null; other fields are omitted if None


class EventMessage(Struct):
    """The payload of the `event` and `replay` topics. The fields are in the order in which they are sent."""

    id: Identifier
    time: AwareDatetime
    door: Identifier
    event_type: Identifier  # not `EventType`, because a newer door may send other types
    speaker: str | None = None
    score: float | None = None
    reason: Description | None = None
    clock_trusted: bool = True
    # `run` and `monotonic_s` let a subscriber correct the time of an event once the door's clock is set.
    run: Identifier | None = None
    monotonic_s: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    direction: Literal["in", "out"] | None = None
    # Those of the door's `Event.details` that attendance reads.
    resembles: str | None = None
    rounds: Count | None = None
    noisy: bool | None = None
    visitor: bool | None = None
    state: Description | None = None
    # The journal assigns these two.
    seq: Count | None = None
    epoch: Identifier | None = None


class HealthMessage(Struct):
    """The payload of the `health` topic. Attendance stores it encoded, so keep the order of the fields."""

    door: Identifier
    time: AwareDatetime
    interval_s: Annotated[float, Meta(gt=0, le=1e6)] = 60
    epoch: Identifier | None = None
    first_seq: Count = 1
    last_seq: Count = 0
    microphone: Description | None = None
    loudspeaker: Description | None = None
    keypad: Description | None = None
    roster: Description | None = None
    journal: Description | None = None
    clock_trusted: bool = True
    roster_id: Identifier | None = None
    roster_revision: Count | None = None
    lockdown_revision: Count | None = None
    people: Count | None = None
    lock: Identifier | None = None
    contact: Identifier | None = None
    lockdown: bool | None = None
    throttled: bool | None = None


class ResendRequest(Struct):
    """The payload of the `resend` topic: the events of `epoch` from `first_seq` to `last_seq`, inclusive."""

    epoch: str
    first_seq: SequenceNumber
    last_seq: SequenceNumber


def build_topic(door: str, suffix: TopicSuffix) -> str:
    return f"voxlatch/{door}/{suffix}"


def build_event_payload(event: EventMessage, details: Mapping[str, object]) -> Payload:
    """Return the payload of `event`, followed by `details`, which may include undeclared diagnostics."""
    fields = {
        name: value
        for name, value in asdict(event).items()
        if value is not None or name in _NULLABLE_EVENT_FIELDS
    }
    return {**fields, "time": _format_time(event.time), **details}


def build_health_payload(state: Payload, time: datetime, interval_s: float) -> Payload:
    """Return the heartbeat that reports `state`. Raise TypeError for a key that `HealthMessage` lacks."""
    health = HealthMessage(**state, time=time, interval_s=interval_s)
    return {**state, "time": _format_time(health.time), "interval_s": health.interval_s}


def build_prompt_payload(message_id: str, time: datetime, door: str, digits: str) -> Payload:
    """Return the payload of the `prompt` topic, which tells a display the `digits` to show."""
    header = {"id": message_id, "time": _format_time(time), "door": door}
    return header | {"event_type": "prompt", "digits": digits}


def _format_time(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds")
