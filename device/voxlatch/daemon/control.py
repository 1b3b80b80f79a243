"""The control socket through which commands on the door reach the running daemon.

It is an abstract Unix socket (Linux), so it needs no writable disk and is removed with the process. Such a
socket has no file permissions, so each end checks its peer's user id.
"""

import contextlib
import hashlib
import logging
import os
import socket
import struct
import threading
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

import msgspec

from voxlatch.errors import VoxlatchError

log = logging.getLogger(__name__)

MAX_RECORDING_S = 600
_ACCEPT_RETRY_S = 1
_TIMEOUT_S = 10
_MAX_REQUEST_BYTES = 1000


Action = Literal["status", "relock", "lockdown", "release"]


class ControlRequest(msgspec.Struct, frozen=True):
    action: Literal[Action, "record"]
    seconds: Annotated[float, msgspec.Meta(ge=0, le=MAX_RECORDING_S)] = 0
    by: str = ""
    reload: bool = False  # a push has just replaced the whole roster


RequestHandler = Callable[[ControlRequest], Generator[bytes]]  # a line of JSON, then any audio


def encode_reply(reply: dict[str, Any]) -> bytes:
    return msgspec.json.encode(reply) + b"\n"


def open_control_socket(state_directory: Path) -> socket.socket:
    """Bind the socket of `state_directory`, which also prevents a second daemon from using its journal."""
    server = socket.socket(socket.AF_UNIX)
    try:
        server.bind(_get_socket_address(state_directory))
    except OSError:
        server.close()
        raise VoxlatchError(
            f"another voxlatchd is already using {state_directory}; stop that one first"
        ) from None
    server.listen()
    return server


@contextlib.contextmanager
def serve_requests(server: socket.socket, handler: RequestHandler) -> Iterator[None]:
    closing = threading.Event()

    def accept_clients() -> None:
        while not closing.is_set():
            try:
                client, _ = server.accept()
            except OSError as error:  # the shutdown below, or a transient one such as EMFILE
                if not closing.wait(_ACCEPT_RETRY_S):
                    log.error("cannot accept a control connection: %s", error)
                continue
            if _get_peer_uid(client) in (0, os.geteuid()):
                threading.Thread(
                    target=_serve_client, args=[client, handler], name="request", daemon=True
                ).start()
            else:
                client.close()

    threading.Thread(target=accept_clients, name="control", daemon=True).start()
    try:
        yield
    finally:
        closing.set()
        server.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def open_request(
    state_directory: Path, request: ControlRequest
) -> Iterator[tuple[dict[str, Any] | None, BinaryIO]]:
    """Send `request`. Yield the reply, or None if no daemon is running, and the rest of the stream."""
    with socket.socket(socket.AF_UNIX) as client, client.makefile("rb") as stream:
        client.settimeout(_TIMEOUT_S)
        reply = None
        if client.connect_ex(_get_socket_address(state_directory)) == 0:
            if os.geteuid() != 0 and _get_peer_uid(client) != os.geteuid():
                raise VoxlatchError("the daemon runs as another user; run this as that user")
            try:
                client.sendall(msgspec.json.encode(request) + b"\n")
                reply = msgspec.json.decode(stream.readline())
            except (OSError, msgspec.MsgspecError):
                raise VoxlatchError("the daemon does not answer; see `journalctl -u voxlatchd`") from None
            if "error" in reply:
                raise VoxlatchError(reply["error"])
        yield reply, stream


def send_request(state_directory: Path, action: Action, *, reload: bool = False) -> dict[str, Any] | None:
    with open_request(state_directory, ControlRequest(action, reload=reload)) as (reply, _):
        return reply


def _serve_client(client: socket.socket, handler: RequestHandler) -> None:
    try:
        with client, client.makefile("rb") as stream, contextlib.suppress(OSError, msgspec.MsgspecError):
            client.settimeout(_TIMEOUT_S)
            request = msgspec.json.decode(stream.readline(_MAX_REQUEST_BYTES), type=ControlRequest)
            with contextlib.closing(handler(request)) as replies:
                for reply in replies:
                    client.sendall(reply)
    except Exception:  # uncaught, it would restart the daemon
        log.exception("a control request failed")


def _get_socket_address(state_directory: Path) -> str:
    return "\0voxlatch-" + hashlib.sha256(os.path.realpath(bytes(state_directory))).hexdigest()[:32]


def _get_peer_uid(connection: socket.socket) -> int:
    _, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return int(uid)
