"""Fitting a generalized Gaussian mixture by expectation-maximization.

docs/method/papers.md derives the steps.
"""

import numpy as np

from voxlatch.models.generalized_gmm import (
    ComponentTable,
    GeneralizedGmm,
    compute_distances,
    compute_log_peak,
    compute_scale_ratio,
)
from voxlatch.models.gmm import Gmm, normalize_log_joint
from voxlatch.numeric.arithmetic import Array
from voxlatch_trainer.training.em import Features, compute_variance_floor

SHAPE_RANGE = (1.0, 4.0)  # below one the density has a cusp, and a mean would stick to a single frame
_SHAPE_FACTORS = 1 + 0.4 * 0.7 ** np.arange(8)


def fit_generalized_gmm(initial: Gmm, features: Features) -> GeneralizedGmm:
    """Fit a mixture to `features`, initialized from `initial`, a Gaussian mixture of the same frames."""
    mixture = GeneralizedGmm(
        initial.weights, initial.means, initial.deviations, np.full(initial.means.shape, 2.0)
    )
    floor = compute_variance_floor(features)
    for max_factor in _SHAPE_FACTORS:
        mixture = run_generalized_em_step(mixture, features, floor, max_factor)
    return mixture


def run_generalized_em_step(
    mixture: GeneralizedGmm, features: Features, floor: Features, max_factor: float
) -> GeneralizedGmm:
    """Run one step, with no variance below `floor` and no shape changed by over a factor of `max_factor`.

    Means and shapes have no closed form. Each accepts a proposal only if that raises its own term of the
    expected log-likelihood, so the likelihood never falls.
    """
    posteriors = normalize_log_joint(mixture.compute_log_joint(features))[0]
    counts = posteriors.sum(axis=0)
    frame_weights = np.ascontiguousarray((posteriors / counts).T)[..., None]

    def evaluate_proposal(means: ComponentTable, shapes: ComponentTable) -> Array:
        """Stack the objective at its best deviation, the means, those deviations and the shapes."""
        moments = (compute_distances(features, means, shapes) @ frame_weights)[..., 0]
        ratio = compute_scale_ratio(shapes)
        scales = np.maximum((shapes * moments) ** (1 / shapes), np.sqrt(floor) * ratio)
        return np.stack(
            [compute_log_peak(scales, shapes) - moments / scales**shapes, means, scales / ratio, shapes]
        )

    def select_better(old: Array, new: Array) -> Array:
        return np.where(new[0] > old[0], new, old)

    shapes = mixture.shapes
    best = select_better(
        evaluate_proposal(mixture.means, shapes),
        evaluate_proposal(_propose_means(mixture, features, frame_weights), shapes),
    )
    for factor in (max_factor, 1 / max_factor):
        best = select_better(best, evaluate_proposal(best[1], np.clip(shapes * factor, *SHAPE_RANGE)))
    return GeneralizedGmm(counts / counts.sum(), *best[1:])


def _propose_means(mixture: GeneralizedGmm, features: Features, frame_weights: Array) -> ComponentTable:
    """Return new means: by reweighted least squares for shapes up to 2, and by a Newton step above."""
    reweighting = compute_distances(features, mixture.means, mixture.shapes - 2)
    target = ((reweighting * features.T) @ frame_weights / (reweighting @ frame_weights))[..., 0]
    return np.asarray(mixture.means + (target - mixture.means) / np.maximum(mixture.shapes - 1, 1))
