"""Polling for a condition in another process, instead of sleeping for a fixed time."""

import socket
import time


def wait_until(condition, description="the condition", timeout_s=30):
    """Return the first true value of `condition()`, or fail after `timeout_s`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s for {description}"
        time.sleep(0.02)
    return value


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
