"""Splits audio into half-overlapping frames, each with its power spectrum, loudness and pitch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.features import pitch
from voxlatch.numeric.arithmetic import FLOAT, Arithmetic, Array

PRE_EMPHASIS = 0.97
FRAME_SAMPLES = 512  # at a door; the papers' tables also use other lengths
BLOCK_SAMPLES = 2048
BLOCK_S = BLOCK_SAMPLES / RATE_HZ


@dataclass(frozen=True, slots=True, eq=False)
class Frames:
    samples: Samples  # (frames, hop): the waveform
    power: Array  # (frames, bins)
    loudness: Array  # (frames,): the natural logarithm of the power in the voice's band
    pitch: NDArray[np.intp]  # (frames,): an index into PITCHES_HZ
    voicing: Array  # (frames,)

    def __len__(self) -> int:
        return len(self.power)

    def __getitem__(self, selection: slice | NDArray[np.bool_]) -> Self:
        return type(self)(
            self.samples[selection],
            self.power[selection],
            self.loudness[selection],
            self.pitch[selection],
            self.voicing[selection],
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.__slots__))

    @property
    def hop_s(self) -> float:
        return float(self.samples.shape[1] / RATE_HZ)


class FrameAnalyzer:
    """Analyzes whole blocks by identical operations, so that results do not depend on chunk sizes."""

    def __init__(self, frame_samples: int = FRAME_SAMPLES, arithmetic: Arithmetic = FLOAT) -> None:
        self.arithmetic = arithmetic
        self.frame_samples = frame_samples
        self.hop_samples = frame_samples // 2
        self.block_frames = BLOCK_SAMPLES // self.hop_samples
        self._span_samples = max(frame_samples + 2, pitch.SPAN_SAMPLES)
        self.lookahead_samples = self._span_samples - self.hop_samples  # samples needed past a block's end
        self._pitch_tracker = pitch.PitchTracker(arithmetic)
        self._emphasis = arithmetic.from_float(PRE_EMPHASIS)
        self._window = arithmetic.from_float(np.hamming(frame_samples))
        bins_hz = np.fft.rfftfreq(frame_samples, 1 / RATE_HZ)
        band = ((bins_hz > 100) & (bins_hz < 4000)) / (bins_hz + 300) ** 2  # undoes the pre-emphasis
        self._band_weights = arithmetic.from_float(band / band.sum())

    def analyze_recording(self, samples: Samples) -> Frames:
        """Return every complete frame of `samples`."""
        block_count = -(-len(samples) // BLOCK_SAMPLES)
        padded = np.zeros(max(block_count, 1) * BLOCK_SAMPLES + self.lookahead_samples, np.float32)
        padded[: len(samples)] = samples
        frame_count = max(len(samples) - self.lookahead_samples, 0) // self.hop_samples
        return self.analyze_blocks(padded)[:frame_count]

    def analyze_blocks(self, samples: Samples) -> Frames:
        """Return the frames of the whole blocks in `samples`, which must hold one block and its lookahead."""
        arithmetic, block_count = self.arithmetic, (len(samples) - self.lookahead_samples) // BLOCK_SAMPLES
        signal = arithmetic.convert_samples(samples)
        emphasized = signal[1:] - arithmetic.mul(signal[:-1], self._emphasis)
        frames = self._view_as_frames(
            emphasized[(self._span_samples - self.frame_samples) // 2 - 1 :], block_count, self.frame_samples
        )
        decimated = pitch.decimate_signal(signal[(self._span_samples - pitch.SPAN_SAMPLES) // 2 :])
        pitches, voicing = self._pitch_tracker.estimate_pitch(
            self._view_as_frames(decimated, block_count, pitch.WINDOW_SAMPLES, pitch.DECIMATION)
        )
        power = arithmetic.compute_power_spectrum(arithmetic.mul(frames, self._window), self.frame_samples)
        return Frames(
            samples[: block_count * BLOCK_SAMPLES].reshape(-1, self.hop_samples),
            power.reshape(-1, power.shape[-1]),
            arithmetic.log(arithmetic.dot(power, self._band_weights)).ravel(),
            pitches.ravel(),
            voicing.ravel(),
        )

    def _view_as_frames(self, signal: Array, block_count: int, length: int, decimation: int = 1) -> Array:
        """Return a strided view of `signal` with shape (block_count, block_frames, length)."""
        hop_bytes = self.hop_samples // decimation * signal.itemsize
        shape = (block_count, self.block_frames, length)
        return as_strided(
            signal, shape, (hop_bytes * self.block_frames, hop_bytes, signal.itemsize), writeable=False
        )
