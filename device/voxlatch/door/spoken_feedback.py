"""Selecting the door's spoken messages. None names a person, and all voice rejections get the same one."""

import math
from typing import Literal, get_args

from voxlatch.door.events import Event, Prompt, SpeechRequest
from voxlatch.door.state_machine import Door
from voxlatch.roster.rules import DenialReason

SpokenMessage = Literal[
    "welcome",
    "again",
    "noisy",
    "once_more",
    "no_answer",
    "not_allowed",
    "wait",
    "later",
    "lockdown",
    "speak",
    "wrong_code",
    "code_first",
    "or_code",
    "recording",
]

_MESSAGES_BY_REASON: dict[str, SpokenMessage] = {
    **dict.fromkeys(get_args(DenialReason), "not_allowed"),
    "lockdown": "lockdown",
    "busy": "later",
    "expired": "no_answer",
    "wrong_pin": "wrong_code",
    "wrong_card": "wrong_code",
    "no_code": "code_first",
}
_MAX_SHORT_WAIT_S = 30  # the "wait" clip says half a minute
# Capture is muted during playback, so replies to background speech must not mask a waiting speaker.
_MIN_REPEAT_INTERVAL_S = 10
_KEYPAD_HINT_FAILURE_COUNT = 2


class SpokenFeedback:
    def __init__(self) -> None:
        self._last_repeat_s = -math.inf

    def select_messages(
        self, now_s: float, item: Event | Prompt | SpeechRequest, door: Door
    ) -> list[SpokenMessage]:
        """Return the messages to play for the door's output `item`. A prompt's digits follow them."""
        if isinstance(item, SpeechRequest):
            return ["speak"]
        if isinstance(item, Prompt):
            return [] if door.round == 1 else ["noisy" if item.noisy else "once_more"]
        if item.event_type in ("granted", "identified"):
            return [] if door.phase == "recording" else ["welcome"]
        if item.event_type == "denied":
            return self._select_denial_messages(now_s, item, door)
        return ["recording"] if (item.event_type, item.reason) == ("recording", "started") else []

    def _select_denial_messages(self, now_s: float, event: Event, door: Door) -> list[SpokenMessage]:
        policy, by_code = door.policy, "credential" in event.details
        # Reply only to speech that is addressed to the door. A phrase is detected whoever says it.
        by_phrase = policy.unlock_on is None and "by_phrase" in event.details
        is_addressed = by_code or policy.listens_on_request or by_phrase or "rounds" in event.details
        if event.reason in ("throttled", "lockdown") and not is_addressed and policy.unlock_on == "voice":
            if now_s < self._last_repeat_s + _MIN_REPEAT_INTERVAL_S:
                return []
            self._last_repeat_s = now_s
        wait_s = door.get_wait_s(now_s, by_code=by_code)
        message = _MESSAGES_BY_REASON.get(event.reason)
        if event.reason == "throttled" or (wait_s and message in (None, "no_answer", "wrong_code")):
            wait_message: SpokenMessage = "wait" if wait_s <= _MAX_SHORT_WAIT_S else "later"
            return [wait_message] if is_addressed or event.reason == "throttled" else []
        if message or not is_addressed:
            return [message] if message else []
        message = "noisy" if event.details.get("noisy") else "again"
        suggests_keypad = policy.keypad == "opens" and door.throttle.failures >= _KEYPAD_HINT_FAILURE_COUNT
        return [message, "or_code"] if suggests_keypad else [message]
