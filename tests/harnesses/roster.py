"""An administrator's copy of a roster, for tests without audio. Its models are a few bytes each."""

import shutil
import uuid

from typer.testing import CliRunner

from voxlatch.roster.diff import describe_access
from voxlatch.roster.manifest import Manifest, Person, Recording, write_manifest, write_model
from voxlatch.roster.snapshot import RosterSnapshot
from voxlatch_trainer.admin.transaction import edit_roster
from voxlatch_trainer.cli import app
from voxlatch_trainer.enrollment.recordings import write_recording

UNRESTRICTED_ACCESS = "any door, any time"


class RosterHarness:
    """Calling it runs a `voxlatch` command on the roster, in this process, and returns the output."""

    def __init__(self, directory):
        self.directory, self.rules_path = directory, directory / "people.toml"

    @classmethod
    def create_legacy(cls, directory, names, rules=None):
        """Return a roster of `names` as release 0.1.0 wrote it, with the text `rules` as its people.toml."""
        directory.mkdir()
        harness = cls(directory)
        people = tuple(harness.make_person(name) for name in names)
        write_manifest(
            directory, Manifest(1, str(uuid.uuid4()), 1, 0.001, write_model(directory, b"model"), people)
        )
        default_rules = "".join(f'[people."{name}"]\ndoors = "any"\nhours = "any"\n\n' for name in names)
        harness.rules_path.write_text(default_rules if rules is None else rules)
        return harness

    @classmethod
    def create_with_people(cls, directory, *names):
        return cls.create_legacy(directory, []).enroll_people(*names)

    def __call__(self, *arguments, input=None):
        environment = {"VOXLATCH_ROSTER": str(self.directory)}
        result = CliRunner().invoke(
            app, list(map(str, arguments)), input=input, env=environment, catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return result.output

    def make_person(self, name, *speech):
        contents = [text.encode() for text in (name, *speech)]
        recordings = tuple(Recording(write_recording(self.directory, content), 30) for content in contents)
        return Person(name, write_model(self.directory, b"".join(contents)), 30, recordings=recordings)

    def enroll_people(self, *names, speech=(), groups=()):
        with edit_roster(self.directory) as transaction:
            transaction.set_initial_groups(groups)
            transaction.upsert_people(*(self.make_person(name, *speech) for name in names))
        return self

    def copy(self, name):
        return RosterHarness(shutil.copytree(self.directory, self.directory.with_name(name)))

    @property
    def snapshot(self):
        return RosterSnapshot.read(self.directory)

    @property
    def access(self):
        snapshot = self.snapshot
        return {
            person.name: describe_access(snapshot.rules.get_entry(person.name))
            for person in snapshot.manifest.people
        }

    @property
    def files(self):
        paths = (
            path for path in self.directory.rglob("*") if path.is_file() and not path.name.endswith(".lock")
        )
        return {str(path.relative_to(self.directory)): path.read_bytes() for path in paths}
