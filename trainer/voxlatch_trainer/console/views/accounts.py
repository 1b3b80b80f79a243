"""The administrator's list of accounts."""

from flask import Blueprint, abort, render_template, request
from flask.typing import ResponseReturnValue

from voxlatch_trainer.console.roles import Role
from voxlatch_trainer.console.services import get_roster_directory
from voxlatch_trainer.console.store import accounts
from voxlatch_trainer.console.views.forms import build_shared_link, redirect_with_message, redisplay_on_error

blueprint = Blueprint("accounts", __name__, url_prefix="/manage/accounts")


@blueprint.get("")
def list_accounts() -> str:
    return render_template(
        "accounts.html", accounts=accounts.list_accounts(get_roster_directory()), roles=Role
    )


@blueprint.post("")
@redisplay_on_error(list_accounts)
def invite_account() -> ResponseReturnValue:
    name = request.form["name"]
    return _render_invitation(name, accounts.invite_account(get_roster_directory(), name, _read_role()))


@blueprint.post("/<int(max=9999999999):account_id>")
@redisplay_on_error(lambda account_id: list_accounts())
def change_account(account_id: int) -> ResponseReturnValue:
    directory = get_roster_directory()
    match request.form["action"]:
        case "reset":
            account, token = accounts.reset_password(directory, account_id)
            return _render_invitation(account.name, token)
        case "remove":
            accounts.remove_account(directory, account_id)
            return redirect_with_message(
                "The account is removed, and its sessions have ended.", ".list_accounts"
            )
        case "role":
            accounts.set_role(directory, account_id, _read_role())
            return redirect_with_message("The role is changed.", ".list_accounts")
    return abort(400)


def _read_role() -> Role:
    return request.form.get("role", type=Role) or abort(400, "Choose a role.")


def _render_invitation(name: str, token: str) -> str:
    return render_template(
        "invitation.html", name=name, link=build_shared_link("login.show_invitation", token)
    )
