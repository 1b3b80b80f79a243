"""Atomic file writes, which a crash or a power cut cannot leave incomplete."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


def write_atomically(path: Path, content: bytes) -> None:
    with open_atomically(path) as file:
        file.write(content)


@contextmanager
def open_atomically(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file that only its owner can read, and replace `path` with it in one step on success."""
    descriptor, temporary_path = tempfile.mkstemp(dir=path.parent, prefix=f".draft-{path.name[:16]}-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(temporary_path).replace(path)
    finally:
        Path(temporary_path).unlink(missing_ok=True)


def sync_directory(directory: Path) -> None:
    """Make the renames in `directory` durable. It does nothing on Windows, which cannot open a directory."""
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
