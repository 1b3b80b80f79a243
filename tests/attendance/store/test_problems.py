"""The opening, closing and acknowledgment of problems."""

import pytest

from tests.attendance.harness import make_event, make_health, parse_utc_ms, run_in_transaction, store_payloads
from voxlatch_attendance.ingest.writer import store_messages
from voxlatch_attendance.messages import Availability
from voxlatch_attendance.store.doors import read_doors
from voxlatch_attendance.store.problems import (
    KINDS_BY_SEVERITY,
    ProblemTracker,
    read_open_problems,
    read_past_problems,
)
from voxlatch_attendance.timekeeping.site import get_now_ms, ms_to_datetime
from voxlatch_attendance.web import labels


def format_time(time_ms):
    return time_ms and f"{ms_to_datetime(time_ms):%H:%M}"


def store_heartbeat(database, time, **fields):
    store_payloads(
        database,
        make_health(time=f"2026-03-02T{time}:00Z", **fields),
        now_ms=parse_utc_ms(f"2026-03-02T{time}"),
    )


def store_event(database, time, kind, reason, **fields):
    store_payloads(database, make_event(f"2026-03-02T{time}", None, event_type=kind, reason=reason, **fields))


def get_intervals(problems):
    return [
        (problem.kind, format_time(problem.since_ms), format_time(problem.ended_ms)) for problem in problems
    ]


def read_open_intervals(database):
    return get_intervals(run_in_transaction(database, read_open_problems))


def read_past_intervals(database):
    return get_intervals(run_in_transaction(database, read_past_problems, 99))


def acknowledge_problem(database, problem):
    run_in_transaction(
        database,
        lambda connection: ProblemTracker(connection, get_now_ms()).acknowledge_problem(
            problem.number, problem.times
        ),
    )


def review_doors(database, time_ms):
    run_in_transaction(
        database, lambda connection: ProblemTracker(connection, time_ms).review_doors(read_doors(connection))
    )


def test_open_problems_are_ordered_by_severity_and_record_their_interval(database):
    store_heartbeat(database, "08:00", journal="full", loudspeaker=None, novelty=1)
    store_heartbeat(database, "08:01", journal="full", people=0, throttled=True, contact="closed")
    store_event(database, "08:02", "alarm", "held_open")
    assert read_open_intervals(database) == [
        ("held_open", "08:02", None),
        ("nobody_enrolled", "08:01", None),
        ("journal", "08:00", None),
        ("throttled", "08:01", None),
    ]
    store_event(database, "08:03", "recovered", "held_open")
    store_heartbeat(database, "08:04", people=3)
    assert read_open_intervals(database) == []
    assert read_past_intervals(database) == [
        ("held_open", "08:02", "08:03"),
        ("nobody_enrolled", "08:01", "08:04"),
        ("journal", "08:00", "08:04"),
    ]


def test_a_forced_alarm_stays_open_until_closed_and_acknowledged(database):
    store_event(database, "03:00", "alarm", "forced")
    store_heartbeat(database, "03:01", contact="open")
    assert read_open_intervals(database) == [("forced", "03:00", None)]
    store_heartbeat(database, "03:02", contact="closed")
    (displayed,) = run_in_transaction(database, read_open_problems)
    assert get_intervals([displayed]) == [("forced", "03:00", "03:02")]
    store_event(database, "04:00", "alarm", "forced")
    acknowledge_problem(database, displayed)
    (recurrence,) = run_in_transaction(database, read_open_problems)
    assert (recurrence.times, recurrence.ended_ms, recurrence.acknowledged_ms) == (2, None, None)
    acknowledge_problem(database, recurrence)
    assert run_in_transaction(database, read_open_problems)[0].acknowledged_ms
    store_heartbeat(database, "04:05", contact="closed")
    assert (read_open_intervals(database), read_past_intervals(database)) == (
        [],
        [("forced", "03:00", "04:05")],
    )


def test_delayed_events_leave_only_latched_problems_open(database):
    store_heartbeat(database, "09:00", contact="closed")
    delayed_events = [
        ("alarm", "forced"),
        ("alarm", "held_open"),
        ("fault", "microphone"),
        ("recovered", "microphone"),
    ]
    for minute, (kind, reason) in enumerate(
        [*delayed_events, ("alarm", "smoke"), ("fault", "events_dropped")]
    ):
        store_event(database, f"03:0{minute}", kind, reason)
    assert [kind for kind, *_ in read_open_intervals(database)] == ["forced", "alarm", "events_lost"]
    for problem in run_in_transaction(database, read_open_problems):
        acknowledge_problem(database, problem)
    assert read_open_intervals(database) == []


def test_the_placeholder_of_an_unreadable_event_is_reported_as_a_loss(sqlite):
    store_event(sqlite, "03:00", "lost", "journal")
    assert read_open_intervals(sqlite) == [("events_lost", "03:00", "03:00")]


def test_an_alarm_that_is_sent_twice_counts_once(database):
    alarm = make_event(speaker=None, event_type="alarm", reason="forced")
    store_payloads(database, alarm)
    store_payloads(database, alarm)
    assert [problem.times for problem in run_in_transaction(database, read_open_problems)] == [1]


def test_an_offline_interval_is_recorded_only_while_the_broker_is_stable(database):
    def store_availability(time, online, **options):
        run_in_transaction(
            database,
            store_messages,
            [Availability("front", online)],
            parse_utc_ms(f"2026-03-02T{time}"),
            **options,
        )

    store_availability("07:00", False, is_broker_stable=False)
    store_availability("07:01", True)
    store_availability("08:00", False)
    assert read_open_intervals(database) == [("offline", "08:00", None)]
    store_availability("09:30", True)
    store_availability("10:00", False)
    store_availability("10:10", None)
    assert (read_open_intervals(database), read_past_intervals(database)) == (
        [],
        [("offline", "10:00", "10:10"), ("offline", "08:00", "09:30")],
    )


@pytest.mark.parametrize("heartbeat_first", [True, False])
def test_a_door_is_offline_since_its_last_heartbeat(database, heartbeat_first):
    steps = [
        lambda: store_payloads(database, make_health(time="2026-03-02T08:00:00Z"), retained=True),
        lambda: run_in_transaction(
            database, store_messages, [Availability("front", False)], parse_utc_ms("2026-03-05T06:20")
        ),
    ]
    for step in steps if heartbeat_first else reversed(steps):
        step()
    review_doors(database, parse_utc_ms("2026-03-05T06:21"))
    assert [problem.since_ms for problem in run_in_transaction(database, read_open_problems)] == [
        parse_utc_ms("2026-03-02T08:00")
    ]


def test_a_problem_dates_from_its_event_even_if_a_heartbeat_reported_it_first(database):
    store_heartbeat(database, "09:00", microphone="muted", lockdown=True)
    store_event(database, "03:00", "fault", "microphone", state="muted")
    store_event(database, "04:00", "recovered", "microphone")
    store_event(database, "07:00", "lockdown", "started")
    store_event(database, "08:00", "fault", "microphone", state="muted")
    assert read_open_intervals(database) == [("microphone", "08:00", None), ("lockdown", "07:00", None)]


def test_undoing_an_acknowledgment_reopens_the_problem_and_merges_a_newer_alarm(database):
    store_event(database, "03:00", "alarm", "forced")
    store_heartbeat(database, "03:01", contact="closed")
    (first,) = run_in_transaction(database, read_open_problems)
    acknowledge_problem(database, first)
    store_event(database, "04:00", "alarm", "forced")
    run_in_transaction(
        database,
        lambda connection: ProblemTracker(connection, get_now_ms()).undo_acknowledgment(first.number),
    )
    (merged,) = run_in_transaction(database, read_open_problems)
    assert (merged.times, merged.acknowledged_ms, get_intervals([merged])) == (
        2,
        None,
        [("forced", "03:00", None)],
    )


def test_a_retained_heartbeat_does_not_count_as_recent(database):
    retained_health = make_health(time="2026-03-02T08:00:00Z")
    store_payloads(database, retained_health, retained=True)
    review_doors(database, parse_utc_ms("2026-03-02T08:01"))
    assert read_open_intervals(database) == []
    review_doors(database, get_now_ms())
    assert read_open_intervals(database) == [("silent", "08:00", None)]
    store_payloads(database, retained_health)
    review_doors(database, get_now_ms())
    assert [kind for kind, *_ in read_open_intervals(database)] == ["clock_wrong"]


def test_every_kind_of_door_problem_has_advice():
    assert [kind for kind in KINDS_BY_SEVERITY if not labels.describe_problem(kind, "").advice] == ["broker"]
