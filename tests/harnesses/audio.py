"""A real-time microphone and loudspeaker for PortAudio, made of PulseAudio's null sinks."""

import importlib.util
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np

from tests.harnesses.prerequisites import require, require_program
from tests.harnesses.waiting import wait_until
from voxlatch.audio.pcm import decode_pcm, encode_pcm

MICROPHONE, LOUDSPEAKER = "doormic", "doorspk"
_RAW_FORMAT_OPTIONS = ["--raw", "--format=s16le", "--rate=16000", "--channels=1"]
_ALSA_CONFIG = f"""
pcm.default {{ type null }}
pcm.{MICROPHONE} {{ type pulse; device mic.monitor }}
pcm.{LOUDSPEAKER} {{ type pulse; device %s }}
"""


class AudioHarness:
    """A context manager whose `env` is for the daemon. With `echo`, playback feeds the microphone."""

    def __init__(self, *, echo=False):
        require(importlib.util.find_spec("pyaudio"), "PyAudio")
        require(any(Path("/usr/lib").glob("*/alsa-lib/libasound_module_pcm_pulse.so")), "libasound2-plugins")
        self._program = require_program("pulseaudio")
        self.directory = Path(tempfile.mkdtemp(prefix="audio-"))  # short, as a socket's path must be
        self._speaker_sink = "mic" if echo else "spk"
        (self.directory / "asound.conf").write_text(_ALSA_CONFIG % self._speaker_sink)
        self.env = {
            "PULSE_SERVER": f"unix:{self.directory}/pa",
            "ALSA_CONFIG_PATH": f"{self.directory}/asound.conf",
        }
        self.env |= {"PULSE_COOKIE": f"{self.directory}/cookie"}
        self._process_env = (
            os.environ | self.env | {"HOME": str(self.directory), "XDG_RUNTIME_DIR": str(self.directory)}
        )
        self._clients = []

    def plug(self):
        sink = "module-null-sink sink_name=%s format=s16le rate=16000 channels=1 norewinds=1"
        options = ["-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm=yes"]
        modules = [
            sink % "mic",
            sink % "spk",
            f"module-native-protocol-unix socket={self.directory}/pa auth-anonymous=1",
        ]
        command = [self._program, *options, *(f"--load={module}" for module in modules)]
        self._server = subprocess.Popen(command, env=self._process_env, stderr=subprocess.DEVNULL)
        wait_until((self.directory / "pa").exists, "PulseAudio")

    def unplug(self):
        for process in [*self._clients, self._server]:
            process.kill()
            process.wait()
        (self.directory / "pa").unlink(missing_ok=True)

    def freeze(self):
        self._server.send_signal(signal.SIGSTOP)

    def unfreeze(self):
        self._server.send_signal(signal.SIGCONT)

    def play_audio(self, samples):
        """Play `samples` into the microphone, and return when playback has ended."""
        subprocess.run(
            ["pacat", "-d", "mic", *_RAW_FORMAT_OPTIONS],
            input=encode_pcm(samples),
            env=self._process_env,
            check=True,
        )

    def start_noise_floor(self, level_db=-66):
        """Replace the microphone's digital silence with white noise at `level_db` dBFS."""
        noise = encode_pcm(np.random.default_rng(0).normal(0, 10 ** (level_db / 20), 160_000))
        player = self._start_client(
            ["pacat", "-d", "mic", *_RAW_FORMAT_OPTIONS], stdin=subprocess.PIPE, bufsize=0
        )

        def write_noise():
            try:
                while True:
                    player.stdin.write(noise)
            except BrokenPipeError:
                player.stdin.close()

        threading.Thread(target=write_noise, daemon=True).start()

    def start_capture(self, sink=None):
        """Return a function that returns all samples played since on the loudspeaker, or on `sink`."""
        path = self.directory / "capture.raw"
        with path.open("wb") as file:
            self._start_client(
                [
                    "parec",
                    "-d",
                    f"{sink or self._speaker_sink}.monitor",
                    "--latency-msec=20",
                    *_RAW_FORMAT_OPTIONS,
                ],
                stdout=file,
            )
        wait_until(lambda: path.stat().st_size, "the loudspeaker's monitor")
        return lambda: decode_pcm(path.read_bytes())

    def _start_client(self, command, **options):
        self._clients.append(subprocess.Popen(command, env=self._process_env, **options))
        return self._clients[-1]

    def __enter__(self):
        self.plug()
        return self

    def __exit__(self, *_):
        self.unplug()
        shutil.rmtree(self.directory)
