"""Copies models and recordings between two copies of a roster, and verifies every digest."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from voxlatch.roster.atomic import write_atomically
from voxlatch.roster.manifest import MODELS_DIRECTORY, Manifest
from voxlatch_trainer.enrollment.recordings import get_recording_path


def describe_files(manifest: Manifest) -> dict[Path, str]:
    """Map the relative path of each file that `manifest` lists to a description for messages."""
    files = {Path(MODELS_DIRECTORY, digest): "the background model" for digest in manifest.background_files}
    for person in manifest.people:
        if person.voice:
            files[Path(MODELS_DIRECTORY, person.voice)] = f"the voice of {person.name}"
        for recording in person.recordings:
            files[get_recording_path(Path(), recording.file)] = f"a recording of {person.name}"
    return files


def read_intact(path: Path) -> bytes | None:
    """Return the content of a model or recording, or None if it is missing or differs from its digest."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return None
    return content if hashlib.sha256(content).hexdigest() == path.stem else None


def repair_files(
    manifest: Manifest, source_directory: Path, target_directory: Path
) -> Iterator[tuple[Path, bool]]:
    """Copy each listed file that is not intact in `target_directory`. Yield its relative path and success."""
    for path in describe_files(manifest):
        if read_intact(target_directory / path) is None:
            if (content := read_intact(source_directory / path)) is not None:
                (target_directory / path.parent).mkdir(mode=0o700, exist_ok=True)
                write_atomically(target_directory / path, content)
            yield path, content is not None
