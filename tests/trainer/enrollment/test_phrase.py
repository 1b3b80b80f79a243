"""Tests of `voxlatch enroll --phrase`, and of `phrase` and `digits` under `--from`."""

import shutil

import numpy as np
import pytest

from tests.harnesses.daemon import make_silence
from tests.harnesses.recordings import write_audio_file
from tests.harnesses.speech import PHRASE_SPEAKERS, PhraseSpeaker
from tests.harnesses.trainer import run_voxlatch, run_voxlatch_json
from voxlatch import Roster
from voxlatch.errors import VoxlatchError
from voxlatch.roster.manifest import read_manifest
from voxlatch_trainer.enrollment.phrase import read_phrase_clips

NEW_SPEAKER = "ar-13"


@pytest.fixture
def roster_copy(phrase_roster, tmp_path):
    return shutil.copytree(phrase_roster, tmp_path / "roster")


def write_recording(path, utterances, pause_s=0.8):
    return write_audio_file(
        path,
        np.concatenate(
            [part for utterance in utterances for part in (make_silence(pause_s), utterance)]
            + [make_silence(0.3)]
        ),
    )


def test_a_bulk_enrollment_detects_the_phrase_and_digits_directories(phrase_roster):
    rows = run_voxlatch_json("list", "--roster", phrase_roster)
    assert {(row["phrase"], row["digits"]) for row in rows} == {(True, True)}
    people = read_manifest(phrase_roster).people
    assert {recording.text for person in people for recording in person.recordings} == {"phrase", "digits"}


@pytest.mark.parametrize("count", [3, 4, 5])
def test_one_recording_is_split_into_its_utterances(recognizer, tmp_path, corpus, count):
    utterances = [PhraseSpeaker(corpus, NEW_SPEAKER).speak_phrase(9, index) for index in range(count)]
    assert len(read_phrase_clips(write_recording(tmp_path / "phrase.wav", utterances), recognizer)) == count


def test_three_utterances_of_a_phrase_suffice_to_identify_a_speaker(tmp_path, corpus):
    grace, roster = PhraseSpeaker(corpus, NEW_SPEAKER), tmp_path / "roster"
    path = write_recording(tmp_path / "phrase.wav", [grace.speak_phrase(9, index) for index in range(3)])
    run_voxlatch("enroll", "Grace", "--phrase", path, "--roster", roster)
    assert len(read_manifest(roster).people[0].recordings) == 3
    assert Roster.open(roster).identify(grace.speak_phrase(9, 6)).speaker == "Grace"


@pytest.mark.parametrize("phrases", [[9], [9, 9], [9, 10, 11], [9, 9, 9, 12], [9, 9, 12, 12]])
def test_too_few_or_mismatched_utterances_are_rejected(recognizer, tmp_path, corpus, phrases):
    utterances = [
        PhraseSpeaker(corpus, NEW_SPEAKER).speak_phrase(phrase_id, index)
        for index, phrase_id in enumerate(phrases)
    ]
    with pytest.raises(VoxlatchError, match="the same words 3 times"):
        read_phrase_clips(write_recording(tmp_path / "m.wav", utterances), recognizer)


def test_two_utterances_without_a_pause_are_rejected_with_their_time(recognizer, tmp_path, corpus):
    first, *others = (PhraseSpeaker(corpus, NEW_SPEAKER).speak_phrase(9, index) for index in range(4))
    with pytest.raises(VoxlatchError, match=r"differs at 0\.\d s"):
        read_phrase_clips(write_recording(tmp_path / "m.wav", [np.r_[first, first], *others]), recognizer)


def test_the_file_with_other_words_is_named(roster_copy, tmp_path, corpus):
    for index, phrase_id in enumerate([9, 9, 12, 9]):
        write_audio_file(
            tmp_path / f"utterances/{index}.wav",
            PhraseSpeaker(corpus, NEW_SPEAKER).speak_phrase(phrase_id, index),
        )
    result = run_voxlatch(
        "enroll", "Grace", "--phrase", tmp_path / "utterances", "--roster", roster_copy, expected_status=1
    )
    assert "2.wav is not the same words" in result.stderr


def test_another_speakers_phrase_is_rejected_even_with_force(roster_copy, tmp_path, corpus):
    enrolled_phrase_id = PhraseSpeaker(corpus, PHRASE_SPEAKERS[2]).phrase_id
    path = write_recording(
        tmp_path / "m.wav",
        [PhraseSpeaker(corpus, NEW_SPEAKER).speak_phrase(enrolled_phrase_id, index) for index in range(4)],
    )
    result = run_voxlatch(
        "enroll", "Grace", "--phrase", path, "--force", "--roster", roster_copy, expected_status=1
    )
    assert f"for that of {PHRASE_SPEAKERS[2]}" in result.stderr


def test_a_new_phrase_replaces_the_old_one(roster_copy, tmp_path, corpus):
    ada = PhraseSpeaker(corpus, PHRASE_SPEAKERS[0])
    path = write_recording(tmp_path / "m.wav", [ada.speak_phrase(9, index) for index in range(4)])
    run_voxlatch("enroll", PHRASE_SPEAKERS[0], "--phrase", path, "--roster", roster_copy)
    reasons = [
        Roster.open(roster_copy).visit().greet(samples).reason
        for samples in (ada.speak_phrase(9), ada.speak_phrase())
    ]
    assert reasons == ["prompt", "no_phrase"]
