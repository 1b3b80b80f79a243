"""Groups and closed days."""

from flask import Blueprint, abort, flash, render_template, request
from flask.typing import ResponseReturnValue

from voxlatch.errors import VoxlatchError
from voxlatch.roster.names import get_name_key
from voxlatch.roster.rules import to_list
from voxlatch.roster.snapshot import RosterSnapshot
from voxlatch_trainer.admin.closed_days import add_closed_days, remove_closed_days
from voxlatch_trainer.admin.groups import GroupEdit, change_group
from voxlatch_trainer.console.services import get_roster_directory
from voxlatch_trainer.console.views import forms

_CLOCK_WARNING = (
    "While a closed day is listed, a door that starts without network time admits only those who may enter "
    "at any time, even on closed days. Fit a clock module, and remove closed days that have passed."
)

blueprint = Blueprint("rules", __name__, url_prefix="/manage")


@blueprint.get("/rules")
def show_rules() -> str:
    snapshot = forms.get_snapshot()
    member_keys = [
        get_name_key(name) for entry in snapshot.rules.entries.values() for name in to_list(entry.groups)
    ]
    return render_template(
        "rules.html",
        groups=snapshot.rules.groups,
        member_counts={name: member_keys.count(get_name_key(name)) for name in snapshot.rules.groups},
        newcomer_groups=_list_newcomer_groups(snapshot),
        closed_ranges=sorted(snapshot.rules.closed),
    )


@blueprint.get("/group")
def show_group() -> str:
    """Show the form of the group that the query names, or else of a new group."""
    snapshot, name = forms.get_snapshot(), request.args.get("group", "")
    if name and name not in snapshot.rules.groups:
        abort(404, "There is no such group.")
    fields = forms.build_rule_fields(snapshot.rules.groups.get(name))
    fields["newcomers"] = name in _list_newcomer_groups(snapshot)
    return render_template("group.html", name=name, fields=fields, door_names=forms.list_door_names(snapshot))


@blueprint.post("/group")
@forms.redisplay_on_error(show_group)
def save_group() -> ResponseReturnValue:
    if not (name := request.args.get("group")):
        name = request.form["name"]
        if get_name_key(name) in map(get_name_key, forms.get_snapshot().rules.groups):
            raise VoxlatchError(f"there is already a group called {name!r}; choose another name")
    edit = GroupEdit(
        *forms.read_doors_and_hours(), "when_closed" in request.form, "newcomers" in request.form
    )
    change = change_group(get_roster_directory(), name, edit)
    return forms.redirect_with_message(f"The group {change.group.name} is saved.", ".show_rules")


@blueprint.post("/group/delete")
@forms.redisplay_on_error(show_group)
def delete_group() -> ResponseReturnValue:
    change_group(get_roster_directory(), request.args["group"], GroupEdit(delete=True))
    return forms.redirect_with_message("The group is deleted.", ".show_rules")


@blueprint.post("/closed-days")
@forms.redisplay_on_error(show_rules)
def change_closed_days() -> ResponseReturnValue:
    if days := request.form.get("reopen"):
        remove_closed_days(get_roster_directory(), [days])
        return forms.redirect_with_message("Those days are open again.", ".show_rules")
    first, last = request.form["first"], request.form.get("last")
    add_closed_days(get_roster_directory(), [f"{first}..{last or first}"])
    flash(_CLOCK_WARNING, "warn")
    return forms.redirect_with_message("Those days are closed.", ".show_rules")


def _list_newcomer_groups(snapshot: RosterSnapshot) -> list[str]:
    keys = set(map(get_name_key, to_list(snapshot.tables.get("newcomers", {}).get("groups"))))
    return [name for name in snapshot.rules.groups if get_name_key(name) in keys]
