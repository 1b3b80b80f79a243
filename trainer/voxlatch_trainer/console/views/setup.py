"""The first page, which creates the roster as `voxlatch init` does."""

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from voxlatch_trainer.admin.commit import has_manifest
from voxlatch_trainer.console.services import get_roster_directory, get_services

blueprint = Blueprint("setup", __name__, url_prefix="/manage/setup")


@blueprint.get("")
def show_progress() -> ResponseReturnValue:
    if has_manifest(get_roster_directory()):
        return redirect(url_for("people.list_people"), 303)
    return render_template("setup.html", initializer=get_services().initializer)


@blueprint.post("")
def create_roster() -> ResponseReturnValue:
    if not has_manifest(get_roster_directory()):
        get_services().initializer.start(offline=request.form["model"] == "offline")
    return redirect(url_for(".show_progress"), 303)
