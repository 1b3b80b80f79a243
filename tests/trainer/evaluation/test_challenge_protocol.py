"""`voxlatch evaluate challenge`."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.harnesses.trainer import run_voxlatch
from voxlatch.audio.samples import RATE_HZ
from voxlatch_trainer.cli import app
from voxlatch_trainer.data.utterances import stretch_time
from voxlatch_trainer.evaluation import challenge_protocol

QUICK_SCENARIOS = {"phrase_and_digits", "no_phrase_noisy", "stranger", "another_prompt", "other_talk_prompts"}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("is_complete", [False, pytest.param(True, marks=pytest.mark.release)])
def test_summary_counts_accepted_genuine_and_attack_visits(corpus, tmp_path, monkeypatch, is_complete):
    for part in ("digits", "phrases"):
        (tmp_path / part).mkdir()
        for name in ("ar-19", "ar-25"):
            (tmp_path / part / name).symlink_to(corpus / part / name)
    for table in () if is_complete else ("GENUINE_SCENARIOS", "ATTACK_SCENARIOS"):
        scenarios = getattr(challenge_protocol, table)
        selected = {name: scenario for name, scenario in scenarios.items() if name in QUICK_SCENARIOS}
        monkeypatch.setattr(challenge_protocol, table, selected)
    arguments = ["evaluate", "challenge", str(tmp_path / "digits"), "--answers", "1", "--json"]
    summary = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    genuine, impostor = summary["right"]["phrase_and_digits"], summary["wrong"]["stranger"]
    assert (genuine["count"] > 0, genuine["of"], impostor["count"], impostor["of"]) == (True, 2, 0, 12)
    assert summary["wrong"]["another_prompt"]["count"] == 0


def test_speakers_without_test_utterances_are_an_error(corpus, tmp_path):
    for name in ("ar-19", "ar-25"):
        (tmp_path / name).mkdir()
        for path in (corpus / "digits" / name).glob("?_[012].*"):
            (tmp_path / name / path.name).symlink_to(path)
    assert (
        "at least one more to test"
        in run_voxlatch("evaluate", "challenge", tmp_path, expected_status=1).stderr
    )


@pytest.mark.parametrize("factor", [0.7, 1.3])
def test_stretch_time_keeps_the_pitch(factor):
    stretched = stretch_time(np.sin(2 * np.pi * 150 * np.arange(RATE_HZ) / RATE_HZ, dtype=np.float32), factor)
    assert len(stretched) == round(factor * RATE_HZ)
    assert np.abs(np.fft.rfft(stretched, 2 * RATE_HZ)).argmax() / 2 == pytest.approx(150, abs=1)
