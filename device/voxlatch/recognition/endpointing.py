"""Finding attempts in a stream, and the decision points at which they are scored.

The thresholds account for every decision point, so calibration runs this code too. All lengths here are in
blocks of 128 ms.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from voxlatch.features.vad import Block, Speech, find_speech_in_blocks
from voxlatch.models.speech_detector import SpeechDetector
from voxlatch.numeric.arithmetic import Arithmetic

MIN_SPEECH_S = 0.4
MAX_ATTEMPT_BLOCKS = 62
END_PAUSE_BLOCKS = 8  # a pause this long ends an attempt

_DECISION_AGES = (10, 22, 34, 46)  # since the attempt began
_MIN_DECISION_GAP_BLOCKS = 4  # an age above is skipped this soon after another decision point
_SHORT_PAUSE_BLOCKS = 2  # a pause this long is a decision point, and another speaker may follow it
_TURN_COUNT = 2  # how many of the latest such pauses are tried as the start of a window
# An embedding loses little on 3 s at a time, and much on 1.5 s.
_MIN_SEGMENT_BLOCKS = 20  # while the speech goes on
_MIN_SEGMENT_S = 1  # of speech at a pause, or half of all speech so far

_ANSWER_LEAD_IN_BLOCKS = 4
_MIN_ANSWER_BLOCKS, _MAX_ANSWER_BLOCKS = 5, 94
_FIRST_ANSWER_DECISION_AGE, _ANSWER_DECISION_INTERVAL_BLOCKS = 24, 8  # while a voice or noise goes on
_ANSWER_END_PAUSE_BLOCKS = 20  # ends an answer that is not correct yet


@dataclass(frozen=True)
class Window:
    """An attempt so far, or its latest turns."""

    speech: Speech
    # Each is the same object at every decision point, so that the models run once on it.
    segments: tuple[Speech, ...] = ()


@dataclass(frozen=True)
class DecisionPoint:
    windows: tuple[Window, ...]  # the whole attempt first; none if there is no new speech
    is_last: bool
    is_speech: bool = True
    is_pause: bool = True
    has_new_segment: bool = False


class SpeechEndpointer:
    """Finds the attempts in a stream of free speech or phrases."""

    def __init__(self, speech_detector: SpeechDetector, arithmetic: Arithmetic) -> None:
        self._speech_detector, self._arithmetic = speech_detector, arithmetic
        self._lead_in: deque[Block] = deque(maxlen=_SHORT_PAUSE_BLOCKS)
        self.restart()

    def restart(self) -> None:
        """Discard the attempt. The next block of speech begins another."""
        self._blocks: list[Block] = []
        self._turn_starts: list[int] = []
        self._age = self._decision_age = 0
        self._is_speech = False
        self._segments: list[tuple[float, Speech]] = []  # each with the index of its middle frame
        self._segmented_block_count = 0
        self._lead_in.clear()

    def process_block(self, block: Block) -> DecisionPoint | None:
        if not self._blocks and block.pause_blocks:
            self._lead_in.append(block)
            return None
        if not self._blocks:
            self._blocks += self._lead_in
        elif not block.pause_blocks and self._blocks[-1].pause_blocks >= _SHORT_PAUSE_BLOCKS:
            self._turn_starts.append(len(self._blocks) - _SHORT_PAUSE_BLOCKS)
        self._blocks.append(block)
        self._age += 1
        if block.pause_blocks >= END_PAUSE_BLOCKS or self._age == MAX_ATTEMPT_BLOCKS:
            return self.finish()
        if block.pause_blocks == _SHORT_PAUSE_BLOCKS:
            return self._build_point(is_last=False)
        if self._age in _DECISION_AGES and self._age >= self._decision_age + _MIN_DECISION_GAP_BLOCKS:
            point = self._build_point(is_last=False)
            return point if point.is_speech else self._end_attempt(point)
        return None

    def finish(self) -> DecisionPoint | None:
        """End the attempt, if there is one."""
        return self._end_attempt(self._build_point(is_last=True)) if self._blocks else None

    def _end_attempt(self, point: DecisionPoint) -> DecisionPoint:
        lead_in = self._blocks[-_SHORT_PAUSE_BLOCKS:]
        self.restart()
        self._lead_in += lead_in
        return DecisionPoint(point.windows, True, point.is_speech, True, point.has_new_segment)

    def _build_point(self, *, is_last: bool) -> DecisionPoint:
        pause = self._blocks[-1].pause_blocks
        if self._age - pause <= self._decision_age:
            return DecisionPoint((), is_last, self._is_speech)
        self._decision_age = self._age
        blocks = self._blocks[: len(self._blocks) - max(pause - _SHORT_PAUSE_BLOCKS, 0)]
        is_pause = is_last or pause >= _SHORT_PAUSE_BLOCKS
        starts = self._turn_starts[-_TURN_COUNT:] if is_pause else []
        whole, *turns = (find_speech_in_blocks(blocks[start:], self._arithmetic) for start in (0, *starts))
        self._is_speech = self._is_speech or self._speech_detector.is_speech(whole)
        has_new_segment = self._is_speech and self._cut_segment(whole, len(blocks), is_pause)
        windows = tuple(
            Window(speech, self._get_segments_from(len(whole.frames) - len(speech.frames)))
            for speech in (whole, *turns)
            if speech.duration_s >= MIN_SPEECH_S
        )
        return DecisionPoint(windows, is_last, self._is_speech, is_pause, has_new_segment)

    def _cut_segment(self, whole: Speech, block_count: int, is_pause: bool) -> bool:
        """Make a segment of the speech since the last one, and return True, if there is enough of it."""
        start = self._segmented_block_count * len(self._blocks[0].frames)
        segment = Speech(whole.frames[start:], whole.speech_mask[start:], whole.noise)
        if segment.duration_s < np.clip(whole.duration_s / 2, MIN_SPEECH_S, _MIN_SEGMENT_S):
            return False
        if not is_pause and block_count - self._segmented_block_count < _MIN_SEGMENT_BLOCKS:
            return False
        self._segments.append((start + float(np.flatnonzero(segment.speech_mask).mean()), segment))
        self._segmented_block_count = block_count
        return True

    def _get_segments_from(self, frame_index: int) -> tuple[Speech, ...]:
        return tuple(segment for middle, segment in self._segments if middle >= frame_index)


class AnswerEndpointer:
    """Finds the decision points in the answer to one prompt: each possible end of a word."""

    def __init__(self, arithmetic: Arithmetic) -> None:
        self._arithmetic = arithmetic
        self._blocks: list[Block] = []
        self._age = 0  # since the first block of speech
        self._next_decision_age = _FIRST_ANSWER_DECISION_AGE

    def process_block(self, block: Block) -> DecisionPoint | None:
        if not self._age:
            del self._blocks[:-_ANSWER_LEAD_IN_BLOCKS]
        self._blocks.append(block)
        self._age += bool(self._age or not block.pause_blocks)
        has_ended = block.pause_blocks >= _ANSWER_END_PAUSE_BLOCKS
        if has_ended and self._age - block.pause_blocks < _MIN_ANSWER_BLOCKS:  # a transient, such as a cough
            self._age, self._next_decision_age = 0, _FIRST_ANSWER_DECISION_AGE
        if self._age < _MIN_ANSWER_BLOCKS:
            return None
        is_last = has_ended or self._age >= _MAX_ANSWER_BLOCKS
        if not (is_last or block.pause_blocks == 1 or self._age >= self._next_decision_age):
            return None
        self.schedule_decision(_ANSWER_DECISION_INTERVAL_BLOCKS)
        return self._build_point(is_last=is_last)

    def schedule_decision(self, delay_blocks: int) -> None:
        self._next_decision_age = self._age + delay_blocks

    def finish(self) -> DecisionPoint:
        return self._build_point(is_last=True) if self._age >= _MIN_ANSWER_BLOCKS else DecisionPoint((), True)

    def _build_point(self, *, is_last: bool) -> DecisionPoint:
        silence = max(self._blocks[-1].pause_blocks - END_PAUSE_BLOCKS, 0) if is_last else 0
        speech = find_speech_in_blocks(self._blocks[: len(self._blocks) - silence], self._arithmetic)
        return DecisionPoint((Window(speech),) if speech.duration_s >= MIN_SPEECH_S else (), is_last)
