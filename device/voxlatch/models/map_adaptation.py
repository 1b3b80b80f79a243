"""Maximum a posteriori (MAP) adaptation of the means of a universal background model (UBM) to speech."""

from collections.abc import Sequence

import msgspec
import numpy as np

from voxlatch.features.framing import FRAME_SAMPLES
from voxlatch.features.mfcc import MfccConfig, MfccExtractor
from voxlatch.features.vad import Speech
from voxlatch.models.gmm import QuantizedGmm
from voxlatch.numeric.arithmetic import Arithmetic, Array

ATTEMPT_RELEVANCE, ENROLLMENT_RELEVANCE = 0.5, 6


class StreamUbm(msgspec.Struct, frozen=True):
    stream: MfccConfig
    mixture: QuantizedGmm  # the UBM
    weight: float


class MapAdapter:
    """Maps speech to the offsets of the MAP-adapted means, in units of each component's deviation.

    The adaptation is that of Reynolds et al. (2000), for the means alone.
    """

    def __init__(self, streams: Sequence[StreamUbm], arithmetic: Arithmetic) -> None:
        self._arithmetic = arithmetic
        self._extractors = [MfccExtractor(model.stream, FRAME_SAMPLES, arithmetic) for model in streams]
        self._mixtures = [model.mixture.dequantize(arithmetic) for model in streams]
        self._means = [arithmetic.from_float(mixture.means) for mixture in self._mixtures]
        self._scales = [arithmetic.from_float(1 / mixture.deviations) for mixture in self._mixtures]
        self._stream_norms = [arithmetic.from_float(np.sqrt(model.weight)) for model in streams]
        self._component_count = sum(map(len, self._means))

    def compute_statistics(self, speech: Speech) -> Array:
        """Return Baum-Welch statistics as one vector: all frame counts, then all feature sums."""
        counts, sums = [], []
        for extractor, mixture in zip(self._extractors, self._mixtures, strict=True):
            features = extractor.extract_features(speech)
            posteriors = mixture.compute_posteriors(features)
            counts.append(posteriors.sum(axis=0))
            sums.append(self._arithmetic.dot(posteriors.T, features).ravel())
        return np.concatenate([*counts, *sums])

    def get_counts(self, statistics: Array) -> Array:
        return statistics[: self._component_count]

    def compute_offsets(self, statistics: Array, relevance: float = ATTEMPT_RELEVANCE) -> Array:
        """Return the supervector (size,) of `statistics`, of unit length if the stream weights sum to one."""
        arithmetic, parts = self._arithmetic, []
        counts, sums = self.get_counts(statistics), statistics[self._component_count :]
        for means, scales, norm in zip(self._means, self._scales, self._stream_norms, strict=True):
            count, total = counts[: len(means), None], sums[: means.size].reshape(means.shape)
            counts, sums = counts[len(means) :], sums[means.size :]
            shift = arithmetic.mul(
                arithmetic.div(
                    total - arithmetic.mul(count, means), count + arithmetic.from_float(relevance)
                ),
                scales,
            ).ravel()
            parts.append(
                arithmetic.div(
                    arithmetic.mul(shift, norm),
                    arithmetic.sqrt(arithmetic.dot(shift, shift) + arithmetic.from_float(1e-4)),
                )
            )
        return np.concatenate(parts)
