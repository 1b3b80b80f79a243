"""The real `voxlatchd` as a process, with its settings in a directory of its own."""

import json
import os
import shutil
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import tomlkit

from tests.harnesses.pins import PinHarness
from tests.harnesses.waiting import wait_until
from voxlatch.audio.pcm import encode_pcm
from voxlatch.audio.samples import RATE_HZ
from voxlatch.daemon.control import encode_reply
from voxlatch.daemon.status import collect_status
from voxlatch.settings import read_settings

BIN = Path(sys.executable).parent
RELAY, TALK, EXIT, CONTACT, LED = 17, 22, 23, 24, 25
LOCK = {"pin": RELAY, "active_high": True, "unlock_on": "voice", "seconds": 1}
MOCK_PINS_ENV = {"GPIOZERO_PIN_FACTORY": "mock"}
CHALLENGE_LOCK = LOCK | {"unlock_on": "challenge"}


def make_silence(seconds):
    return np.random.default_rng(1).normal(0, 3e-4, round(seconds * RATE_HZ)).astype(np.float32)


def write_wave(path, *parts):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE_HZ, 0, "NONE", ""))
        file.writeframes(encode_pcm(np.concatenate(parts)))
    return path


class DaemonHarness:
    """Writes `settings` to door.toml, where None omits a table. The door gets its own copy of `roster`."""

    def __init__(self, directory, roster=None, env=None, **settings):
        self.directory, self.config = directory, directory / "door.toml"
        self.pins = PinHarness(directory)
        self.roster = directory / "roster"
        if roster:
            shutil.copytree(roster, self.roster, ignore=shutil.ignore_patterns("recordings", ".*"))
        self.roster.mkdir(exist_ok=True)
        self.env = {key: value for key, value in os.environ.items() if key != "GPIOZERO_PIN_FACTORY"}
        self.env |= self.pins.env | (env or {})
        self.program = [BIN / "voxlatchd"]
        self.process = None
        self.configure(**settings)

    def configure(self, **settings):
        settings = {"name": "front", "roster": "roster", "state": "state", "lock": LOCK} | settings
        self.config.write_text(
            tomlkit.dumps({key: value for key, value in settings.items() if value is not None})
        )

    def patch_program(self, code):
        """Run the Python statements `code` before `main` in every later command."""
        script = f"{code}\nfrom voxlatch.cli import main\nraise SystemExit(main())"
        self.program = [sys.executable, "-c", script]
        return self

    def seed_prompts(self):
        """Make the challenge prompts reproducible, since a few percent of correct answers are rejected."""
        return self.patch_program("import random, secrets; secrets.randbelow = random.Random(0).randrange")

    def run_command(self, action, *arguments, env=None, **options):
        command = [*self.program, action, "--config", self.config, *arguments]
        return subprocess.run(command, env=self.env | (env or {}), capture_output=True, text=True, **options)

    def run_with_audio(self, *parts):
        """Run the daemon with the concatenated `parts` as --input, and return its events."""
        result = self.run_command(
            "run", "--input", write_wave(self.directory / "input.wav", *parts), env=MOCK_PINS_ENV
        )
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def start(self, *, piped=False):
        """Start the daemon. With `piped`, its audio comes from `feed`, and it uses gpiozero's mock pins."""
        start_count = self.read_log().count("is ready")
        command = [*self.program, "run", "--config", self.config, *(["--input", "-"] if piped else [])]
        with (self.directory / "stdout").open("a") as stdout, (self.directory / "stderr").open("a") as stderr:
            env = self.env | (MOCK_PINS_ENV if piped else {})
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, env=env
            )
        wait_until(
            lambda: self.read_log().count("is ready") > start_count or self.process.poll() is not None,
            "the daemon",
        )
        assert self.process.poll() is None, self.read_log()
        return self

    def feed(self, *parts):
        self.process.stdin.write(encode_pcm(np.concatenate(parts)))
        self.process.stdin.flush()

    def stop(self):
        self.process.terminate()
        return self.process.wait(20)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def read_log(self):
        path = self.directory / "stderr"
        return path.read_text() if path.exists() else ""

    def read_events(self, event_type=None):
        complete_lines = (self.directory / "stdout").read_text().split("\n")[:-1]
        return [
            event for event in map(json.loads, complete_lines) if event_type in (None, event["event_type"])
        ]

    def wait_for_event(self, event_type, count=1, timeout_s=30):
        wait_until(
            lambda: len(self.read_events(event_type)) >= count, f"{count} {event_type} event(s)", timeout_s
        )
        return self.read_events(event_type)[count - 1]

    def get_status(self):
        """Return what `status --json` would print, without the cost of starting a process."""
        return json.loads(encode_reply(collect_status(read_settings(self.config))))

    def __enter__(self):
        return self

    def __exit__(self, exception_type, *_):
        self.kill()
        if exception_type and self.process:
            print(self.read_log(), (self.directory / "stdout").read_text()[-5000:])


def summarize_events(events):
    return [(event["event_type"], event.get("reason"), event.get("speaker")) for event in events]
