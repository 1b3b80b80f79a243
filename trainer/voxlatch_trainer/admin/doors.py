"""The roster's record of its doors: how to reach each one, what it last confirmed, and the lockdown state."""

from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec
from filelock import FileLock
from msgspec.structs import replace

from voxlatch.errors import VoxlatchError
from voxlatch.paths import path_exists
from voxlatch.roster import toml_file
from voxlatch.roster.atomic import write_atomically
from voxlatch.roster.door_report import DoorReport
from voxlatch.roster.lockdown import Lockdown, read_lockdown_or_empty, write_lockdown
from voxlatch.roster.manifest import read_manifest
from voxlatch_trainer.admin.audit import record_action
from voxlatch_trainer.admin.remote import DoorOutcome, RemoteDoor, contact_doors

DOORS_FILE = "doors.json"
NO_DOORS_MESSAGE = "this roster knows no doors yet; name them, like `voxlatch push pi@front.local`"
_LOCK_FILE = ".doors.lock"  # not the roster's lock, which an enrollment holds for minutes


class KnownDoor(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    config: str | None = None
    ssh_config: str | None = None
    name: str | None = None  # this and the next two are from the door's last report
    revision: int | None = None
    reported_at: datetime | None = None


class _DoorsFile(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal[2]  # format 1 was `doors` alone, without the fields of a report
    doors: dict[str, KnownDoor]


def read_doors(roster_directory: Path) -> dict[str, KnownDoor]:
    """Return the doors by host."""
    path = roster_directory / DOORS_FILE
    try:
        content = msgspec.json.decode(toml_file.read_text(path), type=dict) if path_exists(path) else {}
        is_format_1 = not isinstance(content.get("format"), int)
        return msgspec.convert({"format": 2, "doors": content} if is_format_1 else content, _DoorsFile).doors
    except (msgspec.MsgspecError, RecursionError) as error:
        raise VoxlatchError(
            f"{path} is damaged ({error}); delete it, and push to every door by name"
        ) from None


def read_door_names(roster_directory: Path) -> set[str]:
    """Return the names that doors have reported, in lower case."""
    return {door.name.lower() for door in read_doors(roster_directory).values() if door.name}


def get_remotes(
    roster_directory: Path,
    hosts: Iterable[str] = (),
    config: str | None = None,
    ssh_config: Path | None = None,
) -> list[RemoteDoor]:
    """Return `hosts`, or else all known doors, each with its stored options unless those are given."""
    doors = read_doors(roster_directory)
    remotes = []
    for host in dict.fromkeys(hosts) or doors:
        door = doors.get(host, KnownDoor())
        # The roster may have been copied from another workstation.
        stored_path = (
            Path(door.ssh_config) if door.ssh_config and path_exists(Path(door.ssh_config)) else None
        )
        remotes.append(RemoteDoor(host, config or door.config, ssh_config or stored_path))
    return remotes


def record_reports(
    roster_directory: Path, outcomes: Mapping[RemoteDoor, DoorOutcome], *, known_only: bool = False
) -> None:
    """Store each door that answered, with its options and its revision.

    With `known_only`, a door that was retired during the request is not added again.
    """
    now = datetime.now(UTC).replace(microsecond=0)
    reported = {
        remote.host: replace(
            describe_remote(remote), name=report.door, revision=report.revision, reported_at=now
        )
        for remote, report in outcomes.items()
        if isinstance(report, DoorReport)
    }
    _update_doors(
        roster_directory,
        lambda doors: doors | {host: reported[host] for host in reported if host in doors or not known_only},
    )


def request_reports(roster_directory: Path, remotes: Iterable[RemoteDoor]) -> dict[RemoteDoor, DoorOutcome]:
    """Ask each of `remotes` for its report, and store and return the outcomes."""
    outcomes = dict(contact_doors(remotes, lambda remote: remote.request_report("report")))
    record_reports(roster_directory, outcomes)
    return outcomes


def add_doors(roster_directory: Path, new_doors: Mapping[str, KnownDoor]) -> None:
    """Add those of `new_doors` whose host is not known yet."""
    _update_doors(roster_directory, lambda doors: {**doors, **new_doors, **doors})


def retire_doors(roster_directory: Path, hosts: list[str]) -> None:
    """Remove `hosts` from the known doors, so that no push goes to them."""
    read_manifest(roster_directory)  # names a missing roster as such
    known_hosts = read_doors(roster_directory)
    if unknown_hosts := [host for host in hosts if host not in known_hosts]:
        raise VoxlatchError(
            f"{unknown_hosts[0]} is none of this roster's doors: {', '.join(known_hosts) or 'it has none'}"
        )
    _update_doors(roster_directory, lambda doors: {host: doors[host] for host in doors if host not in hosts})


def describe_remote(remote: RemoteDoor) -> KnownDoor:
    return KnownDoor(remote.config, str(remote.ssh_config.absolute()) if remote.ssh_config else None)


def update_lockdown(roster_directory: Path, update: Callable[[Lockdown], Lockdown]) -> Lockdown:
    """Store and return the result of `update` on the roster's lockdown state."""
    with FileLock(roster_directory / _LOCK_FILE):
        lockdown = update(read_lockdown_or_empty(roster_directory))
        write_lockdown(roster_directory, lockdown)
    return lockdown


def _update_doors(
    roster_directory: Path, update: Callable[[dict[str, KnownDoor]], dict[str, KnownDoor]]
) -> None:
    with FileLock(roster_directory / _LOCK_FILE):
        doors = read_doors(roster_directory)
        if (updated := update(doors)) != doors:
            content = msgspec.json.format(msgspec.json.encode(_DoorsFile(2, updated)))
            write_atomically(roster_directory / DOORS_FILE, content + b"\n")
    for host in sorted(doors.keys() ^ updated.keys()):
        record_action(roster_directory, f"{'retired' if host in doors else 'added'} the door at {host}")
