"""The tables as this release uses them. A change here needs a new file in migrations/versions."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    text,
)

REVISION = "0006"

metadata = MetaData()
Serial = BigInteger().with_variant(Integer, "sqlite")  # SQLite numbers rows only in a column of this type


def _build_partial_index_options(condition: str) -> dict[str, Any]:
    """Return the options that make an index partial on `condition`, in both databases."""
    return {"sqlite_where": text(condition), "postgresql_where": text(condition)}


site = Table(
    "site",
    metadata,
    Column("id", Text, primary_key=True),  # random: names the session at the broker and salts `erased`
    Column("settings", JSON, nullable=False),
    Column("purged_before_ms", BigInteger),
    Column("outs_until_ms", BigInteger),  # when a door last stopped recording exits
    Column("form_key", Text),  # random: the key of the forms' CSRF token
    # The current time for retention, which ignores clock jumps.
    Column("retention_clock_ms", BigInteger),
)

events = Table(
    "events",
    metadata,
    Column("number", Serial, primary_key=True),  # the order of arrival
    Column("id", Text, nullable=False),
    Column("door", Text, nullable=False),
    Column("epoch", Text),
    Column("seq", BigInteger),
    Column("time_ms", BigInteger, nullable=False),
    Column("received_ms", BigInteger, nullable=False),
    Column("clock_trusted", Boolean, nullable=False),
    Column("event_type", Text, nullable=False),
    Column("speaker", Text),
    Column("person", Text),  # the speaker's `get_name_key`
    Column("score", Double),
    Column("reason", Text),
    Column("direction", Text),
    Column("resembles", Text),  # the likeliest speaker of a denial
    Column("guess", Text),  # its `get_name_key`
    Column("rounds", BigInteger),
    Column("noisy", Boolean),
    Column("visitor", Boolean),
    Column("run", Text),  # with `monotonic_ms`, kept until the event's time is corrected
    Column("monotonic_ms", BigInteger),
    Column("stamped_ms", BigInteger),  # what the unset clock showed, once `time_ms` is the true time
    Index("events_by_id", "id", "door", unique=True),
    Index("events_by_time", "time_ms"),
    Index("events_by_person", "person", "time_ms"),
    Index("events_by_door", "door", "time_ms"),
    Index("events_by_kind", "event_type", "time_ms", "door"),
    Index("events_by_guess", "guess", "time_ms", **_build_partial_index_options("guess IS NOT NULL")),
    Index("events_by_run", "run", **_build_partial_index_options("run IS NOT NULL")),
)

people = Table(
    "people",
    metadata,
    Column("person", Text, primary_key=True),
    Column("name", Text, nullable=False),
)

corrections = Table(
    "corrections",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("person", Text, nullable=False),
    Column("time_ms", BigInteger, nullable=False),
    Column("action", Text, nullable=False),  # ignore, or one of PRESENCE_ACTIONS or ABSENCE_ACTIONS
    Column("event_number", BigInteger),  # the event that is ignored
    Column("note", Text, nullable=False),
    Column("made_ms", BigInteger, nullable=False),
    Column("first_day", Date),  # of an absence
    Column("last_day", Date),
    Column("weekdays_only", Boolean),
    # Shared by the corrections that move an event to another person.
    Column("move_number", BigInteger),
    Index("corrections_by_person", "person", "time_ms"),
    Index("corrections_by_event", "event_number", unique=True),
    sqlite_autoincrement=True,  # people undo a correction by its number, so none is used twice
)

audit = Table(
    "audit",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("time_ms", BigInteger, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
)

doors = Table(
    "doors",
    metadata,
    Column("door", Text, primary_key=True),
    Column("epoch", Text),
    Column("direction", Text),
    Column("online", Boolean),
    Column("health", Text),
    Column("heard_ms", BigInteger),
)

journals = Table(
    "journals",
    metadata,
    Column("door", Text, primary_key=True),
    Column("epoch", Text, primary_key=True),
    Column("first_seq", BigInteger, nullable=False),
    Column("last_seq", BigInteger, nullable=False),
    Column("received", JSON, nullable=False),
    Column("has_gaps", Boolean, nullable=False),
)

erased = Table(
    "erased",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("until_ms", BigInteger, nullable=False),
)

runs = Table(
    "runs",
    metadata,
    Column("door", Text, primary_key=True),
    Column("run", Text, primary_key=True),
    Column("origin_ms", BigInteger, nullable=False),  # the true time at which its monotonic clock read 0
)

problems = Table(
    "problems",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("door", Text, nullable=False),  # empty for the broker
    Column("kind", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Column("since_ms", BigInteger, nullable=False),
    Column("latest_ms", BigInteger, nullable=False),
    Column("times", BigInteger, nullable=False),
    Column("ended_ms", BigInteger),
    Column("acknowledged_ms", BigInteger),
    Column("settled", Boolean, nullable=False),  # it has ended, and needs no acknowledgment
    Index("problems_by_state", "settled", "since_ms"),
    sqlite_autoincrement=True,  # a page that is out of date must not acknowledge a newer one
)

summaries = Table(
    "summaries",
    metadata,
    Column("month", Date, primary_key=True),
    Column("person", Text, primary_key=True),
    Column("days", Text, nullable=False),
    Column("basis", Text, nullable=False),
    # With `to_ms`, the time range of the events that it depends on.
    Column("from_ms", BigInteger, nullable=False),
    Column("to_ms", BigInteger, nullable=False),
    Column("expires_ms", BigInteger, nullable=False),
    Index("summaries_by_person", "person", "to_ms", "from_ms"),
)
