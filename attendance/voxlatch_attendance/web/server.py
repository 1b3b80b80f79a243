"""The HTTP server: its listening socket, and the password that any non-loopback address requires."""

import ipaddress
import logging
import os
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from waitress.server import create_server

from voxlatch.errors import VoxlatchError
from voxlatch.paths import list_directory
from voxlatch_attendance.store.database import Database
from voxlatch_attendance.web.app import create_app
from voxlatch_attendance.web.security import RequestGuards

DEFAULT_PORT = 8470
PASSWORD_CREDENTIAL = "page-password"
MIN_PASSWORD_LENGTH = 8
MAX_REQUEST_BYTES = 32_768


class WebServer:
    """Binds its socket on construction, so that invalid options fail before the database is created."""

    def __init__(self, listen: str | None, password_file: Path | None, host_names: Sequence[str]) -> None:
        password = _read_password(password_file)
        if host_names and not password:
            raise VoxlatchError("--host-name opens the page to other machines; add --page-password-file")
        self._guards = RequestGuards(password, host_names)
        self._socket = (
            bind_address(listen, has_password=bool(password)) if listen else _bind_default_address()
        )

    @property
    def url(self) -> str:
        host, port = self._socket.getsockname()[:2]
        if ipaddress.ip_address(host).is_unspecified:
            host = socket.gethostname()
        return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"

    def start(self, database: Database, get_ingest_error: Callable[[], str | None]) -> None:
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request waits
        server = create_server(
            create_app(database, self._guards, get_ingest_error),
            sockets=[self._socket],
            threads=8,
            max_request_body_size=MAX_REQUEST_BYTES,
            max_request_header_size=MAX_REQUEST_BYTES,
            ident="voxlatch",
        )
        threading.Thread(target=server.run, name="page", daemon=True).start()


def _bind_default_address() -> socket.socket:
    with suppress(OSError):
        return socket.create_server(("127.0.0.1", DEFAULT_PORT))
    return socket.create_server(("127.0.0.1", 0))  # storing events matters more than the page's address


def bind_address(listen: str, *, has_password: bool) -> socket.socket:
    try:
        parts = urlsplit(f"//{listen}")
        if not parts.hostname or parts.port is None:
            raise ValueError
        addresses = socket.getaddrinfo(parts.hostname, parts.port, type=socket.SOCK_STREAM)
        family, *_, address = min(
            addresses, key=lambda candidate: candidate[0]
        )  # IPv4, where a name has both
        if not (has_password or ipaddress.ip_address(address[0]).is_loopback):
            raise VoxlatchError(f"other machines can reach {listen}, so the page needs --page-password-file")
        return socket.create_server(address, family=family)
    except ValueError:
        raise VoxlatchError(
            f"--listen takes HOST:PORT, like 127.0.0.1:{DEFAULT_PORT}, not {listen!r}"
        ) from None
    except OSError as error:
        raise VoxlatchError(
            f"cannot listen on {listen}: {error.strerror}; choose another with --listen"
        ) from None


def _read_password(path: Path | None) -> str | None:
    if path is None and (credentials := os.environ.get("CREDENTIALS_DIRECTORY")):
        path = next(iter(list_directory(Path(credentials), PASSWORD_CREDENTIAL)), None)
    if path is None:
        return None
    try:
        password = path.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise VoxlatchError(f"cannot read the page's password from {path}: {error.strerror}") from None
    except UnicodeError:
        raise VoxlatchError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    if len(password) < MIN_PASSWORD_LENGTH:
        raise VoxlatchError(f"the password in {path} needs at least {MIN_PASSWORD_LENGTH} characters")
    return password
