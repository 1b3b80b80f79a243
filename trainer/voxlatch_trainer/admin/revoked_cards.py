"""Remembers which card was taken from which person, so that an old staff list cannot give it back.

The file has one fingerprint a line. It stays on the workstation.
"""

from collections.abc import Set
from pathlib import Path

from voxlatch.paths import path_exists
from voxlatch.roster.atomic import write_atomically
from voxlatch.roster.manifest import Manifest
from voxlatch.roster.snapshot import RosterSnapshot
from voxlatch.roster.tombstones import compute_fingerprint

REVOKED_CARDS_FILE = ".revoked-cards"


def fingerprint_card(manifest: Manifest, member_id: str, card_digest: bytes) -> str:
    return compute_fingerprint(manifest, [member_id, card_digest])


def read_revoked_cards(roster_directory: Path) -> set[str]:
    path = roster_directory / REVOKED_CARDS_FILE
    return set(path.read_text("ascii", errors="ignore").split()) if path_exists(path) else set()


def append_revoked_cards(roster_directory: Path, fingerprints: Set[str]) -> None:
    if fingerprints and not fingerprints <= (known := read_revoked_cards(roster_directory)):
        content = "".join(f"{fingerprint}\n" for fingerprint in sorted(known | fingerprints))
        write_atomically(roster_directory / REVOKED_CARDS_FILE, content.encode())


def record_revoked_cards(before: RosterSnapshot, after: RosterSnapshot) -> None:
    """Store the cards that people who stay in the roster lose between `before` and `after`."""
    fingerprints = {
        fingerprint_card(after.manifest, member_id, person.card.digest)
        for member_id, person in before.people.items()
        if person.card and member_id in after.people and after.people[member_id].card != person.card
    }
    append_revoked_cards(after.directory, fingerprints)
