"""The unlock pulse, and the alarms and early relocking that the door contact triggers."""

import math

from voxlatch.door.events import Event
from voxlatch.door.policy import Policy

_FORCED_GRACE_S = 1  # an opening this soon after the pulse, as by a rebound off the frame, is not forced
_MIN_OPEN_S = 0.5  # a shorter opening is contact bounce, so it does not end the pulse


class LockState:
    def __init__(self, policy: Policy, now_s: float, is_door_open: bool) -> None:
        self._policy = policy
        self.unlocked_until_s = -math.inf
        self._opened_s = now_s if is_door_open else None
        self._is_held_open = False

    @property
    def is_door_open(self) -> bool:
        return self._opened_s is not None

    def is_unlocked(self, now_s: float) -> bool:
        return now_s < self.unlocked_until_s

    def unlock(self, now_s: float) -> None:
        self.unlocked_until_s = now_s + self._policy.pulse_s

    def lock(self, now_s: float) -> None:
        self.unlocked_until_s = min(self.unlocked_until_s, now_s)

    def handle_door_opened(self, now_s: float) -> list[Event]:
        self._opened_s = now_s
        is_alarm_armed = self._policy.unlock_on and self._policy.forced_alarm
        return (
            [Event("alarm", "forced")]
            if is_alarm_armed and now_s > self.unlocked_until_s + _FORCED_GRACE_S
            else []
        )

    def handle_door_closed(self, now_s: float) -> list[Event]:
        if self._opened_s is not None and now_s - self._opened_s >= _MIN_OPEN_S:
            self.lock(now_s)
        was_held_open, self._is_held_open, self._opened_s = self._is_held_open, False, None
        return [Event("recovered", "held_open")] if was_held_open else []

    def tick(self, now_s: float) -> list[Event]:
        if self._opened_s is None or self._is_held_open or now_s < self._opened_s + self._policy.held_open_s:
            return []
        self._is_held_open = True
        return [Event("alarm", "held_open")]
