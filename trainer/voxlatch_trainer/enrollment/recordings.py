"""The recordings that a roster stores, from which every speaker model can be rebuilt."""

import hashlib
import io
import wave
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from voxlatch.audio.pcm import decode_pcm, encode_pcm
from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.errors import VoxlatchError
from voxlatch.features.framing import FrameAnalyzer
from voxlatch.models.background import TextType
from voxlatch.paths import path_exists
from voxlatch.roster.atomic import write_atomically
from voxlatch.roster.manifest import Person, Recording
from voxlatch_trainer.training.enrollment_audio import EnrollmentAudio, LabeledUtterance, group_audio_by_text

RECORDINGS_DIRECTORY = "recordings"
PENDING_SUFFIX = ".pending"  # marks a new recording until its transaction ends, even after a kill
_PEAK_AMPLITUDE = 0.7


def encode_wav(samples: Samples) -> bytes:
    """Return `samples` as a 16-bit WAV file, normalized to a fixed peak amplitude."""
    content = io.BytesIO()
    with wave.open(content, "wb") as file:
        file.setparams((1, 2, RATE_HZ, 0, "NONE", ""))
        file.writeframes(encode_pcm(samples * (_PEAK_AMPLITUDE / np.abs(samples).max())))
    return content.getvalue()


def decode_wav(content: bytes) -> Samples:
    with wave.open(io.BytesIO(content)) as file:
        return decode_pcm(file.readframes(file.getnframes()))


def get_recording_path(roster_directory: Path, digest: str) -> Path:
    return roster_directory / RECORDINGS_DIRECTORY / f"{digest}.wav"


def write_recording(roster_directory: Path, content: bytes) -> str:
    """Store the WAV file `content`, and return the SHA-256 digest that names it."""
    digest = hashlib.sha256(content).hexdigest()
    (roster_directory / RECORDINGS_DIRECTORY).mkdir(mode=0o700, exist_ok=True)
    if not path_exists(path := get_recording_path(roster_directory, digest)):
        path.with_suffix(PENDING_SUFFIX).touch(0o600)
    write_atomically(path, content)
    return digest


def read_recording(roster_directory: Path, person: Person, recording: Recording) -> Samples:
    path = get_recording_path(roster_directory, recording.file)
    content = path.read_bytes() if path_exists(path) else b""
    if hashlib.sha256(content).hexdigest() != recording.file:
        raise VoxlatchError(
            f"a recording of {person.name} ({path}) is missing or damaged; enroll again with --replace"
        )
    return decode_wav(content)


def has_all_recordings(roster_directory: Path, people: Iterable[Person]) -> bool:
    """Return whether the recordings of all `people` are present. A door's copy of a roster has none."""
    return all(
        person.recordings
        and all(
            path_exists(get_recording_path(roster_directory, recording.file))
            for recording in person.recordings
        )
        for person in people
        if person.voice
    )


def load_enrollment_audio(
    roster_directory: Path, person: Person, analyzer: FrameAnalyzer
) -> dict[TextType, EnrollmentAudio]:
    """Return the stored recordings of `person`, grouped by text type."""
    if not person.recordings:
        raise VoxlatchError(
            f"{roster_directory} has no recordings of {person.name}; use the workstation's roster"
        )
    utterances_by_text: dict[TextType, list[LabeledUtterance]] = {}
    for recording in person.recordings:
        utterances_by_text.setdefault(recording.text, []).append(
            (recording.digit or 0, read_recording(roster_directory, person, recording))
        )
    return group_audio_by_text(utterances_by_text, analyzer)
