"""Finding audio files and speaker directories."""

import re
from collections.abc import Iterable
from pathlib import Path

from voxlatch.errors import VoxlatchError
from voxlatch.paths import is_directory, list_directory

# Within a directory only these suffixes count, since notes and pictures may lie beside recordings.
_AUDIO_SUFFIX = re.compile(
    r"\.(3ga|3gpp?|aac|aif[cf]?|amr|au|awb|caf|flac|m4[ab]|mk[av]|mov|mp[234]|mpeg|mpga|nist|og[ag]|opus|qta"
    r"|rf64|sph|spx|w64|wave?|web[am]|wma|wv)",
    re.IGNORECASE,
)


def find_audio_files(paths: Iterable[Path]) -> list[Path]:
    """Return the files among `paths`, and the recordings below its directories."""
    files: list[Path] = []
    for path in paths:
        recordings = _find_recordings(path) if is_directory(path) else [path]
        if not recordings:
            raise VoxlatchError(
                f"there are no recordings in {path}; their names end in .wav, .m4a, .mp3 or the like"
            )
        files += recordings
    return files


def list_speaker_directories(directory: Path) -> list[Path]:
    """Return the visible subdirectories of `directory`, one for each speaker, sorted by name."""
    if not is_directory(directory):
        raise VoxlatchError(f"{directory} is not a directory")
    subdirectories = sorted(
        path for path in directory.iterdir() if is_directory(path) and not _is_hidden(path.name)
    )
    if not subdirectories:
        raise VoxlatchError(
            f"{directory} has no subdirectories; it needs one for each person, with their recordings"
        )
    return subdirectories


def list_top_level_recordings(directory: Path) -> list[Path]:
    """Return the recordings in `directory` itself, ignoring its subdirectories."""
    paths = (path for path in list_directory(directory) if not _is_hidden(path.name))
    return [path for path in paths if _AUDIO_SUFFIX.fullmatch(path.suffix) and not is_directory(path)]


def _find_recordings(directory: Path) -> list[Path]:
    paths: list[Path] = []
    for path in list_directory(directory):
        if _is_hidden(path.name):
            continue
        if is_directory(path):
            paths += [] if path.is_symlink() else _find_recordings(path)
        elif _AUDIO_SUFFIX.fullmatch(path.suffix):
            paths.append(path)
    return paths


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")
