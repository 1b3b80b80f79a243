"""Pitch and voicing by autocorrelation over 40 ms, independent of the frame length."""

import numpy as np
from numpy.typing import NDArray

from voxlatch.audio.samples import RATE_HZ
from voxlatch.numeric.arithmetic import EPSILON, Arithmetic, Array

PITCHES_HZ = np.geomspace(62, 460, 100)
DECIMATION = 4
WINDOW_SAMPLES = 160  # of decimated samples
SPAN_SAMPLES = DECIMATION * (WINDOW_SAMPLES + 2)  # the input that one window depends on

_FFT_SIZE = 256
_BAND = slice(4, 80)  # 60 to 1,250 Hz, where harmonics have the best SNR


def decimate_signal(signal: Array) -> Array:
    """Decimate `signal` to 4 kHz through a triangular low-pass with a gain of 16, by additions alone."""
    pair_sums = signal[:-1] + signal[1:]
    quad_sums = pair_sums[:-2] + pair_sums[2:]
    smoothed = quad_sums[:-1] + quad_sums[1:]
    return np.asarray(smoothed[:-2:DECIMATION] + smoothed[2::DECIMATION])


class PitchTracker:
    def __init__(self, arithmetic: Arithmetic) -> None:
        self._arithmetic = arithmetic
        window = np.hanning(WINDOW_SAMPLES + 2)[1:-1]
        bins_hz = np.fft.rfftfreq(_FFT_SIZE, DECIMATION / RATE_HZ)
        cosines = np.cos(2 * np.pi * np.outer(bins_hz, 1 / PITCHES_HZ))
        window_power = np.abs(np.fft.rfft(window, _FFT_SIZE)) ** 2
        window_power[0] /= 2
        # Compensating only partly for the window's decay favors a period over its multiples.
        decay = np.maximum(window_power @ cosines / window_power.sum(), 0.35) ** 0.8
        self._window = arithmetic.from_float(window / 16)
        self._correlation = arithmetic.from_float((cosines / decay)[_BAND])
        self._epsilon = arithmetic.from_float(EPSILON)

    def estimate_pitch(self, windows: Array) -> tuple[NDArray[np.intp], Array]:
        """Map decimated `windows` (..., WINDOW_SAMPLES) to PITCHES_HZ indices and voicing (0 to about 1)."""
        arithmetic = self._arithmetic
        # Correlating magnitudes, not powers, keeps a strong formant from being taken for the pitch.
        magnitude = arithmetic.sqrt(
            arithmetic.compute_power_spectrum(arithmetic.mul(windows, self._window), _FFT_SIZE)[..., _BAND]
        )
        correlation = arithmetic.dot(magnitude, self._correlation)
        return correlation.argmax(-1), arithmetic.div(correlation.max(-1), magnitude.sum(-1) + self._epsilon)
