"""A transaction on a roster: made under its lock, and committed atomically or not at all."""

import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock
from msgspec.structs import replace

from voxlatch.errors import VoxlatchError
from voxlatch.paths import list_directory, path_exists
from voxlatch.roster import model_file, toml_file
from voxlatch.roster.history import ACCESS_FIELDS, RuleTables, record_changes
from voxlatch.roster.manifest import (
    DEFAULT_STRANGER_RATE,
    FORMAT,
    MANIFEST_FILE,
    MAX_PEOPLE,
    RULES_FILE,
    History,
    Manifest,
    Person,
    read_manifest,
    write_model,
)
from voxlatch.roster.names import build_key_function, get_name_key, normalize_name
from voxlatch.roster.rules import ANY, Rules, build_rules, read_rules_text
from voxlatch.roster.snapshot import LEGACY_PUSH_FILE, RosterSnapshot, parse_rule_tables
from voxlatch.roster.tombstones import create_tombstone, fingerprint_name
from voxlatch_trainer.admin.audit import record_commit
from voxlatch_trainer.admin.commit import commit_change, finalize_transaction, has_manifest, list_stored_files
from voxlatch_trainer.admin.revoked_cards import record_revoked_cards
from voxlatch_trainer.admin.toml_edit import KeyPath, rewrite_toml
from voxlatch_trainer.admin.validation import check_manual_edits
from voxlatch_trainer.enrollment.recordings import RECORDINGS_DIRECTORY
from voxlatch_trainer.shipped import check_recipe, load_shipped_background

_RULES_HEADER = """\
# Who may use which door, and when. A person without an entry is refused.
#   doors = ["front"]    hours = ["mon-fri 08:00-18:00"]    valid_until = 2030-12-31    disabled = true

"""


@dataclass
class RosterTransaction:
    """The pending state of a roster. Callers change `tables`, the access rules, in place.

    `renamed_keys` and `comment_source` are passed to `rewrite_toml`.
    """

    directory: Path
    manifest: Manifest
    tables: RuleTables
    renamed_keys: dict[KeyPath, str] = field(default_factory=dict)
    comment_source: str = ""
    _initial_groups: Sequence[str] = ()

    @property
    def people(self) -> dict[str, Person]:
        """The enrolled people, by `get_name_key` of their names."""
        return {get_name_key(person.name): person for person in reversed(self.manifest.people)}

    @property
    def rules(self) -> Rules:
        """The parsed `tables`. Unlike a door, it accepts entries for people who are not enrolled yet."""
        enrolled_people = self.people
        entry_names = {get_name_key(name): name for name in self.tables.get("people", {})}
        names = [person.name for person in self.manifest.people]
        names += [name for key, name in entry_names.items() if key not in enrolled_people]
        return build_rules(self.tables, self.directory / RULES_FILE, names)

    def find_people(self, name: str) -> list[Person]:
        """Return the people called `name`, an exact match first, or raise if there is none.

        There are several only if release 0.1.0 stored names that differ in invisible characters.
        """
        key = get_name_key(name)
        if not (matches := [person for person in self.manifest.people if get_name_key(person.name) == key]):
            raise VoxlatchError(
                f"nobody called {name!r} is in {self.directory}", command_hint="see `voxlatch list`"
            )
        get_exact_key = build_key_function(person.name for person in matches)
        return sorted(matches, key=lambda person: get_exact_key(person.name) != get_exact_key(name))

    def get_person(self, name: str) -> Person:
        return self.find_people(name)[0]

    def find_entry_name(self, person: Person) -> str | None:
        """Return the key of the entry for `person` in the rules, or None."""
        get_key = build_key_function(other.name for other in self.manifest.people)
        return next(
            (name for name in self.tables.get("people", {}) if get_key(name) == get_key(person.name)), None
        )

    def find_group_name(self, name: str) -> str | None:
        """Return the group `name` as its definition spells it, or None."""
        return next(
            (group for group in self.tables.get("groups", {}) if get_name_key(group) == get_name_key(name)),
            None,
        )

    def resolve_group_names(self, names: Iterable[str]) -> list[str]:
        """Return the groups `names` as their definitions spell them, or raise if one is undefined."""
        defined_names = {name: self.find_group_name(name) for name in names}
        for name, group in defined_names.items():
            if group is None:
                raise VoxlatchError(
                    f"there is no group {name!r}", command_hint="`voxlatch group` lists and defines them"
                )
        return list(dict.fromkeys(filter(None, defined_names.values())))

    def set_initial_groups(self, groups: Iterable[str]) -> None:
        """Put the people who are added from now on in `groups`, if any, overriding the `newcomers` rule."""
        self._initial_groups = self.resolve_group_names(groups)

    def upsert_people(self, *changed_people: Person) -> None:
        """Add or replace `changed_people`. Each new person gets an entry in the rules."""
        get_key = build_key_function(person.name for person in self.manifest.people)
        people = {get_key(person.name): person for person in self.manifest.people}
        self._add_rule_entries(
            [person.name for person in changed_people if get_key(person.name) not in people]
        )
        for person in changed_people:
            former_names = people.get(get_key(person.name), person).former_names
            people[get_key(person.name)] = replace(person, former_names=former_names)
        self.set_people(people.values())

    def set_people(self, people: Iterable[Person]) -> None:
        ordered = tuple(sorted(people, key=lambda person: (get_name_key(person.name), person.name)))
        if len(ordered) > MAX_PEOPLE:
            raise VoxlatchError(f"a roster holds at most {MAX_PEOPLE} people; give each site its own")
        self.manifest = replace(self.manifest, people=ordered)

    def remove_person(self, name: str) -> None:
        entries = self.tables.get("people", {})
        for person in self.find_people(name):
            self.add_tombstone(person)
        self._replace_names({person.name: None for person in self.find_people(name)})
        for entry_name in [
            entry_name for entry_name in entries if get_name_key(entry_name) == get_name_key(name)
        ]:
            del entries[entry_name]

    def add_tombstone(self, person: Person) -> None:
        entry = self.tables.get("people", {}).get(self.find_entry_name(person), {})
        tombstone = create_tombstone(self.manifest, person, entry)
        self.manifest = replace(self.manifest, tombstones=(*self.manifest.tombstones, tombstone))

    def rename_person(self, old_name: str, new_name: str) -> None:
        person, new_name = self.get_person(old_name), normalize_name(new_name)
        entry_name, entries = self.find_entry_name(person), self.tables.get("people", {})
        other_names = [other.name for other in self.manifest.people if other is not person]
        for other in [*other_names, *(name for name in entries if name != entry_name)]:
            if get_name_key(other) == get_name_key(new_name):
                raise VoxlatchError(
                    f"{self.directory} already has someone called {other!r}; choose another name"
                )
        if entry_name is not None:
            entries[new_name] = entries.pop(entry_name)
            self.renamed_keys["people", entry_name] = new_name
        former_names = tuple(sorted({*person.former_names, fingerprint_name(self.manifest, person.name)}))
        self.set_people(
            replace(other, former_names=former_names) if other is person else other
            for other in self.manifest.people
        )
        self._replace_names({person.name: new_name})
        history = self.manifest.history or History()
        ids_by_name = {
            new_name if name == person.name else name: person_id
            for name, person_id in history.members.items()
        }
        self.manifest = replace(self.manifest, history=replace(history, members=ids_by_name))

    def _add_rule_entries(self, names: Sequence[str]) -> None:
        entries_by_key = {get_name_key(name): entry for name, entry in self.tables.get("people", {}).items()}
        default_entry = self.tables.get("newcomers", {"doors": ANY, "hours": ANY})
        for name in names:
            if (entry := entries_by_key.get(get_name_key(name))) is None:
                entry = self.tables.setdefault("people", {})[name] = deepcopy(default_entry)
            if self._initial_groups:
                for key in ACCESS_FIELDS:
                    entry.pop(key, None)
                entry["groups"] = list(self._initial_groups)

    def _replace_names(self, new_names: Mapping[str, str | None]) -> None:
        """Replace each name in the manifest as `new_names` maps it. A value of None removes the person."""
        self.set_people(
            replace(
                person,
                name=name,
                similar_names=tuple(
                    filter(
                        None, (new_names.get(other_name, other_name) for other_name in person.similar_names)
                    )
                ),
            )
            for person in self.manifest.people
            if (name := new_names.get(person.name, person.name))
        )


@contextmanager
def edit_roster(
    roster_directory: Path, recipe: str | None = None, *, save_empty: bool = False
) -> Iterator[RosterTransaction]:
    """Lock the roster, yield a transaction, and commit it unless the block raises.

    With `recipe`, a missing roster is created with that recipe's shipped background model. A new roster is
    committed only if the transaction changes it, or with `save_empty`.
    """
    if recipe:
        check_recipe(recipe)
    with lock_roster(roster_directory, create=bool(recipe)):
        if recipe and not path_exists(roster_directory / MANIFEST_FILE):
            transaction = RosterTransaction(
                roster_directory,
                _create_manifest(roster_directory, recipe),
                parse_rule_tables(read_rules_text(roster_directory), roster_directory),
            )
        else:
            transaction = read_roster(roster_directory)
        manifest, tables = transaction.manifest, deepcopy(transaction.tables)
        yield transaction
        if (
            save_empty
            or manifest.revision
            or (transaction.manifest, transaction.tables) != (manifest, tables)
        ):
            _commit_transaction(transaction, RosterSnapshot(roster_directory, manifest, tables))


def read_roster(roster_directory: Path) -> RosterTransaction:
    """Return a transaction that is never committed. Nothing in `roster_directory` is changed."""
    snapshot = RosterSnapshot.read(roster_directory)
    return RosterTransaction(roster_directory, snapshot.manifest, snapshot.tables)


@contextmanager
def lock_roster(roster_directory: Path, *, create: bool = False) -> Iterator[None]:
    """Hold the roster's lock, and finalize any interrupted transaction before and after the block."""
    if create:
        roster_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    else:
        read_manifest(roster_directory)  # locking would create a misspelled directory
    with FileLock(roster_directory / ".lock"):
        if (
            not has_manifest(roster_directory)
            and path_exists(roster_directory / RULES_FILE)
            and list_directory(roster_directory / RECORDINGS_DIRECTORY)
        ):
            raise VoxlatchError(
                f"{roster_directory} has lost its {MANIFEST_FILE}; "
                "run `voxlatch restore`, or use a new directory"
            )
        finalize_transaction(roster_directory)
        existing_paths = list_stored_files(roster_directory)
        try:
            yield
        finally:
            finalize_transaction(roster_directory, list_stored_files(roster_directory) - existing_paths)


def _create_manifest(roster_directory: Path, recipe: str) -> Manifest:
    digest = write_model(roster_directory, model_file.encode_model(load_shipped_background(recipe)))
    return Manifest(FORMAT, str(uuid.uuid4()), 0, DEFAULT_STRANGER_RATE, digest, history=History())


def _commit_transaction(transaction: RosterTransaction, initial: RosterSnapshot) -> None:
    """Commit the changes since `initial`, keeping any manual edit that was made meanwhile."""
    roster_directory = transaction.directory
    text = (
        read_rules_text(roster_directory)
        if (has_rules_file := path_exists(roster_directory / RULES_FILE))
        else _RULES_HEADER
    )
    stored_tables = parse_rule_tables(text, roster_directory)
    transaction.tables = _apply_table_changes(initial.tables, transaction.tables, deepcopy(stored_tables))
    _ = transaction.rules  # raises if the rules are invalid
    stored = read_manifest(roster_directory) if path_exists(roster_directory / MANIFEST_FILE) else None
    if stored:
        check_manual_edits(stored, stored_tables, transaction.tables)
    if transaction.tables != stored_tables:
        text = rewrite_toml(text, transaction.tables, transaction.renamed_keys, transaction.comment_source)
        if len(text.encode()) + text.count("\n") > toml_file.MAX_BYTES:
            raise VoxlatchError(
                f"{roster_directory / RULES_FILE} would grow past {toml_file.MAX_BYTES:,} bytes; "
                "use groups to shorten it"
            )
    manifest = record_changes(transaction.manifest, transaction.tables)
    result = RosterSnapshot(roster_directory, manifest, transaction.tables)
    if manifest != stored or transaction.tables != stored_tables:
        record_revoked_cards(initial, result)
        commit_change(
            roster_directory,
            manifest,
            None if has_rules_file and transaction.tables == stored_tables else text,
        )
        (roster_directory / LEGACY_PUSH_FILE).unlink(missing_ok=True)
    record_commit(stored, initial, result)


def _apply_table_changes(before: RuleTables, after: RuleTables, target: RuleTables) -> RuleTables:
    """Apply the differences between `before` and `after` to `target`, and return it."""
    for key in {**before, **after}:
        old_value, new_value = before.get(key), after.get(key)
        if new_value is None:
            target.pop(key, None)
        elif isinstance(new_value, dict) and isinstance(target.get(key), dict):
            _apply_table_changes(old_value or {}, new_value, target[key])
        elif new_value != old_value:
            target[key] = new_value
    return target
