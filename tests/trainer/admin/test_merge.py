"""Tests of `merge`, and of which of two diverged copies of a roster a door accepts."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.harnesses.roster import UNRESTRICTED_ACCESS, RosterHarness
from tests.harnesses.speech import write_demo_speech
from voxlatch.errors import VoxlatchError
from voxlatch.roster.archive import extract_roster_archive
from voxlatch.roster.diff import describe_changes, describe_regressions
from voxlatch.roster.history import is_descendant
from voxlatch.roster.manifest import Secret, write_model
from voxlatch_trainer.admin.credentials import assign_card
from voxlatch_trainer.admin.push import pack_roster
from voxlatch_trainer.admin.transaction import edit_roster


@pytest.fixture
def ours(tmp_path):
    harness = RosterHarness.create_with_people(tmp_path / "ours", "Ada", "Bo", "Leaver")
    harness("group", "day", "--door", "front", "--hours", "mon-fri 08:00-18:00")
    harness("access", "Bo", "--group", "day", "--valid-until", "2030-06-30")
    return harness


@pytest.fixture
def theirs(ours):
    return ours.copy("theirs")


def would_accept(door, harness):
    return is_descendant(harness.snapshot.manifest, door.snapshot.manifest, door.snapshot.tables)


def test_a_copy_that_missed_a_revocation_is_stale_even_at_a_higher_revision(ours, theirs):
    ours("forget", "Leaver")
    assert would_accept(theirs, ours)
    theirs.enroll_people("Cy").enroll_people("Di")
    assert not would_accept(ours, theirs)
    assert describe_regressions(ours.snapshot, theirs.snapshot) == ["bring back Leaver"]
    assert "removes Leaver" in theirs("merge", ours.directory)
    assert list(theirs.access) == ["Ada", "Bo", "Cy", "Di"]
    assert would_accept(ours, theirs)
    assert not any(b"Leaver" in content for content in theirs.files.values())


@pytest.mark.parametrize(
    ("command", "regressions"),
    [
        ("access Ada --disable", ["widen the access of Ada"]),
        ("access Ada --door front", ["widen the access of Ada"]),
        ("access Ada --hours 00:01-24:00", ["widen the access of Ada"]),
        ("access Ada --hours 12:00-24:00 --hours 23:00-12:00", []),
        ("access Ada --valid-from 2030-01-01", ["widen the access of Ada"]),
        ("access Bo --valid-until 2030-06-30T18:00", ["widen the access of Bo"]),
        ("access Bo --valid-until 2031-01-01", []),
        ("access Bo --when-closed", []),
        ("group day --hours mon-thu", ["widen the access of Bo"]),
        ("group day --add-door back", []),
        ("closed 2030-12-25", ["open on 2030-12-25"]),
        ("set --stranger-rate 0.0001", ["raise the stranger rate to 0.001"]),
        ("rename Ada Di", []),
    ],
)
def test_a_stale_copys_regressions_are_listed_and_a_merge_avoids_them(ours, theirs, command, regressions):
    ours(*command.split())
    assert not would_accept(ours, theirs)
    assert describe_regressions(ours.snapshot, theirs.snapshot) == regressions
    theirs.enroll_people("Zed")("merge", ours.directory)
    assert describe_changes(ours.snapshot, theirs.snapshot) == [f"adds Zed: {UNRESTRICTED_ACCESS}"]


def test_each_change_is_described_on_its_own_line(ours, theirs):
    ours.enroll_people("Cy", "Di").enroll_people("Ada", speech=["more"])
    for command in ("forget Leaver", "rename Ada Al", "access Al --disable", "group day --add-door back"):
        ours(*command.split())
    assert describe_changes(theirs.snapshot, ours.snapshot) == [
        "removes Leaver",
        f"adds Cy, Di: {UNRESTRICTED_ACCESS}",
        "Al: was called Ada",
        "Al: voice changed",
        f"Al: disabled (was {UNRESTRICTED_ACCESS})",
        "group day: front, back, mon-fri 08:00-18:00 (was front, mon-fri 08:00-18:00)",
        "widens the access of Bo",
    ]


def test_changes_to_one_person_combine_and_forget_overrides_them(ours, theirs):
    ours("rename", "Ada", "Ada L.")
    ours("access", "Bo", "--valid-until", "any")
    ours("forget", "Leaver")
    theirs.enroll_people("Ada", "Leaver", speech=["more"])("rename", "Leaver", "Stayer")
    theirs("access", "Ada", "--group", "day")
    theirs("access", "Bo", "--when-closed")
    ours("merge", theirs.directory)
    assert ours.access == {"Ada L.": "in day", "Bo": "in day, also on closed days"}
    assert [content for path, content in ours.files.items() if content == b"more"] == [b"more"]


def test_a_merge_restores_no_revoked_card_and_a_pin_follows_a_rename(ours):
    def set_credentials(harness, **credentials):
        with edit_roster(harness.directory) as transaction:
            transaction.upsert_people(replace(transaction.get_person("Ada"), **credentials))

    set_credentials(ours, card=Secret(1, bytes(16), b"card", 2**30))
    theirs = ours.copy("theirs")
    set_credentials(ours, card=None, pin=(pin := Secret(1, bytes(16), b"pin", 10**6)))
    theirs("rename", "Ada", "Al")
    assert describe_regressions(ours.snapshot, theirs.snapshot) == ["widen the access of Al"]
    assert "Al: card removed" in theirs("merge", ours.directory)
    assert [
        (person.card, person.pin) for person in theirs.snapshot.manifest.people if person.name == "Al"
    ] == [(None, pin)]


def test_manual_edits_are_merged_with_their_comments(ours, theirs):
    ours.rules_path.write_text(
        ours.rules_path.read_text().replace('[people."Ada"]', '# ours\n[people."Ada"]\ndisabled = true')
    )
    theirs.enroll_people("Cy")
    theirs.rules_path.write_text(
        theirs.rules_path.read_text().replace('[people."Cy"]', '# theirs\n[people."Cy"]')
    )
    assert not would_accept(ours, theirs)
    ours("merge", theirs.directory)
    assert (ours.access["Ada"], ours.access["Cy"]) == ("disabled", UNRESTRICTED_ACCESS)
    assert all(
        text in ours.rules_path.read_text() for text in ('# ours\n[people."Ada', '# theirs\n[people."Cy')
    )


@pytest.mark.parametrize(("keep", "door"), [("ours", "front"), ("theirs", "back")])
def test_a_conflict_stops_the_merge_until_keep_resolves_it(ours, theirs, keep, door):
    ours("access", "Ada", "--door", "front")
    theirs("access", "Ada", "--door", "back")
    theirs("forget", "Leaver")
    before = ours.files
    with pytest.raises(VoxlatchError, match=r"Ada, access: ours .*front.* theirs .*back"):
        ours("merge", theirs.directory)
    assert ours.files == before
    ours("merge", theirs.directory, "--keep", keep)
    theirs("merge", ours.directory)
    assert theirs.access == ours.access == {"Ada": f"{door}, any time", "Bo": "in day, until 2030-06-30"}


def create_door_copy(harness):
    pack_roster(harness.directory, archive_path := harness.directory.with_suffix(".tar"))
    with archive_path.open("rb") as stream:
        extract_roster_archive(stream, directory := harness.directory.with_name("door"))
    return RosterHarness(directory)


def read_recordings(harness):
    return {content for path, content in harness.files.items() if path.endswith(".wav")}


def test_merging_a_door_that_was_rebuilt_keeps_the_recordings(ours, theirs):
    with edit_roster(theirs.directory) as transaction:
        transaction.manifest = replace(
            transaction.manifest, background=write_model(theirs.directory, b"better")
        )
        for person in transaction.manifest.people:
            transaction.upsert_people(
                replace(person, voice=write_model(theirs.directory, f"new {person.name}".encode()))
            )
    assert "rebuilt" in ours("merge", create_door_copy(theirs).directory)
    assert ours.files == theirs.files


@pytest.mark.parametrize("keep", ["ours", "theirs"])
def test_a_doors_newer_speaker_model_erases_recordings_only_with_keep_theirs(ours, theirs, keep):
    before, door = read_recordings(ours), create_door_copy(theirs.enroll_people("Ada", speech=["more"]))
    with pytest.raises(VoxlatchError, match="Ada, voice: theirs has no recordings"):
        ours("merge", door.directory)
    ours("merge", door.directory, "--keep", keep)
    assert read_recordings(ours) == (before if keep == "ours" else before - {b"Ada"})
    assert (would_accept(door, ours), would_accept(ours, door)) == (True, False)
    ours("merge", theirs.directory)
    assert read_recordings(ours) == (before if keep == "ours" else read_recordings(theirs))


def test_two_new_people_with_the_same_name_stop_the_merge(ours, theirs):
    ours.enroll_people("Sam", speech=["one"])
    theirs.enroll_people("SAM", speech=["another"])
    with pytest.raises(VoxlatchError, match="its own"):
        ours("merge", theirs.directory)
    ours("rename", "Sam", "Sam B.")
    ours("merge", theirs.directory)
    assert {"SAM", "Sam B."} <= ours.access.keys()


def test_a_group_that_one_copy_deleted_admits_none_of_the_others_newcomers(ours, theirs):
    ours("forget", "Bo")
    ours("group", "day", "--delete")
    ours("merge", theirs.enroll_people("Cy", groups=["day"]).directory)
    assert ours("group") == "day: no door, never\n  members: Cy\n"


def test_another_roster_is_not_merged_and_a_missing_one_is_copied(ours, tmp_path):
    with pytest.raises(VoxlatchError, match="different roster"):
        ours("merge", RosterHarness.create_with_people(tmp_path / "other", "Ada").directory)
    (new := RosterHarness(tmp_path / "new"))("merge", ours.directory)
    assert new.files == ours.files


def test_a_person_in_only_one_of_two_legacy_copies_is_disabled(tmp_path):
    ours = RosterHarness.create_legacy(tmp_path / "ours", ["Ada", "Leaver"])
    theirs = ours.copy("theirs")
    manifest = theirs.directory / "roster.json"
    manifest.write_text(manifest.read_text().replace("Leaver", "Joiner"))
    theirs.rules_path.write_text(theirs.rules_path.read_text().replace("Leaver", "Joiner"))
    assert "only one copy had" in ours("merge", theirs.directory)
    assert ours.access == {"Ada": UNRESTRICTED_ACCESS, "Joiner": "disabled", "Leaver": "disabled"}
    ours("access", "Leaver", "--enable")
    ours("merge", theirs.directory)
    assert ours.access["Leaver"] == UNRESTRICTED_ACCESS


def test_a_newcomer_is_rebuilt_on_the_model_that_the_other_copy_moved_to(short_roster, tmp_path):
    ours, theirs = RosterHarness(tmp_path / "ours"), RosterHarness(tmp_path / "theirs")
    ours("merge", short_roster)
    ours("forget", "Bo")
    theirs("merge", ours.directory)
    ours("rebuild", "--recipe", "fused")
    theirs("enroll", "Cy", write_demo_speech(tmp_path / "cy.wav", "kal16"))
    ours("merge", theirs.directory)
    merged = ours.snapshot.manifest
    ours("rebuild")
    assert ours.snapshot.manifest == merged
    assert merged.models.isdisjoint(theirs.snapshot.manifest.models)
    assert list(ours.access) == ["Ada", "Cy"]


STEP_STRATEGY = st.tuples(
    st.integers(0, 2), st.sampled_from(["enroll", "forget", "disable", "merge"]), st.integers(0, 2)
)


@settings(max_examples=12)
@given(st.lists(STEP_STRATEGY, min_size=4, max_size=10))
def test_three_copies_converge_and_no_revocation_is_undone(steps):
    with tempfile.TemporaryDirectory() as temporary_directory:
        first = RosterHarness.create_with_people(Path(temporary_directory, "0"), "Ada", "Bo", "Cy")
        harnesses = [first, first.copy("1"), first.copy("2")]
        enrolled, forgotten, disabled = set(first.access), set(), set()
        for index, (actor, action, choice) in enumerate(steps):
            harness, names = harnesses[actor], list(harnesses[actor].access)
            if action == "merge":
                harness("merge", harnesses[choice].directory)
            elif action == "enroll" or not names:
                enrolled.add(name := f"Newcomer {index}")
                harness.enroll_people(name)
            elif action == "forget":
                forgotten.add(name := names[-choice % len(names)])
                harness("forget", name)
            else:
                disabled.add(name := names[-choice % len(names)])
                harness("access", name, "--disable")
        for target, source in [(0, 1), (0, 2), (1, 0), (2, 0)]:
            harnesses[target]("merge", harnesses[source].directory)
        expected = {
            name: "disabled" if name in disabled else UNRESTRICTED_ACCESS for name in enrolled - forgotten
        }
        assert all(
            harness.access == expected and would_accept(first, harness) and would_accept(harness, first)
            for harness in harnesses
        )


@pytest.mark.parametrize("content", [b"C", None])
def test_a_damaged_recording_stops_the_merge(ours, theirs, content):
    theirs.enroll_people("Cy")
    path = next(
        theirs.directory / path for path in theirs.files if path.endswith(".wav") and path not in ours.files
    )
    path.write_bytes(content) if content else path.unlink()
    before = ours.files
    with pytest.raises(VoxlatchError, match="a recording of Cy"):
        ours("merge", theirs.directory)
    assert ours.files == before


@pytest.mark.parametrize(("keep", "expected_holder"), [("ours", "Ada"), ("theirs", "Bo")])
def test_one_card_never_gets_two_holders(ours, theirs, keep, expected_holder):
    for harness, name in [(ours, "Ada"), (theirs, "Bo")]:
        with edit_roster(harness.directory) as transaction:
            assign_card(transaction, name, "0004567890")
    with pytest.raises(VoxlatchError, match="Ada and Bo would hold the same card"):
        ours("merge", theirs.directory)
    ours("merge", theirs.directory, "--keep", keep)
    theirs("merge", ours.directory)
    assert [person.name for person in theirs.snapshot.manifest.people if person.card] == [expected_holder]


@pytest.mark.parametrize("content", ["", "[people", '[people.Ada]\ndoors = "any"\nhours = "any"\n'])
def test_a_door_with_damaged_rules_erases_no_rule_and_its_changes_are_merged(ours, theirs, content):
    theirs("forget", "Leaver")
    theirs.enroll_people("Cy")("access", "Cy", "--door", "back")
    ours("access", "Ada", "--door", "front")
    (door := create_door_copy(theirs)).rules_path.write_text(content)
    assert "Cy is disabled" in ours("merge", door.directory)
    assert ours.access == {"Ada": "front, any time", "Bo": "in day, until 2030-06-30", "Cy": "disabled"}
    assert is_descendant(ours.snapshot.manifest, theirs.snapshot.manifest, None)


def test_a_copy_whose_rules_were_emptied_is_not_merged(ours, theirs):
    theirs.rules_path.write_text("")
    with pytest.raises(VoxlatchError, match="lost its entries"):
        ours("merge", theirs.directory)
