"""Enrollment, the challenge and adaptation through the public API, on synthetic voices and no corpus."""

from datetime import UTC, datetime

import numpy as np
import pytest

from tests.harnesses.trainer import run_voxlatch
from voxlatch import Roster, read_audio
from voxlatch.audio.prompts import BUNDLED_DIRECTORY
from voxlatch_trainer.demo.story import CLIPS

VOICES = CLIPS / "voices"
ADA, BO, IMPOSTOR = VOICES / "awb", VOICES / "kal16", VOICES / "rms"
PROMPT = "4071"
DAY = datetime(2027, 3, 1, 9, tzinfo=UTC)


@pytest.fixture(scope="module")
def roster_directory(tmp_path_factory):
    """Ada has free speech, a phrase and the digits. Bo has only free speech."""
    directory = tmp_path_factory.mktemp("demo-voices") / "roster"
    options = "--phrase", ADA / "phrase.opus", "--digits", ADA / "digits"
    run_voxlatch("enroll", "Ada", ADA / "enrolment.opus", *options, "--roster", directory)
    run_voxlatch("enroll", "Bo", BO / "enrolment.opus", "--roster", directory)
    return directory


@pytest.fixture(scope="module")
def demo_roster(roster_directory):
    return Roster.open(roster_directory)


@pytest.fixture
def visit(demo_roster):
    """A visit in which Ada's phrase has been said."""
    visit = demo_roster.visit()
    verdict = visit.greet(ADA / "says-phrase.opus")
    assert (verdict.reason, verdict.resembles) == ("prompt", "Ada")
    return visit


def speak_digits(digits, directory=ADA / "answers"):
    return np.concatenate([read_audio(directory / f"{digit}.opus") for digit in digits])


@pytest.mark.parametrize(("clip", "reason"), [("greeting.opus", "voice"), ("says-phrase.opus", "phrase")])
def test_enrolled_speaker_is_identified_on_new_audio(demo_roster, clip, reason):
    verdict = demo_roster.identify(ADA / clip)
    assert demo_roster.names == ["Ada", "Bo"]
    assert (verdict.speaker, verdict.reason) == ("Ada", reason)


def test_impostor_is_rejected(demo_roster):
    verdict = demo_roster.identify(IMPOSTOR / "greeting.opus")
    assert (verdict.accepted, verdict.reason) == (False, "stranger")


def test_correct_answer_is_accepted(visit):
    verdict = visit.answer(speak_digits(PROMPT), PROMPT)
    assert (verdict.speaker, verdict.reason) == ("Ada", "challenge")


@pytest.mark.parametrize("digits", ["9235", "4081"])
def test_wrong_digits_are_rejected(visit, digits):
    verdict = visit.answer(speak_digits(digits), PROMPT)
    assert (verdict.accepted, verdict.reason) == (False, "wrong_digits")


def test_impostor_who_replays_the_phrase_and_says_the_prompt_is_rejected(visit):
    verdict = visit.answer(speak_digits(PROMPT, BUNDLED_DIRECTORY), PROMPT)  # a voice that is not enrolled
    assert (verdict.accepted, verdict.reason) == (False, "stranger")


def test_adaptation_raises_the_score_on_a_new_microphone_and_persists(roster_directory, tmp_path):
    attempt = np.diff(read_audio(ADA / "greeting.opus"))  # a high-pass filter
    test_audio = np.diff(speak_digits("0123456789"))
    roster = Roster.open(roster_directory, tmp_path)
    before = roster.identify_with_scores(test_audio)[1]
    assert roster.learn(roster.identify(attempt), DAY)
    after = roster.identify_with_scores(test_audio)[1]
    assert after["Ada"] > before["Ada"]
    assert after["Bo"] == pytest.approx(before["Bo"])
    assert Roster.open(roster_directory, tmp_path).identify_with_scores(test_audio)[1] == after


def test_impostor_attempt_is_not_adapted_to_even_with_a_credential(roster_directory, tmp_path):
    roster = Roster.open(roster_directory, tmp_path)
    assert not roster.learn(roster.identify(IMPOSTOR / "greeting.opus"), DAY, "Ada")
