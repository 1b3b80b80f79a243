"""The first tables. Released migrations never change."""

import secrets

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Integer, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    serial = BigInteger().with_variant(Integer, "sqlite")
    site = op.create_table(
        "site",
        Column("id", Text, primary_key=True),
        Column("settings", JSON, nullable=False),
        Column("purged_before_ms", BigInteger),
    )
    op.bulk_insert(site, [{"id": secrets.token_hex(16), "settings": {}}])
    op.create_table(
        "events",
        Column("number", serial, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("id", "door", "event_type")),
        *(Column(name, BigInteger, nullable=False) for name in ("time_ms", "received_ms")),
        *(Column(name, Text) for name in ("epoch", "speaker", "person", "reason", "direction")),
        Column("seq", BigInteger),
        Column("clock_trusted", Boolean, nullable=False),
        Column("score", Double),
    )
    op.create_index("events_by_id", "events", ["id", "door"], unique=True)
    op.create_index("events_by_time", "events", ["time_ms"])
    op.create_index("events_by_person", "events", ["person", "time_ms"])
    op.create_index("events_by_type", "events", ["event_type", "number"])
    op.create_table("people", Column("person", Text, primary_key=True), Column("name", Text, nullable=False))
    op.create_table(
        "corrections",
        Column("number", serial, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("person", "action", "note")),
        *(Column(name, BigInteger, nullable=False) for name in ("time_ms", "made_ms")),
        Column("event_number", BigInteger),
        sqlite_autoincrement=True,
    )
    op.create_index("corrections_by_person", "corrections", ["person", "time_ms"])
    op.create_index("corrections_by_event", "corrections", ["event_number"], unique=True)
    op.create_table(
        "doors",
        Column("door", Text, primary_key=True),
        *(Column(name, Text) for name in ("epoch", "direction", "health")),
        Column("online", Boolean),
        Column("heard_ms", BigInteger),
    )
    op.create_table(
        "journals",
        *(Column(name, Text, primary_key=True) for name in ("door", "epoch")),
        *(Column(name, BigInteger, nullable=False) for name in ("first_seq", "last_seq")),
        Column("received", JSON, nullable=False),
        Column("has_gaps", Boolean, nullable=False),
    )
    op.create_table(
        "erased", Column("digest", Text, primary_key=True), Column("until_ms", BigInteger, nullable=False)
    )
