"""Tests of `voxlatch demo`."""

import os
import re
import signal
import subprocess

import psutil
import pytest

from tests.harnesses.trainer import COMMAND, run_voxlatch
from voxlatch_trainer.demo.story import CLIPS


def test_the_demo_grants_enrolled_speakers_and_denies_an_impostor_and_a_replay(tmp_path):
    result = run_voxlatch("demo", cwd=tmp_path)
    assert re.findall(r": (granted|denied)", result.stdout) == [
        "granted",
        "denied",
        "denied",
        "granted",
        "denied",
    ]
    assert re.findall(r"\d\d  Synthetic (\w+)", result.stdout) == ["awb", "slt"]
    assert not result.stderr
    assert not list(tmp_path.iterdir())
    assert sum(path.stat().st_size for path in CLIPS.rglob("*.opus")) < 1_000_000


@pytest.mark.parametrize(
    "signal_number",
    [
        signal.SIGTERM,
        *(pytest.param(number, marks=pytest.mark.release) for number in (signal.SIGHUP, signal.SIGINT)),
    ],
)
def test_a_terminated_demo_leaves_no_process_and_no_directory(tmp_path, signal_number):
    with subprocess.Popen(
        [*COMMAND, "demo"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal_number, signal.SIG_DFL),  # a background job inherits "ignore"
    ) as demo:
        assert any("granted" in line for line in demo.stdout), demo.stderr.read()
        servers = psutil.Process(demo.pid).children()
        assert servers
        assert list(tmp_path.iterdir())
        demo.send_signal(signal_number)
        assert "Traceback" not in demo.communicate(timeout=60)[1]
    surviving_servers = [server for server in servers if server.is_running()]
    for server in surviving_servers:
        server.kill()
    assert (demo.returncode, surviving_servers, list(tmp_path.iterdir())) == (128 + signal_number, [], [])
