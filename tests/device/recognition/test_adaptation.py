"""Adaptation of voiceprints to accepted attempts."""

import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tests.harnesses.daemon import DaemonHarness, make_silence
from tests.harnesses.speech import PHRASE_SPEAKERS, PhraseSpeaker
from tests.harnesses.trainer import MEMBERS, run_voxlatch
from voxlatch import Roster, VoxlatchError, read_audio
from voxlatch.recognition.adaptation import MAX_WEIGHT

MEMBER, IMPOSTOR = MEMBERS[0], "2035"
DAY = datetime(2027, 3, 1, 9, tzinfo=UTC)


@pytest.fixture
def roster_copy(roster, tmp_path):
    return shutil.copytree(roster, tmp_path / "desk")


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


def read_adaptation_files(state):
    return {path.name: path.read_bytes() for path in state.glob("learnt/*")}


def get_adapted_fraction(opened, name=MEMBER, text="free"):
    return opened.recognizer.speakers[name][text].adapted_fraction


def open_and_adapt(directory, state, samples, day=0, **options):
    opened = Roster.open(directory, state, **options)
    assert opened.learn(opened.identify(samples), DAY + timedelta(days=day))
    return opened


@pytest.mark.parametrize("arithmetic", ["float", "fixed"])
def test_adaptation_raises_the_score_on_a_new_microphone_and_persists(roster, state, corpus, arithmetic):
    clips = [np.diff(read_audio(path)) for path in sorted((corpus / "door/same" / MEMBER).iterdir())]
    adaptation_audio, test_audio = np.concatenate(clips[:4]), np.concatenate(clips[4:6])
    before = Roster.open(roster).identify_with_scores(test_audio)[1][MEMBER]
    after = open_and_adapt(roster, state, adaptation_audio, arithmetic=arithmetic).identify_with_scores(
        test_audio
    )[1][MEMBER]
    assert after > before
    assert (
        Roster.open(roster, state, arithmetic=arithmetic).identify_with_scores(test_audio)[1][MEMBER] == after
    )
    assert [len(content) < 60_000 for content in read_adaptation_files(state).values()] == [True]
    assert {path.stat().st_mode & 0o077 for path in state.glob("learnt/*")} == {0}


def test_learn_needs_a_state_directory_and_a_time_zone(opened_roster, speech):
    verdict = opened_roster.identify(speech(MEMBER))
    assert not opened_roster.learn(verdict, DAY)
    with pytest.raises(VoxlatchError, match="time zone"):
        opened_roster.learn(verdict, DAY.replace(tzinfo=None))


def test_adaptation_weight_has_daily_and_total_limits_and_decays(roster, state, speech):
    opened = Roster.open(roster, state)
    verdict = opened.identify(speech(MEMBER))
    assert [opened.learn(verdict, DAY) for _ in range(6)][-3:] == [False] * 3
    assert get_adapted_fraction(opened) == pytest.approx(1 / 3)
    for day in range(1, 12):
        opened.learn(verdict, DAY + timedelta(days=day))
    assert get_adapted_fraction(opened) == pytest.approx(MAX_WEIGHT / (1 + MAX_WEIGHT))
    opened.learn(verdict, DAY + timedelta(days=1000))
    assert get_adapted_fraction(opened) <= 1 / 3 + 1e-3


def test_impostor_attempt_is_not_adapted_to_even_with_a_credential(roster, state, speech):
    opened = Roster.open(roster, state)
    rejection = opened.identify(speech(IMPOSTOR))
    assert not any(opened.learn(rejection, DAY, name) for name in (None, "nobody", *MEMBERS))
    assert not read_adaptation_files(state)


def test_rejected_attempt_adapts_only_the_matching_credential_holder(roster_copy, state, speech):
    run_voxlatch("set", "--stranger-rate", "0.000001", "--roster", roster_copy)
    opened = Roster.open(roster_copy, state)
    rejection = opened.identify(speech(MEMBER)[:32_000])
    assert not rejection.accepted
    assert [opened.learn(rejection, DAY, name) for name in (MEMBERS[1], MEMBER)] == [False, True]


@pytest.mark.parametrize("other", [IMPOSTOR, MEMBERS[1]])
def test_attempt_with_two_speakers_is_not_adapted_to(roster, state, speech, other):
    opened = Roster.open(roster, state)
    verdict = opened.identify(np.concatenate([speech(MEMBER)[:64_000], speech(other)[:48_000]]))
    assert verdict.speaker == MEMBER
    assert not opened.learn(verdict, DAY)


def test_phrase_and_digit_voiceprints_adapt(phrase_roster, state, corpus):
    opened, speaker = Roster.open(phrase_roster, state), PhraseSpeaker(corpus, PHRASE_SPEAKERS[2])
    unadapted_scores = [
        opened.identify(speaker.speak_phrase(utterance_index=7)).score,
        opened.visit().answer(speaker.speak_digits("4071", 7), "4071").score,
    ]
    assert opened.learn(opened.identify(speaker.speak_phrase()), DAY)
    assert opened.learn(opened.visit().answer(speaker.speak_digits("4071"), "4071"), DAY)
    assert min(get_adapted_fraction(opened, PHRASE_SPEAKERS[2], text) for text in ("phrase", "digits")) > 0
    verdicts = [
        opened.identify(speaker.speak_phrase(utterance_index=7)),
        opened.visit().answer(speaker.speak_digits("4071", 7), "4071"),
    ]
    assert [verdict.speaker for verdict in verdicts] == [PHRASE_SPEAKERS[2]] * 2
    assert [verdict.score for verdict in verdicts] != unadapted_scores


def test_phrase_adaptation_to_another_channel_keeps_the_original_scores(phrase_roster, state, corpus):
    opened, speaker = Roster.open(phrase_roster, state), PhraseSpeaker(corpus, PHRASE_SPEAKERS[2])
    utterances = [speaker.speak_phrase(utterance_index=utterance) for utterance in (6, 7)]
    unadapted_scores = [opened.identify(utterance).score for utterance in utterances]
    for day in range(8):
        opened.learn(
            opened.identify(np.diff(speaker.speak_phrase())), DAY + timedelta(days=day), PHRASE_SPEAKERS[2]
        )
    assert get_adapted_fraction(opened, PHRASE_SPEAKERS[2], "phrase") > 0.6
    for variant in (opened, Roster.open(phrase_roster, state)):
        assert (
            min(
                np.subtract([variant.identify(utterance).score for utterance in utterances], unadapted_scores)
            )
            > -0.3
        )


@pytest.mark.parametrize("recipe", ["fused", "pca-ggmm"])
def test_speaker_gmm_recipes_adapt(roster_copy, state, speech, recipe):
    run_voxlatch("rebuild", "--recipe", recipe, "--roster", roster_copy)
    opened = Roster.open(roster_copy, state)
    before = opened.recognizer.speakers[MEMBER]["free"].gmm
    assert opened.learn(opened.identify(speech(MEMBER)), DAY, MEMBER)
    assert opened.recognizer.speakers[MEMBER]["free"].gmm != before
    scores = opened.identify_with_scores(speech(MEMBER))[1]
    assert max(scores, key=scores.get) == MEMBER


@pytest.mark.parametrize("change", ["forget", "unlearn", "replace", "background"])
def test_adapted_model_is_deleted_when_its_enrollment_changes(roster_copy, state, speech, corpus, change):
    open_and_adapt(roster_copy, state, speech(MEMBER))
    command = {
        "replace": ["enroll", MEMBER, corpus / "door/enroll" / MEMBER, "--replace"],
        "background": ["rebuild", "--recipe", "fused"],
    }
    run_voxlatch(*command.get(change, [change, MEMBER]), "--roster", roster_copy)
    Roster.open(roster_copy, state)
    assert not read_adaptation_files(state)


def test_adapted_model_survives_a_rename_and_changes_to_other_speakers(roster_copy, state, speech):
    expected = get_adapted_fraction(open_and_adapt(roster_copy, state, speech(MEMBER)))
    run_voxlatch("rename", MEMBER, "Ada", "--roster", roster_copy)
    run_voxlatch("unlearn", MEMBERS[1], "--roster", roster_copy)
    assert get_adapted_fraction(Roster.open(roster_copy, state), "Ada") == expected


def test_corrupt_adaptation_file_falls_back_to_the_enrollment(roster, state, speech):
    open_and_adapt(roster, state, speech(MEMBER))
    (path,) = state.glob("learnt/*")
    path.write_bytes(path.read_bytes()[:999])
    assert get_adapted_fraction(Roster.open(roster, state)) == 0
    assert get_adapted_fraction(open_and_adapt(roster, state, speech(MEMBER))) > 0


@pytest.mark.parametrize("learn", [None, False])
def test_daemon_adapts_to_accepted_attempts_unless_learn_is_false(roster, tmp_path, speech, learn):
    DaemonHarness(tmp_path, roster, learn=learn).run_with_audio(
        speech(IMPOSTOR), make_silence(2), speech(MEMBER), make_silence(1)
    )
    opened = Roster.open(roster, tmp_path / "state")
    assert [name for name in MEMBERS if get_adapted_fraction(opened, name)] == [MEMBER] * (learn is None)
