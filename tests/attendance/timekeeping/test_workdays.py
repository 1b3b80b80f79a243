from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.attendance.harness import parse_utc_ms
from voxlatch.errors import VoxlatchError
from voxlatch_attendance.timekeeping.presence import PresenceEvent, PresenceHistory
from voxlatch_attendance.timekeeping.site import FOREVER_MS, HOUR_MS, MINUTE_MS, Period, Site
from voxlatch_attendance.timekeeping.timesheet import Timesheet
from voxlatch_attendance.timekeeping.workdays import compute_workdays

UTC = Site("UTC")
BERLIN = Site("Europe/Berlin")
FUTURE_MS = parse_utc_ms("2030-01-01T00:00")


def compute_days(events, site=UTC, now_ms=FUTURE_MS, exits_recorded_until_ms=FOREVER_MS):
    history = PresenceHistory(list(events), -FOREVER_MS, FOREVER_MS, now_ms)
    return compute_workdays(history, site, exits_recorded_until_ms=exits_recorded_until_ms)


def compute_scenario(scenario, site=UTC, now_ms=FUTURE_MS, exits_recorded_until_ms=FOREVER_MS):
    """Return (day, hours, *notes) for each workday of `scenario`: '2 08:00 in, ...' in March 2026, UTC.

    Each direction has its own door. A trailing ? marks an unset clock, and ! an ignored event.
    """
    events = []
    for step in scenario.split(", "):
        day, time, marked_direction = step.split()
        direction = marked_direction.rstrip("?!")
        time_ms = parse_utc_ms(f"2026-03-{day:0>2}T{time}")
        events.append(
            PresenceEvent(
                time_ms, None if direction == "seen" else direction, direction, "?" not in step, "!" in step
            )
        )
    workdays = compute_days(events, site, now_ms, exits_recorded_until_ms)
    return [(day.day.day, day.hours, *day.notes) for day in workdays]


SCENARIOS = {
    "a plain day": ("2 08:00 in, 2 16:30 out", [(2, 8.5)]),
    "lunch outside": ("2 08:00 in, 2 12:00 out, 2 13:00 in, 2 17:00 out", [(2, 8)]),
    "retries": ("2 08:00 in, 2 08:01 in, 2 16:00 out, 2 16:02 out", [(2, 8)]),
    "a night shift": ("2 22:00 in, 3 01:00 seen, 3 06:00 out", [(2, 8)]),
    "a break after midnight": ("2 22:00 in, 3 02:00 out, 3 02:30 in, 3 06:00 out", [(2, 7.5)]),
    "two nights": ("2 22:00 in, 3 06:00 out, 3 22:00 in, 4 06:00 out", [(2, 8), (3, 8)]),
    "late, then early": ("2 14:00 in, 2 22:00 out, 3 06:00 in, 3 10:00 out", [(2, 8), (3, 4)]),
    "a forgotten out": ("2 21:00 in, 3 08:00 in, 3 12:00 out", [(2, None, "no out"), (3, 4)]),
    "a forgotten in": ("2 08:00 in, 2 12:00 out, 2 17:00 out", [(2, 4, "no in")]),
    "too long a stay": ("2 08:00 in, 3 17:00 out", [(2, None, "no out"), (3, None, "no in")]),
    "seen the next morning": ("2 17:00 in, 3 08:00 seen", [(2, None, "no out"), (3, None)]),
    "doors with no direction": ("2 08:00 seen, 2 17:00 seen", [(2, None)]),
    "a night's missed out": ("2 22:00 in, 3 02:30 in, 3 06:00 out", [(2, 3.5, "no out")]),
    "a night's missed return": ("2 22:00 in, 3 01:00 out, 3 06:00 out", [(2, 3, "no in")]),
    "a night's missed end": ("2 22:00 in, 3 04:00 seen", [(2, None, "no out")]),
    "a night's missed start": ("2 23:00 seen, 3 06:00 out", [(2, None, "no in")]),
    "overheard coming in": ("2 08:00:00 in, 2 08:00:04 out, 2 17:00 out", [(2, 9)]),
    "overheard first": ("2 08:00:00 out, 2 08:00:04 in, 2 17:00 out", [(2, 9)]),
    "overheard going out": (
        "2 08:00 in, 2 17:00:00 in, 2 17:00:04 out, 3 08:00 in, 3 09:00 out",
        [(2, 9), (3, 1)],
    ),
    "overheard at each event": (
        "2 08:00:00 out, 2 08:00:01 in, 2 12:00:00 out, 2 12:00:01 in, "
        "2 13:00:00 in, 2 13:00:01 out, 2 17:00:00 in, 2 17:00:01 out",
        [(2, 8)],
    ),
    "overheard at a retry": ("2 08:00 in, 2 08:00:40 in, 2 08:00:41 out, 2 17:00:00 out", [(2, 9)]),
    "overheard at a late retry": ("2 08:00 in, 2 08:03:00 out, 2 08:03:03 in, 2 17:00 out", [(2, 9)]),
    "overheard next to a missed event": (
        "2 08:00 in, 2 12:00:00 out, 2 12:00:03 in, 2 17:00 out",
        [(2, 5, "no out")],
    ),
    "overheard after a long shift": ("2 06:00 in, 2 20:00:00 out, 2 20:00:03 in", [(2, 14)]),
    "overheard after a missed event": (
        "2 17:00:00 out, 2 17:00:01 in, 3 08:00:00 out, 3 08:00:01 in, 3 17:00:00 out, 3 17:00:01 in",
        [(2, None, "no in"), (3, 9, "direction unsure")],
    ),
    "a minute's visit": ("2 08:00 in, 2 08:01 out", [(2, 0.02)]),
    "an unset clock inside a day": (
        "2 08:00 in, 2 16:10 in?, 2 17:00 out, 3 17:00 out",
        [(2, 9, "clock not set"), (3, None, "no in")],
    ),
    "an unset clock's stay after a day": (
        "2 08:00 in, 2 16:00 out, 2 17:00 in?, 2 20:00 out?",
        [(2, 8, "clock not set")],
    ),
    "an unset clock alone": ("2 08:00 in?, 2 16:00 out?", [(2, 8, "clock not set")]),
    "an ignored break": ("2 08:00 in, 2 12:00 out!, 2 13:00 in!, 2 17:00 out", [(2, 9, "corrected")]),
    "a night's ignored out": ("2 22:00 in, 3 02:00 out!, 3 06:00 out", [(2, 8, "corrected")]),
    "a stray event ignored": ("2 08:00 in, 2 17:00 out, 3 08:00 in!", [(2, 9)]),
}


@pytest.mark.parametrize(("scenario", "expected"), SCENARIOS.values(), ids=SCENARIOS)
def test_hours_are_counted_only_from_an_in_to_its_out(scenario, expected):
    assert compute_scenario(scenario) == expected


def test_an_ongoing_stay_is_not_an_anomaly():
    assert compute_scenario("2 08:00 in", now_ms=parse_utc_ms("2026-03-02T12:00")) == [(2, None, "still in")]


def test_no_out_is_expected_where_no_door_records_it():
    until_ms = parse_utc_ms("2026-03-01T12:00")
    assert compute_scenario("1 08:00 in, 2 22:00 in, 3 06:00 in", exits_recorded_until_ms=until_ms) == [
        (1, None, "no out"),
        (2, None),
        (3, None),
    ]


@pytest.mark.parametrize(
    ("directions", "expected_time"),
    [
        ({"08:00": "in"}, "17:00"),
        ({"18:00": "out"}, "09:00"),
        ({"08:00": "in", "13:00": "in", "17:00": "out"}, "12:30"),
        ({"08:00": "in", "12:00": "out", "17:00": "out"}, "12:30"),
        ({"08:00": "in", "19:00": None}, "19:30"),
    ],
)
def test_the_estimated_time_of_a_missed_event_follows_the_median_day_and_resolves_it(
    directions, expected_time
):
    def build_timesheet(*added):
        regular_day = (
            PresenceEvent(parse_utc_ms("2026-03-02T07:00"), "in"),
            PresenceEvent(parse_utc_ms("2026-03-02T16:00"), "out"),
        )
        events = sorted(
            [
                *regular_day,
                *added,
                *(
                    PresenceEvent(parse_utc_ms(f"2026-03-04T{time}"), direction)
                    for time, direction in directions.items()
                ),
            ]
        )
        return Timesheet("Ada", compute_days(events))

    (work_date,) = build_timesheet().dates_with_anomalies
    (anomaly,) = build_timesheet().get_anomalies(work_date)
    estimate_ms = build_timesheet().estimate_missing_time_ms(anomaly)
    assert estimate_ms == parse_utc_ms(f"2026-03-04T{expected_time}")
    assert build_timesheet(PresenceEvent(estimate_ms, anomaly.direction)).dates_with_anomalies == []


@pytest.mark.parametrize("missed_index", range(8))
def test_the_estimated_time_in_a_night_shift_equals_the_missed_event(missed_index):
    events = [
        PresenceEvent(parse_utc_ms(f"2026-03-0{day}T22:00") + hours * HOUR_MS, direction)
        for day in range(2, 6)
        for hours, direction in ((0, "in"), (8, "out"))
    ]
    missed = events.pop(missed_index)
    timesheet = Timesheet("Ada", compute_days(events))
    (anomaly,) = (
        anomaly
        for work_date in timesheet.dates_with_anomalies
        for anomaly in timesheet.get_anomalies(work_date)
    )
    assert PresenceEvent(timesheet.estimate_missing_time_ms(anomaly), anomaly.direction) == missed


def test_a_shift_across_the_start_of_daylight_saving_time_is_an_hour_shorter():
    start, end = BERLIN.parse_time_ms("2026-03-28 22:00"), BERLIN.parse_time_ms("2026-03-29 06:00")
    (day,) = compute_days([PresenceEvent(start, "in"), PresenceEvent(end, "out")], BERLIN)
    assert (day.day, day.hours) == (date(2026, 3, 28), 7)


def test_workdays_follow_the_site_settings():
    assert compute_scenario("2 23:30 seen", BERLIN) == [(3, None)]
    assert compute_scenario("2 22:00 seen, 3 05:00 seen", Site("UTC", day_starts_h=12)) == [(2, None)]
    assert compute_scenario("2 08:00 in, 3 08:00 out", Site("UTC", longest_stay_h=26)) == [(2, 24)]


@given(
    st.lists(
        st.tuples(st.integers(0, 6000), st.sampled_from(["in", "out", None])), unique_by=lambda step: step[0]
    )
)
def test_workdays_never_overlap_and_cover_every_event(steps):
    events = [PresenceEvent(minute * MINUTE_MS, direction) for minute, direction in sorted(steps)]
    workdays = compute_days(events)
    for event in events:
        assert sum(day.first_ms <= event.time_ms <= day.last_ms for day in workdays) == 1
    for day in workdays:
        assert day.day == UTC.get_day(day.first_ms)
        assert (day.worked_ms or 0) <= day.last_ms - day.first_ms


@pytest.mark.parametrize(
    "zone", ["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "America/Havana"]
)
@pytest.mark.parametrize("hour", [0, 2])
def test_every_day_of_a_year_begins_where_the_last_ended(zone, hour):
    site = Site(zone, day_starts_h=hour)
    for day in Period(date(2026, 1, 1), date(2026, 12, 31)).list_days():
        first_ms, last_ms = site.get_bounds_ms(Period(day, day))
        assert site.get_day(first_ms) == site.get_day(last_ms) == day
        assert abs(last_ms + 1 - first_ms - 24 * HOUR_MS) <= HOUR_MS


@pytest.mark.parametrize(
    "text", ["2026-03-29 02:30", "2026-10-25 02:30", "2026-03-02", "noon", "0001-01-01 00:00"]
)
def test_an_ambiguous_or_invalid_time_is_rejected(text):
    with pytest.raises(VoxlatchError, match=text):
        BERLIN.parse_time_ms(text)


def test_a_utc_offset_resolves_an_ambiguous_time():
    assert BERLIN.parse_time_ms("2026-10-25 02:30+01:00") == parse_utc_ms("2026-10-25T01:30")
