"""Mixtures of generalized Gaussians, with a shape for each component and dimension.

See docs/method/papers.md.
"""

import math

import numpy as np
from numpy.typing import NDArray

from voxlatch.models.gmm import normalize_log_joint
from voxlatch.numeric.arithmetic import Array

ComponentTable = NDArray[np.floating]  # (components, dimensions)

_log_gamma = np.vectorize(math.lgamma, otypes=[np.float64])
_MIN_DISTANCE = np.float32(1e-6)


def compute_scale_ratio(shapes: ComponentTable) -> ComponentTable:
    """Return the ratio of scale to deviation for `shapes` (eq. 9 of Vijendra Kumar et al., 2013)."""
    return np.asarray(np.exp((_log_gamma(1 / shapes) - _log_gamma(3 / shapes)) / 2))


def compute_log_peak(scales: ComponentTable, shapes: ComponentTable) -> ComponentTable:
    """Return the log density at the mean, with shape (components, dimensions)."""
    return np.asarray(-np.log(2 * scales) - _log_gamma(1 + 1 / shapes))


def compute_distances(features: Array, means: ComponentTable, powers: ComponentTable) -> Array:
    """Return |feature - mean| ** power, with shape (components, dimensions, frames)."""
    # Frames go last, where NumPy's vector loops are, and all is done in place: this is the inner loop.
    result = np.ascontiguousarray(features.T) - means[..., None].astype(np.float32)
    np.abs(result, out=result)
    result += _MIN_DISTANCE
    np.log(result, out=result)
    result *= powers[..., None].astype(np.float32)
    return np.asarray(np.exp(result, out=result))


class GeneralizedGmm:
    """A shape of 1 gives a Laplace density, 2 a Gaussian, and a large one a nearly uniform density."""

    def __init__(
        self,
        weights: NDArray[np.floating],
        means: ComponentTable,
        deviations: ComponentTable,
        shapes: ComponentTable,
    ) -> None:
        self.weights, self.means, self.deviations, self.shapes = weights, means, deviations, shapes
        scales = deviations * compute_scale_ratio(shapes)
        self._rates = (scales**-shapes).astype(np.float32)[:, None]
        self._constants = (np.log(weights) + compute_log_peak(scales, shapes).sum(axis=1)).astype(np.float32)

    def compute_log_joint(self, features: Array) -> Array:
        """Return log(weight * density) of `features`, with shape (frames, components)."""
        return np.asarray(
            self._constants - (self._rates @ compute_distances(features, self.means, self.shapes))[:, 0].T
        )

    def compute_log_likelihood(self, features: Array) -> Array:
        """Map `features` (frames, dimensions) to log-likelihoods (frames,)."""
        return normalize_log_joint(self.compute_log_joint(features))[1]
