import shutil

import pytest

from tests.harnesses.recordings import write_audio_file
from tests.harnesses.speech import PHRASE_SPEAKERS, PhraseSpeaker
from tests.harnesses.trainer import MEMBERS, run_voxlatch, run_voxlatch_json
from voxlatch import Roster
from voxlatch.roster.manifest import read_manifest

MEMBER, IMPOSTOR = MEMBERS[1], "2035"


def link_speakers(corpus, directory, count):
    directory.mkdir()
    for speaker in sorted(corpus.glob("background/libri-*"))[:count]:
        (directory / speaker.name).symlink_to(speaker)
    return directory


@pytest.fixture
def roster_copy(roster, tmp_path):
    return shutil.copytree(roster, tmp_path / "own")


@pytest.mark.release
@pytest.mark.timeout(900)
def test_background_command_rebuilds_every_speaker(roster_copy, corpus, tmp_path, speech):
    before = read_manifest(roster_copy)
    run_voxlatch("background", link_speakers(corpus, tmp_path / "others", 36), "--roster", roster_copy)
    after = read_manifest(roster_copy)
    assert not after.models & before.models
    assert {path.name for path in (roster_copy / "models").iterdir()} == after.models
    clips = [write_audio_file(tmp_path / f"{name}.wav", speech(name)) for name in (MEMBER, IMPOSTOR)]
    member, impostor = run_voxlatch_json("identify", *clips, "--all-scores", "--roster", roster_copy)
    assert max(member["scores"], key=member["scores"].get) == MEMBER
    assert member["score"] > impostor["score"] + 2
    assert not impostor["accepted"]
    speaker = PhraseSpeaker(corpus, PHRASE_SPEAKERS[0])
    speaker.enroll("Ada", roster_copy, tmp_path)
    assert Roster.open(roster_copy).visit().answer(speaker.speak_digits("4071"), "4071").speaker == "Ada"


def test_too_few_background_speakers_are_an_error(roster_copy, corpus, tmp_path):
    before = read_manifest(roster_copy)
    result = run_voxlatch(
        "background",
        link_speakers(corpus, tmp_path / "others", 5),
        "--roster",
        roster_copy,
        expected_status=1,
    )
    assert "needs 20 speakers" in result.stderr
    assert read_manifest(roster_copy) == before
