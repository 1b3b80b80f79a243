"""A path without read permission is reported as such, and never treated as missing or empty."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harnesses.daemon import BIN, DaemonHarness
from tests.harnesses.prerequisites import require_program

FORMATS = Path(__file__).with_name("formats")


@pytest.mark.parametrize(
    ("denied_directory", "command"),
    [
        ("private", "voxlatch-attendance export --db private/attendance.db"),
        ("private", "voxlatch enroll --from private/team --roster new"),
        ("private", "voxlatch merge private/team --roster roster"),
        ("private/team/Ada/more", "voxlatch enroll Ada private/team/Ada --roster new"),
        ("roster/recordings", "voxlatch rebuild --roster roster"),
        ("private", "voxlatchd check --config door.toml"),
    ],
)
def test_a_permission_error_is_reported(tmp_path, denied_directory, command):
    shutil.copytree(FORMATS / "roster-2", tmp_path / "roster")
    (tmp_path / "private/team/Ada/more").mkdir(parents=True)
    shutil.copy(FORMATS / "attendance-3.db", tmp_path / "private/attendance.db")
    door = DaemonHarness(tmp_path, state="private/state")
    (tmp_path / denied_directory).chmod(0)
    without_capabilities = [require_program("setpriv"), "--bounding-set=-all"] if os.geteuid() == 0 else []
    program, *arguments = command.split()
    result = subprocess.run(
        [*without_capabilities, BIN / program, *arguments],
        cwd=tmp_path,
        env=door.env,
        capture_output=True,
        text=True,
    )
    (tmp_path / denied_directory).chmod(0o700)
    assert result.returncode == 1
    assert "Permission denied" in result.stdout + result.stderr
    assert "Traceback" not in result.stderr
