"""`console.db` in a roster: the console's accounts, audit log, consents and unfinished enrollments.

Only `voxlatch serve` and `restore` create it. The commands write to its audit log once it exists. It is
never sent to a door.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from voxlatch.errors import VoxlatchError
from voxlatch.paths import path_exists

STORE_FILE = "console.db"
FORMAT = 1
_BUSY_TIMEOUT_S = 30

# Times are in seconds since the Unix epoch. A person is identified by the roster's member id, never by name.
_SCHEMA = """
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE accounts (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, name_key TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL, password_hash TEXT
);
CREATE TABLE sessions (
    token_hash TEXT PRIMARY KEY, account_id INTEGER NOT NULL REFERENCES accounts ON DELETE CASCADE,
    expires_s REAL NOT NULL
);
CREATE TABLE invitations (
    token_hash TEXT PRIMARY KEY, account_id INTEGER REFERENCES accounts ON DELETE CASCADE,
    expires_s REAL NOT NULL
);
CREATE TABLE audit (
    id TEXT NOT NULL UNIQUE, time_s REAL NOT NULL, actor TEXT NOT NULL, member_id TEXT, action TEXT NOT NULL
);
CREATE INDEX audit_by_time ON audit (time_s);
CREATE INDEX audit_by_member ON audit (member_id);
CREATE TABLE consents (
    id TEXT NOT NULL UNIQUE, time_s REAL NOT NULL, actor TEXT NOT NULL, member_id TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE TABLE enrollments (
    id TEXT PRIMARY KEY, member_id TEXT NOT NULL UNIQUE, state TEXT NOT NULL, token_hash TEXT UNIQUE,
    expires_s REAL NOT NULL, has_passed_trial INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE utterances (
    enrollment_id TEXT NOT NULL REFERENCES enrollments ON DELETE CASCADE, text TEXT NOT NULL,
    number INTEGER NOT NULL, pcm BLOB NOT NULL, PRIMARY KEY (enrollment_id, text, number)
);
CREATE TABLE access_snapshots (revision INTEGER PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE alert_targets (id INTEGER PRIMARY KEY AUTOINCREMENT, url TEXT NOT NULL, label TEXT NOT NULL);
CREATE TABLE sent_alerts (
    target_id INTEGER NOT NULL REFERENCES alert_targets ON DELETE CASCADE, key TEXT NOT NULL,
    PRIMARY KEY (target_id, key)
)
"""


class StoreError(VoxlatchError):
    """The store is missing, damaged, locked or of a later format."""


def has_store(roster_directory: Path) -> bool:
    return path_exists(roster_directory / STORE_FILE)


def create_store(roster_directory: Path) -> None:
    """Create the store, and `roster_directory` itself, unless they exist."""
    roster_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = roster_directory / STORE_FILE
    path.touch(0o600)
    path.chmod(0o600)  # a copy may have wider permissions
    with _begin_transaction(path, write=True) as connection:
        if connection.execute("SELECT 1 FROM sqlite_master").fetchone() is None:
            for statement in _SCHEMA.split(";"):
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {FORMAT}")
        _check_format(connection, path)


@contextmanager
def open_store(roster_directory: Path, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """Yield a transaction that commits unless the block raises. Those with `write` are serialized."""
    with _begin_transaction(path := roster_directory / STORE_FILE, write=write) as connection:
        _check_format(connection, path)
        yield connection


@contextmanager
def _begin_transaction(path: Path, *, write: bool) -> Iterator[sqlite3.Connection]:
    uri = f"{path.absolute().as_uri()}?mode=rw"
    try:
        with closing(
            sqlite3.connect(uri, timeout=_BUSY_TIMEOUT_S, uri=True, isolation_level=None)
        ) as connection:
            connection.execute("PRAGMA foreign_keys = ON")
            # With the default rollback journal, this leaves no deleted name or audio in any file.
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection
            connection.execute("COMMIT")
    except sqlite3.Error as error:
        raise StoreError(f"cannot use {path}: {error}") from None


def _check_format(connection: sqlite3.Connection, path: Path) -> None:
    if (stored_format := connection.execute("PRAGMA user_version").fetchone()[0]) != FORMAT:
        raise StoreError(f"{path} has format {stored_format}, and this voxlatch reads {FORMAT}; upgrade it")
