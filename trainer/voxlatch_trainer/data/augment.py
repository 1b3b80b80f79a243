"""Data augmentation: simulated microphones, rooms and noises."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy.fft
import soxr
from numpy.typing import NDArray

from voxlatch.audio.samples import RATE_HZ, Samples

CHUNK_SAMPLES = 3 * RATE_HZ
_ROOM_SAMPLES = RATE_HZ // 2
_NOISE_SAMPLES = 1 << 15
_DOORWAY_COUNT = 60


@dataclass(frozen=True)
class AcousticCondition:
    """An impulse response, and a noise at `snr_db` below the speech."""

    impulse_response: Samples
    noise: Samples | None = None
    snr_db: float = 0.0

    def apply(self, speech: Samples, rng: np.random.Generator) -> Samples:
        """Return `speech` convolved and mixed with noise, at its original RMS level."""
        augmented = _convolve(speech, self.impulse_response)
        if self.noise is not None:
            noise = np.resize(np.roll(self.noise, rng.integers(len(self.noise))), len(speech))
            augmented += noise * (_compute_rms(augmented) / _compute_rms(noise) * 10 ** (-self.snr_db / 20))
        return augmented * (_compute_rms(speech) / _compute_rms(augmented))


@dataclass(frozen=True)
class Augmenter:
    """Samples acoustic conditions from generated rooms and noises, and from any measured ones."""

    rooms: Sequence[Samples] = ()
    noises: Sequence[Samples] = ()

    def sample_microphone(self, rng: np.random.Generator) -> AcousticCondition:
        """Return a close-talking microphone with a random frequency response, at a high SNR."""
        return AcousticCondition(_sample_microphone_response(rng), _sample_noise(rng), rng.uniform(25, 50))

    def sample_doorway(self, rng: np.random.Generator, snr_db: float | None = None) -> AcousticCondition:
        """Return a far-field condition with reverberation and noise, at `snr_db` or a random SNR."""
        room = (
            choose_random(self.rooms, rng)
            if self.rooms and rng.random() < 0.7
            else _sample_room_response(rng)
        )
        use_recorded_noise = self.noises and rng.random() < 0.6
        noise = choose_random(self.noises, rng) if use_recorded_noise else _sample_noise(rng)
        return AcousticCondition(room, noise, rng.uniform(4, 22) if snr_db is None else snr_db)

    def generate_variants(self, chunks: Sequence[Samples], rng: np.random.Generator) -> list[Samples]:
        """Return each of `chunks` unchanged, on another microphone, and in two doorways."""
        samplers = self.sample_microphone, self.sample_doorway, self.sample_doorway
        return [
            augmented
            for chunk in chunks
            for augmented in (chunk, *(sampler(rng).apply(chunk, rng) for sampler in samplers))
        ]

    def sample_augmented_chunks(
        self, speakers: Sequence[Samples], count: int, rng: np.random.Generator
    ) -> list[Samples]:
        """Return the variants of `count` random chunks. Speakers with more audio contribute more."""
        chunks = [chunk for samples in speakers for chunk in split_into_chunks(samples)[:6]]
        return self.generate_variants([chunks[index] for index in rng.permutation(len(chunks))[:count]], rng)


@cache
def generate_doorways() -> list[AcousticCondition]:
    """Return the generated rooms and noises that every enrollment is augmented with."""
    rng = np.random.default_rng(0)
    return [Augmenter().sample_doorway(rng) for _ in range(_DOORWAY_COUNT)]


def change_speed(samples: Samples, speed: float) -> Samples:
    """Resample `samples` by the factor `speed`, which scales tempo, pitch and formants together."""
    return np.asarray(soxr.resample(samples, RATE_HZ * speed, RATE_HZ))


def split_into_chunks(samples: Samples) -> list[Samples]:
    """Split `samples` into equal chunks of about CHUNK_SAMPLES, the length of a typical attempt."""
    return np.array_split(samples, max(round(len(samples) / CHUNK_SAMPLES), 1))


def choose_random(clips: Sequence[Samples], rng: np.random.Generator) -> Samples:
    return clips[int(rng.integers(len(clips)))]


def _compute_rms(samples: Samples) -> float:
    return float(np.sqrt(np.mean(np.square(samples)))) + 1e-9


def _convolve(samples: Samples, response: Samples) -> Samples:
    """Convolve by FFT, aligned on the peak of `response`. scipy.signal is too slow to import."""
    delay, fft_size = (
        int(np.abs(response).argmax()),
        scipy.fft.next_fast_len(len(samples) + len(response), True),
    )
    spectrum = scipy.fft.rfft(samples, fft_size) * scipy.fft.rfft(response, fft_size)
    return np.array(scipy.fft.irfft(spectrum, fft_size)[delay : delay + len(samples)], np.float32)


def _sample_gain_curve(
    rng: np.random.Generator, bin_count: int, deviation_db: float, cosine_count: int
) -> NDArray[np.float64]:
    """Return a random smooth gain (bins,), as a sum of `cosine_count` cosines on the mel scale."""
    mel = np.log1p(np.linspace(0, RATE_HZ / 2, 257) / 700)
    order = np.arange(1, cosine_count + 1)
    gain_db = np.cos(np.pi * np.outer(mel / mel[-1], order)) @ rng.normal(0, deviation_db / order**0.8)
    return np.asarray(np.interp(np.linspace(0, 256, bin_count), np.arange(257), 10 ** (gain_db / 20)))


def _sample_microphone_response(rng: np.random.Generator) -> Samples:
    frequencies_hz = np.fft.rfftfreq(512, 1 / RATE_HZ)
    roll_off = frequencies_hz**2 / np.sqrt(frequencies_hz**4 + rng.uniform(20, 200) ** 4)
    return np.fft.fftshift(
        np.fft.irfft(_sample_gain_curve(rng, len(frequencies_hz), 4, 24) * roll_off)
    ).astype(np.float32)


def _sample_room_response(rng: np.random.Generator) -> Samples:
    """Return an impulse response with a direct path, early reflections and a decaying tail."""
    decay = 10 ** (-3 * np.arange(_ROOM_SAMPLES) / RATE_HZ / rng.uniform(0.15, 0.9))
    tail = rng.normal(size=_ROOM_SAMPLES) * decay
    tail[: rng.integers(30, 200)] = 0
    tail = np.fft.irfft(np.fft.rfft(tail) * _sample_gain_curve(rng, _ROOM_SAMPLES // 2 + 1, 3, 8))
    room = tail / np.linalg.norm(tail) * 10 ** (rng.uniform(-12, 3) / 20)
    room[rng.integers(15, 400, 6)] += rng.normal(0, 0.15, 6)
    room[0] = 1
    return room.astype(np.float32)


def _sample_noise(rng: np.random.Generator) -> Samples:
    """Return colored noise, between white and brown, with a slowly varying level."""
    frequencies_hz = np.fft.rfftfreq(_NOISE_SAMPLES, 1 / RATE_HZ)
    envelope = _sample_gain_curve(rng, len(frequencies_hz), 5, 12) * (frequencies_hz + 60) ** -rng.uniform(
        0, 1.1
    )
    noise = np.fft.irfft(envelope * rng.normal(size=2 * len(frequencies_hz)).view(np.complex128))
    level_db = np.interp(np.linspace(0, 8, _NOISE_SAMPLES), np.arange(9), rng.normal(0, rng.uniform(0, 4), 9))
    return np.asarray(noise * 10 ** (level_db / 20), np.float32)
