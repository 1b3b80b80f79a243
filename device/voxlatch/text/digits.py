"""The text check for an answer: whether it is the prompted digits, with none wrong, missing or extra."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from voxlatch.features.vad import DB, Speech, dilate_mask
from voxlatch.numeric.arithmetic import Array
from voxlatch.text.dtw import GAP, DtwAligner, build_state_chain
from voxlatch.text.frame_encoder import compute_depth_below_peak
from voxlatch.text.templates import TemplateScorer, WordTemplates

Edit = Literal["missing", "other", "extra"]
EDITS: tuple[Edit, ...] = ("missing", "extra", "other")  # in increasing order of cost

EDGE_FRAMES = 3  # around the words, which belong to them

# A gap's similarity to a frame is a constant plus a fraction of the best state's. Noise is a little like some
# state at every moment, but not like one digit's states in turn (a garbage model; Boite et al., 1993).
_GAP_SIMILARITY, _GAP_FRACTION = 0.04, 0.5
_SKIP_COST = 0.1
_MAX_MOVED_FRACTION = 0.1  # of the aligned frames, which vary a little with the length of the speech

# In frames of 16 ms after the last digit: enough to detect an extra digit.
_MIN_WAIT_FRAMES = 20
_WAIT_BEYOND_PAUSE_FRAMES = 8
_MAX_WAIT_FRAMES = 56  # enough for a further digit to be complete
_CLOSURE_FRAMES = 8  # a word may fall silent for this long, before a stop consonant
_ONSET_DB, _MAX_ONSET_DEPTH_DB = 10, 40  # an onset is this far above the pause, and within this of the peak


class DigitCheck(msgspec.Struct, frozen=True):
    """The minimum margin of the prompt over each kind of edit."""

    min_quiet_quality: float = msgspec.field(name="min_quiet_clarity")  # an answer with less is noisy
    quiet_margins: dict[Edit, float]  # few wrong answers reach these
    noisy_margins: dict[Edit, float]
    plausible_margins: dict[Edit, float]  # nearly all correct answers reach these

    def is_correct(self, alignment: "DigitAlignment") -> bool:
        is_quiet = alignment.quality >= self.min_quiet_quality
        return alignment.has_margins(self.quiet_margins if is_quiet else self.noisy_margins)

    def is_plausible(self, alignment: "DigitAlignment") -> bool:
        return alignment.has_margins(self.plausible_margins)


def iterate_edits(digits: Sequence[int], edit: Edit) -> Iterator[tuple[int, ...]]:
    """Yield the strings that are one such edit away from `digits`."""
    insertions = [()] if edit == "missing" else [(digit,) for digit in range(10)]
    removed_count = edit != "extra"
    for index in range(len(digits) + 1 - removed_count):
        strings = ((*digits[:index], *inserted, *digits[index + removed_count :]) for inserted in insertions)
        yield from (string for string in strings if string != tuple(digits))


class DigitAlignment:
    """An answer, aligned with one speaker's templates of the prompted digits."""

    def __init__(
        self, speech: Speech, digits: Sequence[int], templates: WordTemplates, scorer: TemplateScorer
    ) -> None:
        arithmetic, encoded = scorer.arithmetic, scorer.encode(speech)
        self._speech, self._digits, self._arithmetic = speech, digits, arithmetic
        states, self._spans = scorer.unpack_states(templates.words)
        self._similarities = similarities = scorer.compute_centered_similarities(speech, [states])
        constant, fraction, skip_cost = arithmetic.from_float([_GAP_SIMILARITY, _GAP_FRACTION, _SKIP_COST])
        gains = similarities - constant - arithmetic.mul(similarities.max(axis=1, keepdims=True), fraction)
        self._aligner = DtwAligner(arithmetic.mul(gains, encoded.weights[:, None]), skip_cost, arithmetic)
        quality = arithmetic.div(arithmetic.dot(encoded.weights, encoded.quality), encoded.weights.sum())
        self.quality = float(arithmetic.to_float(quality))
        self._margins: dict[Edit, float] = {}
        self._phonetic_words, self._scorer = templates.phonetic, scorer

    def get_margin(self, edit: Edit) -> float:
        """Return how far the answer is from having that edit."""
        if edit not in self._margins:
            self._margins[edit] = (
                -self._compute_extra_coverage() if edit == "extra" else self._compute_score_margin(edit)
            )
        return self._margins[edit]

    def has_margins(self, margins: dict[Edit, float]) -> bool:
        return all(self.get_margin(edit) > margins[edit] for edit in EDITS)

    @cached_property
    def aligned_speech(self) -> Speech:
        """The digits alone, so that a recording played before or after them does not affect the score."""
        return self._speech.apply_mask(dilate_mask(self._is_aligned, EDGE_FRAMES))

    @cached_property
    def aligned_indices(self) -> NDArray[np.intp]:
        return np.flatnonzero(self._is_aligned)

    def has_same_frames(self, earlier_indices: NDArray[np.intp]) -> bool:
        """Return whether an alignment of the start of this speech found the digits in the same frames."""
        indices = self.aligned_indices
        return len(np.setxor1d(indices, earlier_indices, True)) <= _MAX_MOVED_FRACTION * len(indices)

    def count_frames_to_wait(self) -> int:
        """Return how many more frames must follow a correct answer to rule out an extra digit."""
        indices = self.aligned_indices
        depths = compute_depth_below_peak(self._speech.frames.loudness)
        trailing, max_pause = depths[indices[-1] + 1 :], int(np.diff(indices).max()) - 1
        onset, max_depth = self._arithmetic.from_float([_ONSET_DB * DB, _MAX_ONSET_DEPTH_DB * DB])
        # Someone who leaves long pauses would leave one before a fifth digit too.
        remaining = max(_MIN_WAIT_FRAMES, max_pause + _WAIT_BEYOND_PAUSE_FRAMES) - len(trailing)
        if depths[-_CLOSURE_FRAMES:].min() < min(trailing.max(initial=0) - onset, max_depth):
            return max(remaining, min(_MAX_WAIT_FRAMES + max_pause - len(trailing), 1))
        return remaining

    def _compute_score_margin(self, edit: Edit) -> float:
        """Return how much better the prompt fits than any string with that edit, per state of a digit."""
        strings = self._digits, *iterate_edits(self._digits, edit)
        scores = self._arithmetic.to_float(
            self._aligner.compute_scores([self._build_chain(string) for string in strings])
        )
        lengths = np.array([len(self._spans[digit]) for digit in self._digits])
        return float(((scores[0] - scores[1:]) / (lengths if edit == "missing" else lengths.mean())).min())

    def _compute_extra_coverage(self) -> float:
        """Return how well some digit's states are all matched outside the prompt, relative to inside it.

        An "um" or a bark can match the middle of a digit well, but not every state of it.
        """
        # The alignment does without the phonetic encoder, with which a digit could absorb its repetition.
        similarities = self._similarities
        if words := self._phonetic_words:
            similarities = similarities + self._scorer.compute_phonetic_similarities(self._speech, words)

        def compute_coverages(frames: NDArray[np.intp]) -> Array:
            best = similarities[frames].max(axis=0)
            return self._arithmetic.to_float(
                np.array([self._arithmetic.mean(best[span]) for span in self._spans])
            )

        is_aligned = self._is_aligned
        if not is_aligned.any():
            return 1
        runs = np.split(np.arange(len(is_aligned)), 1 + np.flatnonzero(np.diff(is_aligned)))
        outside = max((compute_coverages(run).max() for run in runs if not is_aligned[run[0]]), default=0)
        return float(outside / max(compute_coverages(self.aligned_indices)[list(self._digits)].mean(), 0.01))

    @cached_property
    def _is_aligned(self) -> NDArray[np.bool_]:
        return np.asarray(self._aligner.find_best_paths([self._build_chain(self._digits)])[0] != GAP)

    def _build_chain(self, digits: Sequence[int]) -> NDArray[np.intp]:
        return build_state_chain([self._spans[digit] for digit in digits])
