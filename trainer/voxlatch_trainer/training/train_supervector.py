"""Training the supervector background: its UBMs, the directions for NAP, and its cohort."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

from voxlatch.audio.samples import Samples
from voxlatch.features.framing import FRAME_SAMPLES, FrameAnalyzer
from voxlatch.features.mfcc import MfccConfig, MfccExtractor
from voxlatch.features.vad import Speech
from voxlatch.models.gmm import QuantizedGmm
from voxlatch.models.map_adaptation import ENROLLMENT_RELEVANCE, MapAdapter, StreamUbm
from voxlatch.models.supervector import SupervectorBackground, Vectors, whiten_partially
from voxlatch.numeric.arithmetic import FLOAT
from voxlatch.numeric.quantized import QuantizedArray, QuantizedMatrix
from voxlatch.numeric.vectors import l2_normalize
from voxlatch_trainer.data.augment import Augmenter, split_into_chunks
from voxlatch_trainer.parallel import parallel_map
from voxlatch_trainer.training.em import fit_gmm
from voxlatch_trainer.training.enrollment_audio import find_speech_segments

MFCC = MfccConfig(filters=40, cepstra=24, deltas=12)
DMFCC = MfccConfig(
    filters=48, cepstra=30, deltas=10, dynamic="from_pitch", pitch=True, corner_hz=6000, mean_removal=0.7
)
STREAMS = ((MFCC, 0.5), (DMFCC, 0.5))
COMPONENT_COUNT = 256

_UBM_CHUNK_COUNT = 600
_SPEAKER_CHUNK_COUNT = 9  # of each speaker
_NUISANCE_RANK, _BETWEEN_SPEAKER_RANK, _EIGENVOICE_RANK = 120, 64, 24
_WHITENING_EXPONENT = 0.35  # 0.5 would whiten the between-speaker directions fully


class SupervectorTrainer:
    """Fits the UBMs to all `speakers`, once. Those of `cohort` only add between-speaker variation."""

    def __init__(self, speakers: Sequence[Samples], cohort: Sequence[Samples], augmenter: Augmenter) -> None:
        rng, analyzer = np.random.default_rng(0), FrameAnalyzer()
        ubm_segments = find_speech_segments(
            augmenter.sample_augmented_chunks(speakers, _UBM_CHUNK_COUNT, rng), analyzer
        )
        self._streams = tuple(_fit_stream(stream, weight, ubm_segments, rng) for stream, weight in STREAMS)
        adapter = MapAdapter(self._streams, FLOAT)

        def summarize_speaker(job: tuple[int, Samples]) -> _SpeakerSummary:
            index, samples = job
            chunks = split_into_chunks(samples)[
                : _SPEAKER_CHUNK_COUNT if index < len(speakers) else _SPEAKER_CHUNK_COUNT // 3
            ]
            segments = find_speech_segments(
                augmenter.generate_variants(chunks, np.random.default_rng(index)), analyzer
            )
            statistics = np.array([adapter.compute_statistics(speech) for speech in segments])
            attempts = np.array([adapter.compute_offsets(row) for row in statistics])
            residuals = (attempts - attempts.mean(axis=0))[: len(attempts) * (index < len(speakers))]
            enrolled = adapter.compute_offsets(statistics.sum(axis=0), 3 * ENROLLMENT_RELEVANCE)
            return _SpeakerSummary(residuals.astype(np.float16), enrolled, np.sqrt(min(len(attempts), 16)))

        self._speakers = parallel_map(
            summarize_speaker, list(enumerate([*speakers, *cohort])), "Analyzing the background"
        )

    def fit_background(self, left_out: Container[int]) -> SupervectorBackground:
        """Fit NAP and the cohort without the speakers at the indices `left_out`. The UBMs include them."""
        speakers = [speaker for index, speaker in enumerate(self._speakers) if index not in left_out]
        residuals = np.concatenate([speaker.residuals for speaker in speakers], dtype=np.float32)
        directions = _compute_principal_directions(residuals, min(_NUISANCE_RANK, len(residuals) // 10))[1]
        enrolled = np.array([speaker.enrolled for speaker in speakers])
        nuisance = QuantizedArray.quantize_relative(
            np.vstack([directions, l2_normalize(_project_out(enrolled.mean(axis=0), directions))]), 0.6
        )
        enrolled = l2_normalize(_project_out(enrolled, _orthonormalize(nuisance.dequantize())))
        weights = np.array([[speaker.weight] for speaker in speakers], np.float32)
        variances, directions = _compute_principal_directions(
            enrolled * weights, min(_BETWEEN_SPEAKER_RANK, len(speakers) // 4)
        )
        attenuation = np.sqrt(1 - (variances[-1] / variances) ** _WHITENING_EXPONENT)[:, None]
        between_speaker = QuantizedArray.quantize_relative(directions * attenuation, 0.5)
        eigenvoices = QuantizedArray.quantize_relative(directions[:_EIGENVOICE_RANK], 0.3)
        cohort = whiten_partially(enrolled, QuantizedMatrix([between_speaker], FLOAT)) @ np.linalg.pinv(
            eigenvoices.dequantize()
        )
        return SupervectorBackground(
            self._streams, eigenvoices, QuantizedArray.quantize(cohort), nuisance, between_speaker
        )


@dataclass(frozen=True)
class _SpeakerSummary:
    residuals: NDArray[np.float16]  # (chunks, size): each augmented chunk's offsets, less their mean
    enrolled: Vectors  # (size,): the offsets of all chunks together
    weight: float  # higher with more speech, whose supervector is more reliable


def _fit_stream(
    stream: MfccConfig, weight: float, ubm_segments: Sequence[Speech], rng: np.random.Generator
) -> StreamUbm:
    extractor = MfccExtractor(stream, FRAME_SAMPLES, FLOAT)
    features = np.concatenate([extractor.extract_features(speech) for speech in ubm_segments])
    return StreamUbm(stream, QuantizedGmm.quantize(fit_gmm(features, COMPONENT_COUNT, rng)), weight)


def _compute_principal_directions(rows: Vectors, count: int) -> tuple[Vectors, Vectors]:
    """Return the `count` largest mean squares of `rows`, and their directions (count, size)."""
    _, singular_values, directions = randomized_svd(rows, count, n_oversamples=20, n_iter=3, random_state=0)
    return np.square(singular_values) / len(rows), directions


def _project_out(vectors: Vectors, directions: Vectors) -> Vectors:
    return np.asarray(vectors - vectors @ directions.T @ directions)


def _orthonormalize(directions: Vectors) -> Vectors:
    return np.asarray(np.linalg.inv(np.linalg.cholesky(directions @ directions.T)) @ directions)
