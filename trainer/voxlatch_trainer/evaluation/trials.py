"""Trials: attempts scored once by the door's own pipeline, for calibration and evaluation alike."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from operator import add
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from voxlatch.audio.samples import Samples
from voxlatch.errors import VoxlatchError
from voxlatch.features.framing import BLOCK_S
from voxlatch.features.vad import Vad
from voxlatch.numeric.arithmetic import FLOAT
from voxlatch.recognition.endpointing import DecisionPoint, SpeechEndpointer
from voxlatch.recognition.pipeline import GroupScorer, SufficientStatistics
from voxlatch.recognition.recognizer import Recognizer
from voxlatch.scoring.calibration import Calibration, Feature, Features
from voxlatch.scoring.decision import rank_scores
from voxlatch_trainer.parallel import parallel_map
from voxlatch_trainer.training.enrollment_audio import find_speech_segments

Floats = NDArray[np.floating]
Indices = NDArray[np.integer]
Names = NDArray[np.str_]


class Utterance(NamedTuple):
    samples: Samples
    words: Sequence[int] = ()  # the templates to align, or none for free speech


Attempt = tuple[str, Sequence[Utterance]]
"""The speaker, and one utterance for each round. Free speech and a phrase have one round."""


@dataclass(frozen=True)
class TrialSet:
    """Every decision point of some attempts, against every member. An attempt may have no decision point."""

    members: Names  # (members,)
    speakers: Names  # (attempts,)
    attempt_indices: Indices  # (points,), in order
    round_indices: Indices  # (points,)
    times_s: Floats  # (points,), since the speech began
    noises: Floats  # (points,)
    features: Features  # each (points, members)

    @property
    def is_target(self) -> NDArray[np.bool_]:
        """Whether each attempt is by each member, with shape (attempts, members)."""
        return np.asarray(self.speakers[:, None] == self.members)

    def select(self, member_mask: NDArray[np.bool_], attempt_mask: NDArray[np.bool_]) -> Self:
        points = attempt_mask[self.attempt_indices]
        return replace(
            self,
            members=self.members[member_mask],
            speakers=self.speakers[attempt_mask],
            attempt_indices=(np.cumsum(attempt_mask) - 1)[self.attempt_indices[points]],
            round_indices=self.round_indices[points],
            times_s=self.times_s[points],
            noises=self.noises[points],
            features={name: values[points][:, member_mask] for name, values in self.features.items()},
        )

    def select_speakers(self, names: Collection[str]) -> Self:
        """Keep the trials in which both sides are among `names`."""
        return self.select(np.isin(self.members, list(names)), np.isin(self.speakers, list(names)))

    def compute_llrs(self, calibration: Calibration) -> Floats:
        """Return (points, members), less each round's offset, so that one threshold applies to all."""
        offsets = np.array(calibration.round_offsets, np.float32)[self.round_indices, None]
        return np.asarray(calibration.compute_llrs(self.features) - offsets)

    def reduce_to_best(self, values: Floats) -> Floats:
        """Map `values` (points, ...) to each attempt's maximum, or minus infinity."""
        best = np.full((len(self.speakers), *values.shape[1:]), -np.inf, values.dtype)
        attempts, starts = np.unique(self.attempt_indices, return_index=True)
        best[attempts] = np.maximum.reduceat(values, starts)
        return best

    def find_accepted(
        self, calibration: Calibration, rosters: Indices, rate: float
    ) -> tuple[Indices, Floats]:
        """Return whom each attempt is accepted as (or -1) and when, against its own row of `rosters`."""
        llrs = np.take_along_axis(self.compute_llrs(calibration), rosters[self.attempt_indices], axis=1)
        competitor_counts = np.maximum(calibration.estimate_competing_fraction(llrs) * rosters.shape[1], 1)
        ranking = rank_scores(llrs, calibration.quantiles.get_thresholds(rate / competitor_counts))
        points = np.flatnonzero(ranking.is_accepted)
        attempts, firsts = np.unique(self.attempt_indices[points], return_index=True)
        accepted, times_s = np.full(len(rosters), -1), np.full(len(rosters), np.inf)
        accepted[attempts] = rosters[attempts, ranking.best_index[points[firsts]]]
        times_s[attempts] = self.times_s[points[firsts]]
        return accepted, times_s

    def decide_members(
        self, calibration: Calibration, size: int, rate: float
    ) -> tuple[NDArray[np.bool_], Floats]:
        """Return whether each member's attempt is accepted as theirs, and when, in a roster of `size`."""
        rosters = np.argsort(np.random.default_rng(0).random(self.is_target.shape) - self.is_target)[:, :size]
        (accepted, times_s) = self.find_accepted(calibration, rosters, rate)
        is_member = self.is_target.any(axis=1)
        return (accepted == rosters[:, 0])[is_member], times_s[is_member]

    def decide_impostors(self, calibration: Calibration, size: int, rate: float) -> NDArray[np.bool_]:
        """Return (attempts, rosters): whether each is accepted, with the other members split into rosters."""
        other_count = len(self.members) - bool(self.is_target.any())
        size = min(size, other_count)
        order = np.argsort(np.random.default_rng(1).random(self.is_target.shape) + self.is_target)
        rosters = np.split(order[:, : other_count // size * size], other_count // size, axis=1)
        return np.stack([self.find_accepted(calibration, roster, rate)[0] >= 0 for roster in rosters], axis=1)


def iterate_decision_points(
    samples: Samples, recognizer: Recognizer
) -> Iterator[tuple[float, DecisionPoint]]:
    """Yield each decision point of a door that accepts nobody, with its time since the speech began."""
    endpointer = SpeechEndpointer(recognizer.speech_detector, recognizer.arithmetic)
    blocks = list(Vad(recognizer.analyzer).feed(samples))
    start = next((index for index, block in enumerate(blocks) if not block.pause_blocks), 0)
    for index, point in enumerate([*map(endpointer.process_block, blocks), endpointer.finish()]):
        if point:
            yield (min(index + 1, len(blocks)) - start) * BLOCK_S, point


def run_trials(recognizer: Recognizer, group: GroupScorer, attempts: Sequence[Attempt]) -> TrialSet:
    """Score `attempts` against `group`.

    Prompted words are assumed correct, and scored as whole utterances.
    """

    def iterate_statistics(
        utterances: Sequence[Utterance],
    ) -> Iterator[tuple[int, float, SufficientStatistics]]:
        if not utterances[0].words:
            compute = cache(group.compute_statistics)
            for time_s, point in iterate_decision_points(utterances[0].samples, recognizer):
                for window in point.windows:
                    if point.has_new_segment and window.segments:
                        yield 0, time_s, reduce(add, map(compute, window.segments))
            return
        rounds = []
        for samples, words in utterances:
            for speech in find_speech_segments([samples], recognizer.analyzer):
                rounds.append(group.compute_statistics(speech, words))
                yield len(rounds) - 1, 0, reduce(add, rounds)

    def score_attempt(attempt: Attempt) -> list[tuple[int, float, float, Features]]:
        return [
            (round_index, time_s, float(group.compute_noise(statistics)), group.compute_features(statistics))
            for round_index, time_s, statistics in iterate_statistics(attempt[1])
        ]

    points = parallel_map(score_attempt, attempts, "Scoring trials")
    if not any(points):
        raise VoxlatchError("none of the recordings holds speech; give recordings of people talking")
    round_indices, times_s, noises, rows = zip(
        *(point for attempt in points for point in attempt), strict=True
    )
    features: dict[Feature, Floats] = {
        name: FLOAT.from_float([row[name] for row in rows]) for name in rows[0]
    }
    return TrialSet(
        np.array(group.names),
        np.array([speaker for speaker, _ in attempts]),
        np.repeat(np.arange(len(points)), list(map(len, points))),
        np.array(round_indices),
        np.array(times_s),
        FLOAT.from_float(noises),
        features,
    )


def run_free_trials(recognizer: Recognizer, attempts: Sequence[tuple[str, Samples]]) -> TrialSet:
    group = recognizer.build_group("free", recognizer.names)
    return run_trials(recognizer, group, [(speaker, [Utterance(samples)]) for speaker, samples in attempts])
