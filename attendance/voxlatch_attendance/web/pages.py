"""The site-wide views: the overview, the month, the events, the doors and the CSV downloads."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator
from urllib.parse import quote

from flask import Blueprint, Response, abort, redirect, request, url_for
from flask.typing import ResponseReturnValue

from voxlatch.roster.names import get_name_key
from voxlatch_attendance.names import fold_text
from voxlatch_attendance.store import csv_export, event_queries
from voxlatch_attendance.store.doors import read_doors
from voxlatch_attendance.store.problems import ProblemTracker, find_health_faults, read_past_problems
from voxlatch_attendance.store.reports import Reports
from voxlatch_attendance.store.summaries import read_month_workdays
from voxlatch_attendance.timekeeping.site import Period, get_now_ms
from voxlatch_attendance.web.context import (
    get_database,
    get_requested_month,
    get_requested_number,
    open_reports,
    render_page,
)

PEOPLE_PER_PAGE = 50
EVENTS_PER_PAGE = 100
MAX_ANOMALOUS_DAYS = 30
MAX_LIVE_EVENTS = 12
MAX_FREQUENTLY_DENIED = 10
MAX_PAST_PROBLEMS = 50
EVENT_KINDS = {
    "all": (),
    "refusals": ("denied",),
    "alarms": ("alarm",),
    "faults": ("fault", "recovered"),
}

pages_blueprint = Blueprint("pages", __name__)


@pages_blueprint.get("/", endpoint="now")
def show_overview() -> str:
    with open_reports() as reports:
        return render_page(
            "now",
            reports,
            on_site=reports.list_on_site(),
            events=event_queries.read_latest_events(reports, MAX_LIVE_EVENTS),
            frequently_denied=event_queries.find_frequently_denied(reports, MAX_FREQUENTLY_DENIED),
        )


@pages_blueprint.post("/acknowledge", endpoint="acknowledge")
def acknowledge_problem() -> ResponseReturnValue:
    number = get_requested_number("problem") or 0
    with get_database().begin_transaction() as connection:
        tracker = ProblemTracker(connection, get_now_ms())
        if "undo" in request.form:
            tracker.undo_acknowledgment(number)
        else:
            tracker.acknowledge_problem(number, get_requested_number("times") or 0)
    return redirect(url_for(".doors" if request.form.get("page") == "doors" else ".now", problem=number), 303)


@pages_blueprint.get("/month", endpoint="month")
def show_month() -> str:
    with open_reports() as reports:
        period, search = get_requested_month(reports), request.args.get("search", "").strip()
        timesheets = reports.build_timesheets(period, read_month_workdays(reports, period)).values()
        matching_sheets = [sheet for sheet in timesheets if fold_text(search) in fold_text(sheet.name)]
        listed_sheets = [sheet for sheet in matching_sheets if sheet.dates or search]
        start = min(get_requested_number("start") or 0, len(listed_sheets))
        return render_page(
            "month",
            reports,
            period=period,
            arrivals=Counter(day for sheet in timesheets for day in sheet.days),
            anomalous_days=[(sheet, day) for sheet in listed_sheets for day in sheet.dates_with_anomalies],
            anomaly_limit=MAX_ANOMALOUS_DAYS,
            sheets=listed_sheets[start : start + PEOPLE_PER_PAGE],
            unseen_names=[sheet.name for sheet in matching_sheets if not (sheet.dates or search)],
            search=search,
            start=start,
            step=PEOPLE_PER_PAGE,
            total=len(listed_sheets),
        )


@pages_blueprint.get("/events", endpoint="events")
def show_events() -> str:
    kind, name, door, day = (request.args.get(key, "") for key in ("kind", "person", "door", "day"))
    if (kind := kind or "all") not in EVENT_KINDS:
        abort(404, "There is no such kind of event.")
    with open_reports() as reports:
        doors = event_queries.read_door_names(reports)
        if (name and get_name_key(name) not in reports.names) or (door and door not in doors):
            abort(404, "No such person or door is in the database.")
        period = Period.parse_dates(day) if day else None
        event_filter = event_queries.EventFilter(
            EVENT_KINDS[kind],
            get_name_key(name) or None,
            door or None,
            period,
            get_requested_number("before"),
        )
        events = event_queries.search_events(reports, event_filter, EVENTS_PER_PAGE + 1)
        filters = {"kind": kind, "person": reports.names.get(get_name_key(name)), "door": door, "day": day}
        return render_page(
            "events",
            reports,
            filters={key: value for key, value in filters.items() if value},
            period=period,
            kinds=EVENT_KINDS,
            names=reports.names.values(),
            doors=doors,
            events=events[:EVENTS_PER_PAGE],
            has_more=len(events) > EVENTS_PER_PAGE,
            frequently_denied=event_queries.find_frequently_denied(reports, MAX_FREQUENTLY_DENIED)
            if event_filter == event_queries.EventFilter(("denied",))
            else [],
        )


@pages_blueprint.get("/doors", endpoint="doors")
def show_doors() -> str:
    with open_reports() as reports:
        doors = read_doors(reports.connection)
        healthy_doors = {
            door.name
            for door in doors
            if door.health and door.online is not False and not door.is_heartbeat_overdue(reports.now_ms)
            if all(fault is None for fault in find_health_faults(door.health, door.heard_ms).values())
        }
        past_problems = read_past_problems(reports.connection, MAX_PAST_PROBLEMS)
        return render_page(
            "doors",
            reports,
            doors={door.name: door for door in doors},
            healthy_doors=healthy_doors,
            past_problems=past_problems,
        )


@pages_blueprint.get(f"/<any({', '.join(csv_export.SHEETS)}):sheet>.csv", endpoint="download")
def download_csv(sheet: str) -> Response:
    with open_reports() as reports:
        period = get_requested_month(reports)
        person = reports.find_person(request.args["name"]) if "name" in request.args else None
        name_parts = [_sanitize_file_name(reports.names[person])] if person else []
    database, semicolons = get_database(), "semicolons" in request.args

    def iterate_chunks() -> Iterator[bytes]:
        with database.connect() as connection:
            rows = csv_export.SHEETS[sheet](Reports(connection, get_now_ms()), period, person)
            yield from csv_export.encode_csv(rows, semicolons=semicolons)

    file_stem = quote(
        "-".join(["attendance", f"{period.first:%Y-%m}", sheet, *["semicolons"] * semicolons, *name_parts])
    )
    disposition = f"attachment; filename={file_stem}.csv; filename*=UTF-8''{file_stem}.csv"
    return Response(iterate_chunks(), mimetype="text/csv", headers={"Content-Disposition": disposition})


def _sanitize_file_name(name: str) -> str:
    """Return `name` as part of a file name. If characters are removed, a checksum keeps it unique."""
    safe_name = re.sub(r"[^\w -]", "", name)[:40]
    if safe_name != name or "_" in name:
        safe_name += f" {zlib.crc32(name.encode()):08x}"
    return safe_name.replace(" ", "_")
