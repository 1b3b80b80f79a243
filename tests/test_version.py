import subprocess
from importlib.metadata import version

import pytest

from tests.harnesses.daemon import BIN


@pytest.mark.parametrize("command", ["voxlatch", "voxlatchd", "voxlatch-attendance"])
def test_each_command_prints_the_installed_version(command):
    result = subprocess.run([BIN / command, "--version"], capture_output=True, text=True, check=True)
    assert result.stdout == f"{command} {version('voxlatch')}\n"
