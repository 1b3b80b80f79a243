"""Selecting the attempts to adapt to, and adapting on a worker thread so that unlocking never waits."""

import logging
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from voxlatch.api import Roster
from voxlatch.daemon.allocator import trim_heap
from voxlatch.door.events import Event, Timestamp
from voxlatch.errors import VoxlatchError
from voxlatch.recognition.verdict import Verdict

log = logging.getLogger(__name__)

_SPEECH_RETENTION_S = 60  # how long speech stays in memory, in case a card or a PIN follows
_ADAPTATION_DELAY_S = 8  # so that the rest of the utterance is included
_CREDENTIAL_REASONS = ("pin", "card")


class AdaptationScheduler:
    """Adapts only after an entry, and so never while throttled or locked down. It is not thread-safe.

    With `is_offline`, each adaptation completes before `tick` returns.
    """

    def __init__(self, get_roster: Callable[[], Roster | None], *, is_offline: bool) -> None:
        self._get_roster, self._is_offline = get_roster, is_offline
        self._recent_verdicts: deque[tuple[float, Verdict]] = deque(
            maxlen=2
        )  # a phrase and its challenge response
        self._scheduled: deque[tuple[float, Verdict, datetime, str]] = deque(maxlen=8)
        self._worker = ThreadPoolExecutor(1, "adaptation")

    def record_verdict(self, now: Timestamp, verdict: Verdict) -> None:
        if verdict.speech and verdict.reason != "again":
            self._recent_verdicts.append((now.monotonic_s, verdict))

    def handle_event(self, now: Timestamp, event: Event) -> None:
        """If `event` is an entry, schedule adaptation to the recent attempts of its speaker."""
        if event.event_type not in ("granted", "identified") or not (name := event.speaker):
            return
        for _, verdict in self._recent_verdicts:
            is_confirmed = verdict.reason == "prompt" or event.reason in _CREDENTIAL_REASONS
            if verdict.speaker == name or (
                is_confirmed and not verdict.speaker and verdict.resembles in (None, name)
            ):
                self._scheduled.append((now.monotonic_s + _ADAPTATION_DELAY_S, verdict, now.local, name))
        self._recent_verdicts.clear()

    def tick(self, now_s: float) -> None:
        while self._recent_verdicts and self._recent_verdicts[0][0] < now_s - _SPEECH_RETENTION_S:
            self._recent_verdicts.popleft()
        while self._scheduled and self._scheduled[0][0] <= now_s:
            future = self._worker.submit(self._adapt_speaker, *self._scheduled.popleft()[1:])
            if self._is_offline:
                future.result()

    def close(self) -> None:
        self.tick(float("inf"))
        self._worker.shutdown()

    def _adapt_speaker(self, verdict: Verdict, local_time: datetime, name: str) -> None:
        try:
            if (roster := self._get_roster()) and roster.learn(verdict, local_time, name):
                latest_roster = self._get_roster()
                # A newer roster may have removed this speaker in the meantime.
                if latest_roster is not roster and latest_roster and latest_roster.adaptation_store:
                    latest_roster.adaptation_store.delete_stale_files()
        except VoxlatchError as error:
            log.error("%s", error)
        except Exception:  # the future would swallow it
            log.exception("adaptation failed")
        trim_heap()
