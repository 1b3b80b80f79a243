"""The journal on disk, with an in-memory fallback for as long as the disk fails."""

import errno
import logging
import math
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from voxlatch.daemon.journal import (
    JOURNAL_ERRORS,
    Cursor,
    EventRecord,
    Journal,
    JournalDamagedError,
    verify_journal,
)
from voxlatch.daemon.journal_salvage import rebuild_journal
from voxlatch.door.events import Event
from voxlatch.paths import path_exists

log = logging.getLogger(__name__)

JOURNAL_FILE = "journal.sqlite"
FALLBACK_CAPACITY = 5000
RETRY_S = 30
_PLACEHOLDER = Event("lost", "journal")
# The statements are constant, so a generic error or a violated constraint means a corrupt schema or b-tree.
_DAMAGE_CODES = (
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_CONSTRAINT,
)
_READ_ERROR_CODES = (sqlite3.SQLITE_IOERR_READ, sqlite3.SQLITE_IOERR_CORRUPTFS)
_FAULTS_BY_CODE = {sqlite3.SQLITE_FULL: "full", sqlite3.SQLITE_READONLY: "read_only"}


class FailoverJournal:
    """Accepts events in any state of the disk, and adds its own events about that state.

    The fallback has its own epoch, because its sequence numbers are lost with the process and must never be
    reused. `build_record` converts an event to the record that is stored.
    """

    def __init__(
        self, state_directory: Path, capacity: int, build_record: Callable[[Event], EventRecord]
    ) -> None:
        self._path, self._capacity, self._build_record = (
            state_directory / JOURNAL_FILE,
            capacity,
            build_record,
        )
        self._fallback = Journal(None, min(capacity, FALLBACK_CAPACITY))
        self._disk: Journal | None = None
        self._retry_s = self._rebuilt_s = -math.inf
        self._needs_rebuild = False
        self._cursor: Cursor | None = None  # of the disk's journal when it was last closed
        self._lost_count = 0  # by rebuilds that no `recovered` event has reported yet
        self._pending_faults: list[EventRecord] = []
        self.fault: str | None = None
        try:
            self._open_disk()
        except JOURNAL_ERRORS as error:
            self.handle_error(error)

    @property
    def journals(self) -> list[Journal]:
        """The open journals, in delivery order."""
        return [self._disk, self._fallback] if self._disk else [self._fallback]

    @property
    def active_journal(self) -> Journal:
        return self._disk if self._disk and not self.fault else self._fallback

    def append(self, records: list[EventRecord]) -> list[str]:
        """Store `records` and the delivery position, and return the stored events as JSON."""
        try:
            if not self.fault:
                return self._open_disk().append(records)
        except JOURNAL_ERRORS as error:
            self.handle_error(error)
        try:
            if time.monotonic() >= self._retry_s:
                return self._recover(records)
        except JOURNAL_ERRORS as error:
            self.handle_error(error)
        faults, self._pending_faults = self._pending_faults, []
        return self._fallback.append(faults + records)

    def verify_integrity(self) -> None:
        """Read the whole journal, so that damage to delivered events is also found."""
        try:
            if not self.fault:
                verify_journal(self._path)
        except JOURNAL_ERRORS as error:
            self.handle_error(error)

    def handle_error(self, error: Exception) -> None:
        """Switch to the fallback. `append` then rebuilds a damaged journal, at most once in `RETRY_S`."""
        is_damaged = is_corruption_error(error)
        if not self.fault:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            self.fault = "damaged" if is_damaged else _FAULTS_BY_CODE.get(code, "unwritable")
            log.error("cannot use %s (%s); events are kept in memory until it is writable", self._path, error)
            self._pending_faults.append(
                self._build_record(Event("fault", "journal", details={"state": self.fault}))
            )
        self._retry_s = time.monotonic() + RETRY_S
        if is_damaged:
            self._close_disk()
            self._needs_rebuild, self._retry_s = True, self._rebuilt_s + RETRY_S

    def handle_read_error(self, error: Exception) -> None:
        """Close the disk's journal too, so that an unreadable event does not block later ones."""
        self.handle_error(error)
        self._close_disk()

    def close(self) -> None:
        for journal in self.journals:
            journal.close()

    def _open_disk(self) -> Journal:
        if self._disk is None:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not path_exists(self._path):
                self._path.touch(0o600)
            self._disk = Journal(self._path, self._capacity)
        return self._disk

    def _recover(self, records: list[EventRecord]) -> list[str]:
        """Move the fallback's unsent events and `records` to the disk, and return the new events as JSON."""
        if self._needs_rebuild:
            self._rebuilt_s = time.monotonic()
            self._lost_count += rebuild_journal(
                self._path, self._cursor, lambda: self._build_record(_PLACEHOLDER)
            )
            self._needs_rebuild = False
        elif self._disk and self._disk.sent_seq == self._disk.delivered_seq:
            delivered_seq = self._disk.delivered_seq
            self._close_disk()  # opened on a read-only disk, it would stay read-only
            disk = self._open_disk()
            disk.sent_seq = disk.delivered_seq = min(max(delivered_seq, disk.delivered_seq), disk.last_seq)
        fallback = self._fallback
        unsent_records = [
            msgspec.json.decode(body) for _, body in fallback.read(fallback.sent_seq + 1, fallback.last_seq)
        ]
        recovered = Event(
            "recovered", "journal", details={"lost": self._lost_count} if self._lost_count else {}
        )
        new_records = [*self._pending_faults, *records, self._build_record(recovered)]
        stored_bodies = self._open_disk().append(unsent_records + new_records)
        fallback.truncate_after(fallback.sent_seq)
        self.fault, self._pending_faults, self._lost_count = None, [], 0
        log.info("%s is writable again", self._path)
        return stored_bodies[len(unsent_records) :]

    def _close_disk(self) -> None:
        if self._disk:
            self._cursor = self._disk.cursor
            self._disk.close()
        self._disk = None


def is_corruption_error(error: Exception) -> bool:
    """Whether `error` is caused by the journal's content, as opposed to its disk, permissions or format."""
    if isinstance(error, OSError):
        return error.errno == errno.EIO
    code = getattr(error, "sqlite_errorcode", 0)
    return (
        isinstance(error, JournalDamagedError | UnicodeError)
        or code in _READ_ERROR_CODES
        or code & 0xFF in _DAMAGE_CODES
    )
