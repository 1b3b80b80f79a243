import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.harnesses.daemon import DaemonHarness, make_silence, summarize_events
from tests.harnesses.fresh_install import FreshInstall
from tests.harnesses.onnx_network import write_tiny_network
from tests.harnesses.trainer import MEMBERS
from voxlatch.adapters.audiofile import read_audio

pytestmark = [pytest.mark.release, pytest.mark.timeout(1200)]

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("python", ["3.13", "3.15"])
def test_a_plain_install_outside_the_checkout_opens_a_door(tmp_path, corpus, python, source):
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT], cwd=tmp_path, check=True)
        packages = ["--only-binary=:all:", next(tmp_path.glob("*.whl"))]
    else:
        packages = [f"git+{ROOT.as_uri()}"]
    FreshInstall(tmp_path, python, *packages).run_quick_start(corpus)
    door = DaemonHarness(tmp_path)
    door.program = [tmp_path / "python/bin/voxlatchd"]
    speech = [read_audio(path) for path in sorted((corpus / "door/same" / MEMBERS[0]).iterdir())[:2]]
    assert summarize_events(door.run_with_audio(*speech, make_silence(2))) == [("granted", "voice", "Ada")]


def test_the_minimum_declared_library_versions_work(tmp_path, corpus):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    minimum_versions = [
        requirement.replace(">=", "==", 1)
        for requirement in project["dependencies"] + extras["neural"] + extras["postgres"]
    ]
    installation = FreshInstall(tmp_path, "3.13", ROOT, *minimum_versions)
    installation.run_quick_start(corpus)
    speakers = tmp_path / "speakers"
    speakers.mkdir()
    for speaker in sorted((corpus / "background").glob("libri-*"))[:40]:
        (speakers / speaker.name).symlink_to(speaker)
    network = write_tiny_network(tmp_path / "tiny.onnx")
    installation.run_program("voxlatch", "background", speakers, "--embedder", network, "--roster", "roster")
