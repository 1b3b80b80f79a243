"""Visitors' events, which count toward no hours. Released migrations never change."""

from alembic import op
from sqlalchemy import Boolean, Column

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("events", Column("visitor", Boolean))
