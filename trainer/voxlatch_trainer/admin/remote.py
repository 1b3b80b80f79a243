"""Runs commands on a door over SSH, with the operator's own keys and SSH settings."""

import shlex
import subprocess
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING

import msgspec

from voxlatch.errors import VoxlatchError
from voxlatch.roster.door_report import DoorReport

if TYPE_CHECKING:
    from voxlatch.audio.samples import Samples

_SSH_OPTIONS = ("ConnectTimeout=10", "ServerAliveInterval=10", "ServerAliveCountMax=3", "LogLevel=ERROR")
_SSH_FAILED, _NOT_FOUND, _USAGE_ERROR = 255, 127, 2
_MAX_CONNECTIONS = 64

DoorOutcome = DoorReport | VoxlatchError


@dataclass(frozen=True)
class RemoteDoor:
    host: str  # an SSH destination: user@name, an alias, or ssh://user@name:port
    config: str | None = None  # the path of door.toml on the door, if not the default
    ssh_config: Path | None = None
    batch_mode: bool = False  # fail instead of asking for a password or about an unknown host key

    def build_command(self, arguments: list[str]) -> list[str]:
        """Return the local command line that runs `voxlatchd` with `arguments` on the door."""
        options = [f"-o{option}" for option in (*_SSH_OPTIONS, *["BatchMode=yes"] * self.batch_mode)]
        options += [f"-F{self.ssh_config}"] if self.ssh_config else []
        return ["ssh", "-T", *options, "--", self.host, shlex.join(["voxlatchd", *arguments])]

    def start_command(self, *arguments: str, stdin: IO[bytes] | None = None) -> "subprocess.Popen[bytes]":
        """Start `voxlatchd` with `arguments` on the door."""
        try:
            return subprocess.Popen(
                self.build_command([*arguments, *([f"--config={self.config}"] if self.config else [])]),
                stdin=stdin or subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except FileNotFoundError:
            raise VoxlatchError("the program ssh is missing; install OpenSSH's client") from None

    def request_report(
        self, *arguments: str, stdin: IO[bytes] | None = None, timeout_s: float = 60
    ) -> DoorReport:
        """Run `voxlatchd` with `arguments` on the door, and return the report that it prints."""
        with self.start_command(*arguments, stdin=stdin) as ssh:
            try:
                stdout, stderr = ssh.communicate(timeout=timeout_s)
            except subprocess.TimeoutExpired:
                ssh.kill()
                raise VoxlatchError(f"it did not answer within {timeout_s:.0f} s") from None
        if ssh.returncode:
            raise VoxlatchError(describe_ssh_failure(ssh.returncode, stderr))
        try:  # the last line, since a login script may print before it
            return msgspec.json.decode(stdout.strip().rpartition(b"\n")[2], type=DoorReport)
        except msgspec.MsgspecError:
            raise VoxlatchError("it sent no report; see that `ssh HOST voxlatchd status` works") from None


def contact_doors(
    remotes: Iterable[RemoteDoor], request: Callable[[RemoteDoor], DoorReport]
) -> Iterator[tuple[RemoteDoor, DoorOutcome]]:
    """Run `request` for all `remotes` concurrently, and yield each outcome as soon as it is known."""
    with ThreadPoolExecutor(_MAX_CONNECTIONS) as pool:
        futures = {pool.submit(request, remote): remote for remote in remotes}
        for future in as_completed(futures):
            error = future.exception()
            yield futures[future], error if isinstance(error, VoxlatchError) else future.result()


def describe_ssh_failure(status: int, stderr: bytes) -> str:
    """Return one line that explains the exit `status` of a remote command."""
    lines = stderr.decode(errors="replace").strip().splitlines() or [f"it exited with status {status}"]
    hints = {
        _SSH_FAILED: "; see that plain `ssh` reaches it",
        _NOT_FOUND: "; run deploy/install.sh there",
        _USAGE_ERROR: "; upgrade voxlatch there",
    }
    return lines[-1].removeprefix("voxlatchd: ").rstrip(".") + hints.get(status, "")


@contextmanager
def open_door_microphone(remote: RemoteDoor, seconds: float = 600) -> Iterator[Iterator["Samples"]]:
    """Yield blocks of 128 ms from the door's microphone, from when the door has announced the recording.

    The door does not pause for a slow reader. The iterator raises when the door ends the recording, after at
    most `seconds`.
    """
    with remote.start_command("record", f"--seconds={seconds}") as ssh:
        try:
            yield _read_blocks(ssh, remote.host)
        finally:
            ssh.terminate()


def _read_blocks(ssh: "subprocess.Popen[bytes]", host: str) -> Iterator["Samples"]:
    from voxlatch.audio.pcm import BLOCK_SAMPLES, decode_pcm  # `lockdown` must not wait for NumPy

    assert ssh.stdout and ssh.stderr
    while data := ssh.stdout.read(2 * BLOCK_SAMPLES):
        yield decode_pcm(data)
    stderr = ssh.stderr.read()
    cause = (
        describe_ssh_failure(ssh.returncode, stderr)
        if ssh.wait()
        else "the door ended the recording; start again"
    )
    raise VoxlatchError(f"{host}: {cause}")
