"""Importing a staff list. The preview returns the file in its form, so the server stores no copy."""

import base64

from flask import Blueprint, abort, render_template, request
from flask.typing import ResponseReturnValue

from voxlatch_trainer.admin.staff_csv import MAX_BYTES, MAX_ROWS, StaffListError, parse_staff_list
from voxlatch_trainer.admin.staff_import import import_staff
from voxlatch_trainer.console.services import get_roster_directory
from voxlatch_trainer.console.views.forms import redirect_with_message, redisplay_on_error

blueprint = Blueprint("staff", __name__, url_prefix="/manage/import")


@blueprint.get("")
def show_form(error: StaffListError | None = None) -> str:
    return render_template("import.html", max_rows=MAX_ROWS, error=error)


@blueprint.post("")
@redisplay_on_error(show_form)
def preview_import() -> ResponseReturnValue:
    content = request.files["file"].read(MAX_BYTES + 1)
    try:
        plan = import_staff(get_roster_directory(), parse_staff_list(content), dry_run=True)
    except StaffListError as error:
        return show_form(error), 400
    return render_template(
        "import_preview.html", plan=plan, content=base64.urlsafe_b64encode(content).decode()
    )


@blueprint.post("/apply")
@redisplay_on_error(show_form)
def apply_import() -> ResponseReturnValue:
    try:
        content = base64.urlsafe_b64decode(request.form["content"])
    except ValueError:
        abort(400, "The file was damaged on its way. Upload it again.")
    rows = parse_staff_list(content)
    plan = import_staff(get_roster_directory(), rows, expected_fingerprint=request.form["fingerprint"])
    message = f"Imported: {plan.count_rows('add'):,} added, and {plan.count_rows('change'):,} changed."
    return redirect_with_message(message, "people.list_people")
