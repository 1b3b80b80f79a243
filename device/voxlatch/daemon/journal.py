"""The door's sequentially numbered event log, in SQLite.

Format 2 stores every JSON `body` with a checksum in the next column, so `journal_salvage` can find and
verify it without the b-tree. Events that were stored in format 1 have a NULL checksum.
"""

import sqlite3
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from voxlatch.paths import path_exists

FORMAT = 2
# UnicodeError: SQLite's message for a corrupt schema quotes the corrupt bytes.
JOURNAL_ERRORS = (sqlite3.Error, OSError, UnicodeError)
_BUSY_TIMEOUT_S = 30  # `status` and `check` hold a read lock while they scan the events
_WRITE_VERSION_OFFSET, _MAX_WRITE_VERSION = 18, 2  # https://sqlite.org/fileformat2.html, section 1.3.3

EventRecord = dict[str, Any]  # an event as it is published


class JournalDamagedError(sqlite3.DatabaseError):
    """Corruption that SQLite does not detect."""


class Cursor(msgspec.Struct, frozen=True):
    """The journal's sequence range. `journal_salvage` depends on `delivered` being first and `epoch` last."""

    delivered: int
    first_seq: int
    last_seq: int
    format: int
    epoch: str


class EventHeader(msgspec.Struct):
    """The fields by which an event without a checksum is validated."""

    seq: int | None = None
    epoch: str | None = None
    time: datetime | None = None


class Journal:
    """The last `capacity` events. `seq` starts at 1 in each `epoch` and has no gaps.

    If `path` is None, the journal is in memory. Every method may raise one of `JOURNAL_ERRORS`.
    """

    def __init__(self, path: Path | None, capacity: int) -> None:
        self._capacity = capacity
        self._db = connect_database(path)
        try:
            self._cursor = cursor = _initialize_database(self._db)
        except JOURNAL_ERRORS:
            self._db.close()
            raise
        self.epoch, self.first_seq, self.last_seq = cursor.epoch, cursor.first_seq, cursor.last_seq
        self.delivered_seq = max(cursor.delivered, self.first_seq - 1)  # the last acknowledged event
        self.sent_seq = self.delivered_seq  # the last published event, acknowledged or not

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.delivered_seq, self.first_seq, self.last_seq, FORMAT, self.epoch)

    def append(self, records: Iterable[EventRecord]) -> list[str]:
        """Number and store `records` with `delivered_seq` in one transaction, and return them as JSON."""
        bodies = {
            seq: encode_event(record, seq, self.epoch)
            for seq, record in enumerate(records, self.last_seq + 1)
        }
        last_seq = self.last_seq + len(bodies)
        self._commit(max(self.first_seq, last_seq - self._capacity + 1), last_seq, bodies)
        return list(bodies.values())

    def read(self, first_seq: int, last_seq: int) -> list[tuple[int, str]]:
        return list(
            _read_events(self._db, self.epoch, max(first_seq, self.first_seq), min(last_seq, self.last_seq))
        )

    def rewrite_events(
        self, first_seq: int, last_seq: int, transform: Callable[[EventRecord], EventRecord]
    ) -> int:
        """Replace each event in the range with its `transform`, and return how many changed."""
        bodies = {}
        for seq, body in _read_events(self._db, self.epoch, max(first_seq, self.first_seq), last_seq):
            record = msgspec.json.decode(body)
            if (transformed := transform(record)) != record:
                bodies[seq] = encode_event(transformed, seq, self.epoch)
        if bodies:
            with self._db:
                insert_events(self._db, bodies.items())
            self._db.execute("VACUUM")  # format 1 left deleted events in free pages
        return len(bodies)

    def truncate_after(self, seq: int) -> None:
        """Delete the events after `seq`, which must be unsent, so that their numbers can be reused."""
        self._commit(min(self.first_seq, seq + 1), seq, {})

    def close(self) -> None:
        self._db.close()

    def _commit(self, first_seq: int, last_seq: int, bodies: dict[int, str]) -> None:
        """Insert `bodies`, and delete the events outside the range from `first_seq` to `last_seq`."""
        cursor = replace(self.cursor, first_seq=first_seq, last_seq=last_seq)
        if cursor != self._cursor:
            with self._db:
                insert_events(self._db, bodies.items())
                write_cursor(self._db, cursor)
            self._cursor, self.first_seq, self.last_seq = cursor, first_seq, last_seq


def compute_checksum(body: bytes) -> bytes:
    return b"%08x" % zlib.crc32(body)


def encode_event(record: EventRecord, seq: int, epoch: str) -> str:
    return msgspec.json.encode(record | {"seq": seq, "epoch": epoch}).decode()


def decode_header(body: object, checksum: object = None) -> EventHeader | None:
    """Return None if the stored event `body` is damaged."""
    if not isinstance(body, bytes) or checksum not in (None, compute_checksum(body)):
        return None
    try:
        return msgspec.json.decode(body.decode(), type=EventHeader)
    except ValueError:
        return None


def connect_database(path: Path | None) -> sqlite3.Connection:
    """Open `path` for writing."""
    _verify_header(path)
    db = sqlite3.connect(path or ":memory:", timeout=_BUSY_TIMEOUT_S, check_same_thread=False)
    db.text_factory = bytes
    try:
        # TRUNCATE: after one bad frame, SQLite silently discards the rest of a write-ahead log.
        # FULL: an event that was published and then lost in a power cut would have its number used twice.
        # secure_delete: `journal_salvage` must not find deleted events.
        db.executescript(
            "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
            "PRAGMA cache_size = -128; PRAGMA cell_size_check = ON"
        )
    except JOURNAL_ERRORS:
        db.close()
        raise
    return db


def create_tables(db: sqlite3.Connection) -> None:
    """Begin a transaction that creates the tables of format 2, or upgrades those of format 1."""
    db.executescript(f"""
        BEGIN IMMEDIATE;
        CREATE TABLE IF NOT EXISTS events (seq INTEGER PRIMARY KEY, body TEXT NOT NULL);
        ALTER TABLE events ADD COLUMN checksum TEXT;
        CREATE TABLE cursor (body TEXT NOT NULL, checksum TEXT NOT NULL);
        DROP TABLE IF EXISTS journal;
        PRAGMA user_version = {FORMAT};
    """)


def insert_events(db: sqlite3.Connection, events: Iterable[tuple[int, str]]) -> None:
    """Store (seq, body) pairs with their checksums, replacing any event with the same `seq`."""
    rows = ((seq, body, compute_checksum(body.encode()).decode()) for seq, body in events)
    db.executemany("REPLACE INTO events (seq, body, checksum) VALUES (?, ?, ?)", rows)


def write_cursor(db: sqlite3.Connection, cursor: Cursor) -> None:
    """Store `cursor`, and delete the events outside its range."""
    body = msgspec.json.encode(cursor)
    db.execute("DELETE FROM cursor")
    db.execute("INSERT INTO cursor VALUES (?, ?)", [body.decode(), compute_checksum(body).decode()])
    db.execute("DELETE FROM events WHERE seq < ?", [cursor.first_seq])
    db.execute("DELETE FROM events WHERE seq > ?", [cursor.last_seq])


def verify_journal(path: Path) -> None:
    """Read every event at `path` without writing, and raise one of `JOURNAL_ERRORS` if any is damaged."""
    with closing(_connect_read_only(path)) as db:
        db.execute("BEGIN")
        if db.execute("PRAGMA quick_check(1)").fetchone() != (b"ok",):
            raise JournalDamagedError("a page is corrupt")
        if cursor := _read_cursor(db):
            for _ in _read_events(db, cursor.epoch, cursor.first_seq, cursor.last_seq):
                pass


def read_latest_events(path: Path, event_types: Sequence[str], count: int) -> list[EventRecord]:
    """Return the last `count` undamaged events of `event_types`, oldest first, without writing."""
    event_type = "CASE WHEN json_valid(body) THEN json_extract(body, '$.event_type') END"
    placeholders = ", ".join("?" * len(event_types))
    query = f"SELECT * FROM events WHERE {event_type} IN ({placeholders}) ORDER BY seq DESC LIMIT ?"
    try:
        with closing(_connect_read_only(path)) as db:
            rows = db.execute(query, [*event_types, count]).fetchall()
    except UnicodeError as error:
        raise JournalDamagedError("the schema is corrupt") from error
    return [msgspec.json.decode(row[1]) for row in reversed(rows) if decode_header(*row[1:3])]


def _connect_read_only(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
    db.text_factory = bytes
    return db


def _verify_header(path: Path | None) -> None:
    """Raise for a corrupt write version. SQLite would report it as read-only, and prevent a rebuild."""
    if path and path_exists(path):
        with path.open("rb") as file:
            file.seek(_WRITE_VERSION_OFFSET)
            if int.from_bytes(file.read(1)) > _MAX_WRITE_VERSION:
                raise JournalDamagedError("the header is corrupt")


def _initialize_database(db: sqlite3.Connection) -> Cursor:
    cursor = _read_cursor(db) or Cursor(0, 1, 0, 0, str(uuid.uuid4()))
    if cursor.format < FORMAT:
        cursor = replace(cursor, format=FORMAT)
        with db:
            create_tables(db)
            write_cursor(db, cursor)
    return cursor


def _read_cursor(db: sqlite3.Connection) -> Cursor | None:
    """Return None for a new database. The format in the cursor overrides the unchecked `user_version`."""
    tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master")]
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if not (tables or version):
        return None
    if b"cursor" in tables:
        body, checksum = db.execute("SELECT body, checksum FROM cursor").fetchone() or (None, None)
        if not isinstance(body, bytes) or checksum != compute_checksum(body):
            raise JournalDamagedError("the cursor's checksum does not match")
        fields = msgspec.json.decode(body)
        if (version := fields.get("format", 0)) == FORMAT:
            return msgspec.convert(fields, Cursor)
    if version > FORMAT:
        raise sqlite3.NotSupportedError(f"it has format {version}, from a newer voxlatch")
    return _read_format_1_cursor(db)


def _read_format_1_cursor(db: sqlite3.Connection) -> Cursor:
    seq_range = "(SELECT coalesce(min(seq), 1) FROM events), (SELECT coalesce(max(seq), 0) FROM events)"
    match db.execute(f"SELECT epoch, delivered, {seq_range} FROM journal").fetchone():
        case (bytes(epoch), int(delivered), int(first), int(last)) if 0 <= delivered <= last:
            # The upgrade deletes events outside this range, so it must not depend on a corrupt row id.
            if db.execute("SELECT count(*) FROM events").fetchone() == (last - first + 1,):
                return Cursor(delivered, first, last, 1, epoch.decode())
    raise JournalDamagedError("the epoch or the sequence range is corrupt")


def _read_events(
    db: sqlite3.Connection, epoch: str, first_seq: int, last_seq: int
) -> Iterator[tuple[int, str]]:
    """Yield (seq, body) for the whole range, or raise at the first event that is missing or damaged."""
    query = "SELECT * FROM events WHERE seq BETWEEN ? AND ? ORDER BY seq"
    with closing(db.execute(query, [first_seq, last_seq])) as rows:
        for seq in range(first_seq, last_seq + 1):
            row = rows.fetchone()
            header = decode_header(*row[1:3]) if row and row[0] == seq else None
            if not header or header.seq not in (None, seq) or header.epoch not in (None, epoch):
                raise JournalDamagedError(f"event {seq} is missing or corrupt")
            yield seq, row[1].decode()
