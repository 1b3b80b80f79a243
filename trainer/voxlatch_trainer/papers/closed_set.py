"""The result of a closed-set test, in which every recording is of one of the enrolled speakers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from voxlatch.numeric.arithmetic import Array
from voxlatch_trainer.evaluation.metrics import ScoredAttempts
from voxlatch_trainer.papers.speakers import Speaker


@dataclass(frozen=True)
class ClosedSetResult:
    names: tuple[str, ...]
    target_indices: NDArray[np.intp]  # (tests,): an index into `names`
    scores: Array  # (tests, speakers): higher for a likelier speaker

    @classmethod
    def from_scores(cls, speakers: Sequence[Speaker], scores: Array) -> Self:
        target_indices = np.repeat(np.arange(len(speakers)), [len(speaker.tests) for speaker in speakers])
        return cls(tuple(speaker.name for speaker in speakers), target_indices, scores)

    @property
    def is_correct(self) -> NDArray[np.bool_]:
        """Whether each test's speaker has the highest score, with shape (tests,). A tie is a miss."""
        target_scores = np.take_along_axis(self.scores, self.target_indices[:, None], axis=1)
        return np.asarray((self.scores < target_scores).sum(axis=1) == len(self.names) - 1)

    @property
    def accuracy(self) -> float:
        """The top-1 accuracy, in percent."""
        return float(100 * self.is_correct.mean())

    @property
    def scored(self) -> ScoredAttempts:
        """The scores for the report, standardized per test so that different tests are comparable."""
        centered = self.scores - self.scores.mean(axis=1, keepdims=True)
        return ScoredAttempts.from_pairwise_scores(
            list(self.names), self.target_indices, centered / (centered.std(axis=1, keepdims=True) + 1e-9)
        )

    @property
    def correct_counts(self) -> NDArray[np.intp]:
        """The number of correct tests of each speaker, with shape (speakers,)."""
        return np.bincount(self.target_indices[self.is_correct], minlength=len(self.names))


def fuse_scores(results: Sequence[ClosedSetResult], weights: Sequence[float]) -> ClosedSetResult:
    """Fuse `results` by the weighted sum rule (eq. 27 of Nidhyananthan et al., 2012)."""
    scores = np.tensordot(weights, [result.scores for result in results], axes=1)
    return ClosedSetResult(results[0].names, results[0].target_indices, scores)
