"""A directory of speakers, with each speaker's recordings split into training and tests."""

import re
from dataclasses import dataclass
from pathlib import Path

from voxlatch.audio.files import read_audio
from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.errors import VoxlatchError
from voxlatch_trainer.data.discovery import find_audio_files, list_speaker_directories
from voxlatch_trainer.parallel import parallel_map

TRAINING_FRACTION = 0.6

_MIN_DURATION_S = 0.1
_TIMIT_SPEAKER = re.compile(r"dr[1-8]/[fm][a-z]{3}\d", re.IGNORECASE)


@dataclass(frozen=True)
class Speaker:
    name: str
    recordings: list[Samples]  # in the order of their files' names
    training_count: int  # how many of them, from the first, are for training

    @property
    def training(self) -> list[Samples]:
        return self.recordings[: self.training_count]

    @property
    def tests(self) -> list[Samples]:
        return self.recordings[self.training_count :]


def read_speakers(directory: Path, training_count: int | None = None) -> list[Speaker]:
    """Read one subdirectory for each speaker, or TIMIT's layout.

    The first `training_count` recordings of each are for training, or by default TRAINING_FRACTION of them.
    """
    timit_directories = _find_timit_speakers(directory)
    speaker_directories = timit_directories or list_speaker_directories(directory)
    if len(speaker_directories) < 2:
        raise VoxlatchError(f"{directory} has one speaker; it needs a subdirectory for each of at least two")
    jobs = [
        (
            speaker_directory,
            _list_timit_sentences(speaker_directory)
            if timit_directories
            else find_audio_files([speaker_directory]),
        )
        for speaker_directory in speaker_directories
    ]
    min_count = (training_count or 1) + 1
    for speaker_directory, paths in jobs:
        if len(paths) < min_count:
            raise VoxlatchError(
                f"{speaker_directory} needs at least {min_count} recordings, one to test, "
                f"and has {len(paths)}"
            )

    def read_speaker(job: tuple[Path, list[Path]]) -> Speaker:
        speaker_directory, paths = job
        return Speaker(
            speaker_directory.name,
            [_read_recording(path) for path in paths],
            training_count or round(TRAINING_FRACTION * len(paths)),
        )

    return parallel_map(read_speaker, jobs, "Reading")


def _find_timit_speakers(directory: Path) -> list[Path]:
    """Return the speaker directories. `directory` is any level of a path like data/TRAIN/DR1/FCJF0."""
    paths = (path for depth in range(1, 5) for path in directory.absolute().glob("*/" * depth))
    return sorted(path for path in paths if _TIMIT_SPEAKER.fullmatch(f"{path.parent.name}/{path.name}"))


def _list_timit_sentences(speaker_directory: Path) -> list[Path]:
    """List each sentence once. Copies of TIMIT have SA1.WAV.wav beside SA1.WAV, which would leak a test."""
    return list(
        {path.name.partition(".")[0].upper(): path for path in find_audio_files([speaker_directory])}.values()
    )


def _read_recording(path: Path) -> Samples:
    if len(samples := read_audio(path)) < _MIN_DURATION_S * RATE_HZ:
        raise VoxlatchError(f"{path} lasts under {_MIN_DURATION_S} s; remove it")
    return samples
