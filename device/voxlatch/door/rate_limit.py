"""Rate limits and stricter thresholds after failed attempts, designed not to starve enrolled speakers."""

import math
from dataclasses import dataclass, field

_RATE_EXPONENT = 1.5
_TWO_ROUND_LEVEL = 2.5  # reached by the third failure
_HALF_LIFE_S = 3600
_NEGLIGIBLE_LEVEL = 0.05
_BUCKET_CAPACITY, _LEAK_INTERVAL_S = 20, 90  # a burst of 20, then one every 90 s: at most 60 in an hour


@dataclass
class Throttle:
    """After `limit` consecutive failures, each attempt is followed by `wait_s` in which all are denied.

    A speaker who is recognized during a wait has the next attempt reserved, for one more `wait_s`.
    """

    limit: int
    wait_s: float
    failures: int = 0
    failed_s: float = -math.inf
    _reserved_names: set[str] = field(default_factory=set)

    def get_remaining_s(self, now_s: float) -> float:
        return max(0, self.failed_s + self.wait_s - now_s) if self.failures >= self.limit else 0

    def is_active(self, now_s: float) -> bool:
        # An earlier reset would give bursts with pauses more attempts than the throttled rate.
        return self.failures > 0 and now_s - self.failed_s <= self.limit * self.wait_s

    def record_failure(self, now_s: float) -> bool:
        """Count a failure at `now_s`, and return whether it starts the throttling."""
        if not self.is_active(now_s):
            self.failures = 0
        self.failures += 1
        self.failed_s = now_s
        self._reserved_names.clear()
        return self.failures == self.limit

    def record_success(self) -> None:
        self.failures, self.failed_s = 0, -math.inf
        self._reserved_names.clear()

    def reserve_attempt(self, name: str) -> None:
        self._reserved_names.add(name)

    def allows_attempt(self, now_s: float, name: str | None) -> bool:
        """Return whether an attempt by `name`, or None for an impostor, is evaluated at `now_s`."""
        is_reserved = self._reserved_names and now_s < self.failed_s + 2 * self.wait_s
        return not self.get_remaining_s(now_s) and (not is_reserved or name in self._reserved_names)


@dataclass
class DecayingFailureCount:
    """The failures since the last entry, with a half-life of an hour. Each lowers the false accept rate."""

    failures: float = 0
    updated_s: float = 0

    def get_rate_factor(self, now_s: float) -> float:
        """Return the factor on the next attempt's false accept rate. An hour of failures sums to under 3."""
        return float((1 + self._get_level(now_s)) ** -_RATE_EXPONENT)

    def get_min_rounds(self, now_s: float) -> int:
        """Return 2 after repeated failures, as an attacker may be waiting for a recorded prompt; else 1."""
        return 1 if self._get_level(now_s) < _TWO_ROUND_LEVEL else 2

    def is_active(self, now_s: float) -> bool:
        return self._get_level(now_s) > _NEGLIGIBLE_LEVEL

    def record_failure(self, now_s: float) -> None:
        self.failures, self.updated_s = self._get_level(now_s) + 1, now_s

    def record_success(self) -> None:
        self.failures = 0

    def _get_level(self, now_s: float) -> float:
        return float(self.failures * 0.5 ** (max(now_s - self.updated_s, 0) / _HALF_LIFE_S))


@dataclass
class CredentialRateLimiter:
    """A leaky bucket of wrong PINs and cards. A success never resets it, or a busy door allows more."""

    count: float = 0
    updated_s: float = 0
    _is_reported: bool = False

    def get_remaining_s(self, now_s: float) -> float:
        return max(0, self._get_level(now_s) + 1 - _BUCKET_CAPACITY) * _LEAK_INTERVAL_S

    def is_active(self, now_s: float) -> bool:
        return self._get_level(now_s) > 0

    def record_failure(self, now_s: float) -> bool:
        """Count a wrong code at `now_s`, and return whether it is the first to fill the bucket."""
        level = self._get_level(now_s)
        self.count, self.updated_s = level + 1, now_s
        was_reported, is_full = self._is_reported and level > 0, self.get_remaining_s(now_s) > 0
        self._is_reported = was_reported or is_full
        return is_full and not was_reported

    def _get_level(self, now_s: float) -> float:
        return max(0, min(self.count, _BUCKET_CAPACITY) - (now_s - self.updated_s) / _LEAK_INTERVAL_S)
