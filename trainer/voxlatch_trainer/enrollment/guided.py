"""Checks an enrollment that arrives one utterance at a time, so that only a bad one is recorded again.

A phrase or the digits may instead arrive as one voice memo, which has the number `MEMO_NUMBER`.
"""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from rich.console import Console

from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.errors import VoxlatchError
from voxlatch.recognition.recognizer import Recognizer
from voxlatch_trainer.admin.remote import RemoteDoor, open_door_microphone
from voxlatch_trainer.enrollment.digit_sequence import CountError, split_digit_sequence
from voxlatch_trainer.enrollment.interactive import (
    COUNT_GAP_BLOCKS,
    PHRASE_GAP_BLOCKS,
    PHRASE_UTTERANCE_COUNT,
    InteractiveRecorder,
)
from voxlatch_trainer.enrollment.phrase import (
    build_phrase_clip,
    find_outlier_utterance,
    split_phrase_recording,
    validate_phrase_utterances,
)
from voxlatch_trainer.enrollment.quality import MIN_UTTERANCES, Clip
from voxlatch_trainer.enrollment.segmentation import segment_words

FixedText = Literal["phrase", "digits"]
Utterances = Mapping[int, Samples]
"""The recordings of one text by number. An utterance of the digits is one count from 0 to 9."""

UTTERANCE_COUNTS: dict[FixedText, int] = {"phrase": PHRASE_UTTERANCE_COUNT, "digits": MIN_UTTERANCES}
MEMO_NUMBER = 0
MAX_UTTERANCE_S, MAX_MEMO_S = 40, 120
_MAX_WORDS_PER_COUNT = 11  # `split_digit_sequence` can drop a tap or a breath


class UtteranceError(VoxlatchError):
    """The utterances `numbers` must be recorded again."""

    def __init__(self, message: str, numbers: list[int]) -> None:
        super().__init__(message)
        self.numbers = numbers


def is_complete(text: FixedText, numbers: set[int]) -> bool:
    return MEMO_NUMBER in numbers or len(numbers) == UTTERANCE_COUNTS[text]


def check_utterance(text: FixedText, number: int, samples: Samples, recognizer: Recognizer) -> None:
    """Raise if `samples` cannot be the utterance `number` of `text`, whatever the others are."""
    if not np.any(np.abs(samples) > 1e-3):
        raise VoxlatchError("the recording is silent; check that the microphone is not muted")
    if number == MEMO_NUMBER:
        build_clips(text, {number: samples}, recognizer)
    elif text == "phrase":
        build_phrase_clip("the recording", samples, recognizer)
    elif (
        not 10 <= (word_count := len(segment_words(samples, recognizer.analyzer, 10))) <= _MAX_WORDS_PER_COUNT
    ):
        raise VoxlatchError(
            f"the recording has {word_count} words, not 10; "
            "count from 0 to 9 once, with a short pause after each digit"
        )


def build_clips(text: FixedText, utterances: Utterances, recognizer: Recognizer) -> list[Clip]:
    """Return the clips of the complete `utterances`, or raise an `UtteranceError` if they disagree."""
    numbers = sorted(utterances)
    if not is_complete(text, set(numbers)):
        raise VoxlatchError(f"the recording of the {text} is incomplete")
    recordings = [utterances[number] for number in numbers]
    try:
        if text == "digits":
            return split_digit_sequence("the count", np.concatenate(recordings), recognizer)
        if MEMO_NUMBER in utterances:
            named_recordings = split_phrase_recording("the memo", utterances[MEMO_NUMBER], recognizer)
        else:
            named_recordings = [(f"recording {number}", utterances[number]) for number in numbers]
        return validate_phrase_utterances(named_recordings, recognizer)
    except VoxlatchError as error:
        if MEMO_NUMBER in utterances:
            raise
        if isinstance(error, CountError):
            raise _locate_count_error(error, utterances) from None
        outlier_index = find_outlier_utterance(recordings, recognizer) if text == "phrase" else None
        raise UtteranceError(
            error.problem, numbers if outlier_index is None else [numbers[outlier_index]]
        ) from None


def _locate_count_error(error: CountError, utterances: Utterances) -> UtteranceError:
    """Return which of `utterances` to repeat, given the `error` in their concatenation."""
    numbers = sorted(utterances)
    ends_s = np.cumsum([len(utterances[number]) for number in numbers]) / RATE_HZ
    problems, faulty_numbers = [], set()
    for fault in error.faults:
        if fault.time_s is None:
            return UtteranceError(f"{fault.description}; count from 0 to 9 again", numbers)
        faulty_numbers.add(number := numbers[int(np.searchsorted(ends_s[:-1], fault.time_s))])
        problems.append(f"in round {number}, {fault.description}")
    advice = "repeat that round" if len(faulty_numbers) == 1 else "repeat those rounds"
    return UtteranceError(f"{', and '.join(problems)}; {advice}", sorted(faulty_numbers))


def record_at_door(remote: RemoteDoor, text: FixedText) -> Samples:
    """Return the next utterance of `text` that the microphone of `remote` picks up."""
    with open_door_microphone(remote, MAX_UTTERANCE_S) as blocks:
        recorder = InteractiveRecorder(blocks, Console(quiet=True))
        return recorder.record_utterance(PHRASE_GAP_BLOCKS if text == "phrase" else COUNT_GAP_BLOCKS)
