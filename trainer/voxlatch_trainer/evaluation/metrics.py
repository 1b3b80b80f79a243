"""Error rates from scores, for voxlatch and for any other system."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxlatch_trainer.evaluation.trials import Floats, Indices, Names

_TARGET_PRIOR = 0.01


@dataclass(frozen=True)
class ScoredAttempts:
    """Clips scored against a roster."""

    names: list[str]
    target_indices: Indices  # (clips,): the speaker's index in `names`, or -1
    scores: Floats  # (clips, members)
    impostor_scores: Floats  # (clips,): the best score with the speaker left out of the roster

    @classmethod
    def from_pairwise_scores(
        cls, names: list[str], target_indices: Indices, scores: Floats
    ) -> "ScoredAttempts":
        """Build the result from `scores` (clips, members) that do not depend on who else is enrolled."""
        is_target = np.arange(len(names)) == target_indices[:, None]
        return cls(names, target_indices, scores, np.where(is_target, -np.inf, scores).max(axis=1))

    @property
    def is_target(self) -> NDArray[np.bool_]:
        return np.asarray(np.arange(len(self.names)) == self.target_indices[:, None])

    @property
    def is_top_1(self) -> NDArray[np.bool_]:
        """For each clip of an enrolled speaker, whether the best match is that speaker."""
        return np.asarray((self.scores.argmax(axis=1) == self.target_indices)[self.target_indices >= 0])

    def compute_miss_rate(self, stranger_rate: float) -> float:
        """Return the rate of rejected or misnamed targets at the false accept rate `stranger_rate`."""
        threshold = np.sort(self.impostor_scores)[-1 - int(stranger_rate * len(self.target_indices))]
        return float(1 - np.mean(self.is_top_1 & (self.scores[self.is_target] > threshold)))

    def compute_det_curve(self) -> tuple[Floats, Floats]:
        """Return the false accept and miss rates over all clip-speaker pairs, for a rising threshold."""
        targets, nontargets = np.sort(self.scores[self.is_target]), np.sort(self.scores[~self.is_target])
        return 1 - np.searchsorted(nontargets, targets) / len(nontargets), np.arange(len(targets)) / len(
            targets
        )

    def compute_min_dcf(self) -> float:
        """Return the normalized minimum detection cost, with unit costs and a target prior of 0.01."""
        false_accepts, misses = self.compute_det_curve()
        return min(float((misses + false_accepts * (1 - _TARGET_PRIOR) / _TARGET_PRIOR).min()), 1)

    def compute_cllr(self) -> float:
        """Return the cost of the scores as LLRs, in bits (Brümmer and du Preez, 2006)."""
        costs = (
            np.logaddexp(0, -self.scores[self.is_target]).mean(),
            np.logaddexp(0, self.scores[~self.is_target]).mean(),
        )
        return float(np.mean(costs) / np.log(2))

    def summarize_metrics(self) -> dict[str, float]:
        """Return the miss rate at 1%, the EER and the top-1 accuracy in percent, with minDCF and Cllr."""
        false_accepts, misses = self.compute_det_curve()
        rates = {
            "miss_at_1": self.compute_miss_rate(0.01),
            "eer": np.maximum(false_accepts, misses).min(),
            "top_1": self.is_top_1.mean(),
        }
        return {name: round(100 * float(rate), 2) for name, rate in rates.items()} | {
            "min_dcf": round(self.compute_min_dcf(), 3),
            "cllr": round(self.compute_cllr(), 3),
        }


@dataclass(frozen=True)
class RateEstimate:
    count: int
    of: int
    percent: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.percent:.2f}% ({self.count:,}/{self.of:,}; {self.low:.2f}-{self.high:.2f})"


def count_mostly_rejected(is_accepted: NDArray[np.bool_], speakers: Names) -> int:
    """Count the `speakers` (attempts,) for whom under half of `is_accepted` (attempts,) is true."""
    return sum(bool(is_accepted[speakers == speaker].mean() < 0.5) for speaker in np.unique(speakers))


def estimate_rate(events: NDArray[np.bool_], speakers: Names) -> RateEstimate:
    """Return the rate of `events` (clips, ...), with a 95% interval from a bootstrap over `speakers`."""
    groups = np.unique(speakers, return_inverse=True)[1]
    events = events.reshape(len(groups), -1)
    counts, totals = np.bincount(groups, events.sum(axis=1)), np.bincount(groups) * events.shape[1]
    draws = np.random.default_rng(0).integers(len(counts), size=(2000, len(counts)))
    low, high = np.quantile(counts[draws].sum(axis=1) / totals[draws].sum(axis=1), [0.025, 0.975]).tolist()
    high = max(high, min(3 / len(groups), 1))  # the rule of three, since a bootstrap misses unseen events
    percents = (round(100 * float(rate), 3) for rate in (events.mean(), low, high))
    return RateEstimate(int(events.sum()), events.size, *percents)
