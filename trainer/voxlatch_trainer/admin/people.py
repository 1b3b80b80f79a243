"""Lists, renames and forgets the people of a roster."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from voxlatch.roster.diff import describe_access
from voxlatch.roster.manifest import Manifest, Person, read_manifest, verify_model_file
from voxlatch.roster.names import get_display_name, get_name_key, normalize_name
from voxlatch.roster.rules import read_rules
from voxlatch_trainer.admin.commit import get_recording_paths, list_stored_files
from voxlatch_trainer.admin.transaction import edit_roster


@dataclass(frozen=True)
class PersonSummary:
    person: Person
    access_description: str
    similar_names: list[str]  # in both directions, whoever was enrolled first


@dataclass(frozen=True)
class RosterListing:
    manifest: Manifest
    people: list[PersonSummary]
    warnings: list[str]
    missing_digits_count: int  # of people who have a speaker model but cannot answer a challenge


def list_people(roster_directory: Path) -> RosterListing:
    """Return a summary of every person. Raise if a model file is damaged."""
    manifest = read_manifest(roster_directory)
    rules = read_rules(roster_directory, [person.name for person in manifest.people])
    verify_model_file(roster_directory, manifest.background, "the background model")
    similar_names = {person.name: set(person.similar_names) for person in manifest.people}
    for person in manifest.people:
        if person.voice:
            verify_model_file(roster_directory, person.voice, f"the voice of {person.name}")
        for other_name in person.similar_names:
            similar_names.get(other_name, set()).add(person.name)
    people = [
        PersonSummary(
            person, describe_access(rules.get_entry(person.name)), sorted(similar_names[person.name])
        )
        for person in manifest.people
    ]
    warnings = _check_duplicate_names(manifest) + _check_unlisted_recordings(roster_directory)
    missing_digits_count = sum(not person.digits for person in manifest.people if person.voice)
    return RosterListing(manifest, people, warnings, missing_digits_count)


def rename_person(roster_directory: Path, old_name: str, new_name: str) -> str:
    """Rename a person, keeping their models and rules, and return `new_name` as it is stored."""
    with edit_roster(roster_directory) as transaction:
        transaction.rename_person(old_name, new_name)
    return transaction.get_person(new_name).name


def forget_people(
    roster_directory: Path, names: Iterable[str], *, allow_unenrolled: bool = False
) -> list[str]:
    """Erase all of `names` or none, leave a tombstone for each, and return warnings.

    With `allow_unenrolled`, a name that is not in the roster also gets a tombstone instead of an error.
    """
    with edit_roster(roster_directory) as transaction:
        for name in names:
            if allow_unenrolled and get_name_key(name) not in transaction.people:
                transaction.add_tombstone(Person(normalize_name(name), None, 0))
            else:
                transaction.remove_person(name)
    return _check_unlisted_recordings(roster_directory)


def _check_duplicate_names(manifest: Manifest) -> list[str]:
    counts = Counter(get_name_key(person.name) for person in manifest.people)
    names = {get_name_key(person.name): person.name for person in reversed(manifest.people)}
    return [
        f"{count} voices are called {get_display_name(names[key])}, "
        "and `access` and `forget` reach them all; "
        "if they are different people, `rename` takes one at a time"
        for key, count in counts.items()
        if count > 1
    ]


def _check_unlisted_recordings(roster_directory: Path) -> list[str]:
    listed_paths = get_recording_paths(roster_directory, read_manifest(roster_directory))
    if not (
        paths := sorted(path for path in list_stored_files(roster_directory) - listed_paths if path.suffix)
    ):
        return []
    return [
        f"{len(paths)} recording(s) belong to nobody in the roster, such as {paths[0]}; "
        "they are left by an overwritten roster.json or an interrupted command; delete them if unwanted"
    ]
