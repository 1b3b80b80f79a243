"""The settings on which the door's state machine depends."""

from dataclasses import dataclass
from typing import Literal

UnlockOn = Literal["voice", "challenge"]
KeypadRole = Literal["opens", "claims"]  # a PIN or card unlocks alone, or claims an identity to verify


@dataclass(frozen=True)
class Policy:
    name: str
    unlock_on: UnlockOn | None  # None for a door without a lock, which only logs attendance
    pulse_s: float = 3
    talk_button: bool = False
    keypad: KeypadRole | None = None
    failures: int = 5
    wait_s: float = 30
    answer_s: float = 8
    held_open_s: float = 30
    forced_alarm: bool = True
    remote_unlock: bool = False
    remote_lockdown: bool = False

    @property
    def code_first(self) -> bool:
        """Whether a PIN or card must precede the voice, as a first factor."""
        return self.keypad == "claims"

    @property
    def listens_on_request(self) -> bool:
        """Whether speech is processed only after the talk button or a code."""
        return self.code_first or (self.talk_button and self.unlock_on != "challenge")
