"""A person's page, and the forms on it that add a person and correct their days."""

from collections.abc import Mapping
from datetime import date
from typing import Any

from flask import Blueprint, abort, redirect, request, url_for
from flask.typing import ResponseReturnValue

from voxlatch.errors import VoxlatchError
from voxlatch.roster.names import get_name_key
from voxlatch_attendance.store import corrections, event_queries
from voxlatch_attendance.store.database import DatabaseError
from voxlatch_attendance.store.reports import Reports
from voxlatch_attendance.timekeeping.site import Period, get_now_ms
from voxlatch_attendance.web.context import (
    get_database,
    get_requested_month,
    get_requested_number,
    open_reports,
    render_page,
)

MAX_HISTORY_EVENTS = 500

person_blueprint = Blueprint("person", __name__)


@person_blueprint.get("/person", endpoint="show")
def show_person() -> str:
    return _render_person_page(request.args)


@person_blueprint.post("/people", endpoint="add")
def add_person() -> ResponseReturnValue:
    name = request.form["name"]
    with get_database().begin_transaction() as connection:
        outcome = "added" if corrections.add_person(connection, name) else "exists"
    return redirect(url_for(".show", name=name, month=request.args.get("month"), done=outcome), 303)


@person_blueprint.post("/person", endpoint="correct")
def submit_correction() -> ResponseReturnValue:
    try:
        with get_database().begin_transaction() as connection:
            reports = Reports(connection, get_now_ms())
            name = reports.names[_get_requested_person(reports)]
            outcome, day = (
                _undo_correction(reports)
                if "undo" in request.form
                else _save_correction(reports, name, request.form)
            )
    except DatabaseError:
        raise
    except VoxlatchError as error:
        return _render_person_page(request.form, error_message=error.problem), 400
    return redirect(url_for(".show", name=name, month=f"{day:%Y-%m}", done=outcome), 303)


def _render_person_page(form_values: Mapping[str, str], error_message: str | None = None) -> str:
    """Render the person's page. `form_values` prefills its forms, from a link or a rejected submission."""
    with open_reports() as reports:
        period, person = get_requested_month(reports), _get_requested_person(reports)
        events = event_queries.search_events(
            reports, event_queries.EventFilter(person=person, period=period), MAX_HISTORY_EVENTS
        )
        person_corrections = list(reports.iterate_corrections(period, person))
        saved = corrections.get_correction(reports.connection, get_requested_number("done") or 0)
        return render_page(
            "person",
            reports,
            period=period,
            sheet=reports.build_timesheets(period, reports.read_workdays(period, [person]))[person],
            corrections=person_corrections,
            events=events,
            limit=MAX_HISTORY_EVENTS,
            selected_event=_get_selected_event(reports, person, events),
            form_values=form_values,
            error_message=error_message,
            saved=None if saved and corrections.is_overridden(reports.connection, saved) else saved,
            names=reports.names,
            person=person,
        )


def _get_requested_person(reports: Reports) -> str:
    person = get_name_key(request.args.get("name", ""))
    if person not in reports.names:
        abort(
            404,
            "Nobody of that name is in the database. You can search for people, and add them, under Month.",
        )
    return person


def _get_selected_event(reports: Reports, person: str, events: list[Any]) -> Any:
    """Return the event that the request selects, by its number or its untrusted timestamp, or None."""
    if stamped_ms := request.args.get("stamped", type=int):
        return next((row for row in events if row.time_ms == stamped_ms and not row.clock_trusted), None)
    event = event_queries.get_event(reports, get_requested_number("event") or 0)
    return event if event and event.person == person else None


def _save_correction(reports: Reports, name: str, form: Mapping[str, str]) -> tuple[int, date]:
    """Save the correction in `form`. Return its number and the date whose month to display."""
    connection, note = reports.connection, form.get("note", "")
    if "first" in form:
        period = Period.parse_dates(form["first"], form.get("last", ""))
        number = corrections.add_absence(
            connection, name, form["kind"], period, note, reports.now_ms, weekdays_only="weekdays" in form
        )
        displayed_month = get_requested_month(reports)
        return (
            number,
            displayed_month.first if period.first <= displayed_month.first <= period.last else period.first,
        )
    if "ignore" in form:
        door, _, event_id = form["ignore"].partition("/")
        if "move_to" in form:
            number = corrections.move_event(connection, event_id, form["move_to"], note, reports.now_ms, door)
            return number, _find_correction_day(reports, corrections.get_correction(connection, number))
        number = corrections.ignore_event(connection, event_id, note, reports.now_ms, door)
    if "ignore" not in form or "action" in form:  # both together replace an event's time
        number = corrections.add_presence_event(
            connection, name, form["action"], form["when"], note, reports.now_ms
        )
    return number, _find_correction_day(reports, corrections.get_correction(connection, number))


def _undo_correction(reports: Reports) -> tuple[str, date]:
    """Undo the requested correction, if it still exists. Return the outcome and the date to display."""
    if not (correction := corrections.get_correction(reports.connection, get_requested_number("undo") or 0)):
        return "undone", get_requested_month(reports).first
    day = (
        get_requested_month(reports).first
        if correction.first_day
        else _find_correction_day(reports, correction)
    )
    corrections.undo_correction(reports.connection, correction.number)
    return "undone", day


def _find_correction_day(reports: Reports, correction: Any) -> date:
    return reports.find_workday(correction.person, correction.time_ms)
