"""The recipe `gmm-ubm`: the most accurate GMM system for identifying speakers on their own microphones.

It keeps the pauses and most of the mean spectrum, which describe the microphone as much as the voice, so it
is for closed-set tests and not for a door.
"""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from voxlatch.audio.samples import Samples
from voxlatch.features.mfcc import MfccConfig
from voxlatch.numeric.arithmetic import Array
from voxlatch.numeric.quantized import QuantizedArray
from voxlatch.roster import model_file
from voxlatch_trainer.papers.closed_set import ClosedSetResult, fuse_scores
from voxlatch_trainer.papers.features import FrontEnd, SpeakerFeatures
from voxlatch_trainer.papers.full_covariance import (
    AdaptedGmmScorer,
    FullCovarianceGmm,
    adapt_gmm,
    fit_full_covariance_gmm,
)
from voxlatch_trainer.papers.speakers import Speaker
from voxlatch_trainer.parallel import parallel_map

SHIPPED_UBM_PATH = Path(__file__).with_name("gmm-ubm.model")

_MEL = MfccConfig(filters=40, cepstra=24, deltas=12, pitch=True, low_hz=30, high_hz=7900, noise_removal=False)
_FINE = replace(_MEL, filters=80, cepstra=48, deltas=20, corner_hz=2000)
_STREAMS = (  # with the frame's length and the number of components
    (_MEL, 512, 32),
    (replace(_MEL, cepstra=30, deltas=20, mean_removal=1), 512, 16),
    (_FINE, 512, 8),
    (replace(_FINE, cepstra=40, deltas=16, corner_hz=6000, dynamic="from_pitch"), 512, 8),
    (replace(_MEL, filters=96, cepstra=60, deltas=10, low_hz=0), 1024, 8),
)
_LIKELIHOOD_FLOOR = 0.02  # of the speakers' mean likelihood, so that no single frame can rule a speaker out


class Ubm(msgspec.Struct, frozen=True):
    """The background mixture of one stream."""

    stream: MfccConfig
    frame_samples: int
    weights: QuantizedArray
    means: QuantizedArray
    whiteners: QuantizedArray


def fit_ubms(excerpts: Sequence[Samples], rng: np.random.Generator) -> list[Ubm]:
    """Fit one UBM for each stream. `excerpts` holds a few seconds of each background speaker."""
    ubms = []
    for stream, frame_samples, component_count in _STREAMS:
        front_end = FrontEnd([stream], frame_samples, keep_pauses=True)
        features = np.concatenate(
            [front_end.extract_features(front_end.detect_speech(samples)) for samples in excerpts]
        )
        mixture = fit_full_covariance_gmm(features, component_count, rng)
        arrays = map(QuantizedArray.quantize, (mixture.weights, mixture.means, mixture.whiteners))
        ubms.append(Ubm(stream, frame_samples, *arrays))
    return ubms


def evaluate_gmm_ubm(speakers: Sequence[Speaker]) -> ClosedSetResult:
    results = [
        ClosedSetResult.from_scores(speakers, _compute_scores(speakers, ubm))
        for ubm in model_file.read_model(SHIPPED_UBM_PATH, list[Ubm])
    ]
    return fuse_scores(results, [1 / len(results)] * len(results))


def _compute_scores(speakers: Sequence[Speaker], ubm: Ubm) -> Array:
    background = FullCovarianceGmm(
        ubm.weights.dequantize(), ubm.means.dequantize(), ubm.whiteners.dequantize()
    )
    features = FrontEnd([ubm.stream], ubm.frame_samples, keep_pauses=True).extract_speaker_features(speakers)
    scorer = AdaptedGmmScorer(
        background,
        parallel_map(lambda speaker: adapt_gmm(background, speaker.training), features, "Adapting"),
    )

    def score_speaker(speaker: SpeakerFeatures) -> Array:
        ratios = scorer.compute_likelihood_ratios(speaker.tests)
        return speaker.average_per_test(
            np.log(ratios + _LIKELIHOOD_FLOOR * ratios.mean(axis=1, keepdims=True))
        )

    return np.concatenate(parallel_map(score_speaker, features, "Scoring"))
