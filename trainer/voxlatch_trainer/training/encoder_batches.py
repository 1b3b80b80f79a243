"""Training batches for the two neural encoders: random crops of the training speakers, with their labels."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from voxlatch.features.framing import FRAME_SAMPLES
from voxlatch_trainer.training.batch_augmenter import CROP_SAMPLES, SOURCE_SAMPLES, BatchAugmenter

TARGET_HOP_SAMPLES = 320  # of the phonetic encoder's teacher

_DURATION_EXPONENT = 0.7  # a speaker is drawn in proportion to this power of their duration
_MAX_PAUSE_FRACTION = 0.2  # of a crop, for each of its three pauses


class BatchSampler:
    """For the speaker encoder. Each speed counts as another speaker.

    `speech` holds the speakers one after another, each with the number of samples in `lengths`.
    """

    def __init__(self, speech: NDArray[np.int16], lengths: Sequence[int], augmenter: BatchAugmenter) -> None:
        self._speech, self._lengths, self._augmenter = speech, np.array(lengths), augmenter
        self._starts = np.cumsum(self._lengths) - self._lengths
        self._probabilities = self._lengths**_DURATION_EXPONENT / np.sum(self._lengths**_DURATION_EXPONENT)
        self.class_count = len(lengths) * len(SOURCE_SAMPLES)

    def sample_batch(self, batch_size: int, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        """Return features (batch, frames, MEL_COUNT) and class labels (batch,)."""
        speakers = rng.choice(
            len(self._lengths), (len(SOURCE_SAMPLES), batch_size // 3), p=self._probabilities
        )
        crops = [
            [self._sample_crop(speaker, length, rng) for speaker in row.tolist()]
            for row, length in zip(speakers, SOURCE_SAMPLES, strict=True)
        ]
        labels = speakers * len(SOURCE_SAMPLES) + np.arange(len(SOURCE_SAMPLES))[:, None]
        features = self._augmenter.compute_features(crops, rng)
        return features, torch.from_numpy(labels.ravel()).to(features.device)

    def _sample_crop(self, speaker: int, length: int, rng: np.random.Generator) -> NDArray[np.int16]:
        """Join two excerpts of one speaker."""
        samples = self._speech[self._starts[speaker] :][: self._lengths[speaker]]
        split = min(int(rng.integers(length * 3 // 2)), length)
        offsets = rng.integers(len(samples), size=2)
        excerpts = (
            np.arange(size) + offset for size, offset in zip((split, length - split), offsets, strict=True)
        )
        return np.asarray(samples.take(np.concatenate(list(excerpts)), mode="wrap"))


class PhoneticBatchSampler:
    """For the phonetic encoder. `targets` has one row for each TARGET_HOP_SAMPLES of `speech`."""

    def __init__(
        self, speech: NDArray[np.int16], targets: NDArray[np.float16], augmenter: BatchAugmenter
    ) -> None:
        self._frames, self._targets, self._augmenter = speech.reshape(len(targets), -1), targets, augmenter

    def sample_batch(self, batch_size: int, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        """Return features (batch, frames, MEL_COUNT) and targets (batch, frames, dimensions)."""
        rows = [[self._sample_crop(length, rng) for _ in range(batch_size // 3)] for length in SOURCE_SAMPLES]
        features = self._augmenter.compute_features([[crop for crop, _ in row] for row in rows], rng)
        targets = np.array([target[: features.shape[1]] for row in rows for _, target in row], np.float32)
        return features, torch.from_numpy(targets).to(features.device)

    def _sample_crop(
        self, length: int, rng: np.random.Generator
    ) -> tuple[NDArray[np.int16], NDArray[np.float16]]:
        """Return `length` samples of speech with pauses around and within it, and each frame's target."""
        frame_count = length // TARGET_HOP_SAMPLES + 2
        first, middle, last = rng.integers(round(_MAX_PAUSE_FRACTION * frame_count), size=3)
        is_speech = np.zeros(frame_count, bool)
        is_speech[first : frame_count - last] = True
        is_speech[rng.integers(frame_count) :][:middle] = False
        indices = rng.integers(len(self._targets) - frame_count) + is_speech.cumsum()
        centers = np.arange(FRAME_SAMPLES // 2, CROP_SAMPLES, FRAME_SAMPLES // 2) * length / CROP_SAMPLES
        targets = self._targets[indices] * is_speech[:, None]
        samples = self._frames[indices] * is_speech[:, None]
        return samples.ravel()[:length], targets[np.rint(centers / TARGET_HOP_SAMPLES).astype(int)]
