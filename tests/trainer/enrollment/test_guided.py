"""Which utterances of a guided enrollment must be recorded again."""

import pytest

from tests.harnesses.speech import PHRASE_SPEAKERS, PhraseSpeaker
from voxlatch_trainer.enrollment.guided import UtteranceError, build_clips

DIGITS = "0123456789"


@pytest.fixture
def speaker(corpus):
    return PhraseSpeaker(corpus, PHRASE_SPEAKERS[0])


@pytest.mark.parametrize(
    ("rounds", "expected_numbers"),
    [
        ([DIGITS, "0123756789", DIGITS], [2]),
        (["01234567895", DIGITS, DIGITS], [1]),
        ([DIGITS, "012345678", DIGITS], [2]),
        (["123456789", DIGITS, DIGITS], [1, 2, 3]),
    ],
)
def test_only_the_round_with_a_counting_error_is_repeated(speaker, recognizer, rounds, expected_numbers):
    utterances = {index + 1: speaker.speak_count(index, digits) for index, digits in enumerate(rounds)}
    with pytest.raises(UtteranceError) as raised:
        build_clips("digits", utterances, recognizer)
    assert raised.value.numbers == expected_numbers


def test_only_the_utterance_with_other_words_is_repeated(speaker, recognizer):
    utterances = {index + 1: speaker.speak_phrase(12 if index == 2 else None, index) for index in range(4)}
    with pytest.raises(UtteranceError) as raised:
        build_clips("phrase", utterances, recognizer)
    assert raised.value.numbers == [3]
