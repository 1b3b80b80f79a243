"""The `voxlatchd` command line.

Each command imports only what it runs, to keep the daemon's memory low and `relock` fast.
"""

import argparse
import contextlib
import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from voxlatch import __version__
from voxlatch.errors import VoxlatchError

log = logging.getLogger(__name__)

DEFAULT_CONFIG = Path("/etc/voxlatch/door.toml")


def run_door(options: argparse.Namespace) -> int:
    """Run the daemon, and print each event as a line of JSON."""
    from voxlatch.daemon.main import run_daemon
    from voxlatch.settings import read_settings

    run_daemon(read_settings(options.config), options.input)
    return 0


def check_door(options: argparse.Namespace) -> int:
    """Test the settings, roster, microphone, pins, keypad and broker, and time a decision."""
    from voxlatch.daemon.self_test import run_self_test
    from voxlatch.settings import read_settings

    return 0 if run_self_test(read_settings(options.config)) else 1


def print_status(options: argparse.Namespace) -> int:
    """Show the door's health, frequent retries and the last denials. Exits 3 if the daemon is stopped."""
    from voxlatch.daemon.control import encode_reply
    from voxlatch.daemon.status import collect_status, format_status
    from voxlatch.settings import read_settings

    settings = read_settings(options.config)
    status = collect_status(settings)
    print(encode_reply(status).decode().strip() if options.json else format_status(status, settings))
    return 0 if status["running"] else 3


def relock_door(options: argparse.Namespace) -> int:
    """Switch the relay off, whether or not the daemon runs."""
    from voxlatch.daemon import control
    from voxlatch.hardware import gpio
    from voxlatch.settings import read_relock_settings

    state_directory, wiring = read_relock_settings(options.config)
    reply = None
    with contextlib.suppress(VoxlatchError):  # if the daemon fails, drive the pin directly
        reply = state_directory and control.send_request(state_directory, "relock")
    if wiring and not reply:
        gpio.Relay(wiring).close()
    log.info("locked" if wiring else "this door has no lock")
    return 0


def receive_from_stdin(options: argparse.Namespace) -> int:
    """Read a roster from standard input. `voxlatch push` runs this over SSH."""
    from voxlatch.daemon.control import encode_reply
    from voxlatch.daemon.roster_transfer import receive_roster
    from voxlatch.settings import read_settings

    _reject_terminal(sys.stdin.isatty(), "push")
    settings = read_settings(options.config)
    report = receive_roster(settings, sys.stdin.buffer, replace=options.replace, dry_run=options.dry_run)
    sys.stdout.buffer.write(encode_reply(report))
    return 0


def send_to_stdout(options: argparse.Namespace) -> int:
    """Write the roster to standard output. `voxlatch merge` runs this over SSH."""
    from voxlatch.daemon.roster_transfer import send_roster
    from voxlatch.settings import read_settings

    _reject_terminal(sys.stdout.isatty(), "merge")
    send_roster(read_settings(options.config), sys.stdout.buffer)
    return 0


def print_report(options: argparse.Namespace) -> int:
    """Print the roster's revision and any damage as JSON. `voxlatch doors` runs this over SSH."""
    import msgspec

    from voxlatch.daemon.report import inspect_door
    from voxlatch.settings import read_settings

    print(msgspec.json.encode(inspect_door(read_settings(options.config))).decode())
    return 0


def receive_lockdown(options: argparse.Namespace) -> int:
    """Read a lockdown state from standard input. `voxlatch lockdown` runs this over SSH."""
    import msgspec

    from voxlatch.daemon.report import apply_lockdown
    from voxlatch.roster.lockdown import decode_lockdown
    from voxlatch.roster.toml_file import MAX_BYTES
    from voxlatch.settings import read_settings

    _reject_terminal(sys.stdin.isatty(), "lockdown")
    lockdown = decode_lockdown(sys.stdin.buffer.read(MAX_BYTES), "the lockdown state on standard input")
    report = apply_lockdown(read_settings(options.config), lockdown, release=options.release)
    print(msgspec.json.encode(report).decode())
    return 0


def record_audio(options: argparse.Namespace) -> int:
    """Write the microphone's audio to standard output. `voxlatch record` runs this over SSH."""
    import getpass

    from voxlatch.daemon.control import MAX_RECORDING_S, ControlRequest, open_request
    from voxlatch.settings import read_settings

    _reject_terminal(sys.stdout.isatty(), "record")
    if not 0 < options.seconds <= MAX_RECORDING_S:
        raise VoxlatchError(
            f"--seconds is {options.seconds:g}; a recording may last up to {MAX_RECORDING_S} s"
        )
    request = ControlRequest("record", options.seconds, os.environ.get("SUDO_USER") or getpass.getuser())
    with open_request(read_settings(options.config).state, request) as (reply, audio_stream):
        if reply is None:
            raise VoxlatchError("the daemon is not running; start it with `sudo systemctl start voxlatchd`")
        with contextlib.suppress(OSError):  # either end may close the connection
            while chunk := audio_stream.read(3200):
                os.write(sys.stdout.fileno(), chunk)
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    options = _build_parser().parse_args(arguments)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # more threads would only busy-wait and take memory
    # Log to a duplicate of standard error, because descriptor 2 is silenced while PortAudio initializes.
    logging.basicConfig(stream=os.fdopen(os.dup(2), "w"), level=logging.INFO, format="voxlatchd: %(message)s")
    try:
        return int(options.command(options))
    except (VoxlatchError, OSError) as error:
        log.error("%s", error)
        return 1
    except KeyboardInterrupt:
        return 130


def _reject_terminal(is_terminal: bool, command: str) -> None:
    """Raise if `is_terminal`, since the stream is meant for the workstation's `command` over SSH."""
    if is_terminal:
        raise VoxlatchError(f"this is the door's end of `voxlatch {command}`; run that on the workstation")


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="voxlatchd", description="The daemon at a voxlatch door.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, handler: Callable[[argparse.Namespace], int]) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=handler.__doc__, description=handler.__doc__)
        subparser.add_argument(
            "--config", type=Path, default=DEFAULT_CONFIG, metavar="FILE", help="default: %(default)s"
        )
        subparser.set_defaults(command=handler)
        return subparser

    add_command("run", run_door).add_argument(
        "--input",
        type=Path,
        metavar="AUDIO",
        help="a recording instead of the microphone, on mock pins; - reads raw 16-bit mono audio at 16 kHz",
    )
    add_command("check", check_door)
    add_command("status", print_status).add_argument("--json", action="store_true")
    add_command("relock", relock_door)
    receive_parser = add_command("receive", receive_from_stdin)
    receive_parser.add_argument("--replace", action="store_true", help="discard a different roster")
    receive_parser.add_argument("--dry-run", action="store_true", help="only report what would change")
    add_command("send", send_to_stdout)
    add_command("report", print_report)
    add_command("lockdown", receive_lockdown).add_argument(
        "--release", action="store_true", help="also end an MQTT lockdown"
    )
    add_command("record", record_audio).add_argument(
        "--seconds", type=float, default=300, help="the time limit; default: %(default)s"
    )
    return parser
