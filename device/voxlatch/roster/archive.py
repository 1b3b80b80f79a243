"""The roster archive that is sent to or from a door: a tar stream of models and rules, without recordings."""

import io
import os
import re
import shutil
import tarfile
from contextlib import suppress
from pathlib import Path
from typing import IO

from voxlatch.errors import VoxlatchError
from voxlatch.paths import path_exists
from voxlatch.roster.lockdown import LOCKDOWN_FILE, Lockdown
from voxlatch.roster.manifest import (
    MANIFEST_FILE,
    MODELS_DIRECTORY,
    RULES_FILE,
    Manifest,
    encode_for_door,
    verify_model_file,
)

MAX_BYTES = 1_000_000_000
ARCHIVE_MARKER = b"voxlatch roster\n"  # the line that precedes the archive in a door's output
_MEMBER_NAME_PATTERN = re.compile(
    "|".join(
        [*map(re.escape, (MANIFEST_FILE, RULES_FILE, LOCKDOWN_FILE)), f"{MODELS_DIRECTORY}/[0-9a-f]{{64}}"]
    )
)


def write_roster_archive(
    stream: IO[bytes],
    roster_directory: Path,
    manifest: Manifest,
    rules_text: str,
    lockdown: Lockdown,
    *,
    skip_damaged_models: bool = False,
) -> None:
    """Write `manifest`, `rules_text`, `lockdown` and the models in `roster_directory` to `stream`."""
    with tarfile.open(fileobj=stream, mode="w|") as archive:

        def add_file(name: str, content: bytes) -> None:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))

        descriptions = {person.voice: f"the voice of {person.name}" for person in manifest.people}
        for digest in sorted(manifest.models):
            with suppress(*[VoxlatchError] * skip_damaged_models):
                model_path = verify_model_file(
                    roster_directory, digest, descriptions.get(digest, "the background model")
                )
                add_file(f"{MODELS_DIRECTORY}/{digest}", model_path.read_bytes())
        add_file(LOCKDOWN_FILE, lockdown.encode())
        add_file(MANIFEST_FILE, encode_for_door(manifest))
        add_file(RULES_FILE, rules_text.encode())


def extract_roster_archive(stream: IO[bytes], output_directory: Path) -> None:
    """Extract the roster archive from `stream` into `output_directory`, deleting its previous contents."""
    shutil.rmtree(output_directory, ignore_errors=True)
    output_directory.mkdir(0o700)
    (output_directory / MODELS_DIRECTORY).mkdir(0o700)
    try:
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                if not (
                    _MEMBER_NAME_PATTERN.fullmatch(member.name)
                    and member.isfile()
                    and (content := archive.extractfile(member))
                ):
                    raise VoxlatchError(
                        f"{member.name!r} is not a roster file; send the roster with `voxlatch push`"
                    )
                if member.offset_data + member.size > MAX_BYTES:
                    raise VoxlatchError(f"the roster is larger than {MAX_BYTES:,} bytes")
                (path := output_directory / member.name).touch(0o600)
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
                    file.flush()
                    os.fsync(file.fileno())
    except tarfile.TarError as error:
        raise VoxlatchError(f"the roster arrived damaged ({error}); try again") from None
    if not path_exists(output_directory / RULES_FILE):  # a stream cut between two files is still a valid tar
        raise VoxlatchError("the roster arrived incomplete; try again")
