"""Readiness and watchdog notifications to systemd (sd_notify)."""

import contextlib
import os
import socket


def notify_systemd(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with (
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket,
            contextlib.suppress(BlockingIOError),
        ):
            notify_socket.sendto(
                state.encode(), socket.MSG_DONTWAIT, address.replace("@", "\0", address[0] == "@")
            )
