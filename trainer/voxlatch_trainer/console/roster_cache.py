"""The parsed roster, read again only when its files change, whoever changed them."""

import threading
from pathlib import Path

from voxlatch.roster.lockdown import read_lockdown
from voxlatch.roster.manifest import MANIFEST_FILE, NEXT_MANIFEST_FILE, RULES_FILE
from voxlatch.roster.snapshot import RosterSnapshot
from voxlatch_attendance.store.roster_versions import RosterVersion
from voxlatch_trainer.admin.commit import has_manifest

ROSTER_FILES = (MANIFEST_FILE, NEXT_MANIFEST_FILE, RULES_FILE)

Signature = tuple[tuple[int, int, int] | None, ...]


def read_signature(roster_directory: Path, file_names: tuple[str, ...]) -> Signature:
    """Return a value that changes whenever one of `file_names` is written, replaced or deleted."""

    def stat_file(name: str) -> tuple[int, int, int] | None:
        try:
            status = (roster_directory / name).stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_size, status.st_ctime_ns

    return tuple(map(stat_file, file_names))


class RosterCache:
    def __init__(self, roster_directory: Path) -> None:
        self._directory, self._lock = roster_directory, threading.Lock()
        self._signature: Signature = ()
        self._snapshot: RosterSnapshot | None = None

    def get_snapshot(self) -> RosterSnapshot:
        """Return the current roster, which callers must not change. It never waits for the roster's lock."""
        with self._lock:
            # The loop repeats if a transaction commits between reading the manifest and reading the rules.
            while (signature := read_signature(self._directory, ROSTER_FILES)) != self._signature:
                self._snapshot = RosterSnapshot.read(self._directory)
                self._signature = signature
            assert self._snapshot
            return self._snapshot

    def get_version(self) -> RosterVersion | None:
        if not has_manifest(self._directory):
            return None
        manifest = self.get_snapshot().manifest
        return RosterVersion(manifest.id, manifest.revision, read_lockdown(self._directory).revision)
