"""The decision rule: the best speaker must reach the threshold, and lead the runner-up by a margin."""

from typing import NamedTuple

import numpy as np

from voxlatch.numeric.arithmetic import FLOAT, Arithmetic, Array

MIN_MARGIN = float(np.log(20))


class Ranking(NamedTuple):
    best_index: Array
    reaches_threshold: Array
    has_margin: Array

    @property
    def is_accepted(self) -> Array:
        return np.asarray(self.reaches_threshold & self.has_margin)


def rank_scores(llrs: Array, threshold: float | Array, arithmetic: Arithmetic = FLOAT) -> Ranking:
    """Rank `llrs` (..., speakers) along the last axis."""
    best_llrs = llrs.max(axis=-1)
    close_counts = (llrs > (best_llrs - arithmetic.from_float(MIN_MARGIN))[..., None]).sum(axis=-1)
    return Ranking(llrs.argmax(axis=-1), best_llrs >= arithmetic.from_float(threshold), close_counts == 1)
