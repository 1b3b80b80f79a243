"""Ambiguous or unusable rules are rejected, and a visitor's access always expires."""

import re
from datetime import date, datetime, timedelta

import pytest

from tests.harnesses.roster import UNRESTRICTED_ACCESS, RosterHarness
from voxlatch.errors import VoxlatchError
from voxlatch.roster.credentials import find_holder
from voxlatch.roster.schedule import parse_span
from voxlatch_trainer.admin.access import set_validity
from voxlatch_trainer.admin.doors import KnownDoor, add_doors

TODAY = datetime.now().astimezone().date()
SATURDAY = TODAY + timedelta(12 - TODAY.weekday())
WEEKEND = f"--valid-from {SATURDAY} --valid-until {SATURDAY + timedelta(1)}"


@pytest.fixture
def harness(tmp_path):
    harness = RosterHarness.create_with_people(tmp_path / "roster", "Ada")
    add_doors(harness.directory, {"pi@front": KnownDoor(name="Front"), "pi@lab": KnownDoor(name="lab")})
    return harness


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("access Ada --hours 9:00-5:00", r'"9:00am-5:00pm" \(09:00-17:00\) or "9:00am-5:00am" \(09:00-05:00'),
        ("access Ada --hours 09:00-05:00", "09:00-17:00.*09:00-05:00"),
        ("access Ada --hours 9-5", "09:00-17:00.*09:00-05:00"),
        ("access Ada --add-hours 12:30-4:00", "12:30-16:00.*12:30-04:00"),
        ("access Ada --hours 1:00-5:00", "13:00-17:00.*01:00-05:00"),
        ("access Ada --hours 1:00-5pm", "cannot read"),
        ("group day --door any --hours mon-fri8:30-4:30", "ambiguous"),
        ("access Ada --valid-until 2020-01-01", "in the past"),
        ("access Ada --door frnot", "no door 'frnot'; write 'front'"),
        ("access Ada --door lap", "write 'lab'"),
        ("group day --door fronts --hours any", "write 'front'"),
        ("visitor Bo --until tomorrow --door fron", "write 'front'"),
        (f"access Ada --hours mon-fri {WEEKEND}", "could never enter.*outside their hours"),
        (f"visitor Bo --hours 9am-5pm --from {SATURDAY}T17:00 --until {SATURDAY}T23:00", "could never enter"),
        ("visitor Bo --until any", "always expires"),
        ("visitor Bo --until 2020-01-01", "in the past"),
        ("visitor Bo --until 5:00", '"5:00am" or "5:00pm"'),
        ("visitor ADA --until tomorrow", "is not a visitor"),
    ],
)
def test_a_misleading_rule_is_rejected_with_its_cause(harness, command, message):
    before = harness.files
    with pytest.raises(VoxlatchError, match=message):
        harness(*command.split())
    assert harness.files == before


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("9am-5pm", "09:00-17:00"),
        ("Mon-Fri 8:30 AM - 12 PM", "mon-fri 08:30-12:00"),
        ("10pm-12am", "22:00-24:00"),
        ("12am-6am", "00:00-06:00"),
        ("22:00-06:00", "10pm-6am"),
        ("8:00-12:00", "8am-12pm"),
        ("01:00-05:00", "1am-5am"),
    ],
)
def test_unambiguous_hours_are_accepted(harness, text, expected):
    harness("access", "Ada", "--hours", text, "--door", "workshop")
    assert harness.snapshot.rules.get_permits("Ada", "workshop")[0].hours == (parse_span(expected),)


@pytest.mark.parametrize(
    ("text", "expected"), [("5pm", "05 17:00"), ("17:30", "05 17:30"), ("sat 9 am", "06 09:00")]
)
def test_valid_until_accepts_a_time_of_day(text, expected):
    set_validity(entry := {}, None, text, datetime.fromisoformat("2027-03-05 12:00"))
    assert f"{entry['valid_until']:%d %R}" == expected


def test_an_overnight_span_makes_a_period_usable_and_a_closed_day_does_not(harness):
    harness("access", "Ada", "--hours", "fri 22:00-06:00", *WEEKEND.split())
    assert "without network time" in harness("closed", SATURDAY)
    with pytest.raises(VoxlatchError, match="on a closed day"):
        harness("visitor", "Bo", "--from", SATURDAY, "--until", SATURDAY)


def test_stored_rules_keep_their_meaning_but_a_new_manual_edit_is_checked(tmp_path):
    text = '[people.Ada]\ndoors = "any"\nhours = "9:00-5:00"\nvalid_until = 2020-01-01\n'
    harness = RosterHarness.create_legacy(tmp_path / "roster", ["Ada"], text).enroll_people("Bo")
    harness("access", "Ada", "--door", "front")
    assert harness.snapshot.rules.get_permits("Ada", "front")[0].hours == (parse_span("9am-5am"),)
    harness.rules_path.write_text(
        harness.rules_path.read_text().replace('hours = "any"', 'hours = "10:00-6:00"')
    )
    with pytest.raises(VoxlatchError, match=r"'Bo': .* ambiguous"):
        harness.enroll_people("Cy")
    harness("access", "Bo", "--hours", "10am-6pm")


def test_a_visitor_gets_a_code_that_always_expires(harness):
    first_pin, second_pin = (
        re.search(r"PIN (\d+)", harness("visitor", "Plumber", "--until", until, "--door", "front"))[1]
        for until in ("tomorrow", SATURDAY)
    )
    people = harness.snapshot.manifest.people
    assert [find_holder(people, "pin", pin) for pin in (first_pin, second_pin)] == [None, "Plumber"]
    assert harness.access["Plumber"] == f"visitor, front, any time, until {SATURDAY}"
    with pytest.raises(VoxlatchError, match="must have an end"):
        harness("access", "Plumber", "--valid-until", "any")
    harness("access", "Plumber", "--no-visitor", "--valid-until", "any", "--door", "any")
    assert harness.access["Plumber"] == UNRESTRICTED_ACCESS


def test_a_new_pin_without_expiry_is_reported_as_permanent(harness):
    assert "permanent" in harness("access", "Plumber", "--new", "--pin")
    assert "permanent" not in harness("access", "Roofer", "--new", "--pin", "--valid-until", date.max)
