"""The door's time input, and its outputs: events, prompts and requests for speech."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

EventType = Literal[
    "granted",
    "denied",
    "identified",
    "exit",
    "unlocked",
    "lockdown",
    "recording",
    "alarm",
    "fault",
    "recovered",
    "lost",
    "erased",
]


@dataclass(frozen=True)
class Timestamp:
    """One instant on both the monotonic clock and the wall clock."""

    monotonic_s: float  # every duration is measured on this clock
    local: datetime  # the wall clock in the door's zone, which may jump
    clock_trusted: bool


@dataclass(frozen=True)
class Event:
    """An event as the door's logic emits it. The outbox turns it into an `EventMessage`."""

    event_type: EventType
    reason: str
    speaker: str | None = None
    score: float | None = None
    details: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Prompt:
    """The digits that the speaker at the door is asked to repeat."""

    digits: str
    noisy: bool = False  # whether the previous response was noisy


@dataclass(frozen=True)
class SpeechRequest:
    """A request to speak, after a PIN or card has identified an enrolled speaker."""
