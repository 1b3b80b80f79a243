"""Pushing a roster to a door in process, without SSH."""

from voxlatch.daemon.roster_transfer import receive_roster
from voxlatch_trainer.admin.push import pack_roster


def deliver_roster(source, settings, *, replace=False):
    """Send the `RosterHarness` `source` to the door with `settings`, and return the fields of its report."""
    pack_roster(source.directory, archive_path := source.directory.with_suffix(".tar"))
    with archive_path.open("rb") as stream:
        return receive_roster(settings, stream, replace=replace)
