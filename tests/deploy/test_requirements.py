import os
import re
from pathlib import Path

import pytest

from tests.harnesses.daemon import DaemonHarness, summarize_events
from tests.harnesses.demo_voices import DemoClips, get_demo_roster
from tests.harnesses.fresh_install import FreshInstall
from tests.harnesses.prerequisites import require

ROOT = Path(__file__).parents[2]


@pytest.mark.timeout(600)
def test_the_daemon_runs_on_python_3_13_with_only_the_pinned_requirements(tmp_path, build_once):
    require(os.environ.get("CI"), "CI=true, since it downloads packages")
    FreshInstall(tmp_path, "3.13", "--no-deps", "-r", ROOT / "requirements.txt", ROOT)
    clips, door = DemoClips(), DaemonHarness(tmp_path, get_demo_roster(build_once))
    door.program = [tmp_path / "python/bin/voxlatchd"]
    rules = door.roster / "people.toml"  # a time without seconds is TOML 1.1
    rules.write_text(
        rules.read_text().replace('hours = "any"', 'hours = "any"\nvalid_from = 2020-06-07 18:00')
    )
    events = door.run_with_audio(clips.impostor, clips.member)
    assert summarize_events(events) == [("denied", "stranger", None), ("granted", "voice", clips.name)]


def test_every_package_that_the_installer_fetches_is_pinned():
    names = re.findall(
        r'pip" install .* -r "\$SOURCE/(.+)"', installer := (ROOT / "deploy/install.sh").read_text()
    )
    assert installer.count('pip" install') == len(names) + installer.count("--no-deps")
    pins = [line for name in names for line in (ROOT / name).read_text().splitlines() if line[0] != "#"]
    assert all(re.fullmatch(r"[\w-]+==[\w.]+", pin) for pin in pins)
    assert any(pin.startswith("onnxruntime==") for pin in pins)
