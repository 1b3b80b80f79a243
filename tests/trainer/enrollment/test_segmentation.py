"""One recording is split into digits, and all of a person's recordings must be of one speaker."""

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from tests.harnesses.daemon import make_silence
from tests.harnesses.demo_voices import FORMATS
from tests.harnesses.recordings import write_audio_file
from tests.harnesses.speech import PHRASE_SPEAKERS, PhraseSpeaker
from tests.harnesses.trainer import run_voxlatch
from voxlatch import Roster
from voxlatch.adapters.audiofile import read_audio
from voxlatch.errors import VoxlatchError
from voxlatch.roster.manifest import read_manifest
from voxlatch_trainer.admin.transaction import edit_roster
from voxlatch_trainer.data.augment import AcousticCondition
from voxlatch_trainer.enrollment.digit_sequence import split_digit_sequence
from voxlatch_trainer.enrollment.enroll import BatchEnrollment, build_live_source

ROUND = "0123456789"


def speak_count(corpus, speaker, digits=ROUND * 3):
    used_counts, parts = Counter(), []
    for digit in digits:
        parts += [
            make_silence(0.45),
            read_audio(corpus / f"digits/{speaker}/{digit}_{used_counts[digit]}.opus"),
        ]
        used_counts[digit] += 1
    return np.concatenate([*parts, make_silence(0.3)])


@pytest.fixture
def roster_copy(roster, tmp_path):
    return shutil.copytree(roster, tmp_path / "roster")


def run_failing_enrollment(roster, *arguments):
    before = read_manifest(roster)
    stderr = run_voxlatch("enroll", *arguments, "--roster", roster, expected_status=1).stderr
    assert read_manifest(roster) == before
    return stderr


def test_two_recordings_suffice_for_a_challenge_and_a_top_level_file_is_reported(corpus, tmp_path):
    ada, people_directory = PhraseSpeaker(corpus, PHRASE_SPEAKERS[2]), tmp_path / "team"
    write_audio_file(people_directory / "Ada/digits.wav", speak_count(corpus, PHRASE_SPEAKERS[2]))
    write_audio_file(
        people_directory / "Ada/Phrase.wav",
        np.concatenate(
            [
                part
                for index in range(4)
                for part in (ada.speak_phrase(utterance_index=index), make_silence(1))
            ]
        ),
    )
    write_audio_file(people_directory / "Zed.wav", make_silence(1))
    result = run_voxlatch(
        "enroll", "--from", people_directory, "--roster", tmp_path / "roster", expected_status=1
    )
    assert "Zed.wav is not in a person's directory" in result.stderr
    challenge = Roster.open(tmp_path / "roster").visit()
    assert challenge.greet(ada.speak_phrase()).reason == "prompt"
    assert challenge.answer(ada.speak_digits("4071", 5), "4071").speaker == "Ada"


@pytest.mark.parametrize(
    ("digits", "expected_message"),
    [
        (ROUND * 2 + "012356789", "in round 3, 4 seems to be missing"),
        (ROUND * 2 + "01234556789", "at 27.* in round 3"),
        (ROUND + "0123856789" + ROUND, "in round 2, the word is not the 4"),
        ("0213456789" + ROUND * 2, "in round 1, the word is not the [12]"),
        ("012356789" + ROUND + "01233456789", "in round 1, 4 seems to be missing, and at .* too many"),
        ("123456789" + ROUND * 2, "the first 0 or the last 9"),
        ("012345678" * 3, "9 words, not 10"),
        ("0123356789" * 3, "4 sounds the same as 3"),
        (ROUND * 2, "has 20 words"),
    ],
)
def test_a_counting_error_is_rejected_with_its_location(corpus, recognizer, digits, expected_message):
    with pytest.raises(VoxlatchError, match=expected_message):
        split_digit_sequence("count.wav", speak_count(corpus, PHRASE_SPEAKERS[2], digits), recognizer)


def test_two_digits_that_are_identical_in_every_round_are_rejected(corpus, recognizer):
    with pytest.raises(VoxlatchError, match="4 sounds the same as 3"):
        split_digit_sequence(
            "count.wav", speak_count(corpus, PHRASE_SPEAKERS[3], "0123356789" * 3), recognizer
        )


@pytest.mark.parametrize("speaker", [PHRASE_SPEAKERS[0], "en-0"])
def test_a_count_is_split_when_reverberation_fills_its_pauses(corpus, recognizer, speaker):
    room = AcousticCondition(read_audio(corpus / "rooms/binaural_lecture_0_0_1.flac"))
    clips = split_digit_sequence(
        "count.wav", room.apply(speak_count(corpus, speaker), np.random.default_rng(0)), recognizer
    )
    assert "".join(str(clip.digit) for clip in clips) == ROUND * 3


def test_a_count_is_split_for_a_roster_without_a_phonetic_encoder(corpus):
    recognizer = Roster.open(FORMATS / "roster-2").recognizer
    clips = split_digit_sequence("count.wav", speak_count(corpus, PHRASE_SPEAKERS[2]), recognizer)
    assert "".join(str(clip.digit) for clip in clips) == ROUND * 3


def test_live_digits_are_enrolled_without_an_unreliable_utterance(corpus, recognizer, tmp_path):
    clips = split_digit_sequence("count.wav", speak_count(corpus, PHRASE_SPEAKERS[2]), recognizer)
    clips = [replace(clip, is_unreliable=index == 14) for index, clip in enumerate(clips)]
    with edit_roster(tmp_path, "gmm") as transaction:
        (outcome,) = BatchEnrollment(transaction).enroll_people([("Ada", build_live_source(None, clips, []))])
    assert outcome.person.digits
    assert Counter(recording.digit for recording in outcome.person.recordings) == dict.fromkeys(
        range(10), 3
    ) | {4: 2}


@pytest.mark.parametrize(
    ("speaker", "digits", "order"), [("ar-13", "1234567890", "from 1"), ("en-1", ROUND[::-1], "downwards")]
)
def test_counting_in_a_different_order_is_rejected(phrase_roster, corpus, tmp_path, speaker, digits, order):
    roster_copy = shutil.copytree(phrase_roster, tmp_path / "roster")
    path = write_audio_file(tmp_path / "m.wav", speak_count(corpus, speaker, digits * 3))
    assert f"counted {order}" in run_failing_enrollment(roster_copy, "Grace", "--digits", path)


def test_another_speakers_digits_or_phrase_are_not_added_to_a_person(roster_copy, corpus, tmp_path):
    PhraseSpeaker(corpus, PHRASE_SPEAKERS[0]).write_enrollment_directory(tmp_path / "other")
    for option, directory in (("--digits", "Digits"), ("--phrase", "phrase")):
        assert "does not sound like the 1701" in run_failing_enrollment(
            roster_copy, "1701", option, tmp_path / "other" / directory
        )


def test_a_count_with_rounds_by_two_speakers_is_rejected(corpus, recognizer, tmp_path):
    ada, bo = (
        split_digit_sequence(name, speak_count(corpus, name), recognizer)
        for name in (PHRASE_SPEAKERS[0], PHRASE_SPEAKERS[3])
    )
    with edit_roster(tmp_path, "gmm") as transaction:
        (outcome,) = BatchEnrollment(transaction).enroll_people(
            [("Ada", build_live_source(None, ada[:20] + bo[20:], []))]
        )
    assert f"from {bo[20].source} on do not sound like" in str(outcome.error)


def test_files_of_two_speakers_are_rejected_under_one_name(roster_copy, corpus, tmp_path):
    paths_by_speaker = {name: sorted((corpus / "door/enroll" / name).iterdir()) for name in ("652", "251")}
    files = [
        write_audio_file(
            tmp_path / f"{name}.wav", np.concatenate(list(map(read_audio, paths_by_speaker[name])))
        )
        for name in paths_by_speaker
    ]
    for paths in (files, [corpus / "door/enroll" / name for name in paths_by_speaker]):
        assert "does not sound like" in run_failing_enrollment(roster_copy, "Grace", *paths)


def test_an_enrolled_speakers_digits_are_rejected_under_a_second_name(phrase_roster, corpus, tmp_path):
    roster_copy = shutil.copytree(phrase_roster, tmp_path / "roster")
    path = write_audio_file(tmp_path / "m.wav", speak_count(corpus, PHRASE_SPEAKERS[2]))
    assert f"already enrolled as {PHRASE_SPEAKERS[2]}" in run_failing_enrollment(
        roster_copy, "Grace", "--digits", path
    )
