"""The LED and buzzer patterns that signal events and the door's state."""

import math

from voxlatch.door.events import Event
from voxlatch.door.state_machine import Door

_STEP_S = 0.2
_PATTERNS = {  # by event type; each character lasts `_STEP_S`, and # is on
    "granted": "#",
    "identified": "##",
    "denied": "#.#.#",
    "alarm": "####.####.####.####",
    "recording": "###.###.###",
}


class IndicatorFeedback:
    def __init__(self) -> None:
        self._pattern, self._started_s = "", 0.0

    def handle_event(self, now_s: float, event: Event) -> None:
        if event.event_type in _PATTERNS and event.reason != "too_short":
            self._pattern, self._started_s = _PATTERNS[event.event_type], now_s

    def is_buzzer_on(self, now_s: float) -> bool:
        step = math.floor((now_s - self._started_s) / _STEP_S)
        return self._pattern[step : step + 1] == "#"

    def is_led_on(self, now_s: float, door: Door) -> bool:
        if door.phase == "recording":
            return now_s % 1 < 0.5
        is_blocked = door.lockdown or door.throttle.get_remaining_s(now_s) > 0
        awaits_speech = door.policy.code_first and now_s < door.listen_until_s
        is_steady = door.lock_state.is_unlocked(now_s) or door.phase == "answering" or awaits_speech
        return is_steady or self.is_buzzer_on(now_s) or (is_blocked and now_s % 2 < _STEP_S)
