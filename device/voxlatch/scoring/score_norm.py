"""Adaptive score normalization (AS-norm), on the enrollment side alone, which is adaptive Z-norm.

The cohort is the embeddings of other speakers whom this door accepted, so a voiceprint's scores against it
are impostor trials on the real microphone. They predict an impostor's score only if the cohort resembles the
likeliest impostors. An entry therefore counts only if its speaker has a similar pitch and its audio is not
much noisier than the attempt. One woman among men thus has no cohort.
"""

from collections.abc import Mapping

import numpy as np

from voxlatch.models.background import Voiceprint
from voxlatch.numeric.arithmetic import Arithmetic, Array

MIN_COHORT_SIZE = 5

_MAX_COHORT_SIZE = 100
_TOP_COUNT = 3
_MAX_PITCH_RATIO = 1.25
_MAX_EXTRA_NOISE = 0.35


class CohortScores:
    """The scores of `voiceprints`, whose unit `embeddings` are given, against the cohort in `enrolled`."""

    def __init__(
        self,
        voiceprints: Mapping[str, Voiceprint],
        embeddings: Array,
        enrolled: Mapping[str, Voiceprint],
        arithmetic: Arithmetic,
    ) -> None:
        entries = [
            (name, voiceprint.pitch_hz, voiceprint.cohort_entry)
            for name, voiceprint in enrolled.items()
            if voiceprint.cohort_entry
        ]
        del entries[_MAX_COHORT_SIZE:]
        cohort = np.reshape(
            [entry.embedding.dequantize() for *_, entry in entries], (-1, embeddings.shape[1])
        )
        pitch_ratios = np.divide.outer(
            [voiceprint.pitch_hz for voiceprint in voiceprints.values()], [row[1] for row in entries]
        )
        is_other = np.array(list(voiceprints))[:, None] != np.array([row[0] for row in entries], str)
        self._arithmetic = arithmetic
        self._is_usable = is_other & (np.abs(np.log(pitch_ratios)) < np.log(_MAX_PITCH_RATIO))
        self._min_noises = arithmetic.from_float([entry.noise - _MAX_EXTRA_NOISE for *_, entry in entries])
        self._scores = arithmetic.dot(embeddings, arithmetic.from_float(cohort).T)

    def compute_offsets(self, noise: Array) -> tuple[Array, Array]:
        """Return each voiceprint's mean top score at the noise level `noise`, and 1 where it has a cohort."""
        is_usable = self._is_usable & (self._min_noises <= noise)
        has_cohort = is_usable.sum(axis=1) >= MIN_COHORT_SIZE
        usable_scores = np.where(is_usable, self._scores, self._arithmetic.from_float(-1))
        top_scores = np.sort(usable_scores)[:, -_TOP_COUNT:]
        offsets = self._arithmetic.div(top_scores.sum(axis=1), self._arithmetic.from_float(_TOP_COUNT))
        return offsets * has_cohort, self._arithmetic.from_float(has_cohort)
