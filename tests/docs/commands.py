"""The documented commands that cannot run in a scratch directory, and the checks that they get instead.

Every command that `NOT_RUN` does not match is run by `SiteHarness`, which rejects unknown programs.
"""

import argparse
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from unittest import mock

import pytest
from typer.main import get_command

from tests.docs.pages import ROOT
from tests.harnesses.prerequisites import require_program
from voxlatch.cli import _build_parser as build_daemon_parser
from voxlatch_attendance.cli import app as attendance_app
from voxlatch_trainer.cli import app as trainer_app

TYPER_APPS = {"voxlatch": trainer_app, "voxlatch-attendance": attendance_app}

_BROKER_TEST = "deploy/test_broker_guide.py::test_the_documented_steps_lead_from_a_new_broker"
_INSTALLER_TEST = "release/test_installer.py::test_install_upgrade_and_uninstall"
_NETWORK_TESTS = "trainer/training/test_train_onnx_embedding.py"

PAGES_RUN_ELSEWHERE = {"docs/how-to/broker.md": _BROKER_TEST}
"""Pages whose `sh` blocks another test runs as written."""

NOT_RUN = {
    # These install packages or need the Pi.
    r"make \S+": None,
    r"\. \.venv/bin/activate": None,
    r"(sudo \S+/)?pip install": "release/test_packaging.py::test_a_plain_install",
    r"sudo (python3 -m venv|useradd)": None,
    r"sudo deploy/install\.sh": _INSTALLER_TEST,
    r"sudoedit": _INSTALLER_TEST,
    r"sudo systemctl|(sudo )?journalctl": None,
    r"sudo \S+/voxlatch-attendance export": _BROKER_TEST,
    # These need a live microphone or the TLS broker.
    r"voxlatchd check": "device/daemon/test_self_test.py::test_a_healthy_door_passes",
    r"voxlatch record": "trainer/enrollment/test_record.py::test_a_person_is_recorded_through_the_running",
    r"voxlatch-attendance serve": _BROKER_TEST,
    r"voxlatch serve": "trainer/console/test_browser.py::test_a_hire_is_enrolled",
    # These need downloads, the speech corpus or long training.
    r"voxlatch init": f"{_NETWORK_TESTS}::test_init_calibrates_on_digits",
    r"voxlatch background .*--embedder": f"{_NETWORK_TESTS}::test_the_command_names_its_steps",
    r"voxlatch background": "trainer/training/test_train_background.py::test_background_command_rebuilds",
    r"voxlatch evaluate door": "trainer/evaluation/test_door_protocol.py::test_miss_rate_at_one_percent",
    r"voxlatch evaluate challenge": "trainer/evaluation/test_challenge_protocol.py::test_summary_counts",
    r"voxlatch evaluate closed-set": "trainer/papers/test_closed_set.py::test_command_prints_accuracy",
    r"voxlatch evaluate papers": "trainer/papers/test_closed_set.py::test_one_command_rebuilds_every_table",
    r"python (-m )?(benchmarks|scripts)[./]": None,
}
"""A pattern for the start of a command, and the start of the id of a test that runs such a command, if any.

`check_arguments` checks each of these commands too.
"""


class _ArgumentsParsedError(Exception):
    """Stops a script as soon as it has parsed its arguments."""


def is_runnable(command):
    return not any(re.match(pattern, command) for pattern in NOT_RUN)


def find_subcommand(program, arguments):
    """Return the Typer command of `program` that `arguments` select, and the remaining arguments."""
    command = get_command(TYPER_APPS[program])
    while arguments and hasattr(command, "commands") and not arguments[0].startswith("-"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    return command, arguments


def check_arguments(command):
    """Raise unless the program of `command` accepts its arguments. Nothing is carried out."""
    path, *arguments = shlex.split(command.removeprefix("sudo "))
    match program := path.rpartition("/")[2], arguments:
        case (("voxlatch" | "voxlatch-attendance"), _):
            subcommand, remaining = find_subcommand(program, arguments)
            subcommand.make_context(program, remaining)
        case "voxlatchd", _:
            build_daemon_parser().parse_args(arguments)
        case "make", _:
            _run_quietly(require_program("make"), "--dry-run", *arguments, "PYTHON=python3")
        case ".", [script]:
            assert f"VENV ?= {script.removesuffix('/bin/activate')}\n" in (ROOT / "Makefile").read_text()
        case "pip", ["install", requirement]:
            extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
            assert requirement in (".", *(f".[{extra}]" for extra in extras))
        case "python3", ["-m", "venv", directory]:
            assert f"ExecStart={directory}/bin/" in _read_units()
        case "useradd", [*_, user]:
            _run_quietly(require_program(program), *arguments, "--help")
            assert f"User={user}\n" in _read_units()
        case "install.sh", _:
            _run_quietly(ROOT / path, *arguments, "--help")  # it parses the earlier options first
        case "sudoedit", [settings_path]:
            assert f"SETTINGS={settings_path}\n" in (ROOT / "deploy/install.sh").read_text()
        case (("systemctl" | "journalctl"), _):
            usage = _run_quietly(require_program(program), *arguments, "--help")
            *verbs, unit = (argument for argument in arguments if not argument.startswith("-"))
            assert all(f"\n  {verb} " in usage for verb in verbs)
            assert (ROOT / f"systemd/{unit}.service").is_file()
        case "python", ["-m", "scripts.make_models", _, *steps]:
            from scripts.make_models import STEPS

            assert set(steps) <= set(STEPS)
        case "python", ["-m", module, *options]:
            _parse_script_arguments(ROOT / f"{module.replace('.', '/')}.py", options, ROOT)
        case "python", [script, *options]:
            # A script that is run by its path does not have the repository on `sys.path`.
            assert not re.search(r"^from (benchmarks|scripts|tests)\b", (ROOT / script).read_text(), re.M)
            _parse_script_arguments(ROOT / script, options, (ROOT / script).parent)
        case _:
            pytest.fail(f"check_arguments has no check for {command!r}")


def _read_units():
    return "".join(path.read_text() for path in (ROOT / "systemd").glob("*.service"))


def _run_quietly(*command):
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout


_TORCH_MODULES = (
    "batch_augmenter",
    "encoder_batches",
    "phonetic_targets",
    "train_phonetic_encoder",
    "train_speaker_encoder",
    "training_loop",
)


def _parse_script_arguments(path, arguments, import_directory):
    parse_args = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser):
        parse_args(parser, arguments)
        raise _ArgumentsParsedError

    with pytest.MonkeyPatch.context() as patch, mock.patch.dict("os.environ"):
        patch.syspath_prepend(import_directory)
        for method in ("parse_args", "parse_intermixed_args"):
            patch.setattr(argparse.ArgumentParser, method, parse_and_stop)
        if path.name.endswith("_encoder.py"):  # only `make models` installs PyTorch
            patch.setitem(sys.modules, "torch", mock.Mock(Tensor=type("Tensor", (), {})))
            for module in _TORCH_MODULES:
                patch.setitem(sys.modules, f"voxlatch_trainer.training.{module}", mock.Mock())
        with pytest.raises(_ArgumentsParsedError):
            runpy.run_path(str(path), run_name="__main__")
