"""Cached summaries must equal the workdays computed from the events, after any change."""

from datetime import date

import pytest
from sqlalchemy import func, select

from tests.attendance.harness import make_presence_event, parse_utc_ms, run_in_transaction, store_payloads
from voxlatch_attendance.ingest.writer import store_messages
from voxlatch_attendance.messages import Availability
from voxlatch_attendance.store import corrections, erasure, schema, summaries
from voxlatch_attendance.store.database import update_site
from voxlatch_attendance.store.reports import Reports
from voxlatch_attendance.timekeeping.site import Period

MARCH = Period.parse_month("2026-03")
NOW_MS = parse_utc_ms("2026-04-01T07:00")
UNSET_CLOCK_EVENT = make_presence_event("02-01T08:00", "in", clock_trusted=False, run="r", monotonic_s=0)
CLOCK_SET_EVENT = make_presence_event(
    "03-20T08:00", "in", None, event_type="recovered", run="r", monotonic_s=60
)

CHANGES = {
    "an event of the next month": lambda database: store_payloads(
        database, make_presence_event("04-01T06:00", "out")
    ),
    "a correction": lambda database: run_in_transaction(
        database, corrections.add_presence_event, "Ada", "out", "2026-04-01 06:00", "", NOW_MS
    ),
    "an ignored event": lambda database: run_in_transaction(
        database, corrections.ignore_event, "out", "", NOW_MS
    ),
    "an undo": lambda database: run_in_transaction(database, corrections.undo_correction, 1),
    "a true time": lambda database: store_payloads(database, CLOCK_SET_EVENT),
    "a setting": lambda database: run_in_transaction(database, update_site, time_zone="Asia/Tokyo"),
    "a retired door": lambda database: run_in_transaction(
        database, store_messages, [Availability("way-out", None)], parse_utc_ms("2026-03-03T00:00")
    ),
    "an erasure": lambda database: run_in_transaction(database, erasure.erase_person, "Ada", NOW_MS),
    "a purge": lambda database: run_in_transaction(database, erasure.purge_before, date(2026, 3, 5), NOW_MS),
}


def read_cached_and_computed(database, now_ms=NOW_MS):
    with database.connect() as connection:
        reports = Reports(connection, now_ms)
        return summaries.read_month_workdays(reports, MARCH), reports.read_workdays(MARCH)


@pytest.fixture
def summarized_database(database):
    store_payloads(
        database,
        make_presence_event("03-02T08:00", "in"),
        make_presence_event("03-02T16:00", "out", id="out"),
        UNSET_CLOCK_EVENT,
    )
    store_payloads(database, make_presence_event("03-31T22:00", "in"))
    run_in_transaction(
        database, corrections.add_presence_event, "Ada", "seen", "2026-03-10 08:00", "", NOW_MS
    )
    summaries.refresh_summaries(database, NOW_MS)
    assert (
        run_in_transaction(
            database, lambda connection: connection.scalar(select(func.count(schema.summaries.c.days)))
        )
        == 3
    )
    return database


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_every_change_invalidates_the_summary(summarized_database, change):
    before, _ = read_cached_and_computed(summarized_database)
    change(summarized_database)
    for _ in range(2):
        cached, computed = read_cached_and_computed(summarized_database)
        assert cached == computed != before
        summaries.refresh_summaries(summarized_database, NOW_MS)


def test_a_summary_expires_when_an_open_stay_becomes_a_missed_out(summarized_database):
    notes = [
        read_cached_and_computed(summarized_database, now_ms)[0]["ada"][-1].notes
        for now_ms in (NOW_MS, parse_utc_ms("2026-04-02T00:00"))
    ]
    assert notes == [["still in"], ["no out"]]
