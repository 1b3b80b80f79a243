"""What the `voxlatch-attendance` commands changed, for the console's audit log. No entry names a person."""

from typing import Any

from sqlalchemy import Connection, insert, select

from voxlatch_attendance.actor import get_command_actor
from voxlatch_attendance.store.schema import audit
from voxlatch_attendance.timekeeping.site import get_now_ms


def record_command(connection: Connection, action: str) -> None:
    connection.execute(insert(audit).values(time_ms=get_now_ms(), actor=get_command_actor(), action=action))


def read_commands(connection: Connection, limit: int) -> list[Any]:
    """Return the latest `limit` rows, newest first."""
    return list(connection.execute(select(audit).order_by(audit.c.number.desc()).limit(limit)))
