"""Request guards: the Host check, the password, the CSRF token and the security headers."""

import base64
import hashlib
import hmac
import ipaddress
import socket
import threading
import time
from collections.abc import Collection
from pathlib import Path

from flask import Flask, Response, abort, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import TooManyRequests, Unauthorized

MAX_WRONG_PASSWORDS = 10
RATE_LIMIT_WINDOW_S = 60

# The style sheet needs the password too, so the error page embeds a copy.
STYLESHEET = (Path(__file__).parent / "static/page.css").read_text(encoding="utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(STYLESHEET.encode()).digest()).decode()

_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'self'; style-src 'self' 'sha256-{_STYLE_HASH}'; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class RequestGuards:
    def __init__(self, password: str | None, host_names: Collection[str]) -> None:
        self._password = password
        self._allowed_host_names = {"localhost", *(name.lower() for name in host_names)}
        if password:
            host_name = socket.gethostname().lower()
            self._allowed_host_names |= {host_name, f"{host_name}.local"}
        self._csrf_token = ""
        self._failure_counts: dict[str | None, int] = {}
        self._window_end_s = 0.0
        self._lock = threading.Lock()

    def install_hooks(self, app: Flask, form_key: str) -> None:
        """Install the guards on `app`. The CSRF token survives restarts, and changes with the password."""
        self._csrf_token = hmac.new(form_key.encode(), (self._password or "").encode(), "sha256").hexdigest()
        for check in (self._check_host, self._check_password, self._check_csrf_token):
            app.before_request(check)
        app.after_request(self._add_headers)
        app.jinja_env.globals["form_token"] = self._csrf_token

    def _check_host(self) -> None:
        """Reject unknown host names, against DNS rebinding. An IP address cannot be rebound."""
        host = request.host.lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        try:
            is_allowed = ipaddress.ip_address(name).is_loopback or bool(self._password)
        except ValueError:
            is_allowed = name in self._allowed_host_names
        if not is_allowed:
            abort(400, "This page does not answer to that host name. Add it with --host-name.")

    def _check_password(self) -> None:
        if not self._password:
            return
        if credentials := request.authorization:
            with self._lock:
                if time.monotonic() >= self._window_end_s:
                    self._failure_counts.clear()
                    self._window_end_s = time.monotonic() + RATE_LIMIT_WINDOW_S
                failure_count = self._failure_counts.get(request.remote_addr, 0)
                if failure_count >= MAX_WRONG_PASSWORDS:
                    raise TooManyRequests(
                        "Too many wrong passwords. Wait a minute.", retry_after=RATE_LIMIT_WINDOW_S
                    )
                if _compare_secret(credentials.password or "", self._password):
                    return
                self._failure_counts[request.remote_addr] = failure_count + 1
        challenge = WWWAuthenticate("basic", {"realm": "voxlatch attendance", "charset": "UTF-8"})
        cause = "That password is wrong." if credentials else "This page is closed without its password."
        raise Unauthorized(f"{cause} Try again, with any user name.", www_authenticate=challenge)

    def _check_csrf_token(self) -> None:
        if request.method == "POST" and not _compare_secret(request.form.get("token", ""), self._csrf_token):
            abort(403, "This form is out of date or came from another site. Reload the page and try again.")

    def _add_headers(self, response: Response) -> Response:
        response.headers.update(_SECURITY_HEADERS)
        return response


def _compare_secret(candidate: str, secret: str) -> bool:
    return hmac.compare_digest(candidate.encode(errors="replace"), secret.encode())
