"""Rebuilding a damaged journal by scanning its raw bytes for intact rows.

SQL cannot read any row of a page whose header is corrupt, nor any page of a file whose header is. SQLite's
recovery extension is not available in Python.
"""

import logging
import re
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import msgspec

from voxlatch.daemon import journal
from voxlatch.daemon.journal import Cursor, EventRecord
from voxlatch.paths import list_directory
from voxlatch.roster.atomic import sync_directory

log = logging.getLogger(__name__)

DAMAGED_PREFIX = "damaged-"
_PAGE_BYTES = 4096
# JSON has no control characters, and every row's header has a NUL, so a match stays within one row.
_ROW = re.compile(rb'(\{"(id|delivered)":[^\x00-\x1f]*?"epoch":"[0-9a-f-]{36}"\})([0-9a-f]{8})?')


def rebuild_journal(path: Path, cursor: Cursor | None, make_placeholder: Callable[[], EventRecord]) -> int:
    """Replace the journal at `path` with its intact events, and return the number of lost ones.

    Events keep their epoch and `seq`. A record from `make_placeholder` replaces each lost event, so that the
    sequence has no gaps. `cursor` is the one in memory, if the journal was open. The damaged files are
    renamed with `DAMAGED_PREFIX`.
    """
    sources = list_directory(path.parent, f"{path.name}*")
    output_path = path.with_name(f"rebuilt-{path.name}")
    cursor = _recover_cursor(sources, [cursor] if cursor else [])
    try:
        output_path.unlink(missing_ok=True)
        output_path.touch(0o600)
        with closing(journal.connect_database(output_path)) as db, db:
            journal.create_tables(db)
            journal.insert_events(db, _scan_events(sources, cursor.epoch))
            lost_seqs = [
                seq
                for seq in range(cursor.first_seq, cursor.last_seq + 1)
                if not db.execute("SELECT 1 FROM events WHERE seq = ?", [seq]).fetchone()
            ]
            journal.insert_events(
                db, ((seq, journal.encode_event(make_placeholder(), seq, cursor.epoch)) for seq in lost_seqs)
            )
            journal.write_cursor(db, cursor)
        for source in reversed(sources):  # the database last, to shorten the time in which there is none
            source.replace(source.with_name(DAMAGED_PREFIX + source.name))
        output_path.replace(path)
        sync_directory(path.parent)
    finally:
        for leftover in list_directory(path.parent, f"{output_path.name}*"):
            leftover.unlink()
    return len(lost_seqs)


def _recover_cursor(sources: list[Path], cursors: list[Cursor]) -> Cursor:
    """Combine `cursors` with the rows in `sources`. Without an intact cursor, all events are undelivered."""
    epoch_counts = Counter[str]()
    ranges: dict[str, tuple[int, int]] = {}
    for row, _ in _scan_rows(sources):
        if isinstance(row, Cursor):
            cursors = [*cursors, row]
        elif row.seq and row.epoch:
            epoch_counts[row.epoch] += 1
            first_seq, last_seq = ranges.get(row.epoch, (row.seq, row.seq))
            ranges[row.epoch] = min(first_seq, row.seq), max(last_seq, row.seq)
    # An event of format 1 has no checksum, so a corrupt epoch is only recognizable as a minority.
    epoch_counts.update(cursor.epoch for cursor in cursors)
    epoch = epoch_counts.most_common(1)[0][0] if epoch_counts else str(uuid.uuid4())
    if cursors := [cursor for cursor in cursors if cursor.epoch == epoch]:
        return max(cursors, key=lambda cursor: (cursor.last_seq, cursor.delivered))
    return Cursor(0, *ranges.get(epoch, (1, 0)), journal.FORMAT, epoch)


def _scan_events(sources: list[Path], epoch: str) -> Iterator[tuple[int, str]]:
    for row, body in _scan_rows(sources):
        if not isinstance(row, Cursor) and row.seq and row.epoch == epoch:
            yield row.seq, body.decode()


def _scan_rows(sources: list[Path]) -> Iterator[tuple[Cursor | journal.EventHeader, bytes]]:
    """Yield each intact row of `sources`, decoded and as stored."""
    for source in sources:
        for chunk in _read_chunks(source):
            for body, first_key, checksum in _ROW.findall(chunk):
                if first_key == b"id" and (header := journal.decode_header(body, checksum or None)):
                    yield header, body
                elif first_key == b"delivered" and checksum == journal.compute_checksum(body):
                    yield msgspec.json.decode(body, type=Cursor), body


def _read_chunks(path: Path) -> Iterator[bytes]:
    """Yield the content of `path` in chunks that split no row, skipping pages that cannot be read."""
    remainder = b""
    with path.open("rb", buffering=0) as file:
        for offset in range(0, path.stat().st_size, _PAGE_BYTES):
            try:
                file.seek(offset)
                page = file.read(_PAGE_BYTES)
            except OSError as error:
                log.error("cannot read %s at byte %d: %s", path, offset, error.strerror)
                page = b"\0"
            chunk, _, remainder = (remainder[-_PAGE_BYTES:] + page).rpartition(b"\0")
            yield chunk
    yield remainder
