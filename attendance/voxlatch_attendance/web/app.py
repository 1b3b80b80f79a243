"""The Flask application and its error pages."""

from collections.abc import Callable
from datetime import timedelta

from flask import Flask, render_template
from flask.typing import ResponseReturnValue
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException

from voxlatch.errors import VoxlatchError
from voxlatch_attendance.store import event_queries
from voxlatch_attendance.store.database import Database, DatabaseError, read_form_key
from voxlatch_attendance.timekeeping.timesheet import ABSENCE_ACTIONS, ABSENCES
from voxlatch_attendance.web import labels
from voxlatch_attendance.web.pages import pages_blueprint
from voxlatch_attendance.web.person import person_blueprint
from voxlatch_attendance.web.security import STYLESHEET, RequestGuards

_ERROR_TITLES = {
    400: "That could not be done",
    401: "A password is needed",
    403: "The form was not accepted",
    404: "Not found",
    429: "Too many attempts",
    500: "Something went wrong on the server",
    503: "The database is unreachable",
}


def create_app(
    database: Database, guards: RequestGuards, get_ingest_error: Callable[[], str | None]
) -> Flask:
    """Return the application. `get_ingest_error` returns why new events are not being stored, or None."""
    app = Flask(__name__)
    register_pages(app, database, get_ingest_error)
    with database.connect() as connection:
        guards.install_hooks(app, read_form_key(connection))
    app.register_error_handler(VoxlatchError, _handle_voxlatch_error)
    app.register_error_handler(HTTPException, _handle_http_error)
    for name in app.jinja_env.list_templates():  # compiled now, so that the first request is fast
        app.jinja_env.get_template(name)
    return app


def register_pages(app: Flask, database: Database, get_ingest_error: Callable[[], str | None]) -> None:
    """Add the attendance pages to `app`, which must guard them and give its templates a `form_token`.

    The console also replaces `layout.html`, the variable `can_edit` and the filter `advice`.
    """
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True, "undefined": StrictUndefined}
    app.config.update(DATABASE=database, GET_INGEST_ERROR=get_ingest_error)
    app.jinja_env.globals.update(
        labels=labels,
        one_day=timedelta(days=1),
        denial_window_days=event_queries.DENIAL_WINDOW_DAYS,
        absence_kinds=ABSENCES,
        absence_actions=ABSENCE_ACTIONS,
        can_edit=True,
    )
    app.jinja_env.filters.update(sentence=labels.format_sentence, advice=lambda label: label.advice)
    app.register_blueprint(pages_blueprint)
    app.register_blueprint(person_blueprint)


def _handle_voxlatch_error(error: VoxlatchError) -> ResponseReturnValue:
    status = 503 if isinstance(error, DatabaseError) else 400
    return _render_error_page(status, str(error)), status


def _handle_http_error(error: HTTPException) -> ResponseReturnValue:
    status = error.code or 500
    return _render_error_page(status, error.description or ""), status, error.get_headers()


def _render_error_page(status: int, message: str) -> str:
    title = _ERROR_TITLES.get(status, _ERROR_TITLES[400])
    return render_template("error.html", title=title, message=message, status=status, style=STYLESHEET)
