"""The backup, the consent text, and exporting or erasing one person's data."""

import tempfile
from pathlib import Path

from flask import Blueprint, Response, flash, render_template, request, send_file
from flask.typing import ResponseReturnValue

from voxlatch.errors import VoxlatchError
from voxlatch.roster.names import get_name_key
from voxlatch_attendance.store.erasure import erase_person
from voxlatch_attendance.timekeeping.site import get_now_ms
from voxlatch_attendance.web.context import open_reports
from voxlatch_attendance.web.labels import format_sentence
from voxlatch_trainer.admin import export
from voxlatch_trainer.admin.access import get_local_time
from voxlatch_trainer.admin.audit import record_action
from voxlatch_trainer.admin.backup import write_backup
from voxlatch_trainer.admin.people import forget_people
from voxlatch_trainer.console.services import get_roster_directory, get_services
from voxlatch_trainer.console.store import settings
from voxlatch_trainer.console.views import forms

blueprint = Blueprint("data", __name__, url_prefix="/manage")


@blueprint.get("/data")
def show_data() -> str:
    consent_text = settings.read_consent_text(get_roster_directory())
    return render_template("data.html", consent_text=consent_text, max_length=settings.MAX_CONSENT_LENGTH)


@blueprint.post("/backup")
@forms.redisplay_on_error(show_data)
def download_backup() -> ResponseReturnValue:
    if (passphrase := request.form["passphrase"]) != request.form["repeat"]:
        raise VoxlatchError("the two passphrases differ")
    options = get_services().options
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "backup")
        omitted = write_backup(path, options.roster_directory, options.database_location, passphrase or None)
        if omitted:
            flash(
                f"The backup lacks {len(omitted)} missing or damaged file(s), such as {omitted[0]}.", "warn"
            )
        stem = f"voxlatch-{get_local_time():%Y-%m-%d}{'-incomplete' if omitted else ''}"
        return _send_download(path, f"{stem}.zip.age" if passphrase else f"{stem}.zip")


@blueprint.post("/consent-text")
@forms.redisplay_on_error(show_data)
def save_consent_text() -> ResponseReturnValue:
    settings.set_consent_text(get_roster_directory(), request.form["text"])
    return forms.redirect_with_message("The consent text is saved.", ".show_data")


@blueprint.post("/export")
@forms.redisplay_on_error(show_data)
def export_person() -> ResponseReturnValue:
    options = get_services().options
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "export")
        export.export_person(path, options.roster_directory, request.form["name"], options.database_location)
        return _send_download(path, f"personal-data-{get_local_time():%Y-%m-%d}.zip")


@blueprint.post("/erase-attendance")
@forms.redisplay_on_error(show_data)
def erase_attendance() -> ResponseReturnValue:
    if "confirm" not in request.form:
        raise VoxlatchError("erasing cannot be undone; tick the box to confirm it")
    _erase_attendance(request.form["name"])
    return forms.redirect_with_message("Their attendance records are erased.", ".show_data")


@blueprint.get("/people/<member_id>/forget")
def show_erasure(member_id: str) -> str:
    return render_template("forget.html", member_id=member_id, person=forms.get_member(member_id))


@blueprint.post("/people/<member_id>/forget")
@forms.redisplay_on_error(show_erasure)
def forget_member(member_id: str) -> ResponseReturnValue:
    name = forms.get_member(member_id).name
    warnings = forget_people(get_roster_directory(), [name])
    get_services().synchronizer.wake()  # the revocation must not wait for attendance
    if "attendance" in request.form:
        try:
            with open_reports() as reports:
                has_records = get_name_key(name) in reports.names
            if has_records:
                _erase_attendance(name)
        except VoxlatchError as error:
            warnings.append(f"their attendance is not erased: {error}; repeat that under Settings")
    for warning in warnings:
        flash(format_sentence(warning), "warn")
    return forms.redirect_with_message("The person is forgotten.", "people.list_people")


def _erase_attendance(name: str) -> None:
    database = get_services().database
    with database.begin_transaction() as connection:
        erase_person(connection, name, get_now_ms())
    record_action(get_roster_directory(), "erased one person's attendance")
    database.vacuum()


def _send_download(path: Path, file_name: str) -> Response:
    """Return a response that streams `path`, which may be deleted as soon as this returns."""
    response = send_file(
        path.open("rb"), "application/octet-stream", as_attachment=True, download_name=file_name
    )
    response.content_length = path.stat().st_size
    return response
