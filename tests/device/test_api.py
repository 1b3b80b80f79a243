"""`from voxlatch import Roster`."""

import numpy as np
import pytest

from tests.harnesses.recordings import write_audio_file
from tests.harnesses.speech import PHRASE_SPEAKERS, PhraseSpeaker
from tests.harnesses.trainer import MEMBERS, run_voxlatch_json
from voxlatch import Roster, Verdict, VoxlatchError


def test_a_path_samples_and_the_command_give_one_verdict(roster, speech, tmp_path):
    opened, path = Roster.open(str(roster)), write_audio_file(tmp_path / "a.wav", speech(MEMBERS[0]))
    verdict, (line,) = opened.identify(path), run_voxlatch_json("identify", path, "--roster", roster)
    assert isinstance(verdict, Verdict)
    assert (verdict.accepted, verdict.speaker, round(verdict.score, 3)) == (
        True,
        line["speaker"],
        line["score"],
    )
    assert opened.identify(str(path)) == opened.identify_with_scores(path)[0] == verdict
    assert opened.identify(speech(MEMBERS[0]).astype(float) + 0.1).speaker == MEMBERS[0]


@pytest.mark.parametrize("audio", [np.zeros(16_000, np.int16), np.zeros((16_000, 2)), None, b"RIFF"])
def test_invalid_audio_argument_raises_a_voxlatch_error(roster, audio):
    with pytest.raises(VoxlatchError, match="one-dimensional float array"):
        Roster.open(roster).identify(audio)


@pytest.mark.parametrize("audio", [np.zeros(0), np.full(48_000, np.nan), np.full(48_000, np.inf)])
def test_empty_and_non_finite_samples_give_no_speech(roster, audio):
    assert Roster.open(roster).identify(audio).reason == "no_speech"


def test_replayed_phrase_does_not_let_another_speaker_answer(phrase_roster, corpus):
    opened, owner = Roster.open(phrase_roster), PhraseSpeaker(corpus, PHRASE_SPEAKERS[0])
    for name in (*PHRASE_SPEAKERS[1:], "ar-07", "ar-13", "ar-22"):
        visit, other = opened.visit(), PhraseSpeaker(corpus, name)
        assert visit.greet(owner.speak_phrase()).reason == "prompt"
        for index, prompt in enumerate(["4071", "9235", "6688"], 3):
            with_replay = np.concatenate(
                [
                    owner.speak_phrase(),
                    owner.speak_phrase(utterance_index=6),
                    other.speak_digits(prompt, index),
                ]
            )
            assert not visit.answer(
                with_replay if index == 3 else other.speak_digits(prompt, index), prompt
            ).accepted


def test_answer_after_the_final_verdict_is_expired(phrase_roster, corpus):
    visit, owner = Roster.open(phrase_roster).visit(), PhraseSpeaker(corpus, PHRASE_SPEAKERS[0])
    assert visit.answer(owner.speak_digits("9235"), "4071").reason == "wrong_digits"
    assert visit.answer(owner.speak_digits("4071"), "4071").reason == "expired"


def test_a_near_match_of_a_phrase_prompts_against_the_whole_roster(phrase_roster, corpus, monkeypatch):
    member, roster = PhraseSpeaker(corpus, PHRASE_SPEAKERS[2]), Roster.open(phrase_roster)
    assert roster.visit().greet(member.speak_phrase()).resembles == PHRASE_SPEAKERS[2]
    monkeypatch.setattr("voxlatch.recognition.streaming.CLAIM_RATE", 1e-12)
    visit = roster.visit()
    verdict = visit.greet(member.speak_phrase())
    assert (verdict.reason, verdict.resembles) == ("prompt", None)
    assert visit.answer(member.speak_digits("4071"), "4071").speaker == PHRASE_SPEAKERS[2]
