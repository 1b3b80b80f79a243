"""Speakers' recordings as features, through the door's own front end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from voxlatch.audio.samples import Samples
from voxlatch.errors import VoxlatchError
from voxlatch.features.framing import FrameAnalyzer
from voxlatch.features.mfcc import MfccConfig, MfccExtractor
from voxlatch.features.vad import Speech, find_speech
from voxlatch.numeric.arithmetic import FLOAT, Array
from voxlatch_trainer.papers.speakers import Speaker
from voxlatch_trainer.parallel import parallel_map
from voxlatch_trainer.training.em import Features

_MIN_TRAINING_S = 0.5


@dataclass(frozen=True)
class SpeakerFeatures:
    """One speaker's features."""

    training: Features  # (frames, dimensions)
    tests: Features  # (frames, dimensions), of all tests concatenated
    lengths: list[int]  # the frame count of each test

    def average_per_test(self, frame_scores: Array) -> Array:
        """Map `frame_scores` (frames, speakers) to each test's mean, with shape (tests, speakers)."""
        return np.array([part.mean(axis=0) for part in np.split(frame_scores, np.cumsum(self.lengths)[:-1])])


class FrontEnd:
    """Extracts the sum of the features of `streams`. Non-speech frames are dropped unless `keep_pauses`."""

    def __init__(
        self, streams: Sequence[MfccConfig], frame_samples: int, *, keep_pauses: bool = False
    ) -> None:
        self._analyzer, self._keep_pauses = FrameAnalyzer(frame_samples), keep_pauses
        self._extractors = [MfccExtractor(stream, frame_samples, FLOAT) for stream in streams]

    def extract_speaker_features(self, speakers: Sequence[Speaker]) -> list[SpeakerFeatures]:
        return parallel_map(self._extract_speaker, speakers, "Analyzing")

    def extract_features(self, speech: Speech) -> Features:
        if self._keep_pauses or not speech.duration_s:  # a test without detected speech still needs scores
            speech = replace(speech, speech_mask=np.ones_like(speech.speech_mask))
        return np.asarray(sum(extractor.extract_features(speech) for extractor in self._extractors))

    def detect_speech(self, samples: Samples) -> Speech:
        return find_speech(self._analyzer.analyze_recording(samples), FLOAT)

    def _extract_speaker(self, speaker: Speaker) -> SpeakerFeatures:
        segments = [
            speech for samples in speaker.training if (speech := self.detect_speech(samples)).duration_s
        ]
        check_training_duration(speaker, segments)
        tests = [self.extract_features(self.detect_speech(samples)) for samples in speaker.tests]
        training = np.concatenate([self.extract_features(speech) for speech in segments])
        return SpeakerFeatures(training, np.concatenate(tests), [len(test) for test in tests])


def check_training_duration(speaker: Speaker, segments: Sequence[Speech]) -> None:
    if sum(speech.duration_s for speech in segments) < _MIN_TRAINING_S:
        raise VoxlatchError(f"{speaker.name} has under {_MIN_TRAINING_S} s of speech to train on; add more")
