"""Settings and fixtures for every test."""

import os
import shutil
from pathlib import Path

# The commands set this too. With a test on every core, BLAS threads would contend for minutes.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import settings

from tests.harnesses.prerequisites import require
from tests.harnesses.speech import PHRASE_SPEAKERS, PhraseSpeaker, write_demo_speech
from tests.harnesses.trainer import MEMBERS, run_voxlatch
from voxlatch import Roster
from voxlatch.adapters.audiofile import read_audio

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpus():
    path = Path(os.environ.get("VOXLATCH_CORPUS", Path(__file__).parents[2] / "shared/corpus")).resolve()
    require((path / "door").is_dir(), "the speech corpus (set VOXLATCH_CORPUS)")
    return path


@pytest.fixture(scope="session")
def build_once(tmp_path_factory):
    """A function that returns the directory `name`, filled by `build(directory)` in one worker for all."""
    base_directory = tmp_path_factory.getbasetemp()
    root = base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory

    def get_directory(name, build):
        directory, marker = root / f"shared-{name}", root / f"shared-{name}.complete"
        with FileLock(root / f"shared-{name}.lock"):
            if not marker.exists():
                shutil.rmtree(directory, ignore_errors=True)
                directory.mkdir()
                build(directory)
                marker.touch()
        return directory

    return get_directory


@pytest.fixture(scope="session")
def roster(corpus, build_once):
    """A roster of `MEMBERS`, enrolled on their free speech in the door corpus. Copy it before changing it."""

    def enroll_members(directory):
        (directory / "people").mkdir()
        for name in MEMBERS:
            (directory / "people" / name).symlink_to(corpus / "door/enroll" / name)
        run_voxlatch("enroll", "--from", directory / "people", "--roster", directory / "roster")

    return build_once("free-speech-roster", enroll_members) / "roster"


@pytest.fixture(scope="session")
def phrase_roster(corpus, build_once):
    """A roster of `PHRASE_SPEAKERS`, each with a phrase and the digits. Copy it before changing it."""

    def enroll_members(directory):
        (directory / "people").mkdir()
        for name in PHRASE_SPEAKERS:
            PhraseSpeaker(corpus, name).write_enrollment_directory(directory / "people" / name)
        run_voxlatch("enroll", "--from", directory / "people", "--roster", directory / "roster")

    return build_once("phrase-roster", enroll_members) / "roster"


@pytest.fixture(scope="session")
def short_roster(build_once):
    """Ada and Bo, enrolled on the first 8 s of the demo voices awb and slt. Copy it before changing it."""

    def enroll_members(directory):
        for name, voice in [("Ada", "awb"), ("Bo", "slt")]:
            write_demo_speech(directory / "people" / name / "speech.wav", voice)
        run_voxlatch("enroll", "--from", directory / "people", "--roster", directory / "roster")

    return build_once("short-roster", enroll_members) / "roster"


@pytest.fixture(scope="session")
def opened_roster(roster):
    return Roster.open(roster)


@pytest.fixture(scope="session")
def recognizer(opened_roster):
    return opened_roster.recognizer


@pytest.fixture(scope="session")
def speech(corpus):
    """A function that returns six seconds of a door corpus speaker, from their enrollment session."""
    return lambda name: np.concatenate(
        [read_audio(path) for path in sorted((corpus / "door/same" / name).iterdir())[:2]]
    )
