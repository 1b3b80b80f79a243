"""Synthetic speech from Flite (Debian: flite), saved as Opus."""

import subprocess
import tempfile
from pathlib import Path

import av

from voxlatch import read_audio
from voxlatch.audio.samples import RATE_HZ, Samples

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def synthesize_to_file(text: str, voice: str, path: Path, duration_factor: float | None = None) -> None:
    write_opus(synthesize_speech(text, voice, duration_factor), path)


def synthesize_speech(text: str, voice: str, duration_factor: float | None = None) -> Samples:
    options = ["--setf", f"duration_stretch={duration_factor}"] if duration_factor else []
    with tempfile.TemporaryDirectory() as directory:
        wav_path = Path(directory, "speech.wav")
        subprocess.run(["flite", "-voice", voice, *options, "-t", text, "-o", wav_path], check=True)
        return read_audio(wav_path)


def write_opus(samples: Samples, path: Path) -> None:
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.rate = RATE_HZ
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as file:
        stream = file.add_stream("libopus", RATE_HZ, layout="mono", bit_rate=32_000)
        file.mux([*stream.encode(frame), *stream.encode(None)])
