"""Generated non-speech audio that is periodic like a voice: beeps, sirens, motors and music."""

import numpy as np
from numpy.typing import NDArray

from voxlatch.audio.samples import RATE_HZ, Samples


def generate_machine_noise(rng: np.random.Generator, duration_s: float = 3) -> Samples:
    """Return a harmonic tone with random frequency modulation and gating."""
    time_s = np.arange(round(duration_s * RATE_HZ)) / RATE_HZ
    sweep = rng.choice([0, 0.02, 0.4]) * np.sin(2 * np.pi * rng.uniform(0.2, 5) * time_s)
    pulse = np.sin(2 * np.pi * rng.uniform(0.5, 6) * time_s) > rng.uniform(-1.5, 0.5)
    return _normalize_peak(_synthesize_harmonics(np.exp(rng.uniform(4, 7) + sweep), rng) * pulse)


def generate_music(rng: np.random.Generator, duration_s: float = 3) -> Samples:
    """Return one to three synthetic instruments playing random notes."""
    time_s = np.arange(round(duration_s * RATE_HZ)) / RATE_HZ
    samples = np.zeros(len(time_s))
    for _ in range(rng.integers(1, 4)):
        note, phase = np.divmod(time_s, rng.uniform(0.1, 0.7))
        semitones = rng.integers(0, 14, int(note[-1]) + 1)[note.astype(int)] + rng.integers(0, 26)
        vibrato = rng.choice([0, 0.3]) * np.sin(2 * np.pi * 5.5 * time_s)
        envelope = np.minimum(phase / rng.uniform(0.005, 0.08), 1) * np.exp(-phase * rng.uniform(0, 12))
        samples += _synthesize_harmonics(65.4 * 2 ** ((semitones + vibrato) / 12), rng) * envelope
    return _normalize_peak(samples)


def _synthesize_harmonics(pitch_hz: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.float64]:
    """Return a random periodic waveform that follows the contour `pitch_hz` (samples,)."""
    order = np.arange(1, min(int(rng.choice([1, 6, 40])), int(7500 / pitch_hz.max())) + 1)
    amplitudes = rng.uniform(0.1, 1, len(order)) * order ** -rng.uniform(0, 2)
    period = np.fft.irfft(np.r_[0, amplitudes], 4096)
    return np.asarray(period[(np.cumsum(pitch_hz) * 4096 / RATE_HZ).astype(int) % 4096])


def _normalize_peak(samples: NDArray[np.float64]) -> Samples:
    return np.asarray(0.3 * samples / np.abs(samples).max(), np.float32)
