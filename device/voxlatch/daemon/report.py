"""`voxlatchd report` and `lockdown`. Neither imports NumPy or loads a model, so both start quickly."""

import fcntl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from voxlatch.daemon import control
from voxlatch.daemon.state import load_door_state
from voxlatch.errors import VoxlatchError
from voxlatch.roster.door_report import DoorReport
from voxlatch.roster.history import get_head
from voxlatch.roster.lockdown import Lockdown, read_lockdown, read_lockdown_or_empty, write_lockdown
from voxlatch.roster.manifest import read_manifest, verify_model_file
from voxlatch.roster.recovery import find_rule_damage
from voxlatch.settings import Settings

Status = dict[str, Any]

_DAEMON_TIMEOUT_S = 20
_POLL_INTERVAL_S = 0.05


def inspect_door(settings: Settings) -> DoorReport:
    """Return the door's state, including any damage to its stored roster."""
    status = control.send_request(settings.state, "status")
    damage = find_damage(settings.roster)
    if status and status["roster"] != "ok":
        damage = damage or "the daemon failed to load the stored roster"
    return replace(build_report(settings, status), damage=damage)


def apply_lockdown(settings: Settings, incoming: Lockdown, *, release: bool = False) -> DoorReport:
    """Add `incoming` to the door's state, and wait until the daemon enforces it.

    With `release`, also end a lockdown that an MQTT command started.
    """
    try:
        lockdown = store_lockdown(settings.roster.resolve(), incoming)
    except OSError as error:
        message = f"cannot write to {settings.roster}: {error.strerror}"
        if (
            incoming.get_active_ids(settings.name)
            and settings.lock
            and control.send_request(settings.state, "lockdown")
        ):
            wait_for_daemon(settings, lambda status: status["lockdown"], "lockdown")
            message = f"it is locked down only until its next restart; {message}"
        elif release:
            control.send_request(settings.state, "release")
        raise VoxlatchError(message) from None
    is_released = release and not lockdown.get_active_ids(settings.name)
    if is_released:
        control.send_request(settings.state, "release")
    status = wait_for_daemon(
        settings,
        lambda status: (
            status["lockdown_revision"] >= lockdown.revision and not (is_released and status["lockdown"])
        ),
        "lockdown state",
    )
    return build_report(settings, status)


def store_lockdown(roster_directory: Path, incoming: Lockdown) -> Lockdown:
    """Store and return the union of `incoming` and the state in `roster_directory`."""
    roster_directory.mkdir(mode=0o700, exist_ok=True)
    with lock_lockdown(roster_directory):
        lockdown = read_lockdown_or_empty(roster_directory) | incoming
        write_lockdown(roster_directory, lockdown)
    return lockdown


@contextmanager
def lock_lockdown(roster_directory: Path) -> Iterator[None]:
    """Exclude other writers of the lockdown state. It is held only briefly, and never during a transfer."""
    with roster_directory.with_name(f".{roster_directory.name}-lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def wait_for_daemon(settings: Settings, predicate: Callable[[Status], bool], subject: str) -> Status | None:
    """Return the first status that satisfies `predicate`, or None if the daemon is not running."""
    deadline_s = time.monotonic() + _DAEMON_TIMEOUT_S
    while (status := control.send_request(settings.state, "status")) and not predicate(status):
        if time.monotonic() > deadline_s:
            raise VoxlatchError(
                f"the {subject} is stored, but the daemon has not applied it within {_DAEMON_TIMEOUT_S} s; "
                "restart voxlatchd"
            )
        time.sleep(_POLL_INTERVAL_S)
    return status


def find_damage(roster_directory: Path) -> str | None:
    """Return how the door's stored roster is damaged, or None."""
    try:
        manifest = read_manifest(roster_directory)
        read_lockdown(roster_directory)
        for digest in manifest.models:
            verify_model_file(roster_directory, digest, "a model")
    except VoxlatchError as error:
        return str(error).partition(";")[0]  # the advice after it is for a workstation
    return find_rule_damage(roster_directory, manifest)


def build_report(settings: Settings, status: Status | None) -> DoorReport:
    """Return the report for the daemon's `status`, or from the stored files if `status` is None."""
    lockdown = read_lockdown_or_empty(settings.roster)
    roster_id, revision, head = None, 0, None
    if status:
        roster_id, revision, head = (status[f"roster_{key}"] for key in ("id", "revision", "head"))
        locked_down = status["lockdown"]
    else:
        with suppress(VoxlatchError):
            manifest = read_manifest(settings.roster)
            roster_id, revision, head = manifest.id, manifest.revision, get_head(manifest)
        remote_lockdown = settings.policy.remote_lockdown and load_door_state(settings.state).state.lockdown
        locked_down = bool(settings.lock and lockdown.get_active_ids(settings.name)) or remote_lockdown
    return DoorReport(
        door=settings.name,
        running=status is not None,
        has_lock=settings.lock is not None,
        roster_id=roster_id,
        revision=revision,
        head=head,
        lockdown=lockdown,
        locked_down=locked_down,
        warnings=[] if status else ["the daemon is not running"],
    )
