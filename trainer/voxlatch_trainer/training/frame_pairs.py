"""The frame encoder's training data, from speech that is labeled only by speaker.

A positive pair is two frames of one speaker with a similar phone, in different acoustic conditions.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import soxr
from numpy.typing import NDArray

from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.features.framing import FRAME_SAMPLES, FrameAnalyzer, Frames
from voxlatch.features.vad import DB
from voxlatch.numeric.arithmetic import Array
from voxlatch.text.frame_encoder import FrameFeatureExtractor, compute_depth_below_peak, stack_context
from voxlatch_trainer.data.augment import Augmenter, change_speed, split_into_chunks
from voxlatch_trainer.training.em import fit_gmm

SPEEDS = (1.0, 0.9, 1.1)  # each counts as another speaker
_COPY_COUNT = 3  # the first has a high SNR
_MAX_DURATION_S = 40
_AUDIBLE_DB = 28
_MIN_PAIR_DISTANCE_FRAMES = 20
_KEPT_FRACTION = 0.6  # of the pairs; the closest are kept
_SAME_FRAME_FRACTION = 0.5  # of the pairs become two augmentations of one frame, which trains fine detail
_SEGMENT_FRAMES = 60
_PHONE_COUNT = 64
_PHONES_PER_BATCH, _PAIRS_PER_PHONE = 4, 96
_PITCH_DEVIATION = 0.12  # as a fraction of all speakers
_LEVEL_INDEX, _LEVEL_DEVIATION = 2, 0.7  # the level's feature index, and about 4 dB of random gain


@dataclass(frozen=True)
class FramePairs:
    rows: NDArray[np.float16]  # (frames, copies, features)
    pairs: NDArray[np.intp]  # (pairs, 2): indices of frames with a similar phone
    contexts: Array  # (pairs, dimensions): cepstra around the frame, for clustering by phone


def extract_frame_pairs(
    samples: Samples, speed: float, augmenter: Augmenter, rng: np.random.Generator
) -> FramePairs:
    """Return the pairs in one speaker's `samples`, resampled by the factor `speed`."""
    analyzer, extractor = FrameAnalyzer(FRAME_SAMPLES), FrameFeatureExtractor()
    chunks = split_into_chunks(change_speed(samples[: _MAX_DURATION_S * RATE_HZ], speed))
    copies = [
        np.concatenate(
            [
                extractor.extract_features(
                    analyzer.analyze_recording(_augment_chunk(chunk, copy_index, augmenter, rng))
                )
                for chunk in chunks
            ],
            dtype=np.float16,
        )
        for copy_index in range(_COPY_COUNT)
    ]
    clean = Frames.concatenate([analyzer.analyze_recording(chunk) for chunk in chunks])
    indices = np.flatnonzero(compute_depth_below_peak(clean.loudness) < _AUDIBLE_DB * DB)
    cepstra = extractor.extract_features(clean)[:, 2:15]
    contexts = np.hstack([cepstra.take(indices + step, axis=0, mode="clip") for step in (-5, -2, 0, 2, 5)])
    squared_norms = np.square(contexts).sum(axis=1)
    distances = squared_norms[:, None] + squared_norms - 2 * contexts @ contexts.T
    distances[np.abs(indices[:, None] - indices) < _MIN_PAIR_DISTANCE_FRAMES] = np.inf
    kept = np.argsort(distances.min(axis=1) / (squared_norms + squared_norms.mean()))[
        : int(_KEPT_FRACTION * len(indices))
    ]
    pairs = np.column_stack([indices, indices[distances.argmin(axis=1)]])
    return FramePairs(np.stack(copies, axis=1), pairs[kept], contexts[kept, 13:52])


def _augment_chunk(
    chunk: Samples, copy_index: int, augmenter: Augmenter, rng: np.random.Generator
) -> Samples:
    if rng.random() < 0.12:
        narrowband = soxr.resample(soxr.resample(chunk, RATE_HZ, RATE_HZ / 2), RATE_HZ / 2, RATE_HZ)
        chunk = np.resize(narrowband, len(chunk))
    return (augmenter.sample_doorway(rng) if copy_index else augmenter.sample_microphone(rng)).apply(
        chunk, rng
    )


class FramePairSampler:
    def __init__(self, speakers: Sequence[FramePairs], rng: np.random.Generator) -> None:
        speakers = sorted(
            speakers, key=lambda speaker: float(speaker.rows[speaker.pairs[:, 0], 0, 1].mean(dtype=float))
        )
        starts = np.cumsum([0, *(len(speaker.rows) for speaker in speakers)])
        self._rows = np.array(
            [
                np.concatenate([speaker.rows[:, copy_index] for speaker in speakers])
                for copy_index in range(_COPY_COUNT)
            ]
        )
        level = np.eye(1, self._rows.shape[2], _LEVEL_INDEX, np.float32)
        # The inputs that hold the level.
        self._level_indices = np.flatnonzero(stack_context(level, np.zeros(1, np.intp)))
        self._pairs = np.concatenate(
            [speaker.pairs + start for speaker, start in zip(speakers, starts, strict=False)]
        )
        self._speaker_indices = np.repeat(
            np.arange(len(speakers)), [len(speaker.pairs) for speaker in speakers]
        )
        phone_gmm = fit_gmm(np.concatenate([speaker.contexts for speaker in speakers]), _PHONE_COUNT, rng)
        self._phones = np.concatenate(
            [phone_gmm.compute_log_joint(speaker.contexts).argmax(axis=1) for speaker in speakers]
        )
        # Oversample speakers with few pairs, so that those with more speech do not dominate.
        counts = np.bincount(self._speaker_indices)[self._speaker_indices]
        oversampled = np.repeat(np.arange(len(counts)), np.rint(np.sqrt(counts.max() / counts)).astype(int))
        self._pairs_by_phone = [
            oversampled[self._phones[oversampled] == phone] for phone in range(_PHONE_COUNT)
        ]

    def sample_batch(self, rng: np.random.Generator) -> tuple[Array, NDArray[np.bool_]]:
        """Return the inputs of all first frames and then all second frames, and a mask of false negatives."""
        phones = rng.choice(self._phones, _PHONES_PER_BATCH)
        # Speakers are sorted by pitch, so that a batch's negatives mostly have a similar pitch.
        positions = np.abs(
            rng.random() + rng.normal(0, _PITCH_DEVIATION, (_PHONES_PER_BATCH, _PAIRS_PER_PHONE))
        )
        positions = 1 - np.abs(1 - positions)
        pools = [self._pairs_by_phone[phone] for phone in phones]
        chosen = np.concatenate(
            [pool[(row * (len(pool) - 1)).astype(int)] for pool, row in zip(pools, positions, strict=True)]
        )
        first, second = rng.permuted(self._pairs[chosen], axis=1).T
        neighbor = np.clip(first + rng.integers(-1, 2, len(first)), 0, self._rows.shape[1] - 1)
        indices = np.concatenate(
            [first, np.where(rng.random(len(first)) < _SAME_FRAME_FRACTION, neighbor, second)]
        )
        indices += self._rows.shape[1] * rng.integers(len(self._rows), size=len(indices))
        classes = self._speaker_indices[chosen] * _PHONE_COUNT + self._phones[chosen]
        is_false_negative = (classes[:, None] == classes) & ~np.eye(len(classes), dtype=bool)
        inputs = stack_context(self._rows.reshape(-1, self._rows.shape[2]), indices).astype(np.float32)
        inputs[:, self._level_indices] += rng.normal(0, _LEVEL_DEVIATION, (len(indices), 1))
        return inputs, is_false_negative

    def sample_segments(self, count: int, rng: np.random.Generator) -> Iterator[list[Array]]:
        """Yield `count` segments of paired frames, each as a list with the inputs of every copy."""
        paired = np.unique(self._pairs)
        for start in rng.integers(len(paired) - _SEGMENT_FRAMES, size=count):
            yield [
                stack_context(rows, paired[start : start + _SEGMENT_FRAMES]).astype(np.float32)
                for rows in self._rows
            ]
