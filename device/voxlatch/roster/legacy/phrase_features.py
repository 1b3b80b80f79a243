"""The features of the phrase check for format 2, whose templates have no phonetic states."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from voxlatch.features.vad import Speech
from voxlatch.numeric.arithmetic import Array
from voxlatch.text.dtw import GAP, align_frames, build_state_chain
from voxlatch.text.templates import TemplateScorer, WordTemplates

_PART_COUNT = 4


def compute_legacy_phrase_features(
    speech: Speech, phrases: Sequence[WordTemplates], scorer: TemplateScorer
) -> tuple[Array, NDArray[np.bool_]]:
    """Return match features (phrases, features) of `speech`, and the aligned frames (phrases, frames)."""
    arithmetic, encoded = scorer.arithmetic, scorer.encode(speech)
    one, epsilon = arithmetic.from_float([1, 1e-3])
    states, spans = scorer.unpack_states([phrase.words[0] for phrase in phrases])
    plain = scorer.compute_similarities(speech, states)
    paths = align_frames(plain, [build_state_chain([span]) for span in spans], arithmetic)
    starts, lengths = np.array([(span[0], len(span)) for span in spans]).T
    is_aligned = paths != GAP
    weights = encoded.weights * is_aligned
    part_indices = (paths - starts[:, None]) * _PART_COUNT // lengths[:, None]
    part_weights = weights * (part_indices == np.arange(_PART_COUNT)[:, None, None])

    def compute_mean(values: Array, weights: Array) -> Array:
        return arithmetic.div(arithmetic.mul(values, weights).sum(axis=-1), weights.sum(axis=-1) + epsilon)

    def compute_similarity_features(similarities: Array) -> list[Array]:
        """Return the mean similarity of the path, of its two worst parts and its best, and unordered."""
        aligned = similarities[np.arange(len(similarities)), paths]
        parts = np.sort(compute_mean(aligned, part_weights), axis=0)
        unordered = np.maximum.reduceat(similarities, starts, axis=1).T
        return [compute_mean(aligned, weights), *parts[[0, 1, -1]], compute_mean(unordered, encoded.weights)]

    frames_per_state = arithmetic.div(
        arithmetic.from_float(is_aligned.sum(axis=1)), arithmetic.from_float(lengths)
    )
    features = [
        np.full(len(phrases), one),
        *compute_similarity_features(plain),
        *compute_similarity_features(
            scorer.compute_centered_similarities(speech, [states[span] for span in spans])
        ),
        compute_mean(one * is_aligned, encoded.weights),
        compute_mean(encoded.quality, weights),
        arithmetic.from_float([phrase.quality for phrase in phrases]),
        arithmetic.from_float(np.log(lengths)),
        frames_per_state,
        arithmetic.mul(frames_per_state, frames_per_state),
    ]
    return np.column_stack(features), is_aligned
