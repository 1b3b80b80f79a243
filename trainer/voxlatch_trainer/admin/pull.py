"""Pulls the changes and the known doors of another copy of the roster, from a directory or a door."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from voxlatch.paths import path_exists
from voxlatch.roster.diff import describe_changes
from voxlatch.roster.snapshot import RosterSnapshot
from voxlatch_trainer.admin import doors
from voxlatch_trainer.admin.commit import has_manifest
from voxlatch_trainer.admin.merge import Side, merge_directory
from voxlatch_trainer.admin.push import fetch_roster


@dataclass(frozen=True)
class PullResult:
    is_clone: bool  # there was no roster to merge into
    changes: list[str]
    warnings: list[str]


def pull_roster(
    roster_directory: Path,
    source: str,
    keep: Side | None = None,
    config: str | None = None,
    ssh_config: Path | None = None,
) -> PullResult:
    """Merge `source`, which is a directory or a door's SSH destination. `keep` resolves conflicts."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        if path_exists(Path(source)) or ("/" in source and not source.startswith("ssh://")):
            source_directory = Path(source)
            # An SSH configuration can run programs, so that of another copy is not imported.
            new_doors = {
                host: doors.KnownDoor(door.config, name=door.name)
                for host, door in doors.read_doors(source_directory).items()
            }
        else:
            source_directory = Path(temporary_directory, source.replace("/", "_"))
            (remote,) = doors.get_remotes(roster_directory, [source], config, ssh_config)
            fetch_roster(remote, source_directory)
            new_doors = {source: doors.describe_remote(remote)}
        previous = RosterSnapshot.read(roster_directory) if has_manifest(roster_directory) else None
        warnings = merge_directory(source_directory, roster_directory, keep)
    if new_doors:
        doors.add_doors(roster_directory, new_doors)
    changes = describe_changes(previous, RosterSnapshot.read(roster_directory))
    return PullResult(previous is None, changes, warnings)
