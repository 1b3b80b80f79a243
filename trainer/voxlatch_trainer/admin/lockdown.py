"""Starts and releases a lockdown, and collects each door's confirmation.

This module must not import NumPy, so that a lockdown starts without delay.
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

from voxlatch.errors import VoxlatchError
from voxlatch.paths import path_exists
from voxlatch.roster.door_report import DoorReport
from voxlatch.roster.lockdown import Lockdown
from voxlatch.roster.manifest import read_manifest
from voxlatch.roster.rules import ANY
from voxlatch_trainer.admin import doors
from voxlatch_trainer.admin.audit import record_action
from voxlatch_trainer.admin.remote import DoorOutcome, RemoteDoor, contact_doors


@dataclass(frozen=True)
class LockdownResult:
    host: str
    door_name: str | None
    report: DoorReport | None  # None if the door did not answer
    problem: str | None  # None if the door confirmed the change


def change_lockdown(
    roster_directory: Path,
    door_names: Sequence[str] = (),
    config: str | None = None,
    ssh_config: Path | None = None,
    *,
    release: bool = False,
    on_result: Callable[[LockdownResult], None] = lambda _: None,
) -> list[LockdownResult]:
    """Store a lockdown, or its `release`, for `door_names` or else all doors, and send it to them.

    `on_result` is called for each door as soon as it answers, since an unreachable one takes seconds to fail.
    """
    if not path_exists(roster_directory / doors.DOORS_FILE):  # known doors suffice, even in a damaged roster
        read_manifest(roster_directory)
    names = _resolve_door_names(roster_directory, door_names, config, ssh_config) or [ANY]
    lockdown = store_lockdown_change(roster_directory, names, release=release)
    known_doors = doors.read_doors(roster_directory)
    remotes = [
        remote
        for remote in doors.get_remotes(roster_directory, (), config, ssh_config)
        if ANY in names or (known_doors[remote.host].name or "").lower() in names
    ]
    if not remotes:
        action = "release" if release else "lockdown"
        raise VoxlatchError(f"the {action} is stored, but no door has it: {doors.NO_DOORS_MESSAGE}")

    results = []
    for remote, outcome in contact_doors(remotes, partial(send_lockdown, lockdown=lockdown, release=release)):
        results.append(_build_result(remote.host, known_doors[remote.host].name, outcome, release))
        on_result(results[-1])
    return results


def store_lockdown_change(roster_directory: Path, names: Sequence[str], *, release: bool) -> Lockdown:
    """Store a lockdown, or its `release`, for the doors `names` or `[ANY]`. Return the resulting state."""
    update = Lockdown.release if release else Lockdown.start
    lockdown = doors.update_lockdown(roster_directory, lambda current: reduce(update, names, current))
    scope = "every door" if ANY in names else ", ".join(names)
    record_action(roster_directory, f"{'released the' if release else 'started a'} lockdown of {scope}")
    return lockdown


def send_lockdown(remote: RemoteDoor, lockdown: Lockdown, *, release: bool = False) -> DoorReport:
    """Send the state `lockdown` to `remote`. `release` also ends a lockdown that an MQTT command started."""
    with tempfile.TemporaryFile() as file:
        file.write(lockdown.encode())
        file.seek(0)
        return remote.request_report("lockdown", *["--release"] * release, stdin=file)


def _build_result(host: str, door_name: str | None, outcome: DoorOutcome, release: bool) -> LockdownResult:
    if isinstance(outcome, VoxlatchError):
        return LockdownResult(host, door_name, None, str(outcome))
    if outcome.has_lock and outcome.locked_down == release:
        problem = f"another copy locked it down; run `voxlatch merge {host}`, and repeat this"
        return LockdownResult(host, door_name, outcome, problem)
    return LockdownResult(host, door_name, outcome, None)


def _resolve_door_names(
    roster_directory: Path, requested: Sequence[str], config: str | None, ssh_config: Path | None
) -> list[str]:
    """Return the door name for each of `requested`, which is a door's name or host."""

    def read_aliases() -> dict[str, str]:
        names = {
            host: door.name.lower() for host, door in doors.read_doors(roster_directory).items() if door.name
        }
        return {host.lower(): name for host, name in names.items()} | {name: name for name in names.values()}

    # Release 0.2.0 and `merge` store a door without its name.
    unnamed_hosts = [host for host, door in doors.read_doors(roster_directory).items() if not door.name]
    if unnamed_hosts and any(name.lower() not in read_aliases() for name in requested):
        doors.request_reports(
            roster_directory, doors.get_remotes(roster_directory, unnamed_hosts, config, ssh_config)
        )
    aliases = read_aliases()
    if unknown_names := [name for name in requested if name.lower() not in aliases]:
        raise VoxlatchError(
            f"nothing is changed, since no door has reported the name {unknown_names[0]!r}; "
            f"give one of [{', '.join(sorted(set(aliases.values())))}], or omit --door for all"
        )
    return [aliases[name.lower()] for name in requested]
