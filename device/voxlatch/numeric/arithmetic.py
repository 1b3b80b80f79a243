"""The numeric kernels that the pipeline is written in, and their floating-point form.

The pipeline itself only adds, subtracts, compares and indexes, so it runs unchanged on integers.
"""

from collections.abc import Hashable
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlatch.audio.samples import Samples

Array = NDArray[Any]

FULL_SCALE = 64  # a full-scale sample; the loudest spectrum then just fits 64-bit integers
EPSILON = 2.0**-16


class Arithmetic(Hashable, Protocol):
    def from_float(self, values: ArrayLike) -> Array:
        """Convert the real `values` to this arithmetic's representation."""

    def to_float(self, x: Array) -> NDArray[np.float32]: ...
    def convert_samples(self, samples: Samples) -> Array: ...
    def mul(self, a: Array, b: Array) -> Array: ...
    def div(self, a: Array, b: Array) -> Array: ...
    def dot(self, a: Array, b: Array) -> Array: ...
    def mean(self, x: Array, axis: int = 0) -> Array: ...
    def sqrt(self, x: Array) -> Array: ...
    def log(self, x: Array) -> Array:
        """Return ln(x + EPSILON), for x >= 0."""

    def exp(self, x: Array) -> Array:
        """Return exp(x), for x <= 0."""

    def compute_power_spectrum(self, frames: Array, size: int) -> Array:
        """Map `frames` (..., samples) to the squared magnitudes (..., size / 2 + 1) of a `size`-point FFT."""


class FloatArithmetic:
    def from_float(self, values: ArrayLike) -> Array:
        return np.asarray(values, np.float32)

    def to_float(self, x: Array) -> NDArray[np.float32]:
        return x

    def convert_samples(self, samples: Samples) -> Array:
        return np.clip(samples, -1, 1) * np.float32(FULL_SCALE)

    def mul(self, a: Array, b: Array) -> Array:
        return np.asarray(a * b)

    def div(self, a: Array, b: Array) -> Array:
        return np.asarray(a / b)

    def dot(self, a: Array, b: Array) -> Array:
        return np.asarray(a @ b)

    def mean(self, x: Array, axis: int = 0) -> Array:
        return np.asarray(x.sum(axis) / x.shape[axis])

    def sqrt(self, x: Array) -> Array:
        return np.asarray(np.sqrt(x))

    def log(self, x: Array) -> Array:
        return np.asarray(np.log(x + np.float32(EPSILON)))

    def exp(self, x: Array) -> Array:
        return np.asarray(np.exp(np.maximum(x, -30)))  # smaller results end as denormals, which are very slow

    def compute_power_spectrum(self, frames: Array, size: int) -> Array:
        # NumPy stays in single precision only when it has a norm to apply.
        magnitude = np.abs(np.fft.rfft(frames, size, norm="forward"))
        magnitude *= size
        return np.asarray(np.square(magnitude, out=magnitude))


FLOAT: Arithmetic = FloatArithmetic()
