"""A roster's manifest and rules, read together."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from voxlatch.errors import VoxlatchError
from voxlatch.roster import toml_file
from voxlatch.roster.history import RuleTables, record_changes
from voxlatch.roster.legacy.push_marker import apply_push_marker
from voxlatch.roster.manifest import RULES_FILE, History, Manifest, Person, read_manifest
from voxlatch.roster.rules import Rules, build_rules, read_rules_text

LEGACY_PUSH_FILE = ".pushed"  # written by release 0.1.0


@dataclass(frozen=True)
class RosterSnapshot:
    """A manifest and its rule tables. The manifest's history includes any manual edits."""

    directory: Path
    manifest: Manifest
    tables: RuleTables

    @classmethod
    def read(cls, roster_directory: Path) -> Self:
        manifest, text = read_manifest(roster_directory), read_rules_text(roster_directory)
        tables = parse_rule_tables(text, roster_directory)
        manifest = apply_push_marker(roster_directory / LEGACY_PUSH_FILE, manifest, text)
        return cls(roster_directory, record_changes(manifest, tables), tables)

    @property
    def history(self) -> History:
        assert self.manifest.history
        return self.manifest.history

    @cached_property
    def people(self) -> dict[str, Person]:
        """The people by member id, which survives a rename."""
        return {self.history.members[person.name]: person for person in self.manifest.people}

    @cached_property
    def rules(self) -> Rules:
        return build_rules(self.tables, self.directory / RULES_FILE, self.history.members)


def parse_rule_tables(text: str, roster_directory: Path) -> RuleTables:
    """Parse `text`, validating only its table structure so that a command can still fix an invalid rule."""
    path = roster_directory / RULES_FILE
    tables = toml_file.parse_toml(text, path)
    for name, section in tables.items():
        if not isinstance(section, dict):
            raise VoxlatchError(f"{path}: {name!r} must be a table, like [{name}], or a key inside one")
        if name in ("people", "groups") and not all(isinstance(table, dict) for table in section.values()):
            raise VoxlatchError(f'{path}: each entry under {name} must be a table, like [{name}."Name"]')
    return tables
