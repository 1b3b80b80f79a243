"""Which doors are current and whom the others still admit, adding and retiring doors, and the lockdown."""

import re
from contextlib import suppress
from typing import NamedTuple

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from voxlatch.errors import VoxlatchError
from voxlatch_attendance.store.database import DatabaseError
from voxlatch_attendance.store.doors import read_doors
from voxlatch_trainer.admin.access import get_local_time
from voxlatch_trainer.admin.door_lag import find_stale_admissions, read_access_snapshot
from voxlatch_trainer.admin.doors import retire_doors
from voxlatch_trainer.admin.push import push_roster
from voxlatch_trainer.admin.remote import RemoteDoor
from voxlatch_trainer.console.services import get_roster_directory, get_services
from voxlatch_trainer.console.synchronizer import DoorState
from voxlatch_trainer.console.views import forms

_SSH_DESTINATION = re.compile(r"(ssh://)?(\w[\w.-]{0,63}@)?\w[\w.-]{0,252}(?(1)(:\d{1,5})?)", re.ASCII)

blueprint = Blueprint("doors", __name__, url_prefix="/manage")


class StillAdmitted(NamedTuple):
    people: list[tuple[str, str, str]]  # the member id, the name and the reason
    forgotten_count: int


@blueprint.get("/doors")
def list_doors() -> str:
    doors = get_services().synchronizer.list_doors()
    return render_template(
        "door_list.html",
        doors=doors,
        still_admitted={door.host: _find_still_admitted(door) for door in doors if not door.is_current},
        unmanaged_names=_list_unmanaged_doors(doors),
    )


@blueprint.post("/doors")
@forms.redisplay_on_error(list_doors)
def add_door() -> ResponseReturnValue:
    host, config = request.form["host"].strip(), request.form.get("config", "").strip() or None
    if not _SSH_DESTINATION.fullmatch(host):
        raise VoxlatchError("write the door's SSH address like pi@front.local or ssh://pi@front.local:2222")
    if config and not config.isprintable():
        raise VoxlatchError("the path of door.toml holds a control character; retype it")
    remote = get_services().options.adapt_remote(RemoteDoor(host, config))
    try:
        remote.request_report("report")
    except VoxlatchError as cause:
        raise VoxlatchError(f"the door is not added: {cause}".replace("`", "")) from None
    result = push_roster(get_roster_directory(), [remote])
    if error := result.errors.get(remote):
        raise VoxlatchError(error)
    return forms.redirect_with_message(f"The door {result.reports[remote].door} is added.", ".list_doors")


@blueprint.post("/doors/retire")
@forms.redisplay_on_error(list_doors)
def retire_door() -> ResponseReturnValue:
    retire_doors(get_roster_directory(), [request.form["host"]])
    message = "The door gets no more changes. If it still runs, it admits the people it had."
    return forms.redirect_with_message(message, ".list_doors")


@blueprint.get("/lockdown")
def show_lockdown() -> str:
    doors = get_services().synchronizer.list_doors()
    return render_template("lockdown.html", doors=doors, unmanaged_names=_list_unmanaged_doors(doors))


@blueprint.post("/lockdown")
def change_lockdown() -> ResponseReturnValue:
    get_services().synchronizer.change_lockdown(release=request.form["action"] == "release")
    return redirect(url_for(".show_lockdown", done=1), 303)


def _find_still_admitted(door: DoorState) -> StillAdmitted | None:
    """Return whom `door` admits and should not, or None if its rules are not known."""
    with suppress(VoxlatchError):  # the current rules may be invalid
        current = forms.get_snapshot()
        is_own_history = not door.report or door.report.head in current.history.changes
        if (
            door.revision
            and is_own_history
            and (stale := read_access_snapshot(current.directory, door.revision))
        ):
            admissions = find_stale_admissions(stale, current, door.name, get_local_time())
            people = [(key, current.people[key].name, reason) for key, reason in admissions if key]
            return StillAdmitted(people, len(admissions) - len(people))
    return None


def _list_unmanaged_doors(doors: list[DoorState]) -> list[str]:
    """Return the doors that report over MQTT, and that no change or lockdown reaches."""
    known_names = {door.name.lower() for door in doors}
    with suppress(DatabaseError), get_services().database.connect() as connection:
        return [
            door.name
            for door in read_doors(connection)
            if door.health and door.name.lower() not in known_names
        ]
    return []
