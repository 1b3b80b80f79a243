"""The console's settings: the key that signs its cookies, the consent text, and where alerts go."""

import secrets
from pathlib import Path
from typing import NamedTuple

from voxlatch.errors import VoxlatchError
from voxlatch_trainer.admin.audit import insert_entry
from voxlatch_trainer.admin.console_store import open_store

MAX_CONSENT_LENGTH = 5000
MAX_ALERT_TARGETS = 10
DEFAULT_CONSENT_TEXT = """\
I agree that my voice is recorded, and that a voiceprint is made from it, so that the doors can recognize \
me. The doors refine the voiceprint as I use them, and log when I come and go.

The recordings are kept on this site's own server and in its backups. The doors hold only the voiceprint.

I can withdraw this consent at any time, ask for a copy of my data or for its erasure, and ask for a PIN or \
a card instead."""


class AlertTarget(NamedTuple):
    id: int
    url: str  # may hold a password
    label: str  # `url` without its secrets


def get_cookie_key(roster_directory: Path) -> str:
    """Return the key that signs the session cookie, generating it on first use."""
    with open_store(roster_directory, write=True) as connection:
        connection.execute("INSERT OR IGNORE INTO settings VALUES ('cookie_key', ?)", [secrets.token_hex(32)])
        return str(connection.execute("SELECT value FROM settings WHERE key = 'cookie_key'").fetchone()[0])


def read_consent_text(roster_directory: Path) -> str:
    with open_store(roster_directory) as connection:
        row = connection.execute("SELECT value FROM settings WHERE key = 'consent_text'").fetchone()
    return str(row[0]) if row else DEFAULT_CONSENT_TEXT


def set_consent_text(roster_directory: Path, text: str) -> None:
    if not 0 < len(text := text.replace("\r\n", "\n").strip()) <= MAX_CONSENT_LENGTH:
        raise VoxlatchError(
            f"the consent text needs 1 to {MAX_CONSENT_LENGTH:,} characters, not {len(text):,}"
        )
    with open_store(roster_directory, write=True) as connection:
        connection.execute("REPLACE INTO settings VALUES ('consent_text', ?)", [text])
        insert_entry(connection, "changed the consent text")


def read_alert_targets(roster_directory: Path) -> list[AlertTarget]:
    with open_store(roster_directory) as connection:
        return [AlertTarget(*row) for row in connection.execute("SELECT * FROM alert_targets ORDER BY id")]


def add_alert_target(roster_directory: Path, url: str, label: str) -> None:
    with open_store(roster_directory, write=True) as connection:
        if connection.execute("SELECT count(*) FROM alert_targets").fetchone()[0] >= MAX_ALERT_TARGETS:
            raise VoxlatchError(f"alerts go to at most {MAX_ALERT_TARGETS} addresses; remove one first")
        connection.execute("INSERT INTO alert_targets (url, label) VALUES (?, ?)", [url, label])
        insert_entry(connection, "added an address for alerts")


def remove_alert_target(roster_directory: Path, target_id: int) -> None:
    with open_store(roster_directory, write=True) as connection:
        if connection.execute("DELETE FROM alert_targets WHERE id = ?", [target_id]).rowcount:
            insert_entry(connection, "removed an address for alerts")


def read_sent_alerts(roster_directory: Path) -> set[tuple[int, str]]:
    """Return the target id and the key of each alert that was delivered, and whose cause has not ended."""
    with open_store(roster_directory) as connection:
        return set(connection.execute("SELECT target_id, key FROM sent_alerts"))


def write_sent_alerts(roster_directory: Path, sent_alerts: set[tuple[int, str]]) -> None:
    with open_store(roster_directory, write=True) as connection:
        connection.execute("DELETE FROM sent_alerts")
        connection.executemany(
            "INSERT INTO sent_alerts SELECT id, ? FROM alert_targets WHERE id = ?",
            [(key, target_id) for target_id, key in sent_alerts],
        )
