"""Damage to an adapted model loses only its adaptation."""

import random
import shutil
from datetime import UTC, datetime

from tests.harnesses.damage import corrupt_randomly
from tests.harnesses.demo_voices import FORMATS, get_demo_roster, read_clip
from voxlatch import Roster


def test_any_damage_falls_back_to_the_enrolled_model(build_once, tmp_path):
    roster = get_demo_roster(build_once)
    audio, adapting = read_clip("slt/greeting"), Roster.open(roster, tmp_path)
    assert adapting.learn(adapting.identify(audio), datetime(2027, 3, 1, tzinfo=UTC))
    (path,) = (tmp_path / "learnt").iterdir()
    intact, rng = path.read_bytes(), random.Random(0)
    for _ in range(12):
        path.write_bytes(corrupt_randomly(intact, rng))
        reopened = Roster.open(roster, tmp_path)
        assert not path.exists()
    assert reopened.identify(audio).score == Roster.open(roster).identify(audio).score


def test_damage_to_a_file_of_release_0_2_does_not_stop_the_roster_from_opening(tmp_path):
    rng = random.Random(0)
    for _ in range(12):
        shutil.copytree(FORMATS / "state-2/learnt", tmp_path / "learnt", dirs_exist_ok=True)
        for path in sorted((tmp_path / "learnt").iterdir()):
            path.write_bytes(corrupt_randomly(path.read_bytes(), rng))
        assert Roster.open(FORMATS / "roster-2", tmp_path).names
