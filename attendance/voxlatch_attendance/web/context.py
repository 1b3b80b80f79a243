"""Request context for the views: the database, the query parameters and the shared template variables."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from flask import current_app, render_template, request

from voxlatch_attendance.store.database import Database
from voxlatch_attendance.store.doors import find_missing_directions
from voxlatch_attendance.store.problems import get_problem, read_open_problems
from voxlatch_attendance.store.reports import Reports
from voxlatch_attendance.store.retention import MAX_LAG_MS, get_retention_lag_ms
from voxlatch_attendance.timekeeping.site import DAY_MS, Period, get_now_ms


def get_database() -> Database:
    database: Database = current_app.config["DATABASE"]
    return database


@contextmanager
def open_reports() -> Iterator[Reports]:
    with get_database().connect() as connection:
        yield Reports(connection, get_now_ms())


def render_page(page: str, reports: Reports, **values: Any) -> str:
    problems = read_open_problems(reports.connection)
    outage = next((problem for problem in problems if problem.kind == "broker"), None)
    ingest_error = current_app.config["GET_INGEST_ERROR"]()
    unreliable_kinds = ("offline", "silent", "awaited") if ingest_error else ()
    problems = [problem for problem in problems if problem.kind not in ("broker", *unreliable_kinds)]
    lag_ms = get_retention_lag_ms(reports.connection, reports.now_ms) if reports.site.keep_days else 0
    return render_template(
        f"{page}.html",
        page=page,
        site=reports.site,
        now_ms=reports.now_ms,
        today=reports.today,
        has_out_door=reports.has_out_door,
        missing_directions=find_missing_directions(reports.connection, reports.site.alternating_doors),
        retention_lag_days=lag_ms // DAY_MS if lag_ms > MAX_LAG_MS else 0,
        last_problem=get_problem(reports.connection, get_requested_number("problem") or 0),
        ingest_error=ingest_error,
        outage=outage,
        problems=problems,
        unacknowledged_problems=[problem for problem in problems if problem.acknowledged_ms is None],
        **values,
    )


def get_requested_month(reports: Reports) -> Period:
    return Period.parse_month(request.args.get("month") or f"{reports.today:%Y-%m}")


def get_requested_number(name: str) -> int | None:
    """Return the request parameter `name`, or None unless it is a non-negative 64-bit integer."""
    number = request.values.get(name, type=int)
    return number if number is not None and 0 <= number < 2**63 else None
