"""Tombstones, by which a roster recognizes a forgotten person without storing their name.

A fingerprint is a hash keyed with the roster's id. Whoever has the roster can test a guessed name against it.
"""

import hmac
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec

from voxlatch.roster.history import RuleTables
from voxlatch.roster.manifest import Manifest, Person, Tombstone
from voxlatch.roster.names import get_name_key


def compute_fingerprint(manifest: Manifest, value: object) -> str:
    content = msgspec.json.encode(value, order="sorted")
    return hmac.new(manifest.id.encode(), content, "sha256").hexdigest()[:16]


def fingerprint_name(manifest: Manifest, name: str) -> str:
    return compute_fingerprint(manifest, get_name_key(name))


def create_tombstone(manifest: Manifest, person: Person, entry: RuleTables) -> Tombstone:
    """Return the tombstone of `person`, whose rule table is `entry`.

    A former name that another member now has is omitted.
    """
    current_names = {fingerprint_name(manifest, member.name) for member in manifest.people}
    names = {fingerprint_name(manifest, person.name), *set(person.former_names) - current_names}
    values = [entry, person.pin, person.card, *(recording.file for recording in person.recordings)]
    fingerprints = {compute_fingerprint(manifest, value) for value in values if value}
    return Tombstone(
        secrets.token_hex(8), datetime.now(UTC), tuple(sorted(names)), tuple(sorted(fingerprints))
    )


def find_tombstones(manifest: Manifest, name: str) -> list[Tombstone]:
    """Return the tombstones of people who had `name`, oldest first."""
    fingerprint = fingerprint_name(manifest, name)
    tombstones = (tombstone for tombstone in manifest.tombstones if fingerprint in tombstone.names)
    return sorted(tombstones, key=lambda tombstone: tombstone.time)


def has_forgotten_recording(manifest: Manifest, digests: Iterable[str]) -> bool:
    """Return whether a forgotten person was enrolled with one of the recordings in `digests`."""
    fingerprints = {compute_fingerprint(manifest, digest) for digest in digests}
    return any(not fingerprints.isdisjoint(tombstone.fingerprints) for tombstone in manifest.tombstones)
