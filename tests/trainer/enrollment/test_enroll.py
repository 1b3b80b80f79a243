"""Tests of `voxlatch enroll` with free speech. Only those of real voices or noise need the corpus."""

import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.harnesses.recordings import write_audio_file
from tests.harnesses.speech import read_demo_speech, write_demo_speech
from tests.harnesses.trainer import MEMBERS, run_voxlatch, run_voxlatch_json
from voxlatch import Roster
from voxlatch.adapters.audiofile import read_audio
from voxlatch.roster.manifest import get_model_path, read_manifest
from voxlatch_trainer.demo.story import CLIPS
from voxlatch_trainer.enrollment.enroll import build_file_source
from voxlatch_trainer.shipped import get_shipped_path

ENROLLED_NAMES = ["Ada", "Bo"]
IMPOSTOR_PATH = CLIPS / "voices/rms/greeting.opus"
KILLED_ENROLLMENT = """
import os, pathlib, signal, sys
from voxlatch_trainer.admin.transaction import edit_roster
from voxlatch_trainer.enrollment.enroll import BatchEnrollment, build_file_source

roster_directory, audio_path = map(pathlib.Path, sys.argv[1:])
with edit_roster(roster_directory) as transaction:
    BatchEnrollment(transaction).enroll_people([("Grace", build_file_source([audio_path]))])
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def roster_copy(short_roster, tmp_path):
    return shutil.copytree(short_roster, tmp_path / "roster")


@pytest.fixture(scope="module")
def new_speech(tmp_path_factory):
    """The path of a recording by a speaker who is not in `short_roster`."""
    return write_demo_speech(tmp_path_factory.mktemp("speech") / "new.wav", "kal16")


def read_corpus_speech(corpus, speaker):
    return np.concatenate([read_audio(path) for path in sorted((corpus / "door/enroll" / speaker).iterdir())])


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in paths}


def list_names(roster_directory):
    return [row["name"] for row in run_voxlatch_json("list", "--roster", roster_directory)]


def run_failing_command(roster_directory, *arguments):
    """Return the command's one line of error output, and check that it changed no file."""
    before = read_files(roster_directory)
    (line,) = run_voxlatch(*arguments, "--roster", roster_directory, expected_status=1).stderr.splitlines()
    assert read_files(roster_directory) == before
    return line


def test_the_first_enrollment_creates_a_private_roster_that_identifies_its_speaker(tmp_path):
    roster_directory = tmp_path / "new/roster"
    run_voxlatch(
        "enroll", "Ada", write_demo_speech(tmp_path / "ada.wav", "awb"), "--roster", roster_directory
    )
    rows = run_voxlatch_json(
        "identify", CLIPS / "voices/awb/greeting.opus", IMPOSTOR_PATH, "--roster", roster_directory
    )
    assert [row["speaker"] for row in rows] == ["Ada", None]
    (person,) = read_manifest(roster_directory).people
    assert get_model_path(roster_directory, person.voice).stat().st_size < 16_000
    assert get_shipped_path("gmm").stat().st_size <= 2_150_000
    assert {path.stat().st_mode & 0o077 for path in read_files(roster_directory)} == {0}


@pytest.mark.parametrize(
    ("write_file", "expected_message"),
    [
        (lambda path: path.write_text("notes" * 100), "not a readable"),
        (lambda path: path.touch(), "is empty"),
        (lambda path: write_audio_file(path, np.zeros(160_000)), "silent"),
        (lambda path: write_demo_speech(path, "kal16", duration_s=2), "too short"),
    ],
)
def test_an_unusable_recording_is_rejected_with_its_cause(
    roster_copy, tmp_path, write_file, expected_message
):
    write_file(path := tmp_path / "memo.wav")
    assert expected_message in run_failing_command(roster_copy, "enroll", "Grace", path)


def test_a_recording_of_two_speakers_is_rejected(roster_copy, tmp_path, corpus):
    samples = np.concatenate([read_corpus_speech(corpus, speaker)[:250_000] for speaker in ("2035", "2277")])
    path = write_audio_file(tmp_path / "memo.wav", samples)
    assert "two voices" in run_failing_command(roster_copy, "enroll", "Grace", path)


@pytest.mark.parametrize("problem", ["clipped", "noisy", "telephone-band", None])
def test_the_quality_check_reports_only_the_problem_that_is_present(recognizer, tmp_path, corpus, problem):
    samples = read_corpus_speech(corpus, "2035")
    if problem == "clipped":
        samples = np.clip(samples * 12 / samples.max(), -1, 1)
    if problem == "noisy":
        samples = samples + np.random.default_rng(0).normal(0, samples.std() / 3, len(samples))
    path = write_audio_file(
        tmp_path / "memo.wav", samples, rate_hz=8000 if problem == "telephone-band" else 16000
    )
    (clip,) = build_file_source([path])(recognizer)
    assert [f"is {problem}" in warning for warning in clip.warnings] == [True] * bool(problem)


def test_a_recording_of_poor_quality_is_enrolled_with_a_warning(roster_copy, tmp_path):
    samples = read_demo_speech("kal16")
    path = write_audio_file(tmp_path / "memo.wav", np.clip(samples * 12 / samples.max(), -1, 1))
    assert "memo.wav is clipped" in run_voxlatch("enroll", "Grace", path, "--roster", roster_copy).stderr
    assert "Grace" in list_names(roster_copy)


def test_a_file_of_noise_is_skipped_with_a_warning_and_rejected_on_its_own(roster_copy, corpus, new_speech):
    noise_path = corpus / "noise/waves.opus"
    assert "only noise" in run_failing_command(roster_copy, "enroll", "Grace", noise_path)
    result = run_voxlatch("enroll", "Grace", noise_path, new_speech, "--roster", roster_copy)
    assert "waves.opus is not used" in result.stderr
    assert "Grace" in list_names(roster_copy)


def test_a_speaker_is_enrolled_under_a_second_name_only_with_force(roster, corpus, tmp_path):
    roster_copy, name = shutil.copytree(roster, tmp_path / "roster"), MEMBERS[0]
    command = "enroll", "Grace", *sorted((corpus / "door/same" / name).iterdir())[:4]
    assert f"already enrolled as {name}" in run_failing_command(roster_copy, *command)
    run_voxlatch(*command, "--force", "--roster", roster_copy)
    rows = run_voxlatch_json("list", "--roster", roster_copy)
    assert {row["name"]: row["alike"] for row in rows if row["alike"]} == {name: ["Grace"], "Grace": [name]}
    run_voxlatch("forget", name, "--roster", roster_copy)
    assert not any(f'"{name}"' in (roster_copy / file).read_text() for file in ("roster.json", "people.toml"))


def test_recordings_are_added_once_and_replaced_only_on_request(roster_copy, tmp_path, new_speech):
    def enroll_part(start_s, *options):
        path = write_demo_speech(tmp_path / "ada.wav", "awb", start_s)
        run_voxlatch("enroll", "Ada", path, *options, "--roster", roster_copy)
        return read_manifest(roster_copy).people[0].speech_s

    before = read_files(roster_copy)
    first_s = enroll_part(0)
    assert read_files(roster_copy) == before
    assert "does not sound like" in run_failing_command(roster_copy, "enroll", "Ada", new_speech)
    added_s = enroll_part(8) - first_s
    assert added_s > 4
    assert enroll_part(8, "--replace") == pytest.approx(added_s, abs=0.2)


def test_a_copy_without_recordings_accepts_more_speech_only_with_replace(roster_copy, tmp_path):
    shutil.rmtree(roster_copy / "recordings")
    command = "enroll", "Ada", write_demo_speech(tmp_path / "ada.wav", "awb", start_s=8)
    assert "lacks the recordings" in run_failing_command(roster_copy, *command)
    run_voxlatch(*command, "--replace", "--roster", roster_copy)


def test_a_name_is_never_a_path_and_equivalent_spellings_are_one_person(roster_copy, tmp_path, new_speech):
    name, other_spelling = '../Zoë "Å"/李 [b]=1+1', '../ZOE\u0308  "A\u030a"/李 [B]=1+1'
    run_voxlatch("enroll", name, new_speech, "--roster", roster_copy)
    run_voxlatch("enroll", other_spelling, new_speech, "--roster", roster_copy)
    assert sorted(list_names(roster_copy)) == sorted([*ENROLLED_NAMES, name])
    assert name in run_voxlatch("list", "--roster", roster_copy).stdout
    assert list(tmp_path.iterdir()) == [roster_copy]


def test_forget_erases_every_file_of_one_person_and_no_other(roster_copy, new_speech):
    before = read_files(roster_copy)
    run_voxlatch("enroll", "Grace", new_speech, "--roster", roster_copy)
    run_voxlatch("forget", "GRACE", "--roster", roster_copy)
    after = read_files(roster_copy)
    assert after.keys() == before.keys()
    assert not any(b"Grace" in content for content in after.values())
    assert "nobody called" in run_failing_command(roster_copy, "forget", "Ada", "Grace")


def test_a_bulk_enrollment_continues_after_an_error_and_ignores_other_files(tmp_path):
    people_directory = tmp_path / "people"
    for voice in ("awb", "slt"):
        write_demo_speech(people_directory / voice / "MEMO.WAV", voice)
        for file_name in (".DS_Store", "._memo.m4a", "notes.txt", "Thumbs.db"):
            (people_directory / voice / file_name).write_text("not audio")
    write_audio_file(people_directory / "mute/memo.wav", np.zeros(80_000))
    (people_directory / "__MACOSX").mkdir()
    result = run_voxlatch(
        "enroll", "--from", people_directory, "--roster", tmp_path / "roster", expected_status=1
    )
    assert "1 of 3 not enrolled: mute" in result.stderr
    assert list_names(tmp_path / "roster") == ["awb", "slt"]


def test_two_concurrent_enrollments_are_both_committed(roster_copy, new_speech):
    with ThreadPoolExecutor() as pool:
        futures = [
            pool.submit(run_voxlatch, "enroll", name, path, "--roster", roster_copy)
            for name, path in [("Cy", new_speech), ("Di", IMPOSTOR_PATH)]
        ]
    assert all(future.result() for future in futures)
    assert Roster.open(roster_copy).names == [*ENROLLED_NAMES, "Cy", "Di"]


def test_a_killed_enrollment_changes_nothing_and_the_next_change_deletes_its_files(roster_copy, new_speech):
    before = read_files(roster_copy)
    result = subprocess.run([sys.executable, "-c", KILLED_ENROLLMENT, roster_copy, new_speech])
    assert result.returncode == -signal.SIGKILL
    assert {path.parent.name for path in read_files(roster_copy).keys() - before} == {"models", "recordings"}
    assert Roster.open(roster_copy).names == ENROLLED_NAMES
    run_voxlatch("set", "--stranger-rate", "0.01", "--roster", roster_copy)
    assert read_files(roster_copy).keys() == before.keys()
    assert Roster.open(roster_copy).recognizer.stranger_rate == 0.01


def test_a_damaged_speaker_model_is_reported_and_can_be_rebuilt(roster_copy, new_speech):
    path = get_model_path(roster_copy, read_manifest(roster_copy).people[0].voice)
    intact_content = path.read_bytes()
    path.write_bytes(intact_content[:-9])
    for command in (["list"], ["identify", "a.wav"], ["enroll", "Grace", new_speech]):
        assert f"of Ada ({path}) is damaged" in run_failing_command(roster_copy, *command)
    run_voxlatch("rebuild", "--roster", roster_copy)
    assert path.read_bytes() == intact_content


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [({"format": 99}, "upgrade"), ({"stranger_rte": 0.1}, "stranger_rte"), ({"stranger_rate": 1}, "0.1")],
)
def test_a_manifest_with_a_later_format_or_an_invalid_key_is_rejected(roster_copy, change, expected_message):
    path = roster_copy / "roster.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert expected_message in run_failing_command(roster_copy, "forget", "Ada")


def test_a_roster_without_its_manifest_keeps_its_recordings(roster_copy, new_speech):
    (roster_copy / "roster.json").unlink()
    assert "has lost its roster.json" in run_failing_command(roster_copy, "enroll", "Grace", new_speech)
