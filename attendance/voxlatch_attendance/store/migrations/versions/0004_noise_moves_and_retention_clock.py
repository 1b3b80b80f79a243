"""Noisy refusals, moved passages and the retention clock. Released migrations never change."""

import time

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("events", Column("noisy", Boolean))
    op.add_column("corrections", Column("move_number", BigInteger))
    op.add_column("site", Column("retention_clock_ms", BigInteger))
    now = text("UPDATE site SET retention_clock_ms = :now_ms")
    op.execute(now.bindparams(now_ms=time.time_ns() // 1_000_000))
