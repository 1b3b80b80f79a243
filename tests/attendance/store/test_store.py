"""Ingestion, reports, corrections and erasure, on each database backend."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pytest

from tests.attendance.harness import (
    export_days,
    export_rows,
    make_event,
    make_health,
    make_presence_event,
    make_working_month,
    parse_utc_ms,
    run_in_transaction,
    store_payloads,
)
from voxlatch.errors import VoxlatchError
from voxlatch_attendance.ingest.writer import store_messages
from voxlatch_attendance.messages import Availability
from voxlatch_attendance.store import corrections, erasure
from voxlatch_attendance.store.database import update_site
from voxlatch_attendance.store.doors import read_doors, read_incomplete_journals
from voxlatch_attendance.store.reports import Reports
from voxlatch_attendance.timekeeping.site import Period, get_now_ms

MARCH = Period.parse_month("2026-03")


def list_names_on_site(database, time_text):
    return [
        name
        for name, _ in run_in_transaction(
            database, lambda connection: Reports(connection, parse_utc_ms(time_text)).list_on_site()
        )
    ]


def export_speakers(database):
    return [row["speaker"] for row in export_rows(database, "events")]


def record_absence(database, name, kind, *period, weekdays_only=False):
    period = Period.parse_dates(*period)
    return run_in_transaction(
        database, corrections.add_absence, name, kind, period, "", get_now_ms(), weekdays_only=weekdays_only
    )


def read_gaps(database):
    return [
        (journal.epoch, journal.find_fetchable_ranges())
        for journal in run_in_transaction(database, read_incomplete_journals)
    ]


def test_concurrent_writers_store_each_event_once(database):
    events = [make_event(epoch="one", seq=seq) for seq in range(1, 51)]
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda _: store_payloads(database, *events, *events), range(4))) == 50
    assert len(export_speakers(database)) == 50


def test_a_reused_sequence_number_is_not_a_duplicate(database):
    store_payloads(database, make_event(epoch="one", seq=1))
    assert store_payloads(database, make_event(epoch="one", seq=1)) == 1


def test_only_granted_and_identified_are_presence(database):
    kinds = ["granted", "identified", "denied", "alarm", "not_yet_invented"]
    assert (
        store_payloads(database, *(make_event("2026-03-02T08:00", kind, event_type=kind) for kind in kinds))
        == 5
    )
    store_payloads(database, make_event("2026-03-02T08:00", None))
    assert [name for name, *_ in export_days(database)] == ["granted", "identified"]
    assert list_names_on_site(database, "2026-03-02T09:00") == ["granted", "identified"]


def test_two_spellings_are_one_person(database):
    store_payloads(database, make_presence_event("03-02T08:00", "in", "ZOE\u0308"))
    store_payloads(database, make_presence_event("03-02T16:00", "out", "Zoë"))
    assert export_days(database) == [("Zoë", "03-02", 8)]


def test_a_night_across_two_months_counts_once_whatever_the_order_of_arrival(database):
    store_payloads(database, make_presence_event("04-01T06:00", "out"))
    store_payloads(
        database,
        make_presence_event("03-31T22:00", "in"),
        make_presence_event("03-01T08:00", "in"),
        make_presence_event("03-01T09:00", "out"),
    )
    assert export_days(database) == export_days(database, MARCH) == [("Ada", "03-01", 1), ("Ada", "03-31", 8)]
    assert export_days(database, Period.parse_month("2026-04")) == []


def test_one_door_can_record_both_directions(database):
    store_payloads(
        database,
        *(
            make_event(f"2026-03-02T{hour}:00", direction=direction)
            for hour, direction in [(10, "out"), (22, "in")]
        ),
    )
    assert list_names_on_site(database, "2026-03-03T01:00") == ["Ada"]


def test_on_site_lists_people_with_a_recent_entry_and_no_exit(database):
    store_payloads(
        database,
        make_presence_event("03-02T22:00", "in", "Night"),
        make_presence_event("03-02T20:00", "in", "Left"),
        make_presence_event("03-02T23:00", "out", "Left"),
        make_presence_event("03-02T07:00", "in", "Forgot"),
        make_presence_event("09-09T07:00", "in", "Wrong clock"),
    )
    assert list_names_on_site(database, "2026-03-03T02:00") == ["Night"]
    run_in_transaction(
        database, corrections.add_presence_event, "night", "out", "2026-03-03 01:00", "", get_now_ms()
    )
    run_in_transaction(
        database, corrections.add_presence_event, "left", "in", "2026-03-03 01:00", "", get_now_ms()
    )
    assert list_names_on_site(database, "2026-03-03T02:00") == ["Left"]


def test_without_an_out_door_presence_ends_with_the_day(database):
    store_payloads(database, make_event("2026-03-02T22:00"))
    assert list_names_on_site(database, "2026-03-02T23:00") == ["Ada"]
    assert list_names_on_site(database, "2026-03-03T01:00") == []


def test_an_overhearing_door_does_not_change_presence(database):
    doors = [("way-in", "in"), ("way-out", "out"), ("hall", None)]
    for hour, expected in (("08", ["Ada"]), ("17", [])):
        store_payloads(
            database,
            *(
                make_event(f"2026-03-02T{hour}:00", door=door, direction=direction)
                for door, direction in doors
            ),
        )
        assert list_names_on_site(database, f"2026-03-02T{hour}:30") == expected


def test_totals_are_the_sum_of_the_days(database):
    store_payloads(database, *make_working_month("03"))
    store_payloads(
        database,
        make_presence_event("04-01T08:00", "in"),
        make_presence_event("04-01T09:00", "out"),
        make_presence_event("04-02T08:00", "in", "Bo"),
    )
    assert sum(Decimal(row["hours"]) for row in export_rows(database, "days", MARCH)) == Decimal("191.59")
    assert [list(row.values()) for row in export_rows(database, "totals", MARCH)] == [
        ["Ada", "23", "191.59", "0", "0", "0"]
    ]
    assert [list(row.values()) for row in export_rows(database, "totals")] == [
        ["Ada", "24", "192.59", "0", "0", "0"],
        ["Bo", "1", "0.0", "0", "0", "1"],
    ]


def test_an_absence_is_counted_by_the_day_and_is_no_presence(database):
    run_in_transaction(database, corrections.add_person, "Bo")
    record_absence(database, "bo", "leave", "2026-03-27", "2026-04-02", weekdays_only=True)
    illness_number = record_absence(database, "Bo", "illness", "2026-03-31")
    assert export_days(database, MARCH) == [
        ("Bo", "03-27", None, "leave"),
        ("Bo", "03-30", None, "leave"),
        ("Bo", "03-31", None, "illness"),
    ]
    assert [list(row.values()) for row in export_rows(database, "totals")] == [
        ["Bo", "0", "0.0", "1", "4", "0"]
    ]
    assert list_names_on_site(database, "2026-03-31T09:00") == []
    run_in_transaction(database, corrections.undo_correction, illness_number)
    run_in_transaction(database, erasure.purge_before, date(2026, 4, 1), get_now_ms())
    april = Period.parse_month("2026-04")
    assert [day for _, day, *_ in export_days(database)] == ["04-01", "04-02"]
    assert [row["last_day"] for row in export_rows(database, "corrections", april)] == ["2026-04-02"]


def test_the_latest_absence_applies_even_if_it_repeats_an_earlier_one(database):
    run_in_transaction(database, corrections.add_person, "Bo")
    kinds = "leave", "illness", "leave", "leave"
    numbers = [record_absence(database, "Bo", kind, "2026-03-02") for kind in kinds]
    assert (numbers, export_days(database)) == ([1, 2, 3, 3], [("Bo", "03-02", None, "leave")])
    run_in_transaction(database, corrections.undo_correction, 3)
    assert export_days(database) == [("Bo", "03-02", None, "illness")]


@pytest.mark.parametrize(("choice", "notes"), [("none", ()), ("partial", ("leave",))])
def test_work_during_an_absence_is_flagged_until_it_is_resolved(sqlite, choice, notes):
    directions = {"02T08:00": "in", "02T16:00": "out", "03T08:00": "in", "03T08:15": "out"}
    store_payloads(
        sqlite,
        *(make_presence_event(f"03-{time_text}", direction) for time_text, direction in directions.items()),
    )
    record_absence(sqlite, "Ada", "leave", "2026-03-02", "2026-03-03")
    short_visit = "Ada", "03-03", 0.25, "leave"
    assert export_days(sqlite) == [("Ada", "03-02", 8, "worked while absent", "leave"), short_visit]
    assert export_rows(sqlite, "totals")[0]["days_to_mend"] == "1"
    record_absence(sqlite, "Ada", choice, "2026-03-02")
    assert export_days(sqlite) == [("Ada", "03-02", 8, *notes), short_visit]
    assert export_rows(sqlite, "totals")[0]["days_to_mend"] == "0"


def test_an_absence_keeps_its_dates_in_every_export_when_the_time_zone_changes(database):
    run_in_transaction(database, corrections.add_person, "Bo")
    record_absence(database, "Bo", "leave", "2026-03-01", "2026-03-02")
    run_in_transaction(database, update_site, time_zone="America/Los_Angeles", day_starts_h=4)
    (row,) = export_rows(database, "corrections", MARCH)
    assert (row["local_time"][:10], row["first_day"], row["last_day"]) == (
        "2026-03-01",
        "2026-03-01",
        "2026-03-02",
    )
    assert [day for _, day, *_ in export_days(database)] == ["03-01", "03-02"]


def test_a_missed_in_on_the_last_night_of_a_month_is_flagged_in_both_months(database):
    def get_totals():
        periods = MARCH, Period.parse_month("2026-04")
        return [
            [(row["hours"], row["days_to_mend"]) for row in export_rows(database, "totals", period)]
            for period in periods
        ]

    store_payloads(
        database, make_presence_event("04-01T06:00", "out"), make_presence_event("04-01T17:00", "out", "Bo")
    )
    assert export_days(database, MARCH) == [("Ada", "03-31", None, "no in")]
    assert get_totals() == [[("0.0", "1")], [("0.0", "1")] * 2]
    run_in_transaction(
        database, corrections.add_presence_event, "Ada", "in", "2026-03-31 22:00", "", get_now_ms()
    )
    assert get_totals() == [[("8.0", "0")], [("0.0", "1")]]


def test_a_move_covers_duplicate_events_and_is_undone_atomically(database):
    wrong_event = make_presence_event("03-02T16:00", "out")
    store_payloads(
        database,
        make_presence_event("03-02T08:00", "in", "Bo"),
        wrong_event,
        make_presence_event("03-02T16:00", "in"),
    )
    before = export_days(database)
    numbers = {
        run_in_transaction(database, corrections.move_event, wrong_event["id"], "bo", "", get_now_ms())
        for _ in range(2)
    }
    assert (len(numbers), export_days(database)) == (1, [("Bo", "03-02", 8, "corrected")])
    run_in_transaction(database, corrections.add_person, "Cy")
    with pytest.raises(VoxlatchError, match="has been moved"):
        run_in_transaction(database, corrections.move_event, wrong_event["id"], "Cy", "", get_now_ms())
    run_in_transaction(
        database,
        corrections.undo_correction,
        int(export_rows(database, "corrections", person="ada")[0]["number"]),
    )
    assert (export_days(database), export_rows(database, "corrections")) == (before, [])


def test_a_correction_is_listed_in_the_month_that_it_changed(database):
    store_payloads(database, make_presence_event("03-31T22:00", "in"))
    run_in_transaction(
        database, corrections.add_presence_event, "Ada", "out", "2026-04-01 06:00", "", get_now_ms()
    )
    assert [
        len(export_rows(database, "corrections", Period.parse_month(month)))
        for month in ("2026-03", "2026-04")
    ] == [
        1,
        0,
    ]


@pytest.mark.parametrize(
    "last_message", [Availability("way-out", None), make_event(door="way-out", speaker="Bo")]
)
def test_a_missed_out_stays_flagged_after_the_last_exit_door_is_removed(database, last_message):
    store_payloads(
        database, make_presence_event("03-02T08:00", "in"), make_presence_event("03-03T17:00", "out", "Bo")
    )
    if isinstance(last_message, dict):
        store_payloads(database, last_message, now_ms=parse_utc_ms("2026-03-04T00:00"))
    else:
        run_in_transaction(database, store_messages, [last_message], parse_utc_ms("2026-03-04T00:00"))
    store_payloads(database, make_presence_event("03-05T08:00", "in"))
    assert [day for day in export_days(database) if "Ada" in day] == [
        ("Ada", "03-02", None, "no out"),
        ("Ada", "03-05", None),
    ]


@pytest.mark.parametrize("order", ["unset_first", "set_first", "together"])
def test_an_event_gets_its_true_time_once_its_doors_clock_is_set(database, order):
    store_payloads(
        database,
        make_presence_event("03-02T08:00", "in"),
        make_presence_event("03-02T17:00", "out"),
        make_presence_event("03-03T17:00", "out"),
    )
    unset_clock_event = make_presence_event(
        "03-02T16:10", "in", clock_trusted=False, run="r", monotonic_s=600
    )
    other_run = make_presence_event("01-05T10:00", "in", "Bo", clock_trusted=False, run="q", monotonic_s=600)
    clock_set = make_presence_event(
        "03-03T09:00", "in", None, event_type="recovered", reason="clock", run="r", monotonic_s=4200
    )
    for batch in {
        "unset_first": [[unset_clock_event], [clock_set]],
        "set_first": [[clock_set], [unset_clock_event]],
        "together": [[unset_clock_event, clock_set]],
    }[order]:
        store_payloads(database, other_run, *batch)
    assert export_days(database) == [
        ("Bo", "01-05", None, "clock not set", "no out"),
        ("Ada", "03-02", 9),
        ("Ada", "03-03", 9),
    ]
    (row,) = (row for row in export_rows(database, "events") if row["stamped"])
    assert (row["id"], row["time"][:16], row["stamped"][:16]) == (
        unset_clock_event["id"],
        "2026-03-03T08:00",
        "2026-03-02T16:10",
    )
    assert store_payloads(database, unset_clock_event) == 0


def test_an_ignored_event_stays_ignored_at_its_true_time(database):
    unset_clock_event = make_presence_event("01-02T16:10", "in", clock_trusted=False, run="r", monotonic_s=0)
    store_payloads(database, unset_clock_event)
    run_in_transaction(database, corrections.ignore_event, unset_clock_event["id"], "", get_now_ms())
    store_payloads(
        database,
        make_presence_event("03-03T09:00", "in", None, event_type="recovered", run="r", monotonic_s=60),
    )
    assert (export_days(database), len(export_rows(database, "corrections", MARCH))) == ([], 1)


def test_erasure_clears_resembles_and_redacts_other_peoples_notes(database):
    def make_denial(time_text):
        return make_event(time_text, None, event_type="denied", reason="wrong_digits", resembles="Ada")

    store_payloads(database, make_denial("2026-03-02T08:00"), make_event("2026-03-02T08:00", "Bo"))
    run_in_transaction(
        database,
        corrections.add_presence_event,
        "Bo",
        "out",
        "2026-03-02 16:00",
        "left with ADA",
        get_now_ms(),
    )
    assert [row["resembles"] for row in export_rows(database, "events", person="ada")] == ["Ada"]
    assert run_in_transaction(database, erasure.erase_person, "Ada", get_now_ms()) == 0
    store_payloads(database, make_denial("2026-03-02T09:00"))
    assert [row["resembles"] for row in export_rows(database, "events")] == ["", "", ""]
    assert [row["note"] for row in export_rows(database, "corrections")] == ["left with [erased]"]
    assert run_in_transaction(database, lambda connection: Reports(connection, 0).names) == {"bo": "Bo"}


def test_corrections_change_the_hours_but_not_the_events(database):
    wrong_event = make_presence_event("03-02T09:00", "out")
    store_payloads(database, make_presence_event("03-02T08:00", "in"), wrong_event)
    ignore_number = run_in_transaction(
        database, corrections.ignore_event, wrong_event["id"], "that was Bo", get_now_ms()
    )
    assert export_days(database) == [("Ada", "03-02", None, "corrected", "no out")]
    added_number = run_in_transaction(
        database, corrections.add_presence_event, "ada", "out", "2026-03-02 16:00", "", get_now_ms()
    )
    assert export_days(database) == [("Ada", "03-02", 8, "corrected")]
    assert len(export_speakers(database)) == 2
    for number in (ignore_number, added_number):
        run_in_transaction(database, corrections.undo_correction, number)
    assert export_days(database) == [("Ada", "03-02", 1)]


def test_gaps_are_fetchable_only_from_the_current_epoch_of_an_online_door(database):
    store_payloads(
        database, *(make_event(epoch="one", seq=seq) for seq in (1, 5)), make_health(first_seq=3, last_seq=7)
    )
    assert read_gaps(database) == [("one", [(3, 4), (6, 7)])]
    assert [(door.pending_count, door.lost_count) for door in run_in_transaction(database, read_doors)] == [
        (4, 1)
    ]
    store_payloads(database, make_health(epoch="reflashed", last_seq=1), make_event(epoch="one", seq=3))
    assert read_gaps(database) == [("reflashed", [(1, 1)])]
    assert [(door.pending_count, door.lost_count) for door in run_in_transaction(database, read_doors)] == [
        (1, 4)
    ]
    run_in_transaction(database, store_messages, [Availability("front", False)], 0)
    assert read_gaps(database) == []


def test_a_heartbeat_resets_a_corrupt_sequence_number(database):
    store_payloads(
        database, make_event(epoch="one", seq=1), make_event(epoch="one", seq=10**12), make_health(last_seq=2)
    )
    assert read_gaps(database) == [("one", [(2, 2)])]


def test_clearing_its_availability_retires_a_door_and_keeps_its_events(database):
    store_payloads(database, make_event())
    run_in_transaction(database, store_messages, [Availability("front", None)], 0)
    assert (run_in_transaction(database, read_doors), export_speakers(database)) == ([], ["Ada"])


def test_erased_events_are_not_stored_again_but_later_events_are(database):
    future_event = make_event("2090-01-01T08:00", epoch="one", seq=2)
    events = [
        make_event("2026-03-02T08:00", epoch="one", seq=1),
        future_event,
        make_event(speaker="Bo", epoch="one", seq=3),
    ]
    undelivered = make_event("2026-03-02T09:00")
    store_payloads(database, *events)
    run_in_transaction(
        database, corrections.add_presence_event, "Ada", "seen", "2026-03-03 08:00", "", get_now_ms()
    )
    assert run_in_transaction(database, erasure.erase_person, "ADA", parse_utc_ms("2026-03-04T00:00")) == 2
    assert store_payloads(database, *events, undelivered) == 0
    assert ([name for name, *_ in export_days(database)], read_gaps(database)) == (["Bo"], [])
    assert store_payloads(database, make_event(epoch="one", seq=4)) == 1


def test_purged_events_stay_purged(database):
    events = [make_event(f"2026-03-0{day}T08:00", f"Day {day}", epoch="one", seq=day) for day in (1, 2, 3)]
    store_payloads(database, *events)
    run_in_transaction(
        database, corrections.add_presence_event, "Day 1", "seen", "2026-03-01 09:00", "", get_now_ms()
    )
    assert run_in_transaction(database, erasure.purge_before, date(2026, 3, 3), get_now_ms()) == 2
    run_in_transaction(database, corrections.add_person, "New")
    run_in_transaction(database, erasure.purge_before, date(2026, 1, 1), get_now_ms())
    assert store_payloads(database, *events) == 0
    assert (export_speakers(database), read_gaps(database)) == (["Day 3"], [])
    assert run_in_transaction(database, lambda connection: Reports(connection, 0).names) == {
        "day 3": "Day 3",
        "new": "New",
    }
    with pytest.raises(VoxlatchError, match="in the future"):
        run_in_transaction(database, erasure.purge_before, date(2026, 3, 4), parse_utc_ms("2026-03-03T12:00"))
