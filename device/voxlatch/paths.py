"""Path queries that raise `OSError` for an inaccessible path.

From Python 3.14, `Path.exists`, `is_file` and `is_dir` return False on any error, and `Path.glob` always
skips an unreadable directory. A caller would then treat data that it cannot read as absent.
"""

import fnmatch
import os
import stat
from pathlib import Path


def path_exists(path: Path) -> bool:
    return _get_mode(path) != 0


def is_file(path: Path) -> bool:
    return stat.S_ISREG(_get_mode(path))


def is_directory(path: Path) -> bool:
    return stat.S_ISDIR(_get_mode(path))


def list_directory(directory: Path, pattern: str = "*") -> list[Path]:
    """Return the sorted entries whose names match `pattern`, or none if `directory` does not exist."""
    # Matching and sorting names is several times faster than doing so with paths.
    names = os.listdir(directory) if is_directory(directory) else []  # noqa: PTH208
    return [directory / name for name in sorted(fnmatch.filter(names, pattern))]


def _get_mode(path: Path) -> int:
    """Return `st_mode`, or 0 if `path` does not exist."""
    try:
        return path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return 0
