"""Compares what each door reports with the workstation's roster."""

from dataclasses import dataclass
from pathlib import Path

from voxlatch.errors import VoxlatchError
from voxlatch.roster.door_report import DoorReport
from voxlatch.roster.history import get_head
from voxlatch.roster.lockdown import Lockdown, read_lockdown
from voxlatch.roster.manifest import Manifest
from voxlatch.roster.snapshot import RosterSnapshot
from voxlatch_trainer.admin.doors import NO_DOORS_MESSAGE, KnownDoor, get_remotes, read_doors, request_reports


@dataclass(frozen=True)
class DoorStatus:
    host: str
    door: KnownDoor  # as of its last report
    report: DoorReport | None  # None if it did not answer
    problem: str | None  # None if it confirmed the current roster and lockdown state


def check_doors(
    roster_directory: Path, config: str | None = None, ssh_config: Path | None = None
) -> list[DoorStatus]:
    """Contact every known door, and return the status of each."""
    manifest, lockdown = RosterSnapshot.read(roster_directory).manifest, read_lockdown(roster_directory)
    if not (remotes := get_remotes(roster_directory, (), config, ssh_config)):
        raise VoxlatchError(NO_DOORS_MESSAGE)
    outcomes = request_reports(roster_directory, remotes)
    known_doors, statuses = read_doors(roster_directory), []
    for remote in remotes:
        outcome, door = outcomes[remote], known_doors[remote.host]
        if isinstance(outcome, VoxlatchError):
            statuses.append(DoorStatus(remote.host, door, None, describe_failure(outcome, door, manifest)))
        else:
            problem = find_roster_problem(outcome, manifest) or find_lockdown_problem(outcome, lockdown)
            statuses.append(DoorStatus(remote.host, door, outcome, problem))
    return statuses


def find_roster_problem(report: DoorReport, manifest: Manifest) -> str | None:
    """Return why the door is not confirmed at the revision of `manifest`, or None."""
    if report.roster_id not in (None, manifest.id):
        return "holds a different roster"
    if report.head and manifest.history and report.head not in manifest.history.changes:
        return f"has changes that this copy lacks, at revision {report.revision}; run `voxlatch merge`"
    if report.head != get_head(manifest):
        return f"behind, at revision {report.revision} of {manifest.revision}; run `voxlatch push`"
    return report.damage and f"damaged: {report.damage}; run `voxlatch push`"


def find_lockdown_problem(report: DoorReport, lockdown: Lockdown) -> str | None:
    """Return how the door's lockdown state differs from `lockdown`, or None."""
    expected_ids, active_ids = (state.get_active_ids(report.door) for state in (lockdown, report.lockdown))
    merged_ids = (lockdown | report.lockdown).get_active_ids(report.door)
    if not report.has_lock or expected_ids == active_ids:
        return None
    if merged_ids == expected_ids:
        return f"behind, lacks the {'lockdown' if expected_ids else 'release'}; run `voxlatch push`"
    action = "started" if merged_ids - expected_ids else "released"
    return f"another copy of the roster {action} a lockdown there; run `voxlatch merge` with this door"


def describe_failure(error: VoxlatchError, door: KnownDoor | None, manifest: Manifest) -> str:
    """Describe a door that sent no report, by what it confirmed last."""
    if not (door and door.reported_at and door.revision is not None):
        return f"{error}. It has not confirmed revision {manifest.revision}"
    state = (
        f"is behind revision {manifest.revision}" if door.revision < manifest.revision else "is unconfirmed"
    )
    return (
        f"{error}. It {state}: it reported revision {door.revision} on {door.reported_at.astimezone():%F %R}"
    )
