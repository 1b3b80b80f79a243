"""Phrases: as a claim, as the only check, and from several speakers in a row."""

import numpy as np
import pytest
from msgspec.structs import replace

from tests.harnesses.daemon import make_silence
from tests.harnesses.speech import PHRASE_SPEAKERS, PhraseSpeaker
from voxlatch import Roster
from voxlatch.recognition.recognizer import Recognizer
from voxlatch.recognition.streaming import Listener
from voxlatch_trainer.shipped import load_shipped_background

ADA, BO = PHRASE_SPEAKERS[0], PHRASE_SPEAKERS[2]


@pytest.fixture(scope="module")
def opened(phrase_roster):
    return Roster.open(phrase_roster)


@pytest.fixture
def get_speaker(corpus):
    return lambda name: PhraseSpeaker(corpus, name)


def summarize_verdicts(opened, purpose, *parts):
    listener = Listener(opened.recognizer, purpose)
    verdicts = listener.feed(np.concatenate(parts)) + listener.finish()
    return [(verdict.reason, verdict.speaker or verdict.resembles) for verdict in verdicts]


@pytest.mark.parametrize("name", PHRASE_SPEAKERS)
def test_phrase_gives_a_prompt_at_a_challenge_door_and_is_accepted_elsewhere(opened, get_speaker, name):
    samples = make_silence(0.5), get_speaker(name).speak_phrase(), make_silence(2)
    assert summarize_verdicts(opened, "greet", *samples) == [("prompt", name)]
    assert (
        summarize_verdicts(opened, "unlock", *samples)
        == summarize_verdicts(opened, "identify", *samples)
        == [("phrase", name)]
    )


@pytest.mark.parametrize("purpose", ["greet", "unlock"])
def test_other_speech_rarely_gives_a_prompt_and_is_never_accepted(opened, get_speaker, purpose):
    unexpected_reasons = []
    for name in PHRASE_SPEAKERS:
        other_speech = [get_speaker(name).speak_phrase(phrase_id) for phrase_id in range(8, 15)] + [
            get_speaker(name).speak_digits("0123456789")
        ]
        verdicts = [
            verdict
            for samples in other_speech
            for verdict in summarize_verdicts(opened, purpose, samples, make_silence(2))
        ]
        unexpected_reasons += [reason for reason, _ in verdicts if reason not in ("no_phrase", "too_short")]
        assert len(verdicts) >= len(other_speech) - 1
    assert unexpected_reasons in ([], ["prompt"], ["stranger"])  # of 32


def test_free_speech_still_identifies_a_member_who_has_a_phrase(opened, get_speaker):
    assert summarize_verdicts(opened, "identify", get_speaker(ADA).speak_digits("0123456789")) == [
        ("voice", ADA)
    ]


@pytest.mark.parametrize("impostor", ["ar-07", "ar-13", "ar-22"])
def test_impostor_who_says_an_enrolled_phrase_is_rejected(opened, get_speaker, impostor):
    for name in PHRASE_SPEAKERS:
        for index in range(8):
            assert not opened.identify(
                get_speaker(impostor).speak_phrase(get_speaker(name).phrase_id, index)
            ).accepted


def test_each_rejected_phrase_is_a_separate_attempt(opened, get_speaker):
    background = load_shipped_background()
    rejecting = {
        text: replace(calibration, bias=-1000) for text, calibration in background.calibrations.items()
    }
    recognizer = Recognizer(replace(background, calibrations=rejecting))
    listener = Listener(recognizer.with_speakers(opened.recognizer.speakers), "unlock")
    samples = np.concatenate(
        [part for name in PHRASE_SPEAKERS for part in (get_speaker(name).speak_phrase(), make_silence(0.4))]
    )
    rejected_names = [verdict.resembles for verdict in listener.feed(samples) if verdict.reason == "stranger"]
    assert rejected_names == list(PHRASE_SPEAKERS)


@pytest.mark.parametrize("gap_s", [0.3, 0.5, 0.7])
def test_consecutive_speakers_are_each_identified_by_their_phrase(opened, get_speaker, gap_s):
    samples = [
        part for name in PHRASE_SPEAKERS for part in (get_speaker(name).speak_phrase(), make_silence(gap_s))
    ]
    assert summarize_verdicts(opened, "identify", *samples) == [("phrase", name) for name in PHRASE_SPEAKERS]


def test_phrase_is_matched_among_1000_speakers(opened, get_speaker):
    models = opened.recognizer.speakers
    large_recognizer = opened.recognizer.with_speakers(
        {str(number): models[PHRASE_SPEAKERS[1 + number % 3]] for number in range(999)} | {ADA: models[ADA]}
    )
    parts = [
        part
        for index in (5, 6, 7)
        for part in (get_speaker(ADA).speak_phrase(utterance_index=index), make_silence(2))
    ]
    verdicts = summarize_verdicts(Roster(opened.manifest, large_recognizer), "greet", *parts)
    assert {name for reason, name in verdicts if reason == "prompt"} == {ADA}


def test_fixed_point_dialogue_matches_floating_point(opened, phrase_roster, get_speaker):
    verdicts = []
    for roster in (opened, Roster.open(phrase_roster, arithmetic="fixed")):
        visit = roster.visit()
        verdicts.append(
            [
                visit.greet(get_speaker(BO).speak_phrase()),
                visit.answer(get_speaker(BO).speak_digits("4071"), "4071"),
            ]
        )
        verdicts[-1].append(roster.identify(get_speaker(BO).speak_phrase()))
    for floating, fixed in zip(*verdicts, strict=True):
        assert (fixed.reason, fixed.speaker) == (floating.reason, floating.speaker)
        assert fixed.score == pytest.approx(floating.score, abs=0.3)
    assert [verdict.reason for verdict in verdicts[1]] == ["prompt", "challenge", "phrase"]
