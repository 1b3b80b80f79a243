"""Whether two speakers' templates are of the same words, by their phonetic states."""

from collections.abc import Sequence

import numpy as np

from voxlatch.numeric.arithmetic import FLOAT, Array
from voxlatch.numeric.quantized import QuantizedArray
from voxlatch.text.dtw import GAP, align_phonetic_vectors


def compute_word_similarities(word: QuantizedArray, others: Sequence[QuantizedArray]) -> Array:
    """Return the cosine between `word` and each of `others` after DTW, averaged over both directions."""
    states, *other_states = (template.dequantize() for template in (word, *others))
    reverse_cosines = [_compute_aligned_cosines(other, [states])[0] for other in other_states]
    return np.asarray((_compute_aligned_cosines(states, other_states) + reverse_cosines) / 2)


def _compute_aligned_cosines(frames: Array, others: Sequence[Array]) -> Array:
    """Return (others,). Each of `frames` is used twice, so that a word of twice the length still fits."""
    frames, states = frames.repeat(2, axis=0), np.concatenate(others)
    spans = np.split(np.arange(len(states)), np.cumsum([len(other) for other in others])[:-1])
    paths, products, energies = align_phonetic_vectors(frames, states, spans, FLOAT)
    product_sums, energy_sums = (
        (values * (paths != GAP)).sum(axis=1) for values in (products, energies[paths])
    )
    return np.asarray(product_sums / np.sqrt(np.square(frames).sum() * energy_sums + 1e-6))
