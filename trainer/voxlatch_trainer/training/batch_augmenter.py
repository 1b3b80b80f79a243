"""Augments a batch of crops of 2 s on PyTorch tensors, and computes their log-mel features.

Speed, room, microphone and noise are all applied to one spectrum of the crop, so a crop costs three FFTs.
The convolution is therefore circular: an echo past the end wraps to the start.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from voxlatch.audio.samples import RATE_HZ
from voxlatch.features.framing import FRAME_SAMPLES, PRE_EMPHASIS
from voxlatch.models.speaker_encoder import LOG_FLOOR, MEL_COUNT, build_mel_matrix
from voxlatch_trainer.data.augment import Augmenter

CROP_SAMPLES = 1 << 15
SOURCE_SAMPLES = (28_672, 32_768, 36_864)  # speeds 0.875, 1 and 1.125

_NOISE_SOURCE_SAMPLES = (24_576, 32_768, 40_960, 49_152)
_ROOM_COUNT = 1000
_ROOM_PROBABILITY, _NOISE_PROBABILITY = 0.65, 0.75
_MIN_SNR_DB, _NOISY_SNR_DB, _MAX_SNR_DB = 2, 22, 60
_MAX_MASKED_BANDS = 8


class BatchAugmenter:
    def __init__(self, surroundings: Augmenter, device: str) -> None:
        self._device = device
        rng = np.random.default_rng(0)
        generators = (surroundings, Augmenter())
        rooms = [
            generators[index % 2].sample_doorway(rng).impulse_response[: RATE_HZ // 2]
            for index in range(_ROOM_COUNT)
        ]
        self._rooms = self._to_tensor(np.array([np.fft.rfft(room, CROP_SAMPLES) for room in rooms]))
        self._noise = np.concatenate([noise / noise.std() for noise in surroundings.noises])
        frequencies = np.fft.rfftfreq(CROP_SAMPLES, 1 / RATE_HZ).astype(np.float32).clip(min=1)
        orders = np.arange(1, 13, dtype=np.float32)[:, None]
        self._frequencies = self._to_tensor(frequencies)
        self._ripples = self._to_tensor(np.cos(np.pi * orders * np.sqrt(frequencies / 8000)) / orders**0.7)
        self._window = self._to_tensor(np.hamming(FRAME_SAMPLES).astype(np.float32))
        self._mel_matrix = self._to_tensor(build_mel_matrix().astype(np.float32))

    def compute_features(
        self, crops: Sequence[Sequence[NDArray[np.int16]]], rng: np.random.Generator
    ) -> torch.Tensor:
        """Return (batch, frames, MEL_COUNT). `crops` has one row for each length in SOURCE_SAMPLES."""
        spectra = [self._compute_spectra(row) for row in crops]
        log_mel = self._compute_log_mel(torch.fft.irfft(self._augment(torch.cat(spectra), rng)))
        first_bands, band_counts = (
            self._to_tensor(rng.integers(*bounds, (len(log_mel), 1, 1)))
            for bounds in ((0, MEL_COUNT), (-_MAX_MASKED_BANDS, _MAX_MASKED_BANDS + 1))
        )
        offsets = torch.arange(MEL_COUNT, device=self._device) - first_bands
        return log_mel.masked_fill((offsets >= 0) & (offsets < band_counts), 0)

    def _compute_spectra(self, crops: Sequence[NDArray[np.generic]]) -> torch.Tensor:
        """Truncating or padding a spectrum resamples its crop to CROP_SAMPLES."""
        spectra = torch.fft.rfft(self._to_tensor(np.array(crops, np.float32)))
        return _normalize_power(
            torch.nn.functional.pad(spectra, (0, len(self._frequencies) - spectra.shape[1]))
        )

    def _augment(self, speech: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        count = len(speech)

        def sample_mixture(
            probability: float, likely: tuple[float, float], other: tuple[float, float]
        ) -> torch.Tensor:
            values = np.where(
                rng.random(count) < probability, rng.uniform(*likely, count), rng.uniform(*other, count)
            )
            return self._to_tensor(values.astype(np.float32)[:, None])

        def sample_response(deviation_db: float) -> torch.Tensor:
            weights = rng.normal(0, deviation_db * np.log(10) / 20, (count, len(self._ripples)))
            return (self._to_tensor(weights.astype(np.float32)) @ self._ripples).exp()

        rooms = self._rooms[rng.integers(_ROOM_COUNT, size=count)]
        rooms[rng.random(count) > _ROOM_PROBABILITY] = 1
        length = int(rng.choice(_NOISE_SOURCE_SAMPLES))
        starts = rng.integers(len(self._noise) - length, size=count)
        recorded = self._compute_spectra([self._noise[start : start + length] for start in starts])
        white = torch.view_as_complex(self._to_tensor(rng.random((*speech.shape, 2), np.float32) - 0.5))
        slopes = sample_mixture(1, (0, 1.2), (0, 0))
        colored = _normalize_power(white * (-slopes * self._frequencies.clamp_min(40).log()).exp())
        noise = recorded + colored * 10 ** (sample_mixture(0.75, (-40, -5), (0, 20)) / 20)
        for index in np.flatnonzero(rng.random(count) < 0.15):  # babble
            noise[index] = speech[(index + rng.integers(1, count, 5)) % count].sum(0)
        snr_db = sample_mixture(
            _NOISE_PROBABILITY, (_MIN_SNR_DB, _NOISY_SNR_DB), (_NOISY_SNR_DB, _MAX_SNR_DB)
        )
        noise = _normalize_power(noise * sample_response(5)) * 10 ** (-snr_db / 20)
        high_pass = (sample_mixture(0.3, (60, 350), (20, 20)) / self._frequencies).square().square()
        low_pass = torch.sigmoid((sample_mixture(0.15, (3400, 7500), (9000, 9000)) - self._frequencies) / 150)
        return (_normalize_power(speech * rooms) + noise) * (
            sample_response(5) * (1 + high_pass).rsqrt() * low_pass
        )

    def _compute_log_mel(self, samples: torch.Tensor) -> torch.Tensor:
        """Compute the features of `SpeakerEncoder.compute_log_mel` from waveforms (batch, samples)."""
        frames = (samples[:, 1:] - PRE_EMPHASIS * samples[:, :-1]).unfold(
            1, FRAME_SAMPLES, FRAME_SAMPLES // 2
        )
        spectra = torch.fft.rfft(frames * self._window)
        mel_power = (spectra.real.square() + spectra.imag.square()) @ self._mel_matrix
        log_mel = (mel_power / mel_power.mean((1, 2), keepdim=True).clamp_min(1e-30) + LOG_FLOOR).log()
        return log_mel - log_mel.mean(1, keepdim=True)

    def _to_tensor(self, values: NDArray[np.generic]) -> torch.Tensor:
        return torch.from_numpy(values).to(self._device)


def _normalize_power(spectra: torch.Tensor) -> torch.Tensor:
    norms = torch.linalg.vector_norm(torch.view_as_real(spectra), dim=(1, 2))
    return spectra * (1 / norms.clamp_min(1e-9))[:, None]
