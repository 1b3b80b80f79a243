"""Signing in and out, the one-time link that sets a password, and changing one's own password."""

import logging

from flask import Blueprint, abort, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_login import current_user

from voxlatch.errors import VoxlatchError
from voxlatch_trainer.console.roles import Role
from voxlatch_trainer.console.security import LINK_ENDED_MESSAGE, begin_session, get_account
from voxlatch_trainer.console.services import get_roster_directory, get_services
from voxlatch_trainer.console.store import accounts
from voxlatch_trainer.console.views.forms import redirect_with_message, redisplay_on_error

log = logging.getLogger(__name__)

blueprint = Blueprint("login", __name__)


@blueprint.get("/login")
def show_form() -> str:
    return render_template("login.html", has_accounts=bool(accounts.list_accounts(get_roster_directory())))


@blueprint.post("/login")
@redisplay_on_error(show_form)
def sign_in() -> ResponseReturnValue:
    name, address, limiter = request.form["name"], request.remote_addr or "", get_services().rate_limiter
    limiter.count_password_attempt(address, name)
    if (token := accounts.start_session(get_roster_directory(), name, request.form["password"])) is None:
        log.warning("a sign-in from %s failed", address)  # the name could be a mistyped password
        raise VoxlatchError("the name or the password is wrong")
    limiter.clear_password_attempts(address, name)
    return _redirect_to_start_page(token)


@blueprint.post("/logout")
def sign_out() -> ResponseReturnValue:
    accounts.end_session(get_roster_directory(), current_user.token)
    session.clear()
    return redirect(url_for(".show_form"), 303)


@blueprint.get("/welcome/<token>")
def show_invitation(token: str) -> str:
    invitation = _get_invitation(token)
    return render_template(
        "welcome.html", invited=invitation.account, min_length=accounts.MIN_PASSWORD_LENGTH
    )


@blueprint.post("/welcome/<token>")
@redisplay_on_error(show_invitation)
def redeem_invitation(token: str) -> ResponseReturnValue:
    _get_invitation(token)  # before the costly hash
    name, password = request.form.get("name", ""), _read_new_password()
    return _redirect_to_start_page(accounts.redeem_invitation(get_roster_directory(), token, name, password))


@blueprint.get("/account")
def show_account() -> str:
    return render_template("account.html", min_length=accounts.MIN_PASSWORD_LENGTH)


@blueprint.post("/account")
@redisplay_on_error(show_account)
def change_password() -> ResponseReturnValue:
    account, address, limiter = get_account(), request.remote_addr or "", get_services().rate_limiter
    assert account
    new_password = _read_new_password()
    limiter.count_password_attempt(address, account.name)
    begin_session(
        accounts.change_password(get_roster_directory(), account, request.form["current"], new_password)
    )
    limiter.clear_password_attempts(address, account.name)
    return redirect_with_message(
        "Your password is changed, and your other sessions have ended.", ".show_account"
    )


def _get_invitation(token: str) -> accounts.Invitation:
    return accounts.find_invitation(get_roster_directory(), token) or abort(404, LINK_ENDED_MESSAGE)


def _read_new_password() -> str:
    if request.form["password"] != request.form["repeat"]:
        raise VoxlatchError("the two passwords differ")
    return request.form["password"]


def _redirect_to_start_page(session_token: str) -> ResponseReturnValue:
    begin_session(session_token)
    account = accounts.find_session_account(get_roster_directory(), session_token)
    return redirect(
        url_for("people.list_people" if account and account.role != Role.VIEWER else "pages.month"), 303
    )
