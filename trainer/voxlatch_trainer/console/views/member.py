"""One person's page: their access, their name, their PIN and card, and blocking them."""

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from voxlatch.errors import VoxlatchError
from voxlatch.roster.diff import describe_access
from voxlatch.roster.names import get_name_key
from voxlatch.roster.rules import Entry, to_list
from voxlatch.roster.tombstones import compute_fingerprint
from voxlatch_trainer.admin.audit import read_entries
from voxlatch_trainer.admin.credentials import CredentialEdit
from voxlatch_trainer.admin.people import rename_person
from voxlatch_trainer.admin.permissions import AccessChange, AccessEdit, change_access
from voxlatch_trainer.console.services import get_roster_directory
from voxlatch_trainer.console.store.enrollments import find_latest_consent
from voxlatch_trainer.console.views import forms
from voxlatch_trainer.console.views.people import build_rows, render_pass

_HISTORY_LENGTH = 8
_LIMIT_KEYS = ("valid_from", "valid_until")

blueprint = Blueprint("member", __name__, url_prefix="/manage/people/<member_id>")


@blueprint.get("")
def show_member(member_id: str) -> str:
    snapshot, entry = forms.get_snapshot(), _get_entry(member_id)
    group_keys = set(map(get_name_key, to_list(entry.groups)))
    fields = forms.build_rule_fields(entry) | {
        "mode": "groups" if entry.groups and snapshot.rules.groups else "own",
        "groups": [name for name in snapshot.rules.groups if get_name_key(name) in group_keys],
        "version": compute_fingerprint(snapshot.manifest, entry),
    }
    for key in _LIMIT_KEYS:
        fields |= forms.build_limit_fields(key, getattr(entry, key))
    return render_template(
        "member.html",
        row=build_rows(member_id)[0],
        fields=fields,
        groups=snapshot.rules.groups,
        door_names=forms.list_door_names(snapshot),
        consent=find_latest_consent(snapshot.directory, member_id),
        history=read_entries(snapshot.directory, member_id, _HISTORY_LENGTH),
    )


@blueprint.post("/rules")
@forms.redisplay_on_error(show_member)
def change_rules(member_id: str) -> ResponseReturnValue:
    entry = _get_entry(member_id)
    if request.form["version"] != compute_fingerprint(forms.get_snapshot().manifest, entry):
        raise VoxlatchError(
            f"someone else has just set their access to: {describe_access(entry)}; save again to overwrite it"
        )
    valid_from, valid_until = (
        None if _is_limit_unchanged(key, entry) else forms.read_limit(key) for key in _LIMIT_KEYS
    )
    edit = AccessEdit(
        **forms.read_access_lists(),
        valid_from=valid_from,
        valid_until=valid_until,
        when_closed="when_closed" in request.form,
    )
    _change_member(member_id, edit)
    return _redirect_to_member("Their access is saved.", member_id)


@blueprint.post("/name")
@forms.redisplay_on_error(show_member)
def rename_member(member_id: str) -> ResponseReturnValue:
    name = rename_person(get_roster_directory(), forms.get_member(member_id).name, request.form["name"])
    return _redirect_to_member(
        f"They are now called {name}. Earlier attendance keeps the old name.", member_id
    )


@blueprint.post("/blocked")
@forms.redisplay_on_error(show_member)
def set_blocked(member_id: str) -> ResponseReturnValue:
    is_blocked = request.form["action"] != "unblock"
    name = _change_member(member_id, AccessEdit(disabled=is_blocked)).access.name
    message = f"{name} is {'blocked' if is_blocked else 'unblocked'}."
    # With `done`, the next page ignores the second half of a double tap, which would undo this.
    return forms.redirect_with_message(message, ".show_member", member_id=member_id, done=1)


@blueprint.post("/pin")
@forms.redisplay_on_error(show_member)
def change_pin(member_id: str) -> ResponseReturnValue:
    change = _change_member(
        member_id, AccessEdit(credentials=CredentialEdit(pin=request.form["action"] == "new"))
    )
    if change.new_pin:
        return render_pass(member_id, change.new_pin)
    return _redirect_to_member("Their PIN is removed.", member_id)


@blueprint.post("/card")
@forms.redisplay_on_error(show_member)
def change_card(member_id: str) -> ResponseReturnValue:
    is_assigned = request.form["action"] == "new"
    edit = CredentialEdit(card=is_assigned, card_number=request.form.get("card", ""))
    _change_member(member_id, AccessEdit(credentials=edit))
    return _redirect_to_member("The card is theirs." if is_assigned else "Their card is removed.", member_id)


def _get_entry(member_id: str) -> Entry:
    return forms.get_snapshot().rules.get_entry(forms.get_member(member_id).name) or Entry()


def _is_limit_unchanged(key: str, entry: Entry) -> bool:
    """An end that has passed would be refused if it were set again."""
    fields = forms.build_limit_fields(key, getattr(entry, key))
    return all(request.form.get(name, "") == value for name, value in fields.items())


def _change_member(member_id: str, edit: AccessEdit) -> AccessChange:
    return change_access(get_roster_directory(), forms.get_member(member_id).name, edit)


def _redirect_to_member(message: str, member_id: str) -> ResponseReturnValue:
    return forms.redirect_with_message(message, ".show_member", member_id=member_id)
