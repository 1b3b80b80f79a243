"""Estimating the upper tail of impostor scores from few speakers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import norm

from voxlatch.scoring.calibration import ImpostorQuantiles
from voxlatch_trainer.evaluation.trials import Floats

PROBABILITIES = np.minimum(10.0 ** -np.arange(13), 0.75)  # with this first one, 0.5 gives about the median
DEFAULT_CONFIDENCE = 0.8

_TAIL_FRACTION, _MIN_TAIL_COUNT = 0.02, 30
_RESAMPLING_COUNT = 200


def fit_quantiles(
    scores: Floats, roles: Sequence[ArrayLike], confidence: float = DEFAULT_CONFIDENCE
) -> ImpostorQuantiles:
    """Return an upper confidence limit of the quantiles of `scores`.

    `roles` names the speakers of each trial, one array for each role, and the speakers are resampled. The
    mean excess over a high quantile is matched to a normal distribution's, which extrapolates to
    probabilities that the trials cannot show.
    """
    fraction = min(max(_TAIL_FRACTION, _MIN_TAIL_COUNT / len(scores)), 0.1)
    top = np.argsort(-scores)[: round(4 * fraction * len(scores))]
    names, indices = np.unique(np.array(roles), return_inverse=True)
    counts = np.random.default_rng(0).poisson(1, (_RESAMPLING_COUNT, len(names)))
    totals = np.prod(
        [counts @ np.bincount(role, minlength=len(names)) / len(role) for role in indices], axis=0
    )
    weights = np.prod([counts[:, role[top]] for role in indices], axis=0) / (
        len(scores) * totals[:, None] + 1
    )
    starts = scores[top][np.minimum((weights.cumsum(axis=1) < fraction).sum(axis=1), len(top) - 1), None]
    excesses = (weights * np.maximum(scores[top] - starts, 0)).sum(axis=1, keepdims=True) / fraction
    normal_start = norm.isf(fraction)
    factors = (norm.isf(PROBABILITIES) - normal_start) / (norm.pdf(normal_start) / fraction - normal_start)
    extrapolated = np.quantile(starts + excesses * factors, confidence, axis=0)
    quantiles = np.where(fraction < PROBABILITIES, np.quantile(scores, 1 - PROBABILITIES), extrapolated)
    return ImpostorQuantiles(round_values(np.maximum.accumulate(quantiles)))


def select_highest(candidates: Sequence[ImpostorQuantiles]) -> ImpostorQuantiles:
    return ImpostorQuantiles(round_values(np.max([candidate.scores for candidate in candidates], axis=0)))


def round_values(values: ArrayLike) -> tuple[float, ...]:
    return tuple(np.asarray(values, np.float64).round(4).tolist())
