"""A door's reply to the workstation's `push`, `lockdown` and `doors` commands."""

import msgspec

from voxlatch.roster.lockdown import Lockdown


class DoorReport(msgspec.Struct, frozen=True):
    """The roster fields describe the one in use, or the stored one if the daemon is not running."""

    door: str
    running: bool
    has_lock: bool
    roster_id: str | None
    revision: int
    head: str | None
    lockdown: Lockdown
    locked_down: bool  # by `lockdown`, or by an MQTT command
    damage: str | None = None
    changes: list[str] = []
    warnings: list[str] = []
