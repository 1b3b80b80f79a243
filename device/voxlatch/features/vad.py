"""Voice activity detection (VAD): where a stream pauses, and which frames of a segment hold speech."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxlatch.audio.samples import Samples
from voxlatch.features.framing import BLOCK_SAMPLES, FrameAnalyzer, Frames
from voxlatch.numeric.arithmetic import Arithmetic, Array

DB = np.log(10) / 10  # one decibel of loudness
VOICING_THRESHOLD = 0.3
MIN_LOUDNESS = -9.0  # the loudness of a voice at about -75 dBFS

_DYNAMIC_RANGE_DB = 35
_MIN_SNR_DB = 2
_MAX_VOWEL_DISTANCE_S = 0.25  # consonants lie this close to a vowel
_FLOOR_BLOCKS = 12  # a steady sound of this length becomes the noise floor
_BATCH_SAMPLES = 12 * BLOCK_SAMPLES
_MIN_VOICED_FRACTION = 3 / 8
_ECHO_MARGIN_DB = 15  # speech this far below the peak does not end a pause
_PEAK_DECAY_DB = 1.5  # per block, so that one loud transient does not mask the next speaker
_INITIAL_PAUSE_BLOCKS = 1 << 30


@dataclass(frozen=True, slots=True)
class Block:
    """128 ms of a stream."""

    frames: Frames
    pause_blocks: int  # consecutive blocks without speech, including this one


class Vad:
    """Tracks the pauses of a stream. Results do not depend on chunk sizes."""

    def __init__(self, analyzer: FrameAnalyzer) -> None:
        self._analyzer, arithmetic = analyzer, analyzer.arithmetic
        # Pre-filling the lookahead lets a sound card's block be analyzed as it arrives, not one block later.
        self._pending = np.zeros(analyzer.lookahead_samples, np.float32)
        min_loudness, self._echo_margin, self._peak_decay = arithmetic.from_float(
            [MIN_LOUDNESS, _ECHO_MARGIN_DB * DB, _PEAK_DECAY_DB * DB]
        ).tolist()
        self._block_minima, self._peak = [min_loudness] * _FLOOR_BLOCKS, min_loudness
        self.pause_blocks = _INITIAL_PAUSE_BLOCKS

    def feed(self, samples: Samples) -> Iterator[Block]:
        """Yield the blocks that `samples` completes. Exhaust the iterator before the next call."""
        self._pending = np.concatenate([self._pending, samples], dtype=np.float32)
        arithmetic = self._analyzer.arithmetic
        lookahead = self._analyzer.lookahead_samples
        block_frames = self._analyzer.block_frames
        while len(self._pending) >= BLOCK_SAMPLES + lookahead:
            frames = self._analyzer.analyze_blocks(self._pending[: _BATCH_SAMPLES + lookahead])
            self._pending = self._pending[frames.samples.size :]
            ranked = np.sort(frames.loudness.reshape(-1, block_frames))
            minima = self._block_minima + ranked[:, 0].tolist()
            self._block_minima = minima[-_FLOOR_BLOCKS:]
            floors = [min(minima[index + 1 : index + 1 + _FLOOR_BLOCKS]) for index in range(len(ranked))]
            voiced_counts = (
                find_voiced_frames(frames, np.repeat(floors, block_frames), arithmetic)
                .reshape(-1, block_frames)
                .sum(axis=1)
            )
            for index, (voiced_count, level) in enumerate(
                zip(voiced_counts.tolist(), ranked[:, -3].tolist(), strict=True)
            ):
                is_speech = (
                    voiced_count >= _MIN_VOICED_FRACTION * block_frames
                    and level > self._peak - self._echo_margin
                )
                self._peak = (
                    max(self._peak - self._peak_decay, level) if is_speech else self._peak - self._peak_decay
                )
                self.pause_blocks = 0 if is_speech else self.pause_blocks + 1
                yield Block(frames[index * block_frames : (index + 1) * block_frames], self.pause_blocks)

    def iterate_blocks(self, chunks: Iterable[Samples]) -> Iterator[Block]:
        """Return an iterator over the whole blocks of a stream that arrives in `chunks`."""
        return (block for samples in chunks for block in self.feed(samples))


@dataclass(frozen=True, eq=False)
class Speech:
    """A few seconds of frames, with a mask of those that hold speech."""

    frames: Frames
    speech_mask: NDArray[np.bool_]  # (frames,)
    noise: Array  # (bins,): the mean power of the quietest frames

    @property
    def duration_s(self) -> float:
        return int(np.count_nonzero(self.speech_mask)) * self.frames.hop_s

    def apply_mask(self, mask: NDArray[np.bool_]) -> "Speech":
        return Speech(self.frames, self.speech_mask & mask, self.noise)

    def to_float(self, arithmetic: Arithmetic) -> "Speech":
        frames, to_float = self.frames, arithmetic.to_float
        converted = Frames(
            frames.samples,
            to_float(frames.power),
            to_float(frames.loudness),
            frames.pitch,
            to_float(frames.voicing),
        )
        return Speech(converted, self.speech_mask, to_float(self.noise))


def find_voiced_frames(frames: Frames, floor: Array, arithmetic: Arithmetic) -> NDArray[np.bool_]:
    """Return a mask (frames,) of the frames that are periodic and louder than the noise `floor`."""
    min_voicing, min_loudness, margin = arithmetic.from_float(
        [VOICING_THRESHOLD, MIN_LOUDNESS, 2 * _MIN_SNR_DB * DB]
    )
    return np.asarray(
        (frames.voicing > min_voicing) & (frames.loudness > np.maximum(floor + margin, min_loudness))
    )


def dilate_mask(mask: NDArray[np.bool_], radius: int) -> NDArray[np.bool_]:
    """Return `mask` extended by `radius` frames in both directions."""
    return np.convolve(mask, np.ones(2 * radius + 1, bool))[radius:-radius]


def find_speech(frames: Frames, arithmetic: Arithmetic) -> Speech:
    """Return `frames`, which must not be empty, with their speech mask and noise spectrum."""
    ranked = np.sort(frames.loudness)
    floor, peak = ranked[len(frames) // 10], ranked[-1 - len(frames) // 32]
    dynamic_range, margin = arithmetic.from_float([_DYNAMIC_RANGE_DB * DB, _MIN_SNR_DB * DB])
    is_audible = frames.loudness > max(peak - dynamic_range, floor + margin)
    near_voiced = dilate_mask(
        find_voiced_frames(frames, floor, arithmetic) & is_audible,
        round(_MAX_VOWEL_DISTANCE_S / frames.hop_s),
    )
    return Speech(frames, is_audible & near_voiced, arithmetic.mean(frames.power[frames.loudness <= floor]))


def find_speech_in_blocks(blocks: Iterable[Block], arithmetic: Arithmetic) -> Speech:
    """Apply `find_speech` to the frames of `blocks`, which must not be empty."""
    return find_speech(Frames.concatenate([block.frames for block in blocks]), arithmetic)


def iterate_speech_chunks(
    blocks: Iterable[Block], arithmetic: Arithmetic, chunk_blocks: int = 62
) -> Iterator[Speech]:
    """Yield chunks of `chunk_blocks` blocks, in bounded memory. A short remainder joins the last chunk."""
    pending: list[Block] = []
    for block in blocks:
        pending.append(block)
        if len(pending) == chunk_blocks * 3 // 2:
            yield find_speech_in_blocks(pending[:chunk_blocks], arithmetic)
            del pending[:chunk_blocks]
    if pending:
        yield find_speech_in_blocks(pending, arithmetic)
