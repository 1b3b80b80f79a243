"""Keeps forgotten people out of a bulk enrollment."""

from collections.abc import Iterable

from voxlatch.roster.manifest import Manifest
from voxlatch.roster.names import get_name_key
from voxlatch.roster.tombstones import find_tombstones, has_forgotten_recording
from voxlatch_trainer.admin.transaction import RosterTransaction


def find_forgotten_names(manifest: Manifest, names: Iterable[str], exempt_keys: set[str]) -> list[str]:
    """Return those of `names` that a forgotten person had, and that nobody enrolled has now.

    `exempt_keys` holds the `get_name_key` of each person who is brought back on purpose.
    """
    allowed_keys = exempt_keys | {get_name_key(person.name) for person in manifest.people}
    return [
        name for name in names if get_name_key(name) not in allowed_keys and find_tombstones(manifest, name)
    ]


def undo_reenrollments(
    transaction: RosterTransaction, original: RosterTransaction, exempt_keys: set[str]
) -> list[str]:
    """Revert each person who gained a forgotten person's recording since `original`. Return their names."""
    known_digests = {recording.file for person in original.manifest.people for recording in person.recordings}
    names = [
        person.name
        for person in transaction.manifest.people
        if get_name_key(person.name) not in exempt_keys
        and has_forgotten_recording(
            transaction.manifest, {recording.file for recording in person.recordings} - known_digests
        )
    ]
    previous_people = [person for person in original.manifest.people if person.name in names]
    transaction.set_people(
        [person for person in transaction.manifest.people if person.name not in names] + previous_people
    )
    for name in (
        set(names) - original.tables.get("people", {}).keys() - {person.name for person in previous_people}
    ):
        transaction.tables["people"].pop(name, None)
    return names
