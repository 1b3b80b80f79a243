"""The files that persist a lockdown and the failure counts across a restart.

There are two copies with a checksum, so that one damaged file neither starts nor ends a lockdown.
"""

import logging
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from voxlatch.door.state_machine import PersistentDoorState
from voxlatch.roster.atomic import sync_directory, write_atomically

log = logging.getLogger(__name__)

STATE_FILES = ("memory.json", "memory.backup.json")
_FORMAT = 2
_FORMAT_1_KEYS = {"lockdown", "failures", "failed_at", "commanded_at", "suspicion", "guesses", "guessed_at"}


class StoredDoorState(NamedTuple):
    state: PersistentDoorState
    damaged_paths: list[Path]


def load_door_state(state_directory: Path) -> StoredDoorState:
    """Read the first intact copy. If all are damaged, assume a lockdown unless one still rules it out."""
    copies, damaged_paths, lockdown_ruled_out = [], [], False
    for path in (state_directory / name for name in STATE_FILES):
        try:
            content = path.read_bytes()
            lockdown_ruled_out |= b'"lockdown":false' in content
            copies.append(_decode_door_state(content))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (OSError, ValueError) as error:
            log.error("cannot read %s: %s", path, error)
            damaged_paths.append(path)
    if copies:
        return StoredDoorState(copies[0], damaged_paths)
    return StoredDoorState(
        PersistentDoorState(lockdown=bool(damaged_paths) and not lockdown_ruled_out), damaged_paths
    )


def write_door_state(state_directory: Path, state: PersistentDoorState) -> bool:
    """Write both copies of `state`, and return whether that succeeded. The journal reports a disk fault."""
    fields = {"format": _FORMAT, **asdict(state)}
    content = msgspec.json.encode(fields | {"checksum": zlib.crc32(msgspec.json.encode(fields))})
    try:
        for name in STATE_FILES:
            write_atomically(state_directory / name, content)
        sync_directory(state_directory)
    except OSError:
        return False
    return True


def _decode_door_state(content: bytes) -> PersistentDoorState:
    fields = msgspec.json.decode(content, type=dict[str, Any])
    is_format_1 = {"lockdown"} <= fields.keys() <= _FORMAT_1_KEYS
    if not is_format_1 and fields.pop("checksum", None) != zlib.crc32(msgspec.json.encode(fields)):
        raise ValueError("the checksum does not match")
    return msgspec.convert(fields, PersistentDoorState)
