"""Finding the speakers who often need several attempts, from the door's events."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from voxlatch.door.reasons import DENIAL_EXPLANATIONS, NOISE_ADVICE

_RECENT_VISIT_COUNT = 10  # only recent visits count, so that a speaker who improves is soon unlisted
_MIN_FAILED_ATTEMPTS = 3  # fewer can occur by chance
_MAX_VISIT_GAP = timedelta(seconds=90)
_ADVICE_BY_CAUSE = {"noisy": NOISE_ADVICE} | {
    reason: DENIAL_EXPLANATIONS[reason].advice
    for reason in ("wrong_digits", "expired", "no_digits", "ambiguous")
}
_DEFAULT_ADVICE = f"{DENIAL_EXPLANATIONS['stranger'].advice}; or give them a PIN with `voxlatch access --pin`"


@dataclass(frozen=True)
class RetryStatistics:
    """One speaker's recent visits. The field names are keys of `status --json`."""

    name: str
    visits: int
    hard_visits: int  # with more than one attempt, or no entry by voice
    entries: int  # by voice
    refusals: int
    tries: int  # attempts, counting each round of a challenge
    advice: str


@dataclass
class _Visit:
    """One speaker's consecutive attempts, up to an entry or a gap of `_MAX_VISIT_GAP`."""

    last_time: datetime
    attempt_count: int = 0
    has_entered: bool = False  # by voice
    causes: list[str] = field(default_factory=list)  # one for each rejection

    def add_event(self, event: dict[str, Any]) -> None:
        self.last_time = datetime.fromisoformat(event["time"])
        self.attempt_count += event.get("rounds", 1)
        if event["event_type"] == "denied":
            self.causes.append("noisy" if event.get("noisy") else event["reason"])
        else:
            self.has_entered = True


def find_frequent_retries(events: Iterable[dict[str, Any]]) -> list[RetryStatistics]:
    """Return the speakers who often retry, by descending failed attempts per visit.

    `events` are the entries and denials, oldest first.
    """
    results = []
    for name, visits in _group_visits(events).items():
        visits = visits[-_RECENT_VISIT_COUNT:]
        hard_visit_count = sum(visit.attempt_count > 1 or not visit.has_entered for visit in visits)
        entry_count = sum(visit.has_entered for visit in visits)
        attempt_count = sum(visit.attempt_count for visit in visits)
        causes = Counter(cause for visit in visits for cause in visit.causes)
        if 2 * hard_visit_count >= len(visits) and attempt_count - entry_count >= _MIN_FAILED_ATTEMPTS:
            advice = _ADVICE_BY_CAUSE.get(max(causes, key=causes.__getitem__, default=""), _DEFAULT_ADVICE)
            results.append(
                RetryStatistics(
                    name, len(visits), hard_visit_count, entry_count, causes.total(), attempt_count, advice
                )
            )
    return sorted(results, key=lambda result: (result.entries - result.tries) / result.visits)


def _group_visits(events: Iterable[dict[str, Any]]) -> dict[str, list[_Visit]]:
    """Return the visits by speaker. Anonymous failures are attributed to whoever enters right after them."""
    visits: dict[str, list[_Visit]] = defaultdict(list)
    anonymous_failures: list[dict[str, Any]] = []

    def record_event(name: str, event: dict[str, Any]) -> None:
        speaker_visits = visits[name]
        if (
            not speaker_visits
            or speaker_visits[-1].has_entered
            or not _is_same_visit(speaker_visits[-1].last_time, event)
        ):
            speaker_visits.append(_Visit(datetime.fromisoformat(event["time"])))
        speaker_visits[-1].add_event(event)

    for event in events:
        anonymous_failures = [
            attempt
            for attempt in anonymous_failures
            if _is_same_visit(datetime.fromisoformat(attempt["time"]), event)
        ]
        if event["event_type"] != "denied":
            for attempt in anonymous_failures + ([] if event["reason"] in ("pin", "card") else [event]):
                record_event(event["speaker"], attempt)
            anonymous_failures = []
        elif event["reason"] in ("stranger", *_ADVICE_BY_CAUSE):
            if name := event.get("resembles"):
                record_event(name, event)
            elif "rounds" in event:
                anonymous_failures.append(event)
    return visits


def _is_same_visit(previous_time: datetime, event: dict[str, Any]) -> bool:
    return abs(datetime.fromisoformat(event["time"]) - previous_time) <= _MAX_VISIT_GAP
