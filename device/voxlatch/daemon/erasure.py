"""Erasing forgotten people from the door's journal. Each event keeps its `seq`, so there is no gap."""

from datetime import datetime
from functools import cache, partial
from weakref import WeakKeyDictionary

from voxlatch.daemon.failover_journal import JOURNAL_FILE
from voxlatch.daemon.journal import EventRecord, Journal
from voxlatch.daemon.journal_salvage import DAMAGED_PREFIX
from voxlatch.paths import list_directory
from voxlatch.roster.manifest import Manifest
from voxlatch.roster.tombstones import fingerprint_name
from voxlatch.settings import Settings

_PLACEHOLDER = {"event_type": "erased", "speaker": None, "score": None, "reason": "forgotten"}
_RETAINED_FIELDS = ("id", "time", "door", "clock_trusted")


class JournalEraser:
    """Applies the tombstones of one `manifest`. It stores nothing, so it scans each journal once per run."""

    def __init__(self, manifest: Manifest, settings: Settings) -> None:
        self._settings = settings
        self._fingerprint = cache(partial(fingerprint_name, manifest))
        self._forgotten_at = {
            name: tombstone.time
            for tombstone in sorted(manifest.tombstones, key=lambda tombstone: tombstone.time)
            for name in tombstone.names
        }
        self._member_names = {
            name
            for person in manifest.people
            for name in (self._fingerprint(person.name), *person.former_names)
        }
        self._scanned_seqs: WeakKeyDictionary[Journal, int] = WeakKeyDictionary()

    def erase_events(self, journal: Journal) -> None:
        """Erase from delivered events only, or attendance would lose the hours in the others."""
        last_seq = journal.delivered_seq if self._settings.mqtt else journal.last_seq
        scanned_seq = self._scanned_seqs.get(journal)
        if self._forgotten_at and scanned_seq != last_seq:
            erased_count = journal.rewrite_events((scanned_seq or 0) + 1, last_seq, self._redact)
            if erased_count or scanned_seq is None:
                self._delete_damaged_journals(force=bool(erased_count))
            self._scanned_seqs[journal] = last_seq

    def _redact(self, record: EventRecord) -> EventRecord:
        if self._is_forgotten(record.get("speaker"), record):
            return {key: record[key] for key in _RETAINED_FIELDS if key in record} | _PLACEHOLDER
        if self._is_forgotten(record.get("resembles"), record):
            return {key: value for key, value in record.items() if key != "resembles"}
        return record

    def _is_forgotten(self, name: str | None, record: EventRecord) -> bool:
        """Return whether `name` in `record` is erased. A reused name is erased only before its tombstone."""
        if not (name and (forgotten_at := self._forgotten_at.get(self._fingerprint(name)))):
            return False
        is_member = self._fingerprint(name) in self._member_names
        return not is_member or datetime.fromisoformat(record["time"]) <= forgotten_at

    def _delete_damaged_journals(self, *, force: bool) -> None:
        """Delete the `damaged-` journals that may name a forgotten person, as they cannot be rewritten."""
        newest_tombstone_s = max(self._forgotten_at.values()).timestamp()
        for path in list_directory(self._settings.state, f"{DAMAGED_PREFIX}{JOURNAL_FILE}*"):
            if force or path.stat().st_mtime <= newest_tombstone_s:
                path.unlink()
