"""Segments one recording into words or utterances."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import scipy  # its submodules load on first use, which takes seconds
from numpy.typing import NDArray

from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.features.framing import BLOCK_SAMPLES, FrameAnalyzer
from voxlatch.features.vad import DB, VOICING_THRESHOLD, find_speech
from voxlatch.models.speaker_encoder import EncoderWeights
from voxlatch.numeric.arithmetic import FLOAT, Array
from voxlatch.roster import model_file
from voxlatch.text.frame_encoder import compute_depth_below_peak
from voxlatch.text.phonetic_encoder import PhoneticEncoder
from voxlatch_trainer.shipped import get_shipped_path

_AUDIBLE_DB, _ABOVE_NOISE_DB = 32, 8
_MIN_PAUSE_S, _MAX_STOP_CLOSURE_S = 0.1, 0.25
_MIN_VOICED_FRAMES = 3  # of a word, and not of a click or a breath
_MARGIN_S = 0.15

_APERIODIC_VOICING = 0.13  # the voicing of a breath or a tap
_VOICED_LEVEL_EXPONENT = 0.3
_DB_PER_DECADE = 45  # compresses the level, since some digits are much quieter than others
_MAX_SIGMA_S, _SIGMA_PER_WORD_INTERVAL = 0.16, 0.14  # the smaller sigma merges a word's syllables
_MIN_PROMINENCE, _CERTAIN_PROMINENCE = 0.06, 0.2  # of a word's peak, relative to the median peak
_MAX_WORD_RADIUS_S = 0.7  # measured from the word's peak
_SYLLABLE_DB = 22  # a breath is further below the word's peak


@dataclass(frozen=True)
class AudioSegment:
    start_s: float
    samples: Samples


@dataclass(frozen=True)
class WordSegment(AudioSegment):
    phonetic: Array  # (frames, dimensions), as encoded within the whole recording


def segment_words(samples: Samples, analyzer: FrameAnalyzer, expected_count: int) -> list[WordSegment]:
    """Return a segment for each prominent peak of speech, after de Jong and Wempe (2009).

    The curve is the phonetic encoder's energy, which is low in an echo, weighted by the voiced level, which
    is low in a tap or a breath. Weak peaks count if that gives `expected_count` words.
    """
    frames = analyzer.analyze_recording(np.pad(samples, (0, BLOCK_SAMPLES)))
    level = 10 ** (-compute_depth_below_peak(frames.loudness) / DB / _DB_PER_DECADE)
    voiced_level = level * np.maximum(frames.voicing - _APERIODIC_VOICING, 0)
    phonetic = _load_phonetic_encoder().encode(frames)
    curve = np.square(phonetic).sum(axis=1) * voiced_level**_VOICED_LEVEL_EXPONENT
    peaks, _ = _find_peaks(curve, _MAX_SIGMA_S / frames.hop_s)
    if len(peaks) < 2:
        return []
    word_interval_frames = float(np.median(np.diff(np.sort(peaks[:expected_count]).astype(float))))
    sigma_frames = min(_MAX_SIGMA_S / frames.hop_s, _SIGMA_PER_WORD_INTERVAL * word_interval_frames)
    peaks, prominences = _find_peaks(curve, sigma_frames)
    relative_prominences = prominences / np.median(prominences[:expected_count])
    certain_count, likely_count, possible_count = (
        np.sum(relative_prominences > threshold)
        for threshold in (
            _CERTAIN_PROMINENCE,
            np.sqrt(_CERTAIN_PROMINENCE * _MIN_PROMINENCE),
            _MIN_PROMINENCE,
        )
    )
    peaks = np.sort(
        peaks[: expected_count if certain_count <= expected_count <= possible_count else likely_count]
    )
    level = scipy.ndimage.gaussian_filter1d(level, sigma_frames)
    radius_frames, margin_frames = round(_MAX_WORD_RADIUS_S / frames.hop_s), round(_MARGIN_S / frames.hop_s)
    segments = []
    for previous_peak, peak, next_peak in zip([0, *peaks[:-1]], peaks, [*peaks[1:], len(level)], strict=True):
        first, last = max(previous_peak, peak - radius_frames), min(next_peak, peak + radius_frames)
        start, end = first + level[first : peak + 1].argmin(), peak + level[peak:last].argmin() + 1
        loud_indices = start + np.flatnonzero(compute_depth_db(frames.loudness[start:end]) < _SYLLABLE_DB)
        start = max(start, loud_indices[0] - margin_frames)
        end = min(end, loud_indices[-1] + 1 + margin_frames)
        word_samples = samples[start * analyzer.hop_samples : end * analyzer.hop_samples]
        segments.append(WordSegment(start * frames.hop_s, word_samples, phonetic[start:end]))
    return segments


def compute_depth_db(loudness: Array) -> Array:
    """Return each frame's depth in dB below the peak of its word, which is the third loudest frame."""
    return np.asarray((np.sort(loudness)[-3:][0] - loudness) / DB)


@cache
def _load_phonetic_encoder() -> PhoneticEncoder:
    """Return the shipped one, because a roster of an earlier release has none."""
    return PhoneticEncoder(model_file.read_model(get_shipped_path("phonetic-encoder"), EncoderWeights), FLOAT)


def _find_peaks(curve: Array, sigma_frames: float) -> tuple[NDArray[np.intp], Array]:
    """Return the indices and prominences of the peaks of the smoothed `curve`, the most prominent first."""
    indices, properties = scipy.signal.find_peaks(
        np.pad(scipy.ndimage.gaussian_filter1d(curve, sigma_frames, mode="constant"), 1), prominence=0
    )
    order = np.argsort(-properties["prominences"])
    return indices[order] - 1, properties["prominences"][order]


class PauseSegmenter:
    """Finds the pauses between the spans of speech in `samples`. `lengths_s` holds their durations."""

    def __init__(self, samples: Samples, analyzer: FrameAnalyzer) -> None:
        self._samples = samples
        frames = analyzer.analyze_recording(np.pad(samples, (0, BLOCK_SAMPLES)))
        depth = compute_depth_below_peak(frames.loudness)
        noise_depth = np.quantile(depth[: max(len(samples) // analyzer.hop_samples, 1)], 0.9)
        is_audible = depth < min(_AUDIBLE_DB * DB, noise_depth - _ABOVE_NOISE_DB * DB)
        speech_indices = np.flatnonzero(is_audible & find_speech(frames, FLOAT).speech_mask)
        runs = np.split(
            speech_indices, 1 + np.flatnonzero(np.diff(speech_indices) * frames.hop_s > _MIN_PAUSE_S)
        )
        runs = [run for run in runs if len(run)]
        spans_s = np.array([(run[0], run[-1] + 2) for run in runs]).reshape(-1, 2) * frames.hop_s
        is_voiced = np.array(
            [np.sum(frames.voicing[run] > VOICING_THRESHOLD) >= _MIN_VOICED_FRAMES for run in runs], bool
        )
        self._speech_spans_s = spans_s[is_voiced]
        # An unvoiced span joins the nearest word, as the end of "six" does after its stop closure.
        for start, end in spans_s[~is_voiced] if is_voiced.any() else ():
            distances_s = np.maximum(self._speech_spans_s[:, 0] - end, start - self._speech_spans_s[:, 1])
            if distances_s.min() < _MAX_STOP_CLOSURE_S:
                nearest = self._speech_spans_s[distances_s.argmin()]
                nearest[:] = min(start, nearest[0]), max(end, nearest[1])
        self.lengths_s: NDArray[np.float64] = self._speech_spans_s[1:, 0] - self._speech_spans_s[:-1, 1]

    def split_at_pauses(self, min_pause_s: float) -> list[AudioSegment]:
        """Return the segments between the pauses that last at least `min_pause_s`."""
        if not len(self._speech_spans_s):
            return []
        cuts = [0, *(1 + np.flatnonzero(self.lengths_s >= min_pause_s)), len(self._speech_spans_s)]
        margins = np.minimum(np.r_[np.inf, self.lengths_s / 2, np.inf], _MARGIN_S)
        spans = [
            (
                max(self._speech_spans_s[first, 0] - margins[first], 0),
                self._speech_spans_s[end - 1, 1] + margins[end],
            )
            for first, end in pairwise(cuts)
        ]
        return [
            AudioSegment(start, self._samples[round(start * RATE_HZ) : round(end * RATE_HZ)])
            for start, end in spans
        ]
