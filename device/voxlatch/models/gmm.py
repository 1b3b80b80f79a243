"""Gaussian mixtures with diagonal covariances."""

from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from voxlatch.numeric.arithmetic import FLOAT, Arithmetic, Array
from voxlatch.numeric.quantized import QuantizedArray


class Gmm:
    def __init__(
        self,
        weights: NDArray[np.floating],  # (components,)
        means: NDArray[np.floating],  # (components, dimensions)
        deviations: NDArray[np.floating],  # (components, dimensions)
        arithmetic: Arithmetic = FLOAT,
    ) -> None:
        self.weights, self.means, self.deviations = weights, means, deviations
        self._arithmetic = arithmetic
        precision = 1 / np.square(deviations, dtype=np.float64)
        normalizers = (means * precision * means - np.log(precision / (2 * np.pi))).sum(axis=1)
        self._coefficients = arithmetic.from_float(np.hstack([means * precision, -precision / 2]).T)
        self._constants = arithmetic.from_float(np.log(weights, dtype=np.float64) - normalizers / 2)

    def compute_log_joint(self, features: Array) -> Array:
        """Return log(weight * density) of `features`, with shape (frames, components)."""
        log_joint = self._arithmetic.dot(
            np.concatenate([features, self._arithmetic.mul(features, features)], axis=1), self._coefficients
        )
        log_joint += self._constants
        return log_joint

    def compute_log_likelihood(self, features: Array) -> Array:
        """Map `features` (frames, dimensions) to log-likelihoods (frames,)."""
        return normalize_log_joint(self.compute_log_joint(features), self._arithmetic)[1]

    def compute_posteriors(self, features: Array) -> Array:
        """Map `features` (frames, dimensions) to component posteriors (frames, components)."""
        return normalize_log_joint(self.compute_log_joint(features), self._arithmetic)[0]


def normalize_log_joint(log_joint: Array, arithmetic: Arithmetic = FLOAT) -> tuple[Array, Array]:
    """Apply Bayes' rule along the last axis, and return the posteriors and the log-likelihoods."""
    maxima = log_joint.max(axis=-1, keepdims=True)
    unnormalized = arithmetic.exp(log_joint - maxima)
    total = unnormalized.sum(axis=-1, keepdims=True)
    return arithmetic.div(unnormalized, total), (maxima + arithmetic.log(total))[..., 0]


class QuantizedGmm(msgspec.Struct, frozen=True):
    weights: QuantizedArray
    means: QuantizedArray
    deviations: QuantizedArray

    @classmethod
    def quantize(cls, mixture: Gmm) -> Self:
        weights = np.maximum(mixture.weights, mixture.weights.max() / 30_000)  # none may round to zero
        return cls(
            QuantizedArray.quantize(weights),
            QuantizedArray.quantize(mixture.means),
            QuantizedArray.quantize(mixture.deviations),
        )

    def dequantize(self, arithmetic: Arithmetic = FLOAT) -> Gmm:
        return Gmm(
            self.weights.dequantize(), self.means.dequantize(), self.deviations.dequantize(), arithmetic
        )
