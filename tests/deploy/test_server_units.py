"""The units of the attendance service and of the console, checked offline."""

import re
from pathlib import Path

import pytest

from tests.docs.commands import find_subcommand
from tests.harnesses.daemon import BIN
from tests.harnesses.systemd import run_systemd_analyze

UNIT_DIRECTORY = Path(__file__).parents[2] / "systemd"

pytestmark = pytest.mark.parametrize("name", ["voxlatch-attendance.service", "voxlatch-console.service"])


def test_systemd_accepts_the_unit_and_rates_its_exposure_at_most_2_5(tmp_path, name):
    unit = tmp_path / name
    unit.write_text(re.sub(r"ExecStart=\S+/bin", f"ExecStart={BIN}", (UNIT_DIRECTORY / name).read_text()))
    for check in (["verify", "--recursive-errors=no"], ["security", "--offline=true", "--threshold=25"]):
        result = run_systemd_analyze(*check, unit)
        assert result.returncode == 0, result.stdout + result.stderr


def test_serve_reads_every_variable_that_the_unit_sets(name):
    text = (UNIT_DIRECTORY / name).read_text()
    command, _ = find_subcommand(re.search(r"ExecStart=\S+/(\S+) serve", text)[1], ["serve"])
    variables = set(re.findall(r"VOXLATCH_\w+", text))
    assert variables
    assert variables <= {parameter.envvar for parameter in command.params}
