"""Reading the speakers, rooms and noises that a background is fitted to."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from voxlatch.audio.files import read_audio, read_blocks
from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.errors import VoxlatchError
from voxlatch.features.framing import FrameAnalyzer
from voxlatch_trainer.data.augment import split_into_chunks
from voxlatch_trainer.data.discovery import find_audio_files, list_speaker_directories
from voxlatch_trainer.parallel import parallel_map
from voxlatch_trainer.training.enrollment_audio import find_speech_segments

MAX_SPEAKERS = 3000
MIN_CALIBRATION_SPEAKERS, MAX_CALIBRATION_SPEAKERS = 20, 170
_MIN_DURATION_S, _MIN_CALIBRATION_DURATION_S, _MAX_DURATION_S = 3, 10, 30


def read_joined_audio(paths: Iterable[Path]) -> Samples:
    """Concatenate the files among `paths` and the recordings below its directories, in order."""
    return np.concatenate([read_audio(path) for path in find_audio_files(paths)])


def read_speech_by_speaker(directories: Iterable[Path]) -> dict[str, Samples]:
    """Return all recordings of each of `directories`, concatenated, by the directory's name."""
    return {directory.name: read_joined_audio([directory]) for directory in directories}


def read_speakers(directory: Path) -> list[Samples]:
    """Return the first 30 s of each subdirectory, skipping unreadable files and chunks without speech."""
    analyzer = FrameAnalyzer()

    def read_speaker(speaker_directory: Path) -> Samples:
        samples = _read_prefix(_iterate_readable_blocks(speaker_directory))
        speech_chunks = [
            chunk for chunk in split_into_chunks(samples) if find_speech_segments([chunk], analyzer)
        ]
        return np.concatenate([samples[:0], *speech_chunks])

    if len(directories := list_speaker_directories(directory)) > MAX_SPEAKERS:
        raise VoxlatchError(f"{directory} has {len(directories)} speakers; choose at most {MAX_SPEAKERS}")
    return [
        samples
        for samples in parallel_map(read_speaker, directories, "Reading speakers")
        if len(samples) >= _MIN_DURATION_S * RATE_HZ
    ]


def split_into_folds(speakers: Sequence[Samples]) -> tuple[list[int], list[int]]:
    """Return the indices of the `speakers` with enough speech for calibration, in two folds."""
    indices = [
        index
        for index, samples in enumerate(speakers)
        if len(samples) >= _MIN_CALIBRATION_DURATION_S * RATE_HZ
    ]
    if len(indices) < MIN_CALIBRATION_SPEAKERS:
        raise VoxlatchError(
            f"a background needs {MIN_CALIBRATION_SPEAKERS} speakers with {_MIN_CALIBRATION_DURATION_S} s "
            f"of speech each, and this has {len(indices)}; add more, one subdirectory each"
        )
    return indices[:MAX_CALIBRATION_SPEAKERS:2], indices[1:MAX_CALIBRATION_SPEAKERS:2]


def read_audio_clips(directory: Path | None) -> list[Samples]:
    """Return the first 30 s of each recording below `directory`, or an empty list for None."""
    paths = find_audio_files([directory] if directory else [])
    clips = parallel_map(lambda path: _read_prefix(read_blocks(path)), paths, "Reading sounds")
    if silent_paths := [path for path, samples in zip(paths, clips, strict=True) if not samples.any()]:
        raise VoxlatchError(f"{silent_paths[0]} is silent; remove it")
    return clips


def _iterate_readable_blocks(speaker_directory: Path) -> Iterator[Samples]:
    with _warn_on_error():
        for path in find_audio_files([speaker_directory]):
            with _warn_on_error():
                yield from read_blocks(path)


@contextmanager
def _warn_on_error() -> Iterator[None]:
    try:
        yield
    except VoxlatchError as error:
        print(f"warning: skipping it: {error}", file=sys.stderr)


def _read_prefix(blocks: Iterator[Samples]) -> Samples:
    """Concatenate `blocks`, up to _MAX_DURATION_S."""
    samples = np.zeros(0, np.float32)
    for block in blocks:
        if len(samples := np.concatenate([samples, block])) >= _MAX_DURATION_S * RATE_HZ:
            break
    return samples[: _MAX_DURATION_S * RATE_HZ]
