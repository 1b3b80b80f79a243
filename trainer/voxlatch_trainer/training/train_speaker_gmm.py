"""Training the UBMs of the papers' speaker GMMs for a door, and enrolling speakers with them."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from voxlatch.audio.samples import Samples
from voxlatch.errors import VoxlatchError
from voxlatch.features.framing import FRAME_SAMPLES, FrameAnalyzer
from voxlatch.features.mfcc import MfccExtractor
from voxlatch.models.densities import quantize_density
from voxlatch.models.gmm import QuantizedGmm
from voxlatch.models.speaker_gmm import SpeakerGmmBackground, SpeakerGmms, SpeakerGmmStream
from voxlatch.numeric.arithmetic import FLOAT
from voxlatch_trainer.data.augment import Augmenter, split_into_chunks
from voxlatch_trainer.papers.recipes import RECIPES
from voxlatch_trainer.parallel import parallel_map
from voxlatch_trainer.training.em import Features, fit_gmm
from voxlatch_trainer.training.enrollment_audio import EnrollmentAudio, find_speech_segments
from voxlatch_trainer.training.train_density import fit_density

_COMPONENT_COUNT = 256
_CHUNK_COUNT = 3  # of each background speaker, so that all count equally
_MEAN_REMOVAL = 0.7  # unlike in the papers, enrollment and attempt use different microphones


def fit_speaker_gmm_background(
    recipe: str, speakers: Sequence[Samples], rng: np.random.Generator
) -> SpeakerGmmBackground:
    """Fit a UBM for each stream of `recipe`. `speakers` holds the samples of each background speaker."""
    weights = {
        replace(config, mean_removal=_MEAN_REMOVAL): weight
        for config, weight in RECIPES[recipe].streams.items()
    }
    extractors = [MfccExtractor(stream, FRAME_SAMPLES, FLOAT) for stream in weights]
    analyzer = FrameAnalyzer()

    def extract_speaker_features(job: tuple[Samples, np.random.Generator]) -> list[list[Features]]:
        """Add a copy in a doorway. If only speaker GMMs had seen rooms, a room would raise their scores."""
        samples, speaker_rng = job
        chunks = split_into_chunks(samples)[:_CHUNK_COUNT]
        chunks.append(Augmenter().sample_doorway(speaker_rng).apply(chunks[0], speaker_rng))
        return [
            [extractor.extract_features(speech) for extractor in extractors]
            for speech in find_speech_segments(chunks, analyzer)
        ]

    features_by_speaker = parallel_map(
        extract_speaker_features, list(zip(speakers, rng.spawn(len(speakers)), strict=True)), "Analyzing"
    )
    if not (chunks := [chunk for speaker in features_by_speaker for chunk in speaker]):
        raise VoxlatchError("the background recordings hold no speech; give recordings of people talking")
    mixtures = [
        fit_gmm(np.concatenate(stream), _COMPONENT_COUNT, rng) for stream in zip(*chunks, strict=True)
    ]
    streams = [
        SpeakerGmmStream(stream, weight, QuantizedGmm.quantize(mixture))
        for (stream, weight), mixture in zip(weights.items(), mixtures, strict=True)
    ]
    return SpeakerGmmBackground(tuple(streams), RECIPES[recipe].density_config)


class SpeakerGmmEnroller:
    def __init__(self, background: SpeakerGmmBackground) -> None:
        self._density_config = background.density_config
        self._extractors = [MfccExtractor(part.stream, FRAME_SAMPLES, FLOAT) for part in background.streams]

    def __call__(self, audio: EnrollmentAudio) -> SpeakerGmms:
        streams = (
            np.concatenate([extractor.extract_features(speech) for speech in audio.clean])
            for extractor in self._extractors
        )
        return SpeakerGmms(
            tuple(quantize_density(fit_density(features, self._density_config)) for features in streams)
        )
