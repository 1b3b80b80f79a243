"""Scheduling the requests that make a door resend its missing events."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from voxlatch.mqtt.schema import MAX_RESEND_EVENTS, ResendRequest
from voxlatch_attendance.store.sequence_gaps import JournalProgress, SeqRange, count_events

MAX_PENDING_EVENTS = 1000  # what Mosquitto queues for one subscriber before it drops
GRACE_PERIOD_S = 1.0  # a heartbeat can overtake the event that it counts
RESPONSE_TIMEOUT_S = 3.0
MAX_BACKOFF_S = 60.0


@dataclass
class _RequestState:
    due_s: float
    requested_range: SeqRange = (0, -1)
    requested_s: float = 0.0
    backoff_s: float = RESPONSE_TIMEOUT_S / 2


class ResendScheduler:
    """Requests one gap per door at a time, and at most MAX_PENDING_EVENTS from all doors together."""

    def __init__(self) -> None:
        self._states: dict[tuple[str, str], _RequestState] = {}

    def iterate_due_requests(
        self, journals: Iterable[JournalProgress], now_s: float
    ) -> Iterator[tuple[str, ResendRequest]]:
        """Yield (door, request) for each request due at `now_s`. `journals` are all that have gaps."""
        gaps = {(journal.door, journal.epoch): journal.find_fetchable_ranges() for journal in journals}
        self._states = {
            key: self._states.get(key) or _RequestState(now_s + GRACE_PERIOD_S) for key in gaps if gaps[key]
        }
        capacity = MAX_PENDING_EVENTS
        for key, state in self._states.items():
            first_seq, last_seq = state.requested_range
            if first_seq and not any(start <= last_seq and first_seq <= stop for start, stop in gaps[key]):
                self._states[key] = _RequestState(due_s=now_s)
            elif now_s - state.requested_s < RESPONSE_TIMEOUT_S:
                capacity -= count_events([state.requested_range])
        for key, state in sorted(self._states.items(), key=lambda item: item[1].due_s):
            # Skipping an unanswered gap keeps one that cannot be filled from blocking the others.
            first_seq, last_seq = next(
                (gap for gap in gaps[key] if gap[0] > state.requested_range[1]), gaps[key][0]
            )
            seq_range = first_seq, min(last_seq, first_seq + MAX_RESEND_EVENTS - 1)
            if state.due_s <= now_s and count_events([seq_range]) <= capacity:
                capacity -= count_events([seq_range])
                backoff_s = min(2 * state.backoff_s, MAX_BACKOFF_S)
                self._states[key] = _RequestState(now_s + backoff_s, seq_range, now_s, backoff_s)
                door, epoch = key
                yield door, ResendRequest(epoch, *seq_range)
