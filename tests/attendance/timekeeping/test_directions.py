"""Hours where directions must be inferred: at doors that overhear, and at an alternating door."""

from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.attendance.harness import (
    export_days,
    export_rows,
    make_event,
    parse_utc_ms,
    run_in_transaction,
    store_payloads,
)
from voxlatch_attendance.store import summaries
from voxlatch_attendance.store.database import update_site
from voxlatch_attendance.store.reports import Reports
from voxlatch_attendance.timekeeping.presence import PresenceEvent, PresenceHistory
from voxlatch_attendance.timekeeping.site import (
    DAY_MS,
    EITHER,
    FOREVER_MS,
    HOUR_MS,
    MINUTE_MS,
    Period,
    Site,
    ms_to_datetime,
)
from voxlatch_attendance.timekeeping.timesheet import Timesheet
from voxlatch_attendance.timekeeping.workdays import compute_workdays

MONDAY_MS = parse_utc_ms("2026-03-02T00:00")
OPPOSITE = {"in": "out", "out": "in"}


def build_crossings(start_h, length_h, day_count):
    """Return (time_ms, direction) for one shift on each of `day_count` days from MONDAY_MS."""
    return [
        (MONDAY_MS + day * DAY_MS + round(hour * HOUR_MS), direction)
        for day in range(day_count)
        for hour, direction in ((start_h, "in"), (start_h + length_h, "out"))
    ]


def simulate_separate_doors(crossings):
    return [PresenceEvent(time_ms, direction, direction) for time_ms, direction in crossings]


def simulate_overhearing(crossings, delay_ms=2000):
    echoes = simulate_separate_doors(
        (time_ms + delay_ms, OPPOSITE[direction]) for time_ms, direction in crossings
    )
    return simulate_separate_doors(crossings) + echoes


def simulate_alternating_door(crossings):
    return [PresenceEvent(time_ms, EITHER, "front") for time_ms, _ in crossings]


def build_timesheet(events, now_ms=FOREVER_MS):
    history = PresenceHistory(sorted(events, key=lambda event: event.time_ms), 0, FOREVER_MS, now_ms)
    return Timesheet("Ada", compute_workdays(history, Site("UTC"), exits_recorded_until_ms=FOREVER_MS))


def get_hours(timesheet):
    return {work_date: day.hours for work_date, day in timesheet.days.items()}


def store_at_alternating_door(database, crossings):
    store_payloads(
        database, *(make_event(f"{ms_to_datetime(time_ms):%Y-%m-%dT%H:%M}") for time_ms, _ in crossings)
    )
    run_in_transaction(database, update_site, alternating_doors=["front"])


@st.composite
def generate_crossings(draw, min_break_min=6):
    """Draw shifts of 2 to 15.5 hours at any time of day, with optional breaks and 4 to 72 hours apart."""

    def draw_ms(*ranges_min):
        return draw(st.one_of(st.integers(*bounds) for bounds in ranges_min)) * MINUTE_MS

    times_ms = []
    start_ms = MONDAY_MS + draw_ms((0, 1439))
    for _ in range(draw(st.integers(1, 8))):
        end_ms = start_ms + draw_ms((120, 930), (700, 760))
        break_ms = (start_ms + end_ms) // 2
        break_times_ms = [break_ms, break_ms + draw_ms((min_break_min, 45))] if draw(st.booleans()) else []
        times_ms += [start_ms, *break_times_ms, end_ms]
        start_ms = end_ms + draw_ms((240, 960), (680, 740), (960, 4320))
    return [(time_ms, ("in", "out")[index % 2]) for index, time_ms in enumerate(times_ms)]


@st.composite
def generate_events(draw, crossings):
    """Draw events for `crossings`, each from its own door, from both doors, or from an alternating door."""
    simulators = [
        simulate_overhearing,
        lambda crossing: simulate_overhearing(crossing, -2000),
        simulate_alternating_door,
    ]
    simulators += [simulate_separate_doors] * draw(st.integers(0, 1))
    return [event for crossing in crossings for event in draw(st.sampled_from(simulators))([crossing])]


@settings(max_examples=100)
@given(generate_crossings(), st.data())
def test_a_complete_record_gives_the_same_hours_with_and_without_overhearing(crossings, data):
    timesheet = build_timesheet(data.draw(generate_events(crossings)))
    assert get_hours(timesheet) == get_hours(build_timesheet(simulate_separate_doors(crossings)))


@given(generate_crossings(min_break_min=2), st.data())
def test_breaks_as_short_as_a_retry_give_the_same_hours_or_are_flagged(crossings, data):
    timesheet = build_timesheet(data.draw(generate_events(crossings)))
    assert timesheet.dates_with_anomalies or get_hours(timesheet) == get_hours(
        build_timesheet(simulate_separate_doors(crossings))
    )


@settings(max_examples=100)
@given(generate_crossings(), st.data())
def test_a_missed_event_is_flagged_and_adding_it_restores_the_hours(crossings, data):
    expected = get_hours(build_timesheet(simulate_separate_doors(crossings)))
    missed = crossings.pop(data.draw(st.integers(0, len(crossings) - 1)))
    events = data.draw(generate_events(crossings))
    assert build_timesheet(events).dates_with_anomalies
    assert get_hours(build_timesheet([*events, PresenceEvent(*missed)])) == expected


@pytest.mark.parametrize("simulate", [simulate_overhearing, simulate_alternating_door])
def test_four_nights_of_over_twelve_hours_are_counted_without_a_flag(simulate):
    timesheet = build_timesheet(simulate(build_crossings(17 + 55 / 60, 12 + 10 / 60, 4)))
    assert (timesheet.hundredth_hours, timesheet.dates_with_anomalies) == (4868, [])


@pytest.mark.parametrize("missed_index", range(10))
@pytest.mark.parametrize(("start_h", "length_h"), [(8, 9), (22, 8), (17.9, 12.2)])
def test_the_suggested_correction_restores_a_regular_week(start_h, length_h, missed_index):
    week = build_crossings(start_h, length_h, 5)
    crossings = [
        (time_ms + weeks * 7 * DAY_MS, direction) for weeks in range(3) for time_ms, direction in week
    ]
    missed = crossings.pop(10 + missed_index)
    timesheet = build_timesheet(simulate_overhearing(crossings))
    anomalies = [
        anomaly
        for work_date in timesheet.dates_with_anomalies
        for anomaly in timesheet.get_anomalies(work_date)
    ]
    assert [
        (timesheet.estimate_missing_time_ms(anomaly), anomaly.direction)
        for anomaly in anomalies
        if anomaly.note != "direction unsure"
    ] == [missed]


def test_inverted_stays_between_two_missed_events_are_flagged():
    timesheet = build_timesheet(simulate_overhearing(build_crossings(8, 9, 5)[1:-1]))
    assert [timesheet.get_notes(work_date) for work_date in timesheet.dates] == [["direction unsure"]] * 4


def test_a_retry_at_an_alternating_door_counts_once():
    crossings = build_crossings(8, 9, 2)
    timesheet = build_timesheet(
        simulate_alternating_door([*crossings, (crossings[0][0] + 3 * MINUTE_MS, "in")])
    )
    assert (timesheet.hundredth_hours, timesheet.dates_with_anomalies) == (1800, [])


def test_confirming_a_long_stay_clears_its_flag():
    events = simulate_alternating_door(build_crossings(6, 14, 1))
    timesheet = build_timesheet(events)
    (anomaly,) = timesheet.get_anomalies(date(2026, 3, 2))
    confirmed = build_timesheet(
        [*events, PresenceEvent(timesheet.estimate_missing_time_ms(anomaly), anomaly.direction)]
    )
    assert (timesheet.hundredth_hours, confirmed.hundredth_hours, confirmed.dates_with_anomalies) == (
        1400,
        1400,
        [],
    )


def test_a_missed_first_in_does_not_invert_the_rest_of_an_ongoing_week():
    crossings = build_crossings(8, 9, 3)[1:-1]
    timesheet = build_timesheet(simulate_alternating_door(crossings), now_ms=crossings[-1][0] + HOUR_MS)
    assert list(get_hours(timesheet).values()) == [None, 9, None]
    assert timesheet.days[date(2026, 3, 4)].still_in


@pytest.mark.parametrize(("start_h", "length_h", "day_count"), [(8, 9, 80), (18, 12.25, 35)])
def test_months_without_a_day_off_are_counted_at_an_alternating_door(sqlite, start_h, length_h, day_count):
    store_at_alternating_door(sqlite, build_crossings(start_h, length_h, day_count))
    assert [row[2:] for row in export_days(sqlite)] == [(length_h,)] * day_count


def test_an_event_a_week_before_the_month_invalidates_its_summary(database):
    first, *others = build_crossings(24 * 24 + 8, 9, 9)
    store_at_alternating_door(database, others)
    now_ms, april = parse_utc_ms("2026-05-01T00:00"), Period.parse_month("2026-04")
    summaries.refresh_summaries(database, now_ms)
    assert export_rows(database, "totals", april)[0]["days_to_mend"] == "3"
    store_at_alternating_door(database, [first])
    cached_days = run_in_transaction(
        database, lambda connection: summaries.read_month_workdays(Reports(connection, now_ms), april)
    )
    assert [(day.hours, day.anomalies) for day in cached_days["ada"]] == [(9, ())] * 3
