"""The matrices that map a power spectrum to cepstra. Equations are those of Nidhyananthan et al. (2012)."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from voxlatch.audio.samples import RATE_HZ

FilterShape = Literal["gaussian", "triangular"]


def compute_mel_centers(
    count: int, low_hz: float, high_hz: float, corner_hz: float = 700
) -> NDArray[np.float64]:
    """Return `count` frequencies in Hz, evenly spaced on the mel scale (eq. 7).

    The scale is linear below `corner_hz` and logarithmic above it.
    """
    return np.geomspace(low_hz + corner_hz, high_hz + corner_hz, count) - corner_hz


def build_filter_bank(
    centers_hz: NDArray[np.float64], frame_samples: int, shape: FilterShape, pitch_hz: float | None = None
) -> NDArray[np.float64]:
    """Return filters with shape (bins, filters), each summing to one.

    A Gaussian filter's deviation is half the spacing of `centers_hz` (eq. 8). With `pitch_hz`, each filter
    keeps its width and moves to the nearest harmonic.
    """
    bins_hz = np.fft.rfftfreq(frame_samples, 1 / RATE_HZ)
    peaks_hz = centers_hz if pitch_hz is None else np.rint(centers_hz / pitch_hz) * pitch_hz
    offset_hz = bins_hz[:, None] - peaks_hz
    gaps_hz = np.maximum(np.pad(np.diff(centers_hz), 1, "edge"), 0.75 * bins_hz[1])  # never between two bins
    below_hz, above_hz = gaps_hz[:-1], gaps_hz[1:]
    if shape == "gaussian":
        bank = np.exp(-0.5 * (offset_hz / ((below_hz + above_hz) / 4)) ** 2)
    else:
        bank = np.minimum(1 + offset_hz / below_hz, 1 - offset_hz / above_hz)
    bank[bank < 1e-4] = 0
    return np.asarray(bank / bank.sum(axis=0))


def build_dct_matrix(filter_count: int, cepstrum_count: int) -> NDArray[np.float64]:
    """Return the orthonormal DCT-II (eq. 10 and 11), with shape (filter_count, cepstrum_count)."""
    matrix = np.cos(np.pi * np.outer(np.arange(filter_count) + 0.5, np.arange(cepstrum_count)) / filter_count)
    matrix[:, 0] /= np.sqrt(2)
    return np.asarray(matrix * np.sqrt(2 / filter_count))


def build_kaldi_bank(filter_count: int, fft_size: int, low_hz: float, high_hz: float) -> NDArray[np.float64]:
    """Return filters that are triangles on the mel scale itself, with shape (bins, filter_count)."""
    bins = np.log1p(np.fft.rfftfreq(fft_size, 1 / RATE_HZ) / 700)
    edges, step = np.linspace(np.log1p(low_hz / 700), np.log1p(high_hz / 700), filter_count + 2, retstep=True)
    return np.asarray(np.maximum(1 - np.abs(bins[:, None] - edges[1:-1]) / step, 0))
