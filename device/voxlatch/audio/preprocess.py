"""Converts audio from a file or a microphone to mono samples at 16 kHz.

Clean mono audio at 16 kHz passes through unchanged, bit for bit.
"""

import math

import numpy as np
import soxr
from numpy.typing import NDArray

from voxlatch.audio.pcm import BLOCK_S
from voxlatch.audio.samples import RATE_HZ, Samples

MultichannelSamples = NDArray[np.float32]  # (channels, samples), with full scale at 1

_MAX_AMPLITUDE = 4  # lossy codecs and floating-point files exceed full scale
_INVALID_AMPLITUDE = 2.0**32  # larger values are corruption, or metadata after the samples
_MIN_DC_OFFSET = 5e-4  # a DC offset below -66 dBFS is harmless
_HISTORY_BLOCKS = 16
# Channels are compared over 2 s, in frames of 30 ms.
_COARSE_RATE_HZ, _FRAME_SAMPLES, _HISTORY_FRAMES = 4000, 120, 64
_SILENT_ENERGY = _FRAME_SAMPLES * 2.0**-30  # of differences of one 16-bit step
_CHANNEL_SWITCH_RATIO = 1.5


class Preprocessor:
    """Selects a stream's best channel, limits its level, removes its DC offset and resamples it."""

    def __init__(self, rate_hz: int, channel_count: int) -> None:
        self.block_samples = round(BLOCK_S * rate_hz)
        self._stride = rate_hz // _COARSE_RATE_HZ
        self._resampler = soxr.ResampleStream(rate_hz, RATE_HZ, 1) if rate_hz != RATE_HZ else None
        self._pending: MultichannelSamples = np.zeros((channel_count, 0), np.float32)
        self._gain = 1.0
        self._channel_index = 0
        self._energies: list[list[float]] = [[] for _ in range(channel_count)]
        self._block_means: list[float] = []
        self._dc_offset = 0.0

    def feed(self, samples: MultichannelSamples, *, last: bool = False) -> Samples:
        """Convert `samples` (channels, samples). An incomplete block is buffered unless `last` is true."""
        if self._pending.size:
            samples = np.hstack([self._pending, samples])
        aligned_length = samples.shape[1] // self.block_samples * self.block_samples
        end = samples.shape[1] if last else aligned_length
        samples, self._pending = self._limit_amplitude(samples[:, :end]), samples[:, end:]
        if len(samples) > 1 and end > self._stride * (_FRAME_SAMPLES + 1):
            self._select_channel(samples)
        mono = np.ascontiguousarray(self._remove_dc_offset(samples[self._channel_index], aligned_length))
        return self._resampler.resample_chunk(mono, last) if self._resampler else mono

    def _limit_amplitude(self, samples: MultichannelSamples) -> MultichannelSamples:
        """Rescale and clip `samples`, since some programs write floats on an integer scale."""
        if not samples.size or (self._gain == 1 and np.abs(samples).max() <= _MAX_AMPLITUDE):
            return samples
        samples = np.where(np.abs(samples) < _INVALID_AMPLITUDE, samples, np.float32(0))
        # Use a quantile, so that a few outliers are clipped and do not attenuate the other samples.
        if (level := float(np.quantile(np.abs(samples), 0.98))) * self._gain > _MAX_AMPLITUDE / 2:
            self._gain = 0.25 / level
        return np.asarray((samples * self._gain).clip(-_MAX_AMPLITUDE, _MAX_AMPLITUDE))

    def _select_channel(self, samples: MultichannelSamples) -> None:
        """Select the channel whose energy varies most, as that of speech does and that of noise does not.

        Mixing the channels would let a faulty one mask or cancel a good one.
        """
        # Decimated samples suffice, and their differences have no DC offset.
        differences = samples[:, self._stride :: self._stride] - samples[:, : -self._stride : self._stride]
        frames = differences[:, : differences.shape[1] // _FRAME_SAMPLES * _FRAME_SAMPLES].reshape(
            len(samples), -1, _FRAME_SAMPLES
        )
        for history, energies in zip(self._energies, np.vecdot(frames, frames).tolist(), strict=True):
            history[:] = history[-_HISTORY_FRAMES:] + energies
        ranges = [_compute_dynamic_range(history) for history in self._energies]
        if max(ranges) > _CHANNEL_SWITCH_RATIO * ranges[self._channel_index]:
            self._channel_index, self._block_means = ranges.index(max(ranges)), []

    def _remove_dc_offset(self, samples: Samples, aligned_length: int) -> Samples:
        """Subtract the DC offset, interpolated between block means so that it tracks drift without clicks."""
        blocks = samples[:aligned_length].reshape(-1, self.block_samples)
        means: list[float] = (blocks.sum(axis=1) / self.block_samples).tolist()
        if means and not self._block_means:
            self._dc_offset = means[0] if _has_dc_offset(means) else 0
        self._block_means = self._block_means[-_HISTORY_BLOCKS:] + means
        offsets = [
            self._dc_offset,
            *(means if means and _has_dc_offset(self._block_means) else [0] * len(means)),
        ]
        self._dc_offset = offsets[-1]
        if not any(offsets):
            return samples
        interpolated = np.interp(
            np.arange(len(samples)) / self.block_samples, np.arange(len(offsets)), offsets
        )
        return np.asarray(samples - interpolated, np.float32)


def _compute_dynamic_range(energies: list[float]) -> float:
    """Return the log ratio of the 90th to the 10th percentile of `energies`, which ignores clicks."""
    ranked, decile_index = sorted(energies), len(energies) // 10
    return math.log((ranked[-1 - decile_index] + _SILENT_ENERGY) / (ranked[decile_index] + _SILENT_ENERGY))


def _has_dc_offset(means: list[float]) -> bool:
    """Return whether most block `means` have one sign. Loud low frequencies move them both ways."""
    ranked, quartile_index = sorted(means), len(means) // 4
    return ranked[quartile_index] > _MIN_DC_OFFSET or ranked[-1 - quartile_index] < -_MIN_DC_OFFSET
