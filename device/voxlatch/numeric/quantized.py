"""Arrays as model files store them: compressed integers, times one quantization step."""

import zlib
from collections.abc import Sequence
from math import prod
from typing import Literal, Self
from weakref import WeakValueDictionary

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlatch.numeric.arithmetic import Arithmetic, Array

_BATCH_ROWS = 8  # rows that are converted to floats at once


class QuantizedArray(msgspec.Struct, frozen=True):
    shape: tuple[int, ...]
    dtype: Literal["i1", "<i2", "<i4"]
    step: float
    data: bytes

    @classmethod
    def quantize(cls, values: ArrayLike, step: float | None = None) -> Self:
        """Round to multiples of `step`, by default the finest that 16 bits allow."""
        floats = np.asarray(values, np.float64)
        peak = float(np.abs(floats).max(initial=0))
        step = step or peak / 32767 or 1.0
        dtype: Literal["i1", "<i2", "<i4"] = (
            "i1" if peak < 127 * step else "<i2" if peak < 32767.5 * step else "<i4"
        )
        return cls(floats.shape, dtype, step, zlib.compress(np.rint(floats / step).astype(dtype).tobytes()))

    def decode_integers(self) -> NDArray[np.signedinteger]:
        return np.frombuffer(zlib.decompress(self.data), self.dtype).reshape(self.shape)

    def dequantize(self) -> NDArray[np.float32]:
        return np.asarray(np.multiply(self.decode_integers(), np.float32(self.step), dtype=np.float32))

    @classmethod
    def quantize_relative(cls, vectors: Array, step: float) -> Self:
        """Quantize `vectors` in steps of `step` times their deviation.

        Over many dimensions the rounding errors cancel.
        """
        return cls.quantize(vectors, step * float(np.std(vectors)))


class QuantizedMatrix:
    """A matrix of long rows, which stay in their stored integer type to save memory."""

    def __init__(self, blocks: Sequence[QuantizedArray], arithmetic: Arithmetic) -> None:
        self._arithmetic, self._blocks = arithmetic, [_decode_cached(block) for block in blocks]
        self._rows = [row for block in self._blocks for row in np.atleast_2d(block)]
        steps = [block.step for block in blocks for _ in range(prod(block.shape[:-1]))]
        self._steps = arithmetic.from_float(steps)

    def __len__(self) -> int:
        return len(self._rows)

    def multiply_vector(self, vector: Array) -> Array:
        sums = [row.astype(vector.dtype).dot(vector) for row in self._rows]
        return self._arithmetic.mul(np.array(sums, vector.dtype), self._steps)

    def project_out(self, vectors: Array) -> Array:
        """Project the rows out of the float `vectors`: fully if a row has unit length, partly if shorter."""
        residual = vectors.copy()
        for start in range(0, len(self), _BATCH_ROWS):
            batch = slice(start, start + _BATCH_ROWS)
            directions = np.array(self._rows[batch], np.float32) * self._steps[batch, None]
            residual -= vectors @ directions.T @ directions
        return residual


def _decode_cached(block: QuantizedArray) -> NDArray[np.signedinteger]:
    """Decode `block` through a cache, so that a reloaded roster shares its unchanged arrays."""
    if (integers := _DECODED_ARRAYS.get(block)) is None:
        integers = _DECODED_ARRAYS[block] = block.decode_integers()
    return integers


_DECODED_ARRAYS: "WeakValueDictionary[QuantizedArray, NDArray[np.signedinteger]]" = WeakValueDictionary()
