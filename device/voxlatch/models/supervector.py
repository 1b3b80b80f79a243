"""MAP-adapted GMM supervectors with nuisance attribute projection (NAP; Campbell et al., 2006).

Each feature stream has a universal background model (UBM). A speaker's model is the offsets of the UBM's
means after adaptation to their speech, without the directions of within-speaker variation. An attempt adapts
the means too. Its score is the cosine between its offsets and a speaker's, which approximates their
log-likelihood ratio to first order.
"""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from voxlatch.features.vad import Speech
from voxlatch.models.gmm_scorer import GmmScorer
from voxlatch.models.map_adaptation import ENROLLMENT_RELEVANCE, MapAdapter, StreamUbm
from voxlatch.numeric.arithmetic import FLOAT, Arithmetic, Array
from voxlatch.numeric.quantized import QuantizedArray, QuantizedMatrix
from voxlatch.numeric.vectors import l2_normalize

Vectors = NDArray[np.float32]

COHORT_TOP_COUNT = 10
_QUANTIZATION_STEP = 0.3  # of a stored supervector's deviation
_SUPERVECTOR_NORM = 100  # of a stored supervector, which keeps fixed-point rounding errors small


class SupervectorBackground(msgspec.Struct, frozen=True, tag="supervectors"):
    """The speaker-independent models. `size` is components times dimensions, summed over the streams."""

    streams: tuple[StreamUbm, ...]
    eigenvoices: QuantizedArray = msgspec.field(name="voices")  # (rank, size)
    cohort: QuantizedArray  # (cohort speakers, rank)
    nuisance: QuantizedArray  # (directions, size): within-speaker variation, from text and channel
    # (directions, size): between-speaker variation, scaled by how much enrollment whitens each direction.
    between_speaker: QuantizedArray = msgspec.field(name="spread")

    def build_scorer(self, arithmetic: Arithmetic) -> "SupervectorScorer":
        return SupervectorScorer(self, arithmetic)


class Supervector(msgspec.Struct, frozen=True, tag="supervector"):
    """The model of one speaker."""

    offsets: QuantizedArray  # (size,): after NAP


class SupervectorScorer(GmmScorer[Supervector]):
    def __init__(self, background: SupervectorBackground, arithmetic: Arithmetic) -> None:
        self._arithmetic = arithmetic
        self._background, self.adapter = background, MapAdapter(background.streams, arithmetic)
        self._eigenvoices = QuantizedMatrix([background.eigenvoices], arithmetic)
        self._cohort = arithmetic.from_float(background.cohort.dequantize())

    def _set_speakers(self, models: Sequence[Supervector]) -> None:
        self._speakers = QuantizedMatrix([model.offsets for model in models], self._arithmetic)

    def compute_statistics(self, speech: Speech) -> Array:
        return self.adapter.compute_statistics(speech)

    def compute_scores(self, statistics: Array) -> Array:
        """Return scores (speakers,) less the mean of the top cohort scores, as in adaptive T-norm."""
        offsets = self.adapter.compute_offsets(statistics)
        cohort_scores = self._arithmetic.dot(self._cohort, self._eigenvoices.multiply_vector(offsets))
        cohort_mean = self._arithmetic.mean(np.sort(cohort_scores)[-COHORT_TOP_COUNT:])
        return np.asarray(self._speakers.multiply_vector(offsets) - cohort_mean)

    def adapt_model(self, model: Supervector, statistics: Array, weight: float) -> Supervector:
        enrolled = model.offsets.dequantize()
        adapted = Nap(self._background, self.adapter).compute_speaker_offsets(statistics)
        offsets = np.linalg.norm(enrolled) * l2_normalize(enrolled + np.float32(weight) * adapted)
        return Supervector(QuantizedArray.quantize_relative(offsets, _QUANTIZATION_STEP))


class Nap:
    """Builds a speaker's supervector from Baum-Welch statistics, by NAP and partial whitening."""

    def __init__(self, background: SupervectorBackground, adapter: MapAdapter) -> None:
        self.adapter = adapter
        self._nuisance = QuantizedMatrix([background.nuisance], FLOAT)
        self._between_speaker = QuantizedMatrix([background.between_speaker], FLOAT)

    def remove_nuisance(self, offsets: Vectors) -> Vectors:
        """Project the nuisance directions out twice, since quantized ones are not exactly orthonormal."""
        return self._nuisance.project_out(self._nuisance.project_out(offsets))

    def compute_speaker_offsets(self, statistics: Array) -> Vectors:
        return whiten_partially(
            self.remove_nuisance(self.adapter.compute_offsets(statistics, ENROLLMENT_RELEVANCE)),
            self._between_speaker,
        )

    def build_supervector(self, statistics: Array) -> Supervector:
        return Supervector(
            QuantizedArray.quantize_relative(self.compute_speaker_offsets(statistics), _QUANTIZATION_STEP)
        )


def whiten_partially(offsets: Vectors, between_speaker: QuantizedMatrix) -> Vectors:
    """Attenuate the `between_speaker` directions twice: for `offsets`, and in place of each attempt."""
    return _SUPERVECTOR_NORM * between_speaker.project_out(l2_normalize(between_speaker.project_out(offsets)))
