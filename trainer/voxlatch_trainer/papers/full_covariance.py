"""Gaussian mixtures with full covariances: fitting a UBM, and adapting it to each speaker."""

from collections.abc import Sequence

import numpy as np

from voxlatch.models.gmm import normalize_log_joint
from voxlatch.numeric.arithmetic import Array
from voxlatch_trainer.training.em import Features, fit_gmm

_EM_STEP_COUNT = 4
_RIDGE = 0.01  # of the data's own variances
_MIN_POSTERIOR = 0.01  # a component with a smaller posterior is skipped for that frame
# MAP relevance factors, in frames.
_WEIGHT_RELEVANCE, _MEAN_RELEVANCE, _COVARIANCE_RELEVANCE = 3, 8, 100


class FullCovarianceGmm:
    def __init__(self, weights: Array, means: Array, whiteners: Array) -> None:
        """`whiteners` is (components, dimensions, dimensions), and makes each covariance the identity."""
        self.weights, self.means, self.whiteners = weights, means, whiteners
        self._constants = np.log(weights) + np.linalg.slogdet(whiteners)[1]

    def whiten_features(self, features: Features, component: int) -> Features:
        return np.asarray((features - self.means[component]) @ self.whiteners[component])

    def compute_posteriors(self, features: Features) -> Array:
        """Map `features` (frames, dimensions) to posteriors with shape (components, frames)."""
        offsets = (self.whiten_features(features, component) for component in range(len(self.weights)))
        distances = np.array([np.vecdot(offset, offset) for offset in offsets])
        return normalize_log_joint(self._constants - distances.T / 2)[0].T


def fit_full_covariance_gmm(
    features: Features, components: int, rng: np.random.Generator
) -> FullCovarianceGmm:
    """Fit `components` components to `features` by EM, initialized from a diagonal mixture."""
    posteriors = fit_gmm(features, components, rng).compute_posteriors(features).T
    ridge = np.diag(_RIDGE * features.var(axis=0))
    for _ in range(_EM_STEP_COUNT):
        counts = posteriors.sum(axis=1)
        means = posteriors @ features / counts[:, None]
        scatters = [
            _compute_scatter(features - mean, responsibilities)
            for mean, responsibilities in zip(means, posteriors, strict=True)
        ]
        factors = np.linalg.cholesky(np.array(scatters) / counts[:, None, None] + ridge)
        mixture = FullCovarianceGmm(counts / counts.sum(), means, np.triu(np.linalg.inv(factors).mT))
        posteriors = mixture.compute_posteriors(features)
    return mixture


def adapt_gmm(background: FullCovarianceGmm, features: Features) -> Features:
    """MAP-adapt the weights, means and covariances of `background` to one speaker's `features`.

    The result has shape (components, terms). A row holds the coefficients of a quadratic in the whitened
    frame: the log ratio of the speaker's weighted component to the background's.
    """
    posteriors = background.compute_posteriors(features)
    counts = posteriors.sum(axis=1)
    prior = _WEIGHT_RELEVANCE * len(counts)
    gains = (counts / background.weights + prior) / (counts.sum() + prior)
    identity = np.eye(features.shape[1])
    rows = []
    for component, (responsibilities, count, gain) in enumerate(zip(posteriors, counts, gains, strict=True)):
        whitened = background.whiten_features(features, component)
        mean = responsibilities @ whitened / (count + _MEAN_RELEVANCE)
        scatter = _compute_scatter(whitened - mean, responsibilities) + _COVARIANCE_RELEVANCE * identity
        precision = np.linalg.inv(scatter / (count + _COVARIANCE_RELEVANCE))
        square = (identity - precision) * (1 - identity / 2)
        constant = np.log(gain) + (np.linalg.slogdet(precision)[1] - mean @ precision @ mean) / 2
        rows.append(np.r_[square[np.triu_indices(len(mean))], precision @ mean, constant])
    return np.array(rows, np.float32)


class AdaptedGmmScorer:
    def __init__(self, background: FullCovarianceGmm, speakers: Sequence[Features]) -> None:
        """`speakers` holds results of `adapt_gmm`."""
        self._background, self._coefficients = background, np.stack(speakers, axis=2)
        self._pair_indices = np.triu_indices(background.means.shape[1])

    def compute_likelihood_ratios(self, features: Features) -> Array:
        """Return likelihood ratios against the UBM (frames, speakers), from each frame's top components."""
        ratios = np.zeros((len(features), self._coefficients.shape[2]))
        for component, responsibilities in enumerate(self._background.compute_posteriors(features)):
            indices = np.flatnonzero(responsibilities > _MIN_POSTERIOR)
            whitened = self._background.whiten_features(features[indices], component).T.copy()
            terms = np.vstack(
                [
                    whitened[self._pair_indices[0]] * whitened[self._pair_indices[1]],
                    whitened,
                    np.ones_like(whitened[:1]),
                ]
            )
            ratios[indices] += responsibilities[indices, None] * np.exp(
                np.clip(terms.T @ self._coefficients[component], -60, 60)
            )
        return ratios


def _compute_scatter(offsets: Features, responsibilities: Array) -> Array:
    is_used = responsibilities > _MIN_POSTERIOR
    return np.asarray(offsets[is_used].T * responsibilities[is_used] @ offsets[is_used])
