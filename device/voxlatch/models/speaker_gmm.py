"""The papers' GMMs: each speaker has one mixture for each stream, fitted to their speech alone.

The papers only rank the enrolled speakers. A door must also reject impostors, so the score here is the mean
log-likelihood ratio (LLR) against a UBM, summed over the streams with weights.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from voxlatch.errors import VoxlatchError
from voxlatch.features.framing import FRAME_SAMPLES
from voxlatch.features.mfcc import MfccConfig, MfccExtractor
from voxlatch.features.vad import Speech
from voxlatch.models.densities import DensityConfig, DensityScorer, PcaGmm, dequantize_density
from voxlatch.models.gmm import QuantizedGmm, normalize_log_joint
from voxlatch.models.gmm_scorer import GmmScorer
from voxlatch.numeric.arithmetic import FLOAT, Arithmetic, Array
from voxlatch.numeric.quantized import QuantizedArray

# Without a floor on a frame's LLR, sounds absent from the enrollment would dominate the score, and the
# speaker with the broadest mixture would rank first for every impostor.
_MIN_FRAME_LLR = np.float32(-1)
# A noise from the enrollment fits the speaker's mixture far better than any speech does. Without a ceiling,
# it would raise an impostor's score.
_MAX_FRAME_LLR = np.float32(4)


class SpeakerGmmStream(msgspec.Struct, frozen=True):
    stream: MfccConfig
    weight: float
    ubm: QuantizedGmm = msgspec.field(name="anyone")


class SpeakerGmmBackground(msgspec.Struct, frozen=True, tag="personal"):
    streams: tuple[SpeakerGmmStream, ...]
    density_config: DensityConfig = msgspec.field(name="modelling")

    def build_scorer(self, arithmetic: Arithmetic) -> "SpeakerGmmScorer":
        if arithmetic is not FLOAT:
            raise VoxlatchError("fixed arithmetic needs a roster of the recipe gmm; use float with this one")
        return SpeakerGmmScorer(self)


class SpeakerGmms(msgspec.Struct, frozen=True, tag="mixtures"):
    """The quantized densities of one speaker, one for each stream."""

    streams: tuple[dict[str, QuantizedArray], ...]


class SpeakerGmmScorer(GmmScorer[SpeakerGmms]):
    def __init__(self, background: SpeakerGmmBackground) -> None:
        self._streams = [
            (part.weight, MfccExtractor(part.stream, FRAME_SAMPLES, FLOAT), part.ubm.dequantize())
            for part in background.streams
        ]

    def _set_speakers(self, models: Sequence[SpeakerGmms]) -> None:
        by_stream = zip(*(model.streams for model in models), strict=True)
        self._density_scorers = [DensityScorer(list(map(dequantize_density, stream))) for stream in by_stream]

    def compute_statistics(self, speech: Speech) -> Array:
        """Return each speaker's sum of frame LLRs and then the frame count, with shape (speakers + 1,)."""
        totals = []
        for (weight, extractor, ubm), scorer in zip(self._streams, self._density_scorers, strict=True):
            features = extractor.extract_features(speech)
            llrs = scorer.compute_log_likelihoods(features) - ubm.compute_log_likelihood(features)[:, None]
            totals.append(weight * np.logaddexp(np.minimum(llrs, _MAX_FRAME_LLR), _MIN_FRAME_LLR).sum(axis=0))
        return np.append(np.sum(totals, axis=0), np.float32(np.count_nonzero(speech.speech_mask)))

    def compute_scores(self, statistics: Array) -> Array:
        return np.asarray(statistics[:-1] / statistics[-1])

    def compute_adaptation_statistics(self, speech: Speech, model: SpeakerGmms) -> Array:
        """Return Baum-Welch statistics against `model`, with shape (streams, components, dimensions + 1)."""
        parts = []
        for (_, extractor, _), quantized in zip(self._streams, model.streams, strict=True):
            density, features = dequantize_density(quantized), extractor.extract_features(speech)
            if isinstance(density, PcaGmm):
                mixture, features = density.mixture, density.project_features(features)
            else:
                mixture = density
            parts.append(
                normalize_log_joint(mixture.compute_log_joint(features))[0].T
                @ np.pad(features, ((0, 0), (0, 1)), constant_values=1)
            )
        return np.array(parts)

    def adapt_model(self, model: SpeakerGmms, statistics: Array, weight: float) -> SpeakerGmms:
        """Return `model` with its means MAP-adapted to `statistics`."""
        streams = []
        for quantized, sums in zip(model.streams, statistics, strict=True):
            weights, sums = quantized["weights"].dequantize()[:, None], sums * (weight / sums[:, -1].sum())
            means = (weights * quantized["means"].dequantize() + sums[:, :-1]) / (weights + sums[:, -1:])
            streams.append(quantized | {"means": QuantizedArray.quantize(means)})
        return SpeakerGmms(tuple(streams))
