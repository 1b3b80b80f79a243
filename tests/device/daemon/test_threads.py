"""An exception in any thread of the daemon is handled or ends the process."""

import errno
import socket

import pytest

from tests.harnesses.daemon import MOCK_PINS_ENV
from voxlatch.daemon import control

INJECT_FAILURE = """
from voxlatch.audio import file_input
from voxlatch.daemon import control

def fail(*_):
    raise RuntimeError("injected")

{target} = fail
"""


@pytest.mark.parametrize(
    ("thread_name", "target"),
    [("control", "control.socket.socket.accept"), ("input", "file_input.decode_pcm")],
)
def test_a_failed_thread_ends_the_daemon_for_a_restart(make_door, thread_name, target):
    door = make_door()
    door.patch_program(INJECT_FAILURE.format(target=target))
    result = door.run_command("run", "--input", "-", env=MOCK_PINS_ENV, input="00" * 960_000, timeout=30)
    assert result.returncode == 1
    assert f"the {thread_name} thread has failed" in result.stderr


def test_the_control_socket_answers_after_an_error_in_accept(tmp_path, monkeypatch):
    errors, accept = [OSError(errno.EMFILE, "Too many open files")], socket.socket.accept

    def accept_after_errors(server):
        if errors:
            raise errors.pop()
        return accept(server)

    def answer_request(request):
        yield control.encode_reply({"action": request.action})

    monkeypatch.setattr(socket.socket, "accept", accept_after_errors)
    monkeypatch.setattr(control, "_ACCEPT_RETRY_S", 0)
    with control.open_control_socket(tmp_path) as server, control.serve_requests(server, answer_request):
        assert control.send_request(tmp_path, "status") == {"action": "status"}
    assert not errors
