"""A forgotten person is enrolled again only on request."""

import os
import pty
import shutil
import subprocess

import pytest

from tests.harnesses.roster import UNRESTRICTED_ACCESS, RosterHarness
from tests.harnesses.speech import write_demo_speech
from tests.harnesses.trainer import COMMAND
from voxlatch.roster.tombstones import find_tombstones


def test_a_bulk_enrollment_skips_a_leaver_under_any_name(tmp_path):
    harness, people_directory = RosterHarness(tmp_path / "roster"), tmp_path / "team"
    write_demo_speech(people_directory / "Leo/speech.wav", "kal16")
    harness("enroll", "--from", people_directory)
    harness("rename", "Leo", "Leonard")
    harness("forget", "Leonard")
    assert "Leo: skipped" in harness("enroll", "--from", people_directory)
    write_demo_speech(people_directory / "Mia/speech.wav", "slt")
    shutil.copytree(people_directory / "Leo", people_directory / "L. Smith")
    output = harness("enroll", "--from", people_directory)
    assert "Leo: skipped" in output
    assert "add --bring-back 'L. Smith'" in output
    assert harness.access == {"Mia": UNRESTRICTED_ACCESS}
    assert not any(name in content for name in (b"Leonard", b"Smith") for content in harness.files.values())
    assert "belong to nobody" not in harness("list")
    shutil.rmtree(people_directory / "Mia"), shutil.rmtree(people_directory / "L. Smith")
    harness("enroll", "--from", people_directory, "--bring-back", "leo")
    assert harness.access == {"Leo": UNRESTRICTED_ACCESS, "Mia": UNRESTRICTED_ACCESS}


def test_enrolling_a_forgotten_name_on_its_own_succeeds_with_a_warning(tmp_path):
    harness = RosterHarness(tmp_path / "roster")
    harness("init", "--offline")
    harness("forget", "Leo", "--not-enrolled")
    output = harness("enroll", "Leo", write_demo_speech(tmp_path / "leo.wav", "kal16"))
    assert "Leo: warning: someone of this name was forgotten" in output
    assert harness.access == {"Leo": UNRESTRICTED_ACCESS}


def test_a_merge_disables_a_leaver_whom_the_other_copy_enrolled_separately(tmp_path):
    ours = RosterHarness.create_with_people(tmp_path / "ours", "Ada")
    theirs = ours.copy("theirs").enroll_people("Leo", speech=["there"])
    ours.enroll_people("Leo")("forget", "Leo")
    assert "access --enable" in ours("merge", theirs.directory)
    assert ours.access == {"Ada": UNRESTRICTED_ACCESS, "Leo": "disabled"}


def test_someone_who_left_under_an_earlier_release_can_get_a_tombstone(tmp_path):
    harness = RosterHarness.create_with_people(tmp_path / "roster", "Ada")
    harness("forget", "Leo", "--not-enrolled")
    assert find_tombstones(harness.snapshot.manifest, "LEO")


@pytest.mark.parametrize(("answer", "expected_names"), [(b"\n", ["Leo"]), (b"y\n", [])])
def test_forget_asks_first_on_a_terminal(tmp_path, answer, expected_names):
    harness = RosterHarness.create_with_people(tmp_path / "roster", "Leo")
    controller, terminal = pty.openpty()
    os.write(controller, answer)
    result = subprocess.run(
        [*COMMAND, "forget", "leo", "--roster", harness.directory], stdin=terminal, capture_output=True
    )
    os.close(controller), os.close(terminal)
    assert b"Erase Leo?" in result.stdout
    assert list(harness.access) == expected_names
