"""The Flask application: the console's pages and those of attendance, in one layout."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, Response, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import CSRFError
from jinja2 import FileSystemLoader
from markupsafe import Markup, escape
from werkzeug.exceptions import HTTPException

from voxlatch.errors import VoxlatchError
from voxlatch.roster.diff import describe_access
from voxlatch.roster.lockdown import read_lockdown_or_empty
from voxlatch.roster.names import get_name_key
from voxlatch.roster.rules import ANY
from voxlatch_attendance import web
from voxlatch_attendance.store.database import DatabaseError
from voxlatch_attendance.web.app import register_pages
from voxlatch_trainer.admin.audit import record_action
from voxlatch_trainer.admin.commit import has_manifest
from voxlatch_trainer.admin.console_store import StoreError
from voxlatch_trainer.console import security
from voxlatch_trainer.console.services import Services, get_roster_directory, get_services
from voxlatch_trainer.console.views import (
    accounts,
    data,
    doors,
    enrollment,
    forms,
    login,
    member,
    people,
    recording,
    rules,
    settings,
    setup,
    staff,
)

_ATTENDANCE_DIRECTORY = Path(web.__file__).parent
_ROSTER_VIEWS = (data, doors, enrollment, member, people, recording, rules, staff)
_ATTENDANCE_ACTIONS = {
    "pages.acknowledge": "changed the acknowledgment of a door's problem",
    "person.add": "added a person to attendance",
    "person.correct": "changed a correction in attendance",
}
_ERROR_TITLES = {
    401: "You are signed out",
    403: "Not allowed",
    404: "Not found",
    413: "That is too large",
    429: "Too many attempts",
    500: "Something went wrong on the server",
    503: "The database is unavailable",
}


def create_app(services: Services, get_ingest_error: Callable[[], str | None]) -> Flask:
    """Return the application. `get_ingest_error` returns why new events are not being stored, or None."""
    app = Flask(__name__, static_folder=_ATTENDANCE_DIRECTORY / "static")
    app.config["SERVICES"] = services
    app.jinja_loader = FileSystemLoader(
        [Path(__file__).with_name("templates"), _ATTENDANCE_DIRECTORY / "templates"]
    )
    register_pages(app, services.database, get_ingest_error)
    app.register_blueprint(Blueprint("assets", __name__, static_folder="static", static_url_path="/assets"))
    for module in (*_ROSTER_VIEWS, accounts, login, settings, setup):
        app.register_blueprint(module.blueprint)
    with app.app_context():
        security.install_guards(app)
    app.before_request(_require_roster)
    app.after_request(_handle_submission)
    app.context_processor(_get_layout_variables)
    app.jinja_env.globals.update(
        can_use=security.can_use, describe_access=describe_access, form_value=forms.get_form_value
    )
    app.jinja_env.filters.update(
        advice=lambda label: label.console_advice or label.advice,
        code=_mark_code,
        describe_action=_describe_action,
        time=_format_time,
    )
    app.register_error_handler(VoxlatchError, _handle_voxlatch_error)
    app.register_error_handler(HTTPException, _handle_http_error)
    return app


def _require_roster() -> ResponseReturnValue | None:
    """Send staff to the first page until there is a roster. A lockdown needs only the known doors."""
    is_needed = request.blueprint in {module.blueprint.name for module in _ROSTER_VIEWS}
    if not (is_needed or request.endpoint == "pages.now") or has_manifest(get_roster_directory()):
        return None
    if request.blueprint == "doors" and get_services().synchronizer.list_doors():
        return None
    return redirect(url_for("setup.show_progress"), 303) if security.can_use("setup.show_progress") else None


def _handle_submission(response: Response) -> Response:
    if request.method == "POST" and response.status_code < 400:
        get_services().synchronizer.wake()
        if action := _ATTENDANCE_ACTIONS.get(request.endpoint or ""):
            record_action(get_roster_directory(), action, _find_member_id(request.values.get("name", "")))
    return response


def _find_member_id(name: str) -> str | None:
    with suppress(VoxlatchError):
        for member_id, person in get_services().roster.get_snapshot().people.items():
            if get_name_key(person.name) == get_name_key(name):
                return member_id
    return None


def _get_layout_variables() -> dict[str, Any]:
    services, door_states, is_locked_down = get_services(), [], False
    if security.can_use("doors.list_doors"):
        with suppress(VoxlatchError):  # the synchronizer reports a damaged list of doors
            door_states = services.synchronizer.list_doors()
        is_locked_down = any(
            door.needs_lockdown or (door.report and door.report.locked_down) for door in door_states
        ) or bool(not door_states and read_lockdown_or_empty(get_roster_directory()).get_active_ids(ANY))
    return {
        "account": security.get_account(),
        "can_edit": security.can_use("person.correct"),
        "door_states": door_states,
        "form_error": g.get("form_error"),
        "form_token": security.get_form_token(),
        "has_broker": services.options.broker is not None,
        "is_locked_down": is_locked_down,
        "push_error": services.synchronizer.error,
    }


def _describe_action(action: str) -> str:
    """Return an action of the audit log in the console's terms, where "disabled" is "blocked"."""
    action = re.sub(r"^disabled(?= \(was)|(?<=\(was )disabled(?=\)$)", "blocked", action)
    return re.sub(r"^pin (?=added|changed|removed)", "PIN ", action)


def _mark_code(message: str) -> Markup:
    """Return `message` as HTML, with each span between backticks as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(message)))


def _format_time(value: float | date) -> str:
    """Format a Unix time, a datetime or a date in this machine's time zone, as the access rules are."""
    if isinstance(value, float | int):
        value = datetime.fromtimestamp(value).astimezone()
    elif isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone()
    return f"{value:%a} {value.day} {value:%b %Y}" + (
        f", {value:%H:%M}" if isinstance(value, datetime) else ""
    )


def _handle_voxlatch_error(error: VoxlatchError) -> ResponseReturnValue:
    status = 503 if isinstance(error, DatabaseError | StoreError) else 400
    return _render_error_page(status, str(error)), status


def _handle_http_error(error: HTTPException) -> ResponseReturnValue:
    if isinstance(error, CSRFError):
        message = "Nothing was changed: this form is out of date or came from another site. Reload it."
        return _render_error_page(403, message), 403
    status = error.code or 500
    return _render_error_page(status, error.description or ""), status, error.get_headers()


def _render_error_page(status: int, message: str) -> str:
    return render_template(
        "error.html", title=_ERROR_TITLES.get(status, "That could not be done"), message=message
    )
