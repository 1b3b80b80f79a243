"""The administrator's pages for alerts and for the audit log."""

from contextlib import suppress

from flask import Blueprint, abort, flash, render_template, request
from flask.typing import ResponseReturnValue

from voxlatch.errors import VoxlatchError
from voxlatch_attendance.store.audit import read_commands
from voxlatch_attendance.store.database import DatabaseError
from voxlatch_attendance.web.context import get_requested_number
from voxlatch_trainer.admin.audit import AuditEntry, read_entries
from voxlatch_trainer.console import alerts
from voxlatch_trainer.console.services import get_roster_directory, get_services
from voxlatch_trainer.console.store import settings
from voxlatch_trainer.console.views import forms

ENTRIES_PER_PAGE = 100
_MAX_OFFSET = 10**9

blueprint = Blueprint("settings", __name__, url_prefix="/manage")


@blueprint.get("/alerts")
def show_alerts() -> str:
    targets = settings.read_alert_targets(get_roster_directory())
    return render_template("alerts.html", targets=targets, failing_ids=get_services().alerts.retry_times_s)


@blueprint.post("/alerts")
@forms.redisplay_on_error(show_alerts)
def change_alerts() -> ResponseReturnValue:
    directory, action = get_roster_directory(), request.form["action"]
    if action == "add":
        url = request.form["url"].strip()
        settings.add_alert_target(directory, url, alerts.describe_target(url))
        return forms.redirect_with_message("Alerts now go to this address. Send it a test.", ".show_alerts")
    targets = {target.id: target for target in settings.read_alert_targets(directory)}
    target = targets.get(get_requested_number("target") or 0) or abort(404, "This address was removed.")
    if action == "remove":
        settings.remove_alert_target(directory, target.id)
        return forms.redirect_with_message("The address is removed.", ".show_alerts")
    if not alerts.send_alert(
        target.url, "Test alert from voxlatch", "Alerts about the doors will arrive here."
    ):
        raise VoxlatchError(
            f"the test was not delivered to {target.label}; check the address and its password"
        )
    return forms.redirect_with_message("The test is delivered.", ".show_alerts")


@blueprint.get("/audit")
def show_audit_log() -> str:
    start, people = get_requested_number("start") or 0, {}
    with suppress(VoxlatchError):  # the log may explain what happened to the roster
        people = forms.get_snapshot().people
    entries = _read_latest_entries(min(start, _MAX_OFFSET) + ENTRIES_PER_PAGE + 1)[start:]
    return render_template(
        "audit.html",
        entries=entries[:ENTRIES_PER_PAGE],
        people=people,
        start=start,
        step=ENTRIES_PER_PAGE,
        has_more=len(entries) > ENTRIES_PER_PAGE,
    )


def _read_latest_entries(limit: int) -> list[AuditEntry]:
    """Return the latest `limit` entries of the roster's log and of attendance's commands, newest first."""
    entries = read_entries(get_roster_directory(), limit=limit)
    try:
        with get_services().database.connect() as connection:
            rows = read_commands(connection, limit)
    except DatabaseError as error:
        flash(f"The commands of attendance are missing here: {error}.", "warn")
        return entries
    entries += [AuditEntry("", row.time_ms / 1000, row.actor, None, row.action) for row in rows]
    return sorted(entries, key=lambda entry: entry.time_s, reverse=True)[:limit]
