"""`lockdown.json` in a roster: which doors are locked down.

It is an observed-remove set (Shapiro et al., "Conflict-free Replicated Data Types", 2011). Each lockdown has
a unique id, a release lists the ids that it ends, and copies combine by union. So a stale copy cannot end a
lockdown that it has not seen, and no clock is involved. The file is separate from the manifest so that an
emergency never waits for an enrollment, a merge or the correction of a rule.
"""

import secrets
from pathlib import Path
from typing import Literal, Self

import msgspec

from voxlatch.errors import VoxlatchError
from voxlatch.paths import path_exists
from voxlatch.roster import toml_file
from voxlatch.roster.atomic import sync_directory, write_atomically
from voxlatch.roster.rules import ANY

LOCKDOWN_FILE = "lockdown.json"


class Lockdown(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Both sets hold pairs of a lockdown's id and a door's name in lower case, or `ANY`."""

    format: Literal[1] = 1
    started: frozenset[tuple[str, str]] = frozenset()
    released: frozenset[tuple[str, str]] = frozenset()

    @property
    def revision(self) -> int:
        return len(self.started) + len(self.released)

    def __or__(self, other: Self) -> Self:
        return type(self)(started=self.started | other.started, released=self.released | other.released)

    def get_active_ids(self, door: str) -> set[str]:
        """Return the ids of the lockdowns in force at `door`."""
        started, released = (
            {lockdown_id for lockdown_id, scope in pairs if scope in (ANY, door.lower())}
            for pairs in (self.started, self.released)
        )
        return started - released

    def start(self, door: str = ANY) -> Self:
        return self | type(self)(started=frozenset({(secrets.token_hex(8), door.lower())}))

    def release(self, door: str = ANY) -> Self:
        ids = {lockdown_id for lockdown_id, _ in self.started} if door == ANY else self.get_active_ids(door)
        return self | type(self)(released=frozenset((lockdown_id, door.lower()) for lockdown_id in ids))

    def encode(self) -> bytes:
        return msgspec.json.encode(self, order="deterministic")


def decode_lockdown(content: str | bytes, source: object) -> Lockdown:
    """Decode the JSON `content`. `source` names its origin in an error message."""
    try:
        return msgspec.json.decode(content, type=Lockdown)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise VoxlatchError(
            f"{source} is damaged: {error}; `voxlatch lockdown`, with or without --release, rewrites it"
        ) from None


def read_lockdown(roster_directory: Path) -> Lockdown:
    path = roster_directory / LOCKDOWN_FILE
    return decode_lockdown(toml_file.read_text(path), path) if path_exists(path) else Lockdown()


def read_lockdown_or_empty(roster_directory: Path) -> Lockdown:
    """Read the lockdown state, treating a damaged file as empty for a caller that is about to repair it."""
    try:
        return read_lockdown(roster_directory)
    except VoxlatchError:
        return Lockdown()


def write_lockdown(roster_directory: Path, lockdown: Lockdown) -> None:
    """Store `lockdown`, or delete the file if it is empty. The caller must hold the file lock."""
    if lockdown.revision:
        write_atomically(roster_directory / LOCKDOWN_FILE, lockdown.encode())
    else:
        (roster_directory / LOCKDOWN_FILE).unlink(missing_ok=True)
    sync_directory(roster_directory)
