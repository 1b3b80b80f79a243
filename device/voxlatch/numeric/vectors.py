"""Vector normalization."""

import numpy as np

from voxlatch.numeric.arithmetic import FLOAT, Arithmetic, Array


def l2_normalize(vectors: Array, arithmetic: Arithmetic = FLOAT, *, epsilon: float = 0) -> Array:
    """Divide each vector along the last axis by sqrt(its squared norm + `epsilon`).

    With the default `epsilon` the result has unit length. A vector of zeros stays zero.
    """
    squares = arithmetic.mul(vectors, vectors).sum(axis=-1, keepdims=True) + arithmetic.from_float(epsilon)
    return arithmetic.div(vectors, arithmetic.sqrt(np.where(squares > 0, squares, arithmetic.from_float(1))))
