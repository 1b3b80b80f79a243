"""A fresh install on a Python from conda-forge, used from outside the checkout."""

import json
import os
import subprocess

import numpy as np

from tests.harnesses.prerequisites import require_program
from tests.harnesses.recordings import write_audio_file
from tests.harnesses.trainer import MEMBERS
from voxlatch.adapters.audiofile import read_audio


class FreshInstall:
    def __init__(self, directory, python, *packages):
        self._directory = directory
        create_options = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        target_options = ["--prefix", directory / "python", f"python={python}", "pip"]
        subprocess.run([require_program("micromamba"), *create_options, *target_options], check=True)
        self.run_program("pip", "install", "--quiet", "--no-compile", "--prefer-binary", *packages)

    def run_program(self, program, *arguments):
        env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        command = [self._directory / "python/bin" / program, *arguments]
        result = subprocess.run(command, cwd=self._directory, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def run_quick_start(self, corpus):
        """Run the README's demo, then enroll and identify files that PyAV versions decode differently."""
        assert "granted to Synthetic slt" in self.run_program("voxlatch", "demo")
        enrollment_audio, test_audio = (
            np.concatenate([read_audio(path) for path in sorted((corpus / part / MEMBERS[0]).iterdir())])
            for part in ("door/enroll", "door/same")
        )
        write_audio_file(self._directory / "half-a-minute.m4a", enrollment_audio, "aac", 44_100)
        wave_path = write_audio_file(self._directory / "hello.wav", [test_audio, -test_audio])
        wave_path.write_bytes(wave_path.read_bytes().replace(b"Lavf", "Müßé".encode("latin-1"), 1))
        self.run_program("voxlatch", "enroll", "Ada", "half-a-minute.m4a", "--roster", "roster")
        cases = [corpus.parent / "cases" / name for name in ("cut-short.m4a", "mono-then-stereo.mp3")]
        lines = self.run_program(
            "voxlatch", "identify", wave_path, *cases, "--json", "--all-scores", "--roster", "roster"
        )
        assert [json.loads(line)["speaker"] for line in lines.splitlines()] == ["Ada", None, None]
