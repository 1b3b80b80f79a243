"""Training the speech detector's two GMMs."""

from collections.abc import Sequence

import numpy as np
import soxr

from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.features.framing import FrameAnalyzer
from voxlatch.models.gmm import QuantizedGmm
from voxlatch.models.speech_detector import DetectorFeatureExtractor, SpeechDetectorModel
from voxlatch.numeric.arithmetic import FLOAT
from voxlatch_trainer.data.augment import CHUNK_SAMPLES, Augmenter, choose_random
from voxlatch_trainer.data.nonspeech import generate_machine_noise, generate_music
from voxlatch_trainer.training.em import fit_gmm
from voxlatch_trainer.training.enrollment_audio import find_speech_segments

_COMPONENT_COUNT = 64
_EXAMPLE_COUNT = 3000


def fit_speech_detector(speakers: Sequence[Samples], augmenter: Augmenter) -> SpeechDetectorModel:
    rng = np.random.default_rng(0)
    analyzer, extractor = FrameAnalyzer(), DetectorFeatureExtractor(FLOAT)
    speech = find_speech_segments(
        augmenter.sample_augmented_chunks(speakers, _EXAMPLE_COUNT // 4, rng), analyzer
    )
    nonspeech = (
        segment
        for _ in range(_EXAMPLE_COUNT)
        for segment in find_speech_segments([_sample_nonspeech(augmenter, rng)], analyzer)
    )
    features_by_class = [
        np.concatenate([extractor.extract_features(segment) for segment in examples])
        for examples in (speech, nonspeech)
    ]
    return SpeechDetectorModel(
        *(QuantizedGmm.quantize(fit_gmm(examples, _COMPONENT_COUNT, rng)) for examples in features_by_class)
    )


def _sample_nonspeech(augmenter: Augmenter, rng: np.random.Generator) -> Samples:
    if rng.random() < 0.3:
        samples = generate_music(rng) if rng.random() < 0.6 else generate_machine_noise(rng)
    else:  # a speed change makes a new example of the recorded noise
        noise = choose_random(augmenter.noises, rng)
        noise = np.resize(np.roll(noise, rng.integers(len(noise))), 2 * CHUNK_SAMPLES)
        samples = soxr.resample(noise, RATE_HZ * rng.uniform(0.65, 1.3), RATE_HZ, "LQ")[:CHUNK_SAMPLES]
    condition = augmenter.sample_microphone(rng) if rng.random() < 0.5 else augmenter.sample_doorway(rng)
    return condition.apply(samples, rng)
