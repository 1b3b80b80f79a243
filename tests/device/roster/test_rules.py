from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from voxlatch.errors import VoxlatchError
from voxlatch.roster.rules import parse_rules, read_rules
from voxlatch.roster.schedule import parse_span

BERLIN = ZoneInfo("Europe/Berlin")
NAMES = ["Ada", "Zoë", "Bo", "Cy", "Di"]
RULES_TEXT = """
[groups.cleaners]
doors = ["Back"]
hours = ["fri-sat 22:00-06:00"]

[groups.office]
doors = ["front", "back"]
hours = "mon-fri 08:00-18:00"

[people."Ada"]
doors = "any"
hours = "any"

[people."ZOE\\u0308"]
groups = ["cleaners", "office"]

[people."Bo"]
doors = "any"
hours = "any"
valid_from = 2027-03-01
valid_until = "2027-03-31"

[people."Cy"]
doors = "any"
hours = "any"
disabled = true
"""


def load_rules(roster_directory, text, encoding="utf-8"):
    (roster_directory / "people.toml").write_bytes(text.encode(encoding))
    return read_rules(roster_directory, NAMES)


def parse_local_time(text):
    return datetime.fromisoformat(text).replace(tzinfo=BERLIN)


@pytest.mark.parametrize(
    ("name", "door", "time", "expected_reason"),
    [
        ("Ada", "roof", "2027-03-07 03:00", None),
        ("Di", "front", "2027-03-01 12:00", "no_entry"),
        ("Cy", "front", "2027-03-01 12:00", "disabled"),
        ("Zoë", "roof", "2027-03-01 12:00", "wrong_door"),
        ("Zoë", "front", "2027-03-01 08:00", None),
        ("Zoë", "front", "2027-03-01 18:00", "outside_hours"),
        ("Zoë", "back", "2027-03-05 05:00", "outside_hours"),  # Friday's shift has not begun
        ("Zoë", "back", "2027-03-05 22:00", None),
        ("Zoë", "front", "2027-03-05 22:00", "outside_hours"),  # one group's hours, the other's door
        ("Zoë", "back", "2027-03-07 05:59", None),  # Saturday's shift, on Sunday
        ("Zoë", "back", "2027-03-07 22:00", "outside_hours"),
        ("Bo", "front", "2027-02-28 23:59", "not_yet_valid"),
        ("Bo", "front", "2027-03-01 00:00", None),
        ("Bo", "front", "2027-03-31 23:59", None),
        ("Bo", "front", "2027-04-01 00:00", "no_longer_valid"),
    ],
)
def test_each_denial_has_its_reason(tmp_path, name, door, time, expected_reason):
    assert (
        load_rules(tmp_path, RULES_TEXT).find_denial_reason(
            name, door, parse_local_time(time), clock_trusted=True
        )
        == expected_reason
    )


def test_an_untrusted_clock_denies_only_people_with_time_limits(tmp_path):
    rules, noon = load_rules(tmp_path, RULES_TEXT), parse_local_time("2027-03-01 12:00")
    reasons = [rules.find_denial_reason(name, "front", noon, clock_trusted=False) for name in NAMES[:3]]
    assert reasons == [None, "clock_untrusted", "clock_untrusted"]


@pytest.mark.parametrize(("saturday", "length_h"), [("2027-03-20", 8), ("2027-03-27", 7), ("2027-10-30", 9)])
def test_a_night_shift_follows_the_wall_clock_across_daylight_saving(saturday, length_h):
    noon = parse_local_time(f"{saturday} 12:00").astimezone(UTC)
    hours = [(noon + timedelta(hours=hour)).astimezone(BERLIN) for hour in range(24)]
    assert sum(map(parse_span("sat 22:00-06:00").contains_time, hours)) == length_h


@pytest.mark.parametrize("text", ["Sat-Mon 8:00 \u2013 24:00", " saturday, sun ,MON  08:00-00:00"])
def test_hours_are_parsed_in_any_case_and_spacing(text):
    assert parse_span(text) == parse_span("mon,sat,sun 08:00-24:00")


@pytest.mark.parametrize(
    "text", ["", "mo", "mon-", "8-18", "mon 08:00", "08:00-25:00", "09:00-09:00", "24:00-01:00"]
)
def test_invalid_hours_are_rejected(text):
    with pytest.raises(VoxlatchError, match="hours"):
        parse_span(text)


@pytest.mark.parametrize(
    ("original", "replacement", "expected_error"),
    [
        ('"Ada"', '"Adda"', "Adda"),
        ('"Cy"', '"ada"', "twice"),
        ('["cleaners",', '["cleanrs",', "cleanrs"),
        ("disabled", "disabeld", "'Cy'.*disabeld"),
        ("= true", '= "yes"', "disabled"),
        ("valid_until", "valid_to", "valid_to"),
        ("2027-03-31", "31/03/2027", "valid_until"),
        ("2027-03-31", "2026-03-31", "not before the end"),
        ('[people."Cy"]', '[poeple."Cy"]', "poeple"),
        ('hours = "mon-fri 08:00-18:00"', "", "office.*hours"),
        ('["front", "back"]', '"front, back"', "door's name"),
        ("disabled = true", 'groups = ["office"]', "groups replace"),
        ('"any"', "\u201cany\u201d", "straight quotes"),
    ],
)
def test_an_invalid_entry_rejects_the_whole_file_with_a_specific_error(
    tmp_path, original, replacement, expected_error
):
    with pytest.raises(VoxlatchError, match=expected_error):
        load_rules(tmp_path, RULES_TEXT.replace(original, replacement))


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    assert load_rules(tmp_path, RULES_TEXT.replace("\n", "\r\n"), "utf-8-sig") == load_rules(
        tmp_path, RULES_TEXT
    )
    with pytest.raises(VoxlatchError, match="save it as UTF-8"):
        load_rules(tmp_path, RULES_TEXT, "utf-16")


GUEST = '[people.Ada]\ndoors = "any"\nhours = "any"\nvalid_from = {}\nvalid_until = {}\n'
CLOSED = """
closed.days = [2027-03-01, "2027-03-06..2027-03-08"]
groups.guards = { doors = "back", hours = "18:00-06:00", when_closed = true }
groups.office = { doors = "any", hours = "any" }
people.Ada = { doors = "any", hours = "any" }
people.Bo = { groups = ["guards", "office"] }
people.Cy = { groups = "office", when_closed = true }
"""


@pytest.mark.parametrize(
    "validity_range",
    [("2027-03-05 18:00:00", "2027-03-07T09:30:00"), ('"2027-03-05 18:00"', '"2027-03-07 9:30"')],
)
def test_validity_limits_can_have_a_time_of_day(tmp_path, validity_range):
    rules = load_rules(tmp_path, GUEST.format(*validity_range))
    times = ["2027-03-05 17:59", "2027-03-05 18:00", "2027-03-07 09:29", "2027-03-07 09:30"]
    reasons = [
        rules.find_denial_reason("Ada", "front", parse_local_time(time), clock_trusted=True) for time in times
    ]
    assert reasons == ["not_yet_valid", None, None, "no_longer_valid"]


@pytest.mark.parametrize(
    "invalid_value", ["2027-03-05T18:00:00Z", "18:00:00", '"2027-03-05 25:00"', "0", "false"]
)
def test_an_invalid_validity_limit_is_rejected(tmp_path, invalid_value):
    with pytest.raises(VoxlatchError, match="'Ada': valid_until"):
        load_rules(tmp_path, GUEST.format("2027-03-01", invalid_value))


@pytest.mark.parametrize(
    ("name", "door", "time", "expected_reason"),
    [
        ("Ada", "front", "2027-03-01 00:00", "closed"),
        ("Ada", "front", "2027-03-02 00:00", None),
        ("Ada", "front", "2027-03-05 23:59", None),
        ("Ada", "front", "2027-03-08 23:59", "closed"),
        ("Bo", "back", "2027-03-07 19:00", None),
        ("Bo", "back", "2027-03-07 12:00", "outside_hours"),
        ("Bo", "front", "2027-03-07 19:00", "closed"),
        ("Cy", "front", "2027-03-07 12:00", None),
    ],
)
def test_a_closed_day_admits_only_permits_with_when_closed(tmp_path, name, door, time, expected_reason):
    assert (
        load_rules(tmp_path, CLOSED).find_denial_reason(
            name, door, parse_local_time(time), clock_trusted=True
        )
        == expected_reason
    )


def test_with_closed_days_an_untrusted_clock_admits_only_unrestricted_permits(tmp_path):
    rules, noon = load_rules(tmp_path, CLOSED), parse_local_time("2027-06-01 12:00")
    reasons = [
        rules.find_denial_reason(name, "back", noon, clock_trusted=False) for name in ("Ada", "Bo", "Cy")
    ]
    assert reasons == ["clock_untrusted", "clock_untrusted", None]


@pytest.mark.parametrize(
    "line",
    [
        'closed.days = "2027-03-08..2027-03-06"',
        'closed.days = ["2027-03-08 12:00"]',
        'closed.days = ["25.12."]',
        'newcomers.groups = "nobody"',
    ],
)
def test_an_error_in_closed_or_newcomers_names_the_table(tmp_path, line):
    with pytest.raises(VoxlatchError, match=f"people.toml, {line.partition('.')[0]}: "):
        load_rules(tmp_path, line)


def test_names_that_release_0_1_distinguished_keep_separate_entries(tmp_path):
    names = ["Samir", "Samir\u200f"]
    text = "".join(f'people."{name}" = {{doors = "any", hours = "any"}}\n' for name in names)
    rules = parse_rules(text.replace("}", ", disabled = true}", 1), tmp_path, names)
    noon = parse_local_time("2027-03-01 12:00")
    assert [rules.find_denial_reason(name, "front", noon, clock_trusted=True) for name in names] == [
        "disabled",
        None,
    ]
    with pytest.raises(VoxlatchError, match="listed twice"):
        parse_rules(text, tmp_path, names[1:])


def test_without_the_file_nobody_has_access(tmp_path):
    rules = read_rules(tmp_path, NAMES)
    assert (
        rules.find_denial_reason("Ada", "front", parse_local_time("2027-03-01 12:00"), clock_trusted=True)
        == "no_entry"
    )


def test_toml_1_1_is_accepted_on_every_python(tmp_path):
    text = 'people.Ada = {\n doors = "any", hours = "any",\n valid_until = 2030-06-07 18:00,\n}'
    rules = parse_rules(text, tmp_path, NAMES)
    times = [parse_local_time("2030-06-07 17:59"), parse_local_time("2030-06-07 18:01")]
    assert [rules.find_denial_reason("Ada", "front", time, clock_trusted=True) for time in times] == [
        None,
        "no_longer_valid",
    ]


def test_hour_24_in_a_date_is_rejected_on_every_python(tmp_path):
    with pytest.raises(VoxlatchError, match="is not a date"):
        parse_rules('people.Ada = {doors = "any", valid_until = "2030-06-07 24:00"}', tmp_path, NAMES)
