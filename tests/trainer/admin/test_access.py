"""Tests of `access`, `group`, `closed`, `rename` and `forget`."""

from datetime import date, datetime

import pytest

from tests.harnesses.roster import UNRESTRICTED_ACCESS, RosterHarness
from tests.harnesses.speech import write_demo_speech
from voxlatch.errors import VoxlatchError
from voxlatch_trainer.admin.access import set_validity

NAMES = ["Ada", 'Dr. "Bo" \\ ]', "李 明"]
NAME_WITH_BIDI_MARK = "Samir\u200f"
FRIDAY_EVENING = datetime.fromisoformat("2027-03-05 19:00")


@pytest.fixture
def harness(tmp_path):
    harness = RosterHarness.create_with_people(tmp_path / "roster", *NAMES)
    harness("group", "night", "--door", "back", "--hours", "22:00-06:00")
    harness("group", "woodshop", "--door", "shop", "--hours", "any")
    return harness


def test_enrollment_grants_unrestricted_access_for_any_name(harness):
    assert harness.access == dict.fromkeys(NAMES, UNRESTRICTED_ACCESS)
    assert '[people."Ada"]\ndoors = "any"\nhours = "any"\n' in harness.rules_path.read_text()


def test_reenrollment_keeps_existing_restrictions(harness):
    harness("access", "ada", "--disable")
    assert harness.enroll_people("Ada", speech=["more"], groups=["night"]).access["Ada"] == "disabled"


def test_newcomers_start_in_the_rosters_group_unless_given_one(harness):
    harness("group", "Night", "--newcomers")
    harness.enroll_people("Cy").enroll_people("Di", groups=["WOODSHOP"])
    assert "any door at any time" in harness("group", "night", "--no-newcomers")
    access = harness.enroll_people("Ed").access
    assert [access[name] for name in ("Ada", "Cy", "Di", "Ed")] == [
        UNRESTRICTED_ACCESS,
        "in night",
        "in woodshop",
        UNRESTRICTED_ACCESS,
    ]


def test_a_change_shows_access_before_and_after(harness):
    harness("access", "Ada", "--group", "night")
    assert harness("access", "Ada", "--group", "woodshop").splitlines()[:3] == [
        "Ada: in woodshop",
        "  woodshop: shop, any time",
        "Before: in night",
    ]
    assert "Nothing changed" in harness("access", "Ada", "--add-group", "Woodshop")


def test_groups_doors_and_hours_are_added_and_removed(harness):
    for options, access in [
        ("--group night --valid-until 2030-01-31", "in night, until 2030-01-31"),
        ("--add-group woodshop --valid-until any", "in night, woodshop"),
        ("--remove-group NIGHT", "in woodshop"),
        ("--remove-group woodshop", "in no group"),
        ("--door front --hours any", "front, any time"),
        ("--add-door back --add-hours mon", "front, back, any time"),
        ("--remove-door Front --hours sat", "back, sat"),
        ("--add-hours mon-tue --remove-hours saturday", "back, mon-tue"),
    ]:
        harness("access", "Ada", *options.split())
        assert harness.access["Ada"] == access


def test_a_group_is_shown_with_its_members_and_deleted_once_it_has_none(harness):
    harness("access", "Ada", "--group", "night")
    expected_output = "night: back, 22:00-06:00\n  members: Ada\n"
    assert harness("group", "NIGHT") == expected_output
    assert harness("group") == expected_output + "woodshop: shop, any time\n  members: none\n"
    with pytest.raises(VoxlatchError, match="still has Ada"):
        harness("group", "night", "--delete")
    harness("group", "woodshop", "--delete")
    assert harness("group") == expected_output


@pytest.mark.parametrize(
    ("valid_from", "valid_until", "expected"),
    [
        ("Friday 18:00", "sun 9:30", ["2027-03-05 18:00:00", "2027-03-07 09:30:00"]),
        ("thu", "fri", ["2027-03-11", "2027-03-12"]),
        ("today", "fri 18:00", ["2027-03-05", "2027-03-12 18:00:00"]),
        ("today 20:00", "fri", ["2027-03-05 20:00:00", "2027-03-05"]),
        ("tomorrow", "2027-04-01T12:00", ["2027-03-06", "2027-04-01 12:00:00"]),
    ],
)
def test_validity_limits_accept_weekday_names(valid_from, valid_until, expected):
    set_validity(entry := {}, valid_from, valid_until, FRIDAY_EVENING)
    assert list(map(str, entry.values())) == expected


def test_valid_until_resolves_a_weekday_after_valid_from(harness):
    harness("access", "Ada", "--valid-from", "fri 18:00", "--valid-until", "sun")
    entry = harness.snapshot.rules.get_entry("Ada")
    assert f"{entry.valid_from:%a %H:%M}" == "Fri 18:00"
    assert (entry.valid_until - entry.valid_from.date()).days == 2


def test_days_are_closed_and_opened_again(harness):
    assert "nobody" in harness("closed", "2030-12-24..2030-12-31", "2030-05-01", "2030-12-25")
    harness("access", "Ada", "--when-closed")
    harness("closed", "2030-12-27", "--remove")
    assert harness("closed").splitlines() == [
        "Closed: 2030-05-01, 2030-12-24..2030-12-26, 2030-12-28..2030-12-31",
        "Admitted on those days: Ada",
    ]
    assert [harness.snapshot.rules.is_closed(date(2030, 12, day)) for day in (26, 27, 28)] == [
        True,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("access Adda --disable", "Adda"),
        ("access Ada --group none", "no group 'none'"),
        ("access Ada --group night --door front", "one or the other"),
        ("access Ada --add-group night", "of their own"),
        ("access Ada --remove-door front", "ones to keep"),
        ("access Ada --hours 9-5", "9-5"),
        ("access Ada --valid-from 1/2/30", "1/2/30"),
        ("access Ada --valid-from 2030-02-02 --valid-until 2030-02-01", "not before the end"),
        ("group day --door front", "both --door and --hours"),
        ("closed 2030-02-30", "2030-02-30"),
        ("closed 2030-02-01 --remove", "not closed"),
        ("rename Ada 李\u3000明", "already has"),
        ("rename Adda Di", "Adda"),
        ("forget Ada Adda", "Adda"),
    ],
)
def test_an_invalid_command_changes_no_file(harness, command, expected_message):
    before = harness.files
    with pytest.raises(VoxlatchError, match=expected_message):
        harness(*command.split(" "))
    assert harness.files == before


def test_invalid_rules_are_repaired_or_left_unchanged(harness):
    harness.rules_path.write_text(
        invalid_text := harness.rules_path.read_text().replace('"any"', '"front door"', 1)
    )
    with pytest.raises(VoxlatchError, match="front door"):
        harness.enroll_people("Cy")
    assert harness.rules_path.read_text() == invalid_text
    harness("access", "Ada", "--door", "front")
    assert harness.access["Ada"] == "front, any time"


@pytest.mark.parametrize(
    "text",
    [
        'people.Ada.doors = "any"\npeople.Ada.hours = "any"\npeople.Bo.groups = []\n',
        '[people.Ada]\ngroups = "g"\n\n[groups.g]\ndoors = []\nhours = []\n\n[people.Bo]\ngroups = ["g"]',
        'people = { Ada = { doors = "any", hours = "any" }, Bo.groups = [] }',
    ],
)
def test_every_command_works_in_any_toml_layout(tmp_path, text):
    harness = RosterHarness.create_legacy(tmp_path / "roster", ["Ada", "Bo", "Cy"], text).enroll_people("Di")
    harness("access", "Cy", "--door", "front", "--hours", "any")
    harness("access", "Bo", "--door", "back", "--hours", "mon")
    harness("rename", "Bo", "Bo B.")
    harness("forget", "Ada")
    assert harness.access == {"Bo B.": "back, mon", "Cy": "front, any time", "Di": UNRESTRICTED_ACCESS}


def test_the_rules_file_keeps_its_crlf_and_byte_order_mark(harness):
    text = '# Ada\n[people.Ada]\ngroups = [] # agreed in May\n\n[people."李 明"]\ngroups = []\n'
    harness.rules_path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    harness("forget", "李  明")
    assert (
        harness.rules_path.read_bytes()
        == text.split("\n\n")[0].replace("\n", "\r\n").encode("utf-8-sig") + b"\r\n"
    )


def test_rename_keeps_the_speaker_model_rules_and_comments(harness):
    harness("access", "Ada", "--group", "night", "--valid-until", "2030-01-31")
    harness.rules_path.write_text(
        text := harness.rules_path.read_text().replace('[people."Ada"]', '# Sundays\n[people."Ada"]')
    )
    before = harness.snapshot.people
    harness("rename", "ada", "ADA")
    harness("rename", "Ada", "Ada L.")
    assert harness.rules_path.read_text() == text.replace('"Ada"', '"Ada L."')
    assert {person_id: person.voice for person_id, person in harness.snapshot.people.items()} == {
        person_id: person.voice for person_id, person in before.items()
    }


def test_a_stored_name_with_a_bidi_mark_matches_without_it(tmp_path):
    harness = RosterHarness.create_legacy(tmp_path / "roster", ["Ada", NAME_WITH_BIDI_MARK])
    harness("access", "Samir", "--disable")
    assert harness.enroll_people("Samir", speech=["more"]).access == {
        "Ada": UNRESTRICTED_ACCESS,
        "Samir": "disabled",
    }
    harness("forget", NAME_WITH_BIDI_MARK)
    assert harness.access == {"Ada": UNRESTRICTED_ACCESS}


def test_two_stored_names_that_look_the_same_are_one_person_until_one_is_renamed(tmp_path):
    harness = RosterHarness.create_legacy(tmp_path / "roster", ["Samir", NAME_WITH_BIDI_MARK]).enroll_people(
        "Ada"
    )
    assert "2 voices are called Samir" in harness("list")
    harness("access", "Samir", "--disable")
    assert harness.access == {
        "Ada": UNRESTRICTED_ACCESS,
        "Samir": "disabled",
        NAME_WITH_BIDI_MARK: "disabled",
    }
    split_copy = harness.copy("split")
    split_copy("rename", NAME_WITH_BIDI_MARK, "Samir K.")
    split_copy("forget", "Samir")
    assert split_copy.access == {"Ada": UNRESTRICTED_ACCESS, "Samir K.": "disabled"}
    harness("forget", "Samir")
    assert not any(b"samir" in content.lower() for content in harness.files.values())


def test_a_new_roster_starts_with_a_group_and_its_first_member_in_it(tmp_path):
    harness, speech = RosterHarness(tmp_path / "new"), write_demo_speech(tmp_path / "ada.wav", "awb")
    harness("group", "day", "--door", "front", "--hours", "mon-fri")
    with pytest.raises(VoxlatchError, match="no group 'dya'"):
        harness("enroll", "Ada", speech, "--group", "dya")
    harness("enroll", "Ada", speech, "--group", "day")
    assert harness.access == {"Ada": "in day"}
    assert "is for newcomers" in harness("enroll", "Ada", speech, "--group", "day")
