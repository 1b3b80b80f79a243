"""MFCC, and dynamic MFCC (DMFCC), whose filter bank depends on each frame's pitch."""

from typing import Literal

import msgspec
import numpy as np

from voxlatch.features.filterbank import FilterShape, build_dct_matrix, build_filter_bank, compute_mel_centers
from voxlatch.features.pitch import PITCHES_HZ
from voxlatch.features.vad import Speech
from voxlatch.numeric.arithmetic import Arithmetic, Array

DmfccMode = Literal["no", "from_pitch", "harmonics"]

# Harmonics multiply any pitch error, so that mode needs a filter bank for every pitch.
_PITCHES_PER_BANK = {"no": len(PITCHES_HZ), "from_pitch": 10, "harmonics": 1}
_SPECTRAL_FLOOR = 0.15  # the fraction of a band's power that spectral subtraction always leaves


class MfccConfig(msgspec.Struct, frozen=True):
    """The settings of one feature stream."""

    filters: int
    cepstra: int  # including c0, which is the mean-normalized log energy
    deltas: int = 0
    dynamic: DmfccMode = "no"  # or a DMFCC, whose bank starts at the pitch or also lies on its harmonics
    pitch: bool = False  # append log pitch and voicing
    shape: FilterShape = "gaussian"
    low_hz: float = 80
    high_hz: float = 7400
    corner_hz: float = 700
    mean_removal: float = 0  # the fraction of the cepstral mean that is subtracted (CMN)
    noise_removal: bool = True

    @property
    def dimensions(self) -> int:
        return self.cepstra + self.deltas + 2 * self.pitch


class MfccExtractor:
    def __init__(self, config: MfccConfig, frame_samples: int, arithmetic: Arithmetic) -> None:
        self._config, self._arithmetic = config, arithmetic
        self._pitches_per_bank = _PITCHES_PER_BANK[config.dynamic]
        self._banks = [
            arithmetic.from_float(_build_bank(config, frame_samples, pitch_hz))
            for pitch_hz in PITCHES_HZ[self._pitches_per_bank // 2 :: self._pitches_per_bank]
        ]
        self._dct = arithmetic.from_float(build_dct_matrix(config.filters, config.cepstra))
        self._mean_weights = arithmetic.from_float([1] + [config.mean_removal] * (config.cepstra - 1))
        self._log_pitches = arithmetic.from_float(np.log(PITCHES_HZ / 160))
        self._spectral_floor = arithmetic.from_float(_SPECTRAL_FLOOR)

    def extract_features(self, speech: Speech) -> Array:
        """Return features with shape (speech frames, dimensions). `speech` must have a speech frame."""
        arithmetic, config, frames = self._arithmetic, self._config, speech.frames
        indices = np.flatnonzero(speech.speech_mask)
        cepstra = arithmetic.dot(arithmetic.log(self._compute_band_powers(speech)), self._dct)
        static, delta_inputs = cepstra[indices], cepstra[:, : config.deltas]
        parts = [
            static - arithmetic.mul(arithmetic.mean(static), self._mean_weights),
            delta_inputs.take(indices + 1, axis=0, mode="clip")
            - delta_inputs.take(indices - 1, axis=0, mode="clip"),
        ]
        if config.pitch:
            parts += [self._log_pitches[frames.pitch[indices], None], frames.voicing[indices, None]]
        return np.concatenate(parts, axis=1)

    def _compute_band_powers(self, speech: Speech) -> Array:
        """Return the power in each filter, with shape (frames, filters)."""
        arithmetic, power = self._arithmetic, speech.frames.power
        bank_indices = speech.frames.pitch // self._pitches_per_bank
        bands = np.empty((len(power), self._config.filters), power.dtype)
        noise = np.zeros((len(self._banks), self._config.filters), power.dtype)
        for index in np.flatnonzero(np.bincount(bank_indices)):
            rows = np.flatnonzero(bank_indices == index)
            bands[rows] = arithmetic.dot(power[rows], self._banks[index])
            noise[index] = arithmetic.dot(speech.noise, self._banks[index])
        if not self._config.noise_removal:
            return bands
        return np.asarray(
            np.maximum(bands - noise[bank_indices], arithmetic.mul(bands, self._spectral_floor))
        )


def _build_bank(config: MfccConfig, frame_samples: int, pitch_hz: float) -> Array:
    low_hz = config.low_hz if config.dynamic == "no" else pitch_hz
    centers_hz = compute_mel_centers(config.filters, low_hz, config.high_hz, config.corner_hz)
    return build_filter_bank(
        centers_hz, frame_samples, config.shape, pitch_hz if config.dynamic == "harmonics" else None
    )
