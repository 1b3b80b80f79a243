"""The checks that every request passes, in order: host name, transport, role, size and CSRF token."""

import ipaddress
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

from flask import Flask, Response, abort, g, redirect, request, session, url_for
from flask.sessions import SecureCookieSessionInterface
from flask.typing import ResponseReturnValue
from flask_login import LoginManager, current_user, login_user
from flask_wtf.csrf import CSRFProtect, generate_csrf

from voxlatch_trainer.admin.audit import current_actor
from voxlatch_trainer.console import roles
from voxlatch_trainer.console.services import get_roster_directory, get_services
from voxlatch_trainer.console.store import accounts, enrollments
from voxlatch_trainer.console.store.accounts import Account
from voxlatch_trainer.console.store.settings import get_cookie_key

MAX_FORM_BYTES = 100_000
MAX_RECORDING_BYTES = 25_000_000
MAX_IMPORT_BYTES = 3_000_000  # the preview returns the largest staff list in Base64
_MAX_BYTES_BY_ENDPOINT = {
    "recording.add_utterance": MAX_RECORDING_BYTES,
    "recording.run_trial": MAX_RECORDING_BYTES,
    "staff.preview_import": MAX_IMPORT_BYTES,
    "staff.apply_import": MAX_IMPORT_BYTES,
}
_STATIC_ENDPOINTS = ("static", "assets.static")
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Permissions-Policy": "microphone=(self), camera=(), geolocation=()",
    "Referrer-Policy": "same-origin",  # over TLS, the CSRF check needs the referrer
    "X-Content-Type-Options": "nosniff",
}
LINK_ENDED_MESSAGE = "This link has been used, has expired or was cancelled. Ask for a new one."


@dataclass(frozen=True)
class _SessionUser:
    """A user of Flask-Login. Its id is the session's token, so the store can end any session."""

    token: str
    account: Account | None = None
    is_active = is_authenticated = True
    is_anonymous = False

    def get_id(self) -> str:
        return self.token


class _SessionInterface(SecureCookieSessionInterface):
    def get_cookie_secure(self, app: Flask) -> bool:
        return request.is_secure


def install_guards(app: Flask) -> None:
    """Install the checks on `app`, whose context must be active."""
    app.secret_key, app.session_interface = get_cookie_key(get_roster_directory()), _SessionInterface()
    app.config.update(
        SESSION_COOKIE_NAME="voxlatch_session",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_PROTECTION=None,  # a phone changes its address
        WTF_CSRF_CHECK_DEFAULT=False,  # `_check_form` runs it, so that no body is read before the role check
        WTF_CSRF_FIELD_NAME="token",
        WTF_CSRF_TIME_LIMIT=None,
    )
    LoginManager(app, add_context_processor=False).user_loader(_load_user)
    csrf_protection = CSRFProtect(app)

    def _check_form() -> None:
        max_bytes = _MAX_BYTES_BY_ENDPOINT.get(request.endpoint or "", MAX_FORM_BYTES)
        request.max_content_length = request.max_form_memory_size = max_bytes
        if (request.content_length or 0) > max_bytes:
            abort(413, f"The limit for this form is {max_bytes / 1e6:g} MB.")
        csrf_protection.protect()

    for check in (_check_host, _check_transport, _check_role, _check_form):
        app.before_request(check)
    app.after_request(_add_headers)
    app.teardown_request(_clear_actor)


def get_account() -> Account | None:
    account: Account | None = g.get("account")
    return account


def can_use(endpoint: str) -> bool:
    return (account := get_account()) is not None and roles.is_allowed(account.role, endpoint)


def begin_session(token: str) -> None:
    """Sign this browser in to the stored session `token`, discarding all that its cookie held before."""
    session.clear()
    login_user(_SessionUser(token))


def get_form_token() -> str:
    """Return the CSRF token. It is constant in a session, so that a live page does not redraw its forms."""
    if "form_token" not in session:
        session["form_token"] = generate_csrf()
    return str(session["form_token"])


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _load_user(token: str) -> _SessionUser | None:
    account = accounts.find_session_account(get_roster_directory(), token)
    return _SessionUser(token, account) if account else None


def _get_host_name() -> str:
    host = request.host.lower()
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _check_host() -> None:
    """Reject unknown host names, against DNS rebinding. An IP address cannot be rebound."""
    name, machine_name = _get_host_name(), socket.gethostname().lower()
    public_name = urlsplit(get_services().options.public_url or "").hostname
    try:
        ipaddress.ip_address(name)
    except ValueError:
        if name not in ("localhost", machine_name, f"{machine_name}.local", public_name):
            abort(
                400, "The console does not answer to this host name. Start it with --public-url to add one."
            )


def _check_transport() -> None:
    """Refuse plain HTTP from another machine. Any other host name may be that of a proxy for one."""
    is_local = is_loopback(request.remote_addr or "") and is_loopback(_get_host_name())
    if not (request.is_secure or is_local or request.endpoint in _STATIC_ENDPOINTS):
        abort(
            403,
            "From another machine the console needs HTTPS, both for passwords and for the microphone. "
            "Start it with --tls-cert and --tls-key, or open it at localhost on its own machine.",
        )


def _check_role() -> ResponseReturnValue | None:
    if request.endpoint in _STATIC_ENDPOINTS:
        return None
    g.account = account = current_user.account if current_user.is_authenticated else None
    if request.routing_exception:
        raise request.routing_exception
    endpoint = request.endpoint or ""
    current_actor.set(account.name if account else enrollments.SELF_ACTOR)
    if endpoint in roles.RECORDING_ENDPOINTS:
        g.enrollment = enrollments.find_enrollment(
            get_roster_directory(), (request.view_args or {})["enrollment_id"]
        )
        if g.enrollment is None:
            abort(404, "This enrollment has been confirmed, has expired or was cancelled.")
        if g.enrollment.state != "desk":
            return None if session.get("enrollment_id") == g.enrollment.id else abort(403, LINK_ENDED_MESSAGE)
        endpoint = "enrollment.start_at_desk"
    if endpoint in roles.PUBLIC_ENDPOINTS or can_use(endpoint):
        return None
    if account:
        abort(403, f"An account with the role {account.role} may not do this. Ask an administrator.")
    if request.method == "POST":  # a redirect could be mistaken for success
        abort(401, "Nothing was changed, because you are signed out. Sign in, and repeat it.")
    return redirect(url_for("login.show_form"), 303)


def _clear_actor(_: BaseException | None) -> None:
    current_actor.set(None)


def _add_headers(response: Response) -> Response:
    response.headers.update(_SECURITY_HEADERS)
    response.headers["Cache-Control"] = "no-cache" if request.endpoint in _STATIC_ENDPOINTS else "no-store"
    return response
