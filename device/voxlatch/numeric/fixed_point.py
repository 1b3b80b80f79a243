"""The numeric kernels on integers alone. Every number is a 64-bit integer with 16 fraction bits.

docs/method/fixed-point.md gives the range of each stage.
"""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlatch.audio.samples import Samples
from voxlatch.numeric.arithmetic import FULL_SCALE, Arithmetic, Array

Q = 16
ONE = 1 << Q
_TWIDDLE_Q = 24
_TABLE_BITS = 8
_EXP_RANGE = 12  # exp(-12) rounds to zero
_EXP_STEP_BITS = 8


def _to_fixed(values: ArrayLike, fraction_bits: int = Q) -> Array:
    """Return `values` as integers with `fraction_bits` fraction bits."""
    return np.asarray(np.rint(np.asarray(values, np.float64) * (1 << fraction_bits)), np.int64)


def _round_shift(x: Array, bits: int) -> Array:
    """Return x / 2**bits, rounded to the nearest integer."""
    return np.asarray((x + (1 << bits - 1)) >> bits)


_POWERS = 1 << np.arange(63, dtype=np.int64)
_LOG_OF_POWER = _to_fixed((np.arange(63) - Q) * np.log(2))
_LOG_TABLE = _to_fixed(np.log1p(np.arange((1 << _TABLE_BITS) + 1) / (1 << _TABLE_BITS)))
_EXP_TABLE = _to_fixed(np.exp(-np.arange((_EXP_RANGE << _EXP_STEP_BITS) + 1) / (1 << _EXP_STEP_BITS)))


@cache
def _get_twiddles(count: int) -> tuple[Array, Array]:
    """Return the cosines and sines of an FFT stage that has `count` twiddle factors."""
    angle = -np.pi * np.arange(count)[:, None, None] / count
    return _to_fixed(np.cos(angle), _TWIDDLE_Q), _to_fixed(np.sin(angle), _TWIDDLE_Q)


def _find_top_bit(x: Array) -> Array:
    return np.asarray(np.searchsorted(_POWERS, x, side="right") - 1)


class FixedPointArithmetic:
    def from_float(self, values: ArrayLike) -> Array:
        return _to_fixed(values)

    def to_float(self, x: Array) -> NDArray[np.float32]:
        return np.asarray(x / ONE, np.float32)

    def convert_samples(self, samples: Samples) -> Array:
        pcm = np.clip(np.rint(samples * 32768), -32768, 32767).astype(np.int64)
        return np.asarray(pcm * (FULL_SCALE * ONE // 32768))

    def mul(self, a: Array, b: Array) -> Array:
        return _round_shift(a * b, Q)

    def div(self, a: Array, b: Array) -> Array:
        return np.asarray(((a << Q) + (b >> 1)) // b)

    def dot(self, a: Array, b: Array) -> Array:
        # For integers, einsum over contiguous rows is several times faster than matmul.
        rows = np.einsum("...k,nk->...n", np.ascontiguousarray(a), np.ascontiguousarray(np.atleast_2d(b.T)))
        return _round_shift(rows if b.ndim > 1 else rows[..., 0], Q)

    def mean(self, x: Array, axis: int = 0) -> Array:
        return np.asarray(x.sum(axis) // x.shape[axis])

    def sqrt(self, x: Array) -> Array:
        square = np.maximum(x << Q, 1)
        root = _POWERS[_find_top_bit(square) // 2 + 1]
        for _ in range(6):  # Newton's method, from within a factor of two
            root = (root + square // root) >> 1
        return np.asarray(root)

    def log(self, x: Array) -> Array:
        x = x + 1
        exponent = _find_top_bit(x)
        fraction = ((x << 62 - exponent) >> 62 - Q) - ONE
        index, remainder = fraction >> Q - _TABLE_BITS, fraction & (1 << Q - _TABLE_BITS) - 1
        interpolated = _round_shift((_LOG_TABLE[index + 1] - _LOG_TABLE[index]) * remainder, Q - _TABLE_BITS)
        return np.asarray(_LOG_OF_POWER[exponent] + _LOG_TABLE[index] + interpolated)

    def exp(self, x: Array) -> Array:
        return np.asarray(_EXP_TABLE[np.minimum(_round_shift(-x, Q - _EXP_STEP_BITS), len(_EXP_TABLE) - 1)])

    def compute_power_spectrum(self, frames: Array, size: int) -> Array:
        """Transform all `frames` at once, by a radix-2 Stockham FFT."""
        columns = frames.reshape(-1, frames.shape[-1]).T
        re = np.zeros((1, size, columns.shape[1]), np.int64)
        re[0, : len(columns)] = columns
        im = np.zeros_like(re)
        while (half := re.shape[1] // 2) > 0:
            cos, sin = _get_twiddles(len(re))
            odd_re = _round_shift(cos * re[:, half:] - sin * im[:, half:], _TWIDDLE_Q)
            odd_im = _round_shift(cos * im[:, half:] + sin * re[:, half:], _TWIDDLE_Q)
            re = np.concatenate([re[:, :half] + odd_re, re[:, :half] - odd_re])
            im = np.concatenate([im[:, :half] + odd_im, im[:, :half] - odd_im])
        bins = size // 2 + 1
        power = _round_shift((re[:bins, 0] >> 1) ** 2 + (im[:bins, 0] >> 1) ** 2, Q - 2)
        return np.ascontiguousarray(power.T).reshape(*frames.shape[:-1], bins)


FIXED: Arithmetic = FixedPointArithmetic()
