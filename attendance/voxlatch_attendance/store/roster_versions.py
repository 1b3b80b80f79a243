"""Finding the doors that lack the newest roster or lockdown state."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from voxlatch.mqtt.schema import HealthMessage
from voxlatch.roster.lockdown import read_lockdown
from voxlatch.roster.manifest import read_manifest


class RosterVersion(NamedTuple):
    """The fields are as in `HealthMessage`. A door of release 0.2.0 reports only `roster_revision`."""

    roster_id: str | None
    roster_revision: int | None
    lockdown_revision: int | None


def read_roster_version(roster_directory: Path) -> RosterVersion:
    manifest = read_manifest(roster_directory)
    return RosterVersion(manifest.id, manifest.revision, read_lockdown(roster_directory).revision)


def describe_lag(health: HealthMessage, versions: Iterable[HealthMessage | RosterVersion]) -> str | None:
    """Return what the door of `health` lacks of the other `versions` of its roster, or None."""
    if health.roster_revision is None:
        return None
    peers = [version for version in versions if health.roster_id in (None, version.roster_id)]
    newest_revision = max((version.roster_revision or 0 for version in peers), default=0)
    if health.roster_revision < newest_revision:
        return f"it has revision {health.roster_revision} of {newest_revision}"
    if any((health.lockdown_revision or 0) < (version.lockdown_revision or 0) for version in peers):
        return "it missed a lockdown or a release"
    return None
