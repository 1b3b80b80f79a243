"""Replaces `roster.json` and `people.toml` atomically, even if the process is killed. Callers hold the lock.

Both are first written under temporary names, and the change is committed when the rules file is renamed. From
then on `read_manifest` returns the new manifest, whether or not that has been renamed too.
"""

import codecs
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from voxlatch.errors import VoxlatchError
from voxlatch.paths import list_directory, path_exists
from voxlatch.roster.atomic import sync_directory, write_atomically
from voxlatch.roster.manifest import (
    MANIFEST_FILE,
    MODELS_DIRECTORY,
    NEXT_MANIFEST_FILE,
    NEXT_RULES_FILE,
    RULES_FILE,
    Manifest,
    read_manifest,
    write_manifest,
)
from voxlatch_trainer.enrollment.recordings import PENDING_SUFFIX, RECORDINGS_DIRECTORY, get_recording_path

_TEMPORARY_FILE_PATTERN = re.compile(r"\.draft-(?!doors|lockdown)")  # those two have another lock
_DIGEST_FILE_PATTERN = re.compile(r"[0-9a-f]{64}(\.wav)?")  # other files are never deleted


def commit_change(roster_directory: Path, manifest: Manifest, rules_text: str | None) -> None:
    """Commit `manifest`, and `rules_text` unless it is None. `finalize_transaction` completes the change."""
    if rules_text is not None:
        write_atomically(
            roster_directory / NEXT_RULES_FILE, _encode_like(roster_directory / RULES_FILE, rules_text)
        )
        sync_directory(roster_directory)
    write_manifest(roster_directory, manifest, NEXT_MANIFEST_FILE)
    sync_directory(roster_directory)
    if rules_text is not None:
        (roster_directory / NEXT_RULES_FILE).replace(roster_directory / RULES_FILE)
        sync_directory(roster_directory)


def has_manifest(roster_directory: Path) -> bool:
    """Return whether `roster_directory` holds a roster, even one whose first commit is not finalized."""
    is_committed = path_exists(roster_directory / NEXT_MANIFEST_FILE) and not path_exists(
        roster_directory / NEXT_RULES_FILE
    )
    return is_committed or path_exists(roster_directory / MANIFEST_FILE)


def list_stored_files(roster_directory: Path) -> set[Path]:
    """Return the models and recordings in `roster_directory`, whether or not the manifest lists them."""
    paths = [
        *list_directory(roster_directory / MODELS_DIRECTORY),
        *list_directory(roster_directory / RECORDINGS_DIRECTORY),
    ]
    return {path for path in paths if _DIGEST_FILE_PATTERN.fullmatch(path.name)}


def get_recording_paths(roster_directory: Path, manifest: Manifest) -> set[Path]:
    return {
        get_recording_path(roster_directory, recording.file)
        for person in manifest.people
        for recording in person.recordings
    }


def finalize_transaction(roster_directory: Path, created_paths: Iterable[Path] = ()) -> None:
    """Complete a committed change, or roll back an uncommitted one.

    A recording is deleted only if the change removed it from the manifest, or if it is unused and either
    pending or among the `created_paths` of this transaction. Any other may belong to an overwritten manifest.
    """
    if path_exists(roster_directory / NEXT_RULES_FILE):
        (roster_directory / NEXT_MANIFEST_FILE).unlink(missing_ok=True)
        sync_directory(roster_directory)
        (roster_directory / NEXT_RULES_FILE).unlink()
    markers = list_directory(roster_directory / RECORDINGS_DIRECTORY, f"*{PENDING_SUFFIX}")
    obsolete = {*created_paths, *(get_recording_path(roster_directory, marker.stem) for marker in markers)}
    for directory in (
        roster_directory,
        roster_directory / MODELS_DIRECTORY,
        roster_directory / RECORDINGS_DIRECTORY,
    ):
        obsolete.update(
            path for path in list_directory(directory, ".*") if _TEMPORARY_FILE_PATTERN.match(path.name)
        )
    if path_exists(roster_directory / NEXT_MANIFEST_FILE):
        model_paths = list_directory(roster_directory / MODELS_DIRECTORY)
        obsolete.update(path for path in model_paths if _DIGEST_FILE_PATTERN.fullmatch(path.name))
        with suppress(VoxlatchError):  # a new roster has no previous manifest
            obsolete |= get_recording_paths(
                roster_directory, read_manifest(roster_directory, superseded=True)
            )
    if has_manifest(roster_directory):
        manifest = read_manifest(roster_directory)
        obsolete -= {roster_directory / MODELS_DIRECTORY / digest for digest in manifest.models}
        if obsolete:
            obsolete -= get_recording_paths(roster_directory, manifest)
    for path in [*obsolete, *markers]:
        path.unlink(missing_ok=True)
    if path_exists(roster_directory / NEXT_MANIFEST_FILE):  # last, so a kill repeats the cleanup
        (roster_directory / NEXT_MANIFEST_FILE).replace(roster_directory / MANIFEST_FILE)
        sync_directory(roster_directory)


def _encode_like(path: Path, text: str) -> bytes:
    """Encode `text` with the line endings and byte-order mark of the existing file at `path`."""
    old_content = path.read_bytes() if path_exists(path) else b""
    text = text.replace("\n", "\r\n") if b"\r\n" in old_content else text
    return text.encode("utf-8-sig" if old_content.startswith(codecs.BOM_UTF8) else "utf-8")
