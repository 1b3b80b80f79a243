"""A scratch workstation and door, in the demo's synthetic voices, on which the manual's commands run."""

import os
import shlex
import shutil
import subprocess
from contextlib import ExitStack, chdir
from functools import cached_property

import numpy as np
from typer.testing import CliRunner

from tests.attendance.harness import make_event, store_payloads
from tests.docs.pages import ROOT
from tests.harnesses.daemon import BIN, DaemonHarness, make_silence
from tests.harnesses.demo_voices import read_clip, speak_digits
from tests.harnesses.prerequisites import require_program
from tests.harnesses.recordings import write_audio_file
from voxlatch.audio.samples import RATE_HZ
from voxlatch_attendance.cli import app as attendance_app
from voxlatch_attendance.store.database import Database
from voxlatch_trainer.cli import app as trainer_app

_EVENT_IDS = ("7f0c1b1e-5a55-4f0e-9a43-0d6c1f6f2b11", "2b9e6c40-81d3-4c57-b7aa-5e1f0c3d9a26")
_DAEMON_COMMANDS = ("doors", "lockdown")  # which fail unless a running daemon answers
_SYSTEM_DIRECTORIES = ("etc/voxlatch", "etc/systemd/system", "var/lib/voxlatch")
_CARD_NUMBER = "0012345678\n"


def write_example_files(directory, roster):
    """Fill `directory` with the files that the pages name. `roster` has Ada and Bo, and is copied."""
    counts = [
        part
        for index in (1, 2, 3)
        for digit in range(10)
        for part in (read_clip(f"awb/digits/{digit}_{index}"), make_silence(0.5))
    ]
    recordings = {
        "half-a-minute.m4a": read_clip("awb/enrolment")[8 * RATE_HZ : 12 * RATE_HZ],
        "talk.m4a": read_clip("slt/enrolment")[8 * RATE_HZ : 14 * RATE_HZ],
        "hello.m4a": read_clip("awb/greeting"),
        "phrase.m4a": read_clip("awb/phrase"),
        "digits.m4a": np.concatenate(counts),
    }
    for name, samples in recordings.items():
        write_audio_file(directory / name, samples, "aac")
    write_audio_file(directory / "answer.wav", speak_digits("4071"))
    (directory / "team/Ada").mkdir(parents=True)
    shutil.copy(
        directory / "phrase.m4a", directory / "team/Ada"
    )  # digits are slow, so they are enrolled once
    (directory / "mqtt-password").write_text("secret\n")
    with Database(str(directory / "attendance.db"), create=True) as database:
        store_payloads(
            database,
            make_event("2026-03-02T07:00", "Ada", seq=1),
            make_event("2026-03-03T07:00", "Ada", seq=2, id=_EVENT_IDS[0]),
            make_event("2026-03-04T07:00", "Ada", seq=3, id=_EVENT_IDS[1]),
            make_event("2026-03-04T08:00", "Bo", seq=4),
        )
    shutil.copytree(roster, directory / "roster")
    with SiteHarness(directory.parent, directory) as site:
        site.run_command("voxlatch push pi@front.local --roster roster")


class SiteHarness(ExitStack):
    """A context manager that runs shell commands in `working_directory`, with other files in `directory`.

    Every SSH destination is one local door, with the real `voxlatchd`. tests/device/daemon/test_remote.py
    covers SSH itself. Under `sudo`, absolute paths refer to a scratch root.
    """

    def __init__(self, directory, working_directory):
        super().__init__()
        self._directory, self.working_directory = directory, working_directory
        self._env = dict(os.environ)
        self._env["PATH"] = f"{directory / 'bin'}:{BIN}:{os.environ['PATH']}"
        self._umask_command = "umask 022"

    def link_checkout(self):
        for name in ("trainer", "systemd"):
            (self.working_directory / name).symlink_to(ROOT / name)

    def run_command(self, command):
        """Run the shell line `command`, and return its standard output. Raise if it fails."""
        words = shlex.split(command)
        match words:
            case ["cd", path]:
                self.working_directory = (self.working_directory / path).resolve(strict=True)
            case ["export", *assignments]:
                self._env |= dict(assignment.split("=", 1) for assignment in assignments)
            case ["umask", _]:
                self._umask_command = command
            case ["voxlatch", *arguments]:
                assert self._door  # so that no command reaches the real `ssh`
                if arguments[0] in _DAEMON_COMMANDS:
                    self._start_daemon()
                return self._invoke_app(trainer_app, arguments)
            case ["voxlatch-attendance", *arguments, ">", path]:
                (self.working_directory / path).write_text(self._invoke_app(attendance_app, arguments))
            case ["voxlatch-attendance", *arguments]:
                return self._invoke_app(attendance_app, arguments)
            case ["voxlatchd", "status"]:
                self._start_daemon()
                return self._run_shell(f"{command} --config {self._door.config}")
            case ["sudo", "cp" | "install" | "tar", *_]:
                for path in _SYSTEM_DIRECTORIES:
                    (self._directory / "root" / path).mkdir(parents=True, exist_ok=True)
                return self._run_shell(
                    command.removeprefix("sudo ").replace(" /", f" {self._directory}/root/")
                )
            case ["ssh-keygen", "-R", _]:
                require_program("ssh-keygen")
                return self._run_shell(f"touch known_hosts; {command} -f known_hosts")
            case ["cp" | "mkdir", *_] | ["GPIOZERO_PIN_FACTORY=mock", "voxlatchd", *_]:
                return self._run_shell(command)
            case _:
                raise AssertionError(f"cannot run {command!r}; extend SiteHarness, or add it to NOT_RUN")
        return ""

    def run_python(self, code):
        return self._run_shell(shlex.join(["python", "-c", code]))

    @cached_property
    def _door(self):
        """The door's settings and roster, and an `ssh` that runs the remote command on them."""
        for name in ("door", "bin"):
            (self._directory / name).mkdir(exist_ok=True)
        door = self.enter_context(DaemonHarness(self._directory / "door"))
        ssh_path = self._directory / "bin/ssh"
        ssh_path.write_text(
            f'#!/bin/sh\nfor command; do :; done\neval "exec $command --config={door.config}"\n'
        )
        ssh_path.chmod(0o755)
        return door

    def _start_daemon(self):
        if not self._door.process:
            self._door.start(piped=True)

    def _invoke_app(self, app, arguments):
        """Run the Typer `app` in this process, which costs far less than starting another."""
        with chdir(self.working_directory):
            result = CliRunner().invoke(app, arguments, _CARD_NUMBER, self._env, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def _run_shell(self, command):
        result = subprocess.run(
            ["sh", "-ec", f"{self._umask_command}; {command}"],
            cwd=self.working_directory,
            env=self._env,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout
