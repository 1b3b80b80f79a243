"""Classifies audio as speech or non-speech (tools, animals, tones, music), with one GMM for each class."""

import msgspec
import numpy as np

from voxlatch.features.framing import FRAME_SAMPLES
from voxlatch.features.mfcc import MfccConfig, MfccExtractor
from voxlatch.features.vad import Speech
from voxlatch.models.gmm import QuantizedGmm
from voxlatch.numeric.arithmetic import Arithmetic, Array

_MFCC_CONFIG = MfccConfig(filters=20, cepstra=8, deltas=6, pitch=True, mean_removal=1)
_MIN_FRAMES = 4
_MAX_FRAME_LOG_ODDS = 3  # so that a few outlier frames cannot dominate the mean
_MAX_PITCH_DELTA = 0.1


class SpeechDetectorModel(msgspec.Struct, frozen=True):
    speech: QuantizedGmm
    other: QuantizedGmm


class DetectorFeatureExtractor:
    """Features of spectral and pitch dynamics, which identify speech on any microphone."""

    def __init__(self, arithmetic: Arithmetic) -> None:
        self._mfcc = MfccExtractor(_MFCC_CONFIG, FRAME_SAMPLES, arithmetic)
        self._max_pitch_delta = arithmetic.from_float(_MAX_PITCH_DELTA)

    def extract_features(self, speech: Speech) -> Array:
        features = self._mfcc.extract_features(speech)
        pitch_deltas = np.minimum(np.abs(features[2:, -2:-1] - features[:-2, -2:-1]), self._max_pitch_delta)
        return np.concatenate([features[2:], pitch_deltas], axis=1)


class SpeechDetector:
    def __init__(self, model: SpeechDetectorModel, arithmetic: Arithmetic) -> None:
        self._arithmetic = arithmetic
        self._extractor = DetectorFeatureExtractor(arithmetic)
        self._speech_gmm = model.speech.dequantize(arithmetic)
        self._nonspeech_gmm = model.other.dequantize(arithmetic)
        self._max_log_odds = arithmetic.from_float(_MAX_FRAME_LOG_ODDS)

    def compute_log_odds(self, speech: Speech) -> Array:
        """Return the mean log-odds that a frame of `speech` is speech."""
        if np.count_nonzero(speech.speech_mask) < _MIN_FRAMES:
            return -self._max_log_odds
        features = self._extractor.extract_features(speech)
        log_odds = self._speech_gmm.compute_log_likelihood(
            features
        ) - self._nonspeech_gmm.compute_log_likelihood(features)
        return self._arithmetic.mean(np.clip(log_odds, -self._max_log_odds, self._max_log_odds))

    def is_speech(self, speech: Speech) -> bool:
        return bool(self.compute_log_odds(speech) > 0)
