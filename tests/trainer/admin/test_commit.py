"""A transaction is atomic when its process is killed, and keeps concurrent manual edits."""

import itertools
import os
import signal

import pytest

from tests.harnesses.roster import UNRESTRICTED_ACCESS, RosterHarness
from voxlatch_trainer.admin.transaction import edit_roster

CHANGES = {
    "enroll": (
        lambda harness: harness.enroll_people("Cy"),
        {"Ada": UNRESTRICTED_ACCESS, "Leaver": UNRESTRICTED_ACCESS, "Cy": UNRESTRICTED_ACCESS},
    ),
    "forget": (lambda harness: harness("forget", "Leaver"), {"Ada": UNRESTRICTED_ACCESS}),
    "rename": (
        lambda harness: harness("rename", "Leaver", "Cy"),
        {"Ada": UNRESTRICTED_ACCESS, "Cy": UNRESTRICTED_ACCESS},
    ),
}


def run_until_killed(step, change, harness):
    """Run `change` in a child that is killed before its rename or deletion `step`. Return whether it was."""
    if not (child_pid := os.fork()):
        steps = itertools.count()

        def wrap_with_kill(function):
            return lambda *args: (
                os.kill(os.getpid(), signal.SIGKILL) if next(steps) == step else function(*args)
            )

        try:
            os.replace, os.unlink = wrap_with_kill(os.replace), wrap_with_kill(os.unlink)
            change(harness)
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child_pid, 0)[1])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", CHANGES)
def test_a_kill_at_any_step_leaves_the_old_or_the_new_roster(tmp_path, name):
    change, expected_access = CHANGES[name]
    initial = RosterHarness.create_with_people(tmp_path / "start", "Ada", "Leaver")
    before, observed_states = initial.access, []
    for step in itertools.count():
        harness = initial.copy(str(step))
        if not run_until_killed(step, change, harness):
            break
        observed_states.append(harness.access)
        with edit_roster(harness.directory):
            pass
        assert harness.access == observed_states[-1]
        assert {path for path in harness.files if "/" not in path} == {"roster.json", "people.toml"}
        if "Leaver" not in observed_states[-1]:
            assert b"Leaver" not in harness.files["roster.json"] + harness.files["people.toml"]
    assert [access for access, _ in itertools.groupby(observed_states)] == [before, expected_access]


def test_forget_erases_the_temporary_files_that_a_kill_left(tmp_path):
    harness = RosterHarness.create_with_people(tmp_path / "roster", "Ada", "Leaver")
    (harness.directory / ".draft-x1").write_bytes(harness.files["roster.json"])
    (harness.directory / "notes.txt").write_text("the owner's")
    harness("forget", "Leaver")
    assert not any(b"Leaver" in content for content in harness.files.values())
    assert "notes.txt" in harness.files


def test_a_manual_edit_during_an_enrollment_is_kept(tmp_path):
    harness = RosterHarness.create_with_people(tmp_path / "roster", "Ada")
    with edit_roster(harness.directory) as transaction:
        transaction.upsert_people(harness.make_person("Bo"))
        harness.rules_path.write_text(harness.rules_path.read_text() + "disabled = true\n")
    assert harness.access == {"Ada": "disabled", "Bo": UNRESTRICTED_ACCESS}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("has_roster", [False, True])
def test_a_merge_can_be_repeated_after_a_kill_at_any_step(tmp_path, has_roster):
    initial = RosterHarness.create_with_people(tmp_path / "start", "Leaver")
    source = initial.copy("source").enroll_people("Cy")
    source("forget", "Leaver")
    for step in itertools.count():
        harness = initial.copy(str(step)) if has_roster else RosterHarness(tmp_path / str(step))
        if not run_until_killed(step, lambda harness: harness("merge", source.directory), harness):
            break
        harness("merge", source.directory)
        assert harness.files == source.files
    assert step > 4
