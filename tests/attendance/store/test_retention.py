"""Retention and erasure when clocks jump."""

import pytest

from tests.attendance.harness import export_days, export_rows, make_event, run_in_transaction, store_payloads
from voxlatch_attendance.store.database import update_site
from voxlatch_attendance.store.erasure import erase_person, purge_before
from voxlatch_attendance.store.retention import apply_retention, get_retention_lag_ms
from voxlatch_attendance.timekeeping.site import DAY_MS, HOUR_MS, Period, Site, get_now_ms, ms_to_datetime

JUMP_MS = 730 * DAY_MS


def store_event_at(database, time_ms):
    """Store an event while both the door's clock and the server's show `time_ms`."""
    return store_payloads(database, make_event(time=ms_to_datetime(time_ms).isoformat()), now_ms=time_ms)


@pytest.fixture
def start_ms(database):
    """The present, at a site that keeps 400 days and has events that are 398 days and 1 day old."""
    time_ms = get_now_ms()
    run_in_transaction(database, update_site, keep_days=400)
    for age_days in (398, 1):
        store_event_at(database, time_ms - age_days * DAY_MS)
    return time_ms


@pytest.mark.parametrize("jump_ms", [JUMP_MS, 5 * DAY_MS, -JUMP_MS])
def test_a_jump_of_every_clock_erases_nothing_and_drops_no_event(database, start_ms, jump_ms):
    assert run_in_transaction(database, apply_retention, start_ms) == 0
    for hour, offset_ms in enumerate([jump_ms, jump_ms, 0, 0], 1):
        time_ms = start_ms + hour * HOUR_MS + offset_ms
        assert store_event_at(database, time_ms) == 1
        assert run_in_transaction(database, apply_retention, time_ms, HOUR_MS) == 0
    assert len(export_rows(database, "events")) == 6


def test_retention_catches_up_after_downtime(database, start_ms):
    time_ms = start_ms + 5 * DAY_MS
    store_event_at(database, time_ms)
    assert run_in_transaction(database, apply_retention, time_ms) == 0
    assert run_in_transaction(database, apply_retention, time_ms + DAY_MS, DAY_MS) == 1
    assert run_in_transaction(database, get_retention_lag_ms, time_ms + DAY_MS) == 0


def test_erasing_during_a_clock_jump_drops_no_later_event(database, start_ms):
    jump_ms = start_ms + JUMP_MS
    run_in_transaction(database, erase_person, "Ada", jump_ms)
    run_in_transaction(database, purge_before, Site("UTC").get_day(jump_ms - 400 * DAY_MS), jump_ms)
    assert store_event_at(database, start_ms) == 1


def test_an_event_of_an_unset_clock_ages_from_its_arrival(database, start_ms):
    run_in_transaction(database, apply_retention, start_ms)
    assert store_payloads(database, make_event("1970-01-01T00:01", clock_trusted=False), make_event()) == 2
    assert run_in_transaction(database, apply_retention, get_now_ms()) == 0
    assert export_days(database, Period.parse_month("1970-01")) == [("Ada", "01-01", None, "clock not set")]
