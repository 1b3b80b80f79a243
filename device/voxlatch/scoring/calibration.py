"""One affine map from scores to a log-likelihood ratio (LLR), and the thresholds on that LLR.

    LLR = bias + sum of weights[name] * features[name]

The features are the models' scores and a few quality measures (Mandasari et al., 2013). The trainer fits
every number, and docs/method/calibration.md gives the method.
"""

from collections.abc import Mapping
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlatch.numeric.arithmetic import FLOAT, Arithmetic, Array

Feature = Literal[
    "embedding",  # the cosine between speaker embeddings
    "gmm",  # the score of the MFCC and DMFCC GMMs
    "template",  # the mean similarity along the DTW path, for a phrase or digits
    "log_duration",  # of the attempt's speech, in seconds
    "noise_mismatch",  # the difference between the noise levels of attempt and voiceprint, echo included
    "shared_noise",  # the lower of those two levels, up to a limit
    "few_words",  # 1 if the voiceprint was made from digits or a phrase alone
    "adapted",  # the fraction of the voiceprint that comes from attempts at the door
    "cohort",  # the voiceprint's score against the door's cohort, or 0 without one
    "has_cohort",
]
Features = Mapping[Feature, Array]
"""Each array has shape (..., speakers)."""


# The probability that one of the hardest impostors reaches `competitor_llr`. It is fitted as 0.75, and the
# difference is a margin for other populations and for an attempt's early decision points.
_MIN_COMPETING_PROBABILITY = 0.5


class ImpostorQuantiles(msgspec.Struct, frozen=True):
    """The scores that impostors reach with probability 1, 0.1, 0.01 and so on."""

    scores: tuple[float, ...]

    def get_threshold(self, probability: float) -> float:
        return float(self.get_thresholds(probability))

    def get_thresholds(self, probabilities: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(
            np.interp(-np.log10(np.asarray(probabilities)), range(len(self.scores)), self.scores)
        )

    def get_probabilities(self, scores: ArrayLike) -> NDArray[np.float64]:
        """Return the probability with which an impostor reaches each of `scores`."""
        return np.asarray(10 ** -np.interp(np.asarray(scores), self.scores, range(len(self.scores))))


class Calibration(msgspec.Struct, frozen=True):
    """A model whose score has no weight is neither enrolled nor run."""

    weights: dict[Feature, float]
    bias: float
    quantiles: ImpostorQuantiles  # of an impostor's best LLR in one attempt, less the round's offset
    round_offsets: tuple[float, ...] = (0,)
    # The hardest impostors reach this LLR against most speakers. With None, every speaker competes.
    competitor_llr: float | None = None

    def compute_llrs(self, features: Features, arithmetic: Arithmetic = FLOAT) -> Array:
        terms = (
            arithmetic.mul(features[name], arithmetic.from_float(weight))
            for name, weight in self.weights.items()
        )
        return np.asarray(sum(terms, arithmetic.from_float(self.bias)))

    def estimate_competing_fraction(
        self, llrs: Array, round_index: int = 0, arithmetic: Arithmetic = FLOAT
    ) -> NDArray[np.float64]:
        """Return the fraction of the speakers that share the false accept rate, for `llrs` (..., speakers).

        This is the conditional Bonferroni correction (Ellis et al., 2020). The thresholds assume an impostor
        of the same age and accent on the same microphone. A speaker who scores far below such an impostor is
        not of that kind for this voice, and so takes no share of the rate.
        """
        if self.competitor_llr is None:
            return np.ones(llrs.shape[:-1])
        is_competing = llrs >= arithmetic.from_float(self.competitor_llr + self.round_offsets[round_index])
        return np.asarray(np.minimum(is_competing.mean(axis=-1) / _MIN_COMPETING_PROBABILITY, 1))

    def get_threshold(self, probability: float, round_index: int = 0) -> float:
        """Return the LLR that one impostor reaches against one speaker with `probability`.

        The probability covers all decision points and all rounds of an attempt together.
        """
        return self.quantiles.get_threshold(probability) + self.round_offsets[round_index]
