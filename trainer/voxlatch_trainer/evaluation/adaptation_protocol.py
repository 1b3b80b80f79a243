"""The adaptation protocol: voiceprints adapt to some sessions, and are tested on a held-out session."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from voxlatch.api import Roster
from voxlatch.audio.samples import Samples
from voxlatch.recognition.recognizer import Recognizer
from voxlatch_trainer.evaluation.door_protocol import Attempt
from voxlatch_trainer.evaluation.metrics import count_mostly_rejected, estimate_rate
from voxlatch_trainer.evaluation.trials import run_free_trials

DAYS = (0, 1, 2, 4, 8)
_START = datetime(2030, 1, 1, tzinfo=UTC)


def split_by_session(
    attempts: Sequence[Attempt], session_ids: Sequence[str]
) -> tuple[dict[str, list[Samples]], list[Attempt]]:
    """Return each speaker's audio for adaptation, and the attempts of their last session for tests.

    `session_ids` holds the session of each attempt. Speakers with only one session are left out.
    """
    by_speaker: dict[str, dict[str, list[Samples]]] = defaultdict(lambda: defaultdict(list))
    for (speaker, samples), session_id in zip(attempts, session_ids, strict=True):
        by_speaker[speaker][session_id].append(samples)
    adaptation_audio, tests = {}, []
    for speaker, groups in by_speaker.items():
        *earlier, last = groups.values()
        if earlier:
            adaptation_audio[speaker] = [
                samples for group in zip_longest(*earlier) for samples in group if samples is not None
            ]
            tests += [(speaker, samples) for samples in last]
    return adaptation_audio, tests


def simulate_adaptation(
    roster: Roster,
    adaptation_audio: dict[str, list[Samples]],
    days: Sequence[int],
    interval_days: int = 1,
    with_pin: bool = False,
) -> Iterator[Recognizer]:
    """Yield the recognizer after each count of `days`, on each of which every speaker makes one attempt.

    The days are `interval_days` apart. If `with_pin`, a rejected speaker then enters by PIN.
    """
    with tempfile.TemporaryDirectory() as state:
        roster = roster.with_state(Path(state))
        for day in range(max(days) + 1):
            if day in days:
                yield roster.recognizer
            for name, clips in adaptation_audio.items() if day < max(days) else ():
                verdict = roster.identify(clips[day % len(clips)])
                when = _START + timedelta(days=day * interval_days)
                roster.learn(verdict, when, name if with_pin else None)


def evaluate_adaptation(
    roster: Roster,
    attempts: Sequence[Attempt],
    session_ids: Sequence[str],
    days: Sequence[int] = DAYS,
    *,
    with_pin: bool = False,
) -> dict[int, dict[str, Any]]:
    """Return the error rates after each count of `days`, or nothing if no speaker has two sessions."""
    adaptation_audio, tests = split_by_session(attempts, session_ids)
    if not (tests := [attempt for attempt in tests if attempt[0] in roster.names]):
        return {}
    results, speakers = {}, np.array([speaker for speaker, _ in tests])
    for day, recognizer in zip(
        days, simulate_adaptation(roster, adaptation_audio, days, with_pin=with_pin), strict=True
    ):
        operating_point = recognizer.calibrations["free"], len(recognizer.names), recognizer.stranger_rate
        trials = run_free_trials(recognizer, tests)
        is_accepted = trials.decide_members(*operating_point)[0]
        results[day] = {
            "missed": asdict(estimate_rate(~is_accepted, speakers)),
            "strangers": asdict(estimate_rate(trials.decide_impostors(*operating_point), speakers)),
            "members": len(np.unique(speakers)),
            "mostly_refused": count_mostly_rejected(is_accepted, speakers),
        }
    return results
