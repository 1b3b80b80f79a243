"""Decoding and validation of the doors' messages. Either database can store every message that passes."""

from typing import NamedTuple

import msgspec

from voxlatch.errors import VoxlatchError
from voxlatch.mqtt.schema import EVENT_DETAIL_FIELDS, EventMessage, HealthMessage, Identifier
from voxlatch.roster.names import get_name_key, validate_name
from voxlatch_attendance.timekeeping.site import VALID_YEARS

MAX_MESSAGE_BYTES = 65_536
MAX_KEY_BYTES = 2000  # normalization can lengthen a name, and PostgreSQL indexes at most 2,704 bytes
PRESENCE_EVENT_TYPES = ("granted", "identified")
_AVAILABILITY_PAYLOADS = {b"online": True, b"offline": False, b"": None}


class InvalidMessageError(Exception):
    """A message that violates the schema or a limit."""


class Event(EventMessage):
    """An `EventMessage` whose names are normalized and short enough to index."""

    def __post_init__(self) -> None:
        self.speaker = validate_storable_name(self.speaker) if self.speaker else None
        self.resembles = validate_storable_name(self.resembles) if self.resembles else None


class Heartbeat(NamedTuple):
    health: HealthMessage
    retained: bool  # a retained message does not show that the door is running now


class Availability(NamedTuple):
    door: str
    online: bool | None  # None if the owner cleared the topic to retire the door


Message = Event | Heartbeat | Availability


def validate_storable_name(name: str) -> str:
    """Return `name` normalized. Raise VoxlatchError if it is invalid or its key exceeds MAX_KEY_BYTES."""
    normalized_name = validate_name(name)
    if (byte_count := len(get_name_key(normalized_name).encode())) > MAX_KEY_BYTES:
        raise VoxlatchError(
            f"the name is too long: its key has {byte_count} bytes, of at most {MAX_KEY_BYTES}; shorten it"
        )
    return normalized_name


def decode_message(topic: str, payload: bytes | bytearray, *, retained: bool = False) -> Message:
    """Return the message that `payload` encodes on `topic`, or raise InvalidMessageError."""
    if len(payload) > MAX_MESSAGE_BYTES:
        raise InvalidMessageError(f"the payload has {len(payload)} bytes; the limit is {MAX_MESSAGE_BYTES}")
    try:
        _, door, suffix = topic.split("/")
        if suffix == "availability":
            return Availability(msgspec.convert(door, Identifier), _AVAILABILITY_PAYLOADS[bytes(payload)])
        message: Event | HealthMessage = (
            msgspec.json.decode(payload, type=HealthMessage) if suffix == "health" else _decode_event(payload)
        )
    except KeyError:
        raise InvalidMessageError("the payload is neither 'online' nor 'offline'") from None
    except (msgspec.DecodeError, ValueError, RecursionError, VoxlatchError) as error:
        raise InvalidMessageError(str(error)[:200]) from None
    if message.door != door:
        raise InvalidMessageError(f"its `door` is {message.door!r}, which does not match the topic")
    if message.time.year not in VALID_YEARS:
        raise InvalidMessageError(
            f"its `time` is in the year {message.time.year}, outside {VALID_YEARS[0]} to {VALID_YEARS[-1]}"
        )
    return Heartbeat(message, retained) if isinstance(message, HealthMessage) else message


def _decode_event(payload: bytes | bytearray) -> Event:
    try:
        return msgspec.json.decode(payload, type=Event)
    except (msgspec.ValidationError, VoxlatchError):  # retry without the details, to keep the event
        fields = msgspec.json.decode(payload, type=dict[str, object])
        return msgspec.convert(fields | dict.fromkeys(EVENT_DETAIL_FIELDS), Event)
