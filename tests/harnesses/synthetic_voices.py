"""Synthetic voices, for tests that need speakers who differ but no corpus."""

import numpy as np
from scipy.signal import lfilter

from voxlatch.audio.samples import RATE_HZ


def synthesize_vowel(pitch_hz, formants_hz, duration_s, rng):
    """Return a pulse train at `pitch_hz` with vibrato, filtered by resonators at `formants_hz`."""
    time_s = np.arange(round(duration_s * RATE_HZ)) / RATE_HZ
    cycles = np.cumsum(pitch_hz * (1 + 0.01 * np.sin(2 * np.pi * 5 * time_s))) / RATE_HZ
    samples = np.diff(np.floor(cycles), prepend=0) + rng.normal(0, 0.002, len(time_s))
    for formant_hz in formants_hz:
        samples = lfilter([1], [1, -2 * 0.96 * np.cos(2 * np.pi * formant_hz / RATE_HZ), 0.96**2], samples)
    return (0.3 * samples / np.abs(samples).max()).astype(np.float32)


def synthesize_sentence(speaker, rng):
    """Return three vowels between pauses. `speaker`, from 0 to about 5, sets the pitch and the formants."""
    parts = []
    for formants_hz in rng.permutation([[700, 1100, 2500], [300, 2200, 2900], [450, 900, 2400]]):
        pitch_hz = (100 + 25 * speaker) * rng.uniform(0.95, 1.05)
        parts += [np.zeros(1600), synthesize_vowel(pitch_hz, formants_hz * (0.9 + 0.08 * speaker), 0.3, rng)]
    samples = np.concatenate([*parts, np.zeros(1600)])
    return (samples + rng.normal(0, 1e-4, len(samples))).astype(np.float32)
