"""The text check for phrases: whether some speech is a member's phrase, and nothing else."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from voxlatch.features.vad import Speech
from voxlatch.numeric.arithmetic import FLOAT, Arithmetic, Array
from voxlatch.scoring.calibration import ImpostorQuantiles
from voxlatch.text.dtw import GAP, align_phonetic_vectors
from voxlatch.text.templates import TemplateScorer, WordTemplates

PHRASE_WORDS = (0,)  # as the word indices to align: a speaker has one phrase
MAX_PHRASE_S = 4
# The fraction of other speech that may match a phrase, or nearly match one. A member's other speech
# has the same voice as their own phrase, so most of that rate is allotted to it.
CLAIM_RATE, NEAR_MATCH_RATE = 0.004, 0.009

_OWN_PHRASE_FRACTION = 0.7
_PART_COUNT = 4


class PhraseCheck(msgspec.Struct, frozen=True):
    weights: tuple[float, ...]  # of a logistic regression on `compute_phrase_features`
    own_speech: ImpostorQuantiles  # of the log-odds of a member's other speech, against their own phrase
    other_speech: ImpostorQuantiles  # of other people's speech
    # For enrollment: of the similarity between two speakers' templates of different words.
    different_phrases: ImpostorQuantiles = ImpostorQuantiles(())

    def compute_log_odds(self, features: Array, arithmetic: Arithmetic = FLOAT) -> Array:
        """Map `features` (phrases, features) to the log-odds that each phrase was said."""
        return arithmetic.dot(features, arithmetic.from_float(self.weights))

    def get_threshold(self, rate: float, phrase_count: int) -> float:
        """Return the log-odds that the fraction `rate` of other speech reaches against any of the phrases."""
        return max(
            self.own_speech.get_threshold(rate * _OWN_PHRASE_FRACTION),
            self.other_speech.get_threshold(rate * (1 - _OWN_PHRASE_FRACTION) / phrase_count),
        )


def compute_phrase_features(
    speech: Speech, phrases: Sequence[WordTemplates], scorer: TemplateScorer
) -> tuple[Array, NDArray[np.bool_]]:
    """Return match features (phrases, features) of `speech`, and the aligned frames (phrases, frames).

    The phonetic encoder aligns the speech. Both it and the frame encoder then score that path, as a whole and
    in parts, so that a match with only one word of a phrase is not enough.
    """
    arithmetic, encoded = scorer.arithmetic, scorer.encode(speech)
    one, epsilon = arithmetic.from_float([1, 1e-3])
    frames = scorer.encode_phonetic(speech.frames)
    states, spans = scorer.unpack_states([phrase.phonetic[0] for phrase in phrases])
    paths, products, state_energies = align_phonetic_vectors(frames, states, spans, arithmetic)
    frame_energies = arithmetic.mul(frames, frames).sum(axis=1)
    is_aligned = paths != GAP

    # (1 + parts, phrases, frames): the whole path, and its parts, which have equal energy in the template.
    part_indices = np.concatenate(
        [_split_by_energy(arithmetic.to_float(state_energies[span])) for span in spans]
    )
    masks = is_aligned & np.array([is_aligned, *(part_indices[paths] == part for part in range(_PART_COUNT))])

    def divide_sums(numerators: Array, denominators: Array) -> Array:
        return arithmetic.div(numerators.sum(axis=-1), denominators.sum(axis=-1) + epsilon)

    def summarize_parts(values: Array) -> list[Array]:
        """Return the value of the whole path, of its two worst parts, and of its best part."""
        return [values[0], *np.sort(values[1:], axis=0)[[0, 1, -1]]]

    frame_norms, state_norms = (
        arithmetic.sqrt((energies * masks).sum(axis=-1) + epsilon)
        for energies in (frame_energies, state_energies[paths])
    )
    phonetic_cosines = arithmetic.div(
        (products * masks).sum(axis=-1), arithmetic.mul(frame_norms, state_norms)
    )
    points, _ = scorer.unpack_states([phrase.words[0] for phrase in phrases])
    similarities = scorer.compute_centered_similarities(speech, [points[span] for span in spans])
    weights = arithmetic.mul(arithmetic.sqrt(state_energies)[paths], encoded.weights) * masks
    features = [
        np.full(len(phrases), one),
        *summarize_parts(phonetic_cosines),
        *summarize_parts(
            divide_sums(arithmetic.mul(similarities[np.arange(len(frames)), paths], weights), weights)
        ),
        divide_sums(frame_energies * is_aligned, frame_energies),
        divide_sums(arithmetic.mul(encoded.quality, weights[0]), weights[0]),
        arithmetic.from_float([phrase.quality for phrase in phrases]),
        arithmetic.from_float(np.log([len(span) for span in spans])),
    ]
    return np.column_stack(features), is_aligned


def _split_by_energy(energies: Array) -> NDArray[np.intp]:
    """Return the index of the part that each state of a template is in."""
    return np.asarray(_PART_COUNT * (np.cumsum(energies) - energies / 2) // (energies.sum() + 1e-6), np.intp)
