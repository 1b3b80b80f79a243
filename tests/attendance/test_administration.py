"""Visitors, doors that lack the newest roster, and copies of the database."""

import pytest

from tests.attendance.harness import (
    export_rows,
    make_event,
    make_health,
    make_presence_event,
    run_in_transaction,
    store_payloads,
)
from voxlatch_attendance.store.database import Database
from voxlatch_attendance.store.doors import read_doors
from voxlatch_attendance.store.problems import ProblemTracker, read_open_problems
from voxlatch_attendance.store.reports import Reports
from voxlatch_attendance.store.roster_versions import RosterVersion
from voxlatch_attendance.store.snapshot import copy_database
from voxlatch_attendance.timekeeping.site import get_now_ms

WORKDAY_EVENTS = [("03-02T08:00", "in"), ("03-02T16:00", "out")]


def test_a_visitor_is_on_site_but_in_no_total(database):
    store_payloads(database, *(make_presence_event(*entry) for entry in WORKDAY_EVENTS))
    store_payloads(
        database, *(make_presence_event(*entry, "Plumber", visitor=True) for entry in WORKDAY_EVENTS)
    )
    store_payloads(database, make_event(speaker="Plumber", direction="in", visitor=True))
    assert [(row["person"], row["hours"]) for row in export_rows(database, "totals")] == [("Ada", "8.0")]
    with database.connect() as connection:
        assert [name for name, _ in Reports(connection, get_now_ms()).list_on_site()] == ["Plumber"]


@pytest.mark.parametrize(
    ("back_fields", "current", "expected"),
    [
        ({}, None, {}),
        ({"roster_revision": 6}, None, {"back": "it has revision 6 of 7"}),
        ({"roster_revision": 6, "roster_id": None}, None, {"back": "it has revision 6 of 7"}),
        ({"roster_revision": 6, "roster_id": "other"}, None, {}),
        ({"lockdown_revision": 0}, None, {"back": "it missed a lockdown or a release"}),
        ({}, RosterVersion("site", 8, 1), dict.fromkeys(["back", "front"], "it has revision 7 of 8")),
    ],
)
def test_a_door_is_behind_until_it_has_the_newest_roster(sqlite, back_fields, current, expected):
    def find_outdated_doors():
        run_in_transaction(
            sqlite,
            lambda connection: ProblemTracker(connection, get_now_ms()).review_doors(
                read_doors(connection), current
            ),
        )
        return {
            problem.door: problem.detail
            for problem in run_in_transaction(sqlite, read_open_problems)
            if problem.kind == "behind"
        }

    fields = {"roster_id": "site", "roster_revision": 7, "lockdown_revision": 1}
    store_payloads(sqlite, make_health(**fields), make_health(door="back", **fields | back_fields))
    assert find_outdated_doors() == expected
    store_payloads(
        sqlite, *(make_health(door=door, **fields | {"roster_revision": 8}) for door in ("front", "back"))
    )
    assert find_outdated_doors() == {}


def test_a_copy_has_the_same_records_and_accepts_new_events(empty_location, tmp_path):
    with Database(source_location := str(tmp_path / "source.db"), create=True) as source:
        store_payloads(source, *(make_presence_event(*entry) for entry in WORKDAY_EVENTS), make_health())
        expected = export_rows(source, "events")
    copy_database(source_location, empty_location)
    with Database(empty_location) as database:
        assert store_payloads(database, make_event()) == 1
    copy_database(empty_location, second_location := str(tmp_path / "second.db"))
    with Database(second_location) as second:
        assert export_rows(second, "events")[:-1] == expected
