"""Runs the demo's broker, attendance service and doors. All but the broker are the real commands."""

import asyncio
import json
import logging
import os
import queue
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from amqtt.broker import Broker

from voxlatch.audio.pcm import encode_pcm
from voxlatch.audio.samples import Samples
from voxlatch.errors import VoxlatchError

_TIMEOUT_S = 60
_DOOR_SETTINGS = """\
name = "{name}"
roster = "roster"
state = "state"

[lock]
pin = 17
active_high = true
unlock_on = "{unlock_on}"

[loudspeaker]
device = "none is opened with --input"

[mqtt]
url = "{url}"
protocol = "3.1.1"
"""


def build_command(package: str, *arguments: object) -> list[str]:
    return [sys.executable, "-m", package, *map(str, arguments)]


@contextmanager
def run_broker() -> Iterator[str]:
    """Run an MQTT broker on a free loopback port, and yield its URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = "{}:{}".format(*probe.getsockname())
    for logger_name in ("amqtt", "asyncio", "transitions"):
        logging.getLogger(logger_name).setLevel(logging.CRITICAL)
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    settings = {
        "listeners": {"default": {"type": "tcp", "bind": address}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }

    async def start_broker() -> Broker:
        server = Broker(settings)  # its constructor needs a running event loop
        await server.start()
        return server

    server = asyncio.run_coroutine_threadsafe(start_broker(), loop).result(_TIMEOUT_S)
    try:
        yield f"mqtt://{address}"
    finally:
        asyncio.run_coroutine_threadsafe(server.shutdown(), loop).result(_TIMEOUT_S)


class DemoProcess:
    """A running command whose output can be waited for."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        self._input, self._unmatched_lines = process.stdin, list[str]()
        self._line_queue: queue.SimpleQueue[str] = queue.SimpleQueue()
        threading.Thread(target=self._read_output, args=(process.stdout,), daemon=True).start()

    def wait_for_line(self, text: str) -> str:
        """Return the earliest line of output that contains `text` and has not been returned before."""
        while not (matches := [line for line in self._unmatched_lines if text in line]):
            try:
                self._unmatched_lines.append(self._line_queue.get(timeout=_TIMEOUT_S))
            except queue.Empty:
                self._unmatched_lines.append("")
            if not self._unmatched_lines[-1]:
                raise VoxlatchError(
                    f"a process of the demo did not print {text!r}; "
                    f"its last output was: {' '.join(self._unmatched_lines[-4:])}"
                )
        self._unmatched_lines.remove(matches[0])
        return matches[0]

    def wait_for_event(self, text: str = '"event_type"') -> dict[str, Any]:
        return dict(json.loads(self.wait_for_line(text)))

    def feed_audio(self, samples: Samples) -> None:
        self._input.write(encode_pcm(samples))
        self._input.flush()

    def _read_output(self, output: IO[bytes]) -> None:
        """Queue each line of `output`, and then an empty string to mark the end."""
        for line in output:
            self._line_queue.put(line.decode(errors="replace").strip() or " ")
        self._line_queue.put("")


@contextmanager
def _run_process(arguments: list[str], *, exits_at_eof: bool) -> Iterator[DemoProcess]:
    pipe, environment = subprocess.PIPE, os.environ | {"GPIOZERO_PIN_FACTORY": "mock"}
    with subprocess.Popen(
        arguments, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, env=environment
    ) as process:
        assert process.stdin
        try:
            yield DemoProcess(process)
            process.stdin.close()
            if exits_at_eof:
                process.wait(_TIMEOUT_S)
        finally:
            process.terminate()
            process.wait()


@contextmanager
def run_attendance(url: str, database: Path) -> Iterator[None]:
    """Run the attendance service against the broker at `url`."""
    command = build_command(
        "voxlatch_attendance", "serve", "--broker", url, "--db", database, "--protocol", "3.1.1"
    )
    with _run_process(command, exits_at_eof=False) as service:
        service.wait_for_line("listening for events")
        yield


def get_config_path(directory: Path, name: str) -> Path:
    return directory / name / "door.toml"


@contextmanager
def run_door(directory: Path, name: str, unlock_on: str, url: str) -> Iterator[DemoProcess]:
    """Run a daemon that reads audio from standard input and has a copy of the roster in `directory`."""
    config_path = get_config_path(directory, name)
    workstation_files = shutil.ignore_patterns("recordings", "console.db*", ".*")
    shutil.copytree(directory / "roster", config_path.with_name("roster"), ignore=workstation_files)
    config_path.write_text(_DOOR_SETTINGS.format(name=name, unlock_on=unlock_on, url=url))
    with _run_process(
        build_command("voxlatch", "run", "--config", config_path, "--input", "-"), exits_at_eof=True
    ) as daemon:
        yield daemon
