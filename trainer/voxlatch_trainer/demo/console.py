"""The console of `voxlatch demo --page`. It reaches the demo's doors as local processes, without SSH."""

import time
import webbrowser
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.settings import BrokerSettings
from voxlatch_trainer.admin.doors import KnownDoor, add_doors
from voxlatch_trainer.admin.remote import RemoteDoor
from voxlatch_trainer.console.server import RunningConsole, start_console
from voxlatch_trainer.console.services import ConsoleOptions
from voxlatch_trainer.demo import services

VISIT_INTERVAL_S = 20
_HOST_PREFIX = "demo door "  # no SSH destination has a space


@dataclass(frozen=True)
class _LocalDoor(RemoteDoor):
    def build_command(self, arguments: list[str]) -> list[str]:
        return services.build_command("voxlatch", *arguments)


@contextmanager
def run_console(roster_directory: Path, database: Path, broker_url: str) -> Iterator[RunningConsole]:
    options = ConsoleOptions(
        roster_directory,
        str(database),
        BrokerSettings(broker_url, protocol="3.1.1"),
        "127.0.0.1:0",
        replace_remote=lambda remote: (
            _LocalDoor(remote.host, remote.config) if remote.host.startswith(_HOST_PREFIX) else remote
        ),
    )
    with start_console(options) as console:
        yield console


def keep_doors_live(
    console: RunningConsole,
    doors: Mapping[str, services.DemoProcess],
    visit: Samples,
    silence: Samples,
    print_line: Callable[[str], None],
) -> None:
    """Open the console, and feed `doors` in real time until interrupted. The first also gets `visit`."""
    roster_directory = console.services.options.roster_directory
    configs = {name: str(services.get_config_path(roster_directory.parent, name)) for name in doors}
    add_doors(roster_directory, {_HOST_PREFIX + name: KnownDoor(configs[name], name=name) for name in doors})
    print_line(
        f"\nA member speaks at the door {next(iter(doors))} every {VISIT_INTERVAL_S} s. Try blocking them."
        f"\nCreate an account at {console.setup_url} to see the console; press Ctrl-C to end."
    )
    webbrowser.open(str(console.setup_url))
    start_s, fed_s = time.monotonic(), dict.fromkeys(doors, 0.0)
    for second in count(1):
        time.sleep(max(start_s + second - time.monotonic(), 0))
        for index, (name, door) in enumerate(doors.items()):
            is_visited = index == 0 and second % VISIT_INTERVAL_S == 0
            if is_visited or fed_s[name] < second:  # a door's clock is the count of its samples
                door.feed_audio(samples := visit if is_visited else silence)
                fed_s[name] += len(samples) / RATE_HZ
