"""Names that look the same become one person. Released migrations never change."""

from alembic import op
from sqlalchemy import text

from voxlatch.roster.names import get_display_name, get_name_key

revision = "0003"
down_revision = "0002"

_KEYS = (("events", "person"), ("events", "guess"), ("corrections", "person"))


def upgrade() -> None:
    run = op.get_bind().execute
    for old, name in run(text("SELECT person, name FROM people ORDER BY person")).all():
        row = {"old": old, "new": get_name_key(name), "name": get_display_name(name)}
        if (row["new"], row["name"]) == (old, name):
            continue
        for table, column in _KEYS:
            run(text(f"UPDATE {table} SET {column} = :new WHERE {column} = :old"), row)
        run(text("DELETE FROM summaries WHERE person IN (:old, :new)"), row)
        run(text("DELETE FROM people WHERE person = :old"), row)
        run(text("INSERT INTO people (person, name) VALUES (:new, :name) ON CONFLICT DO NOTHING"), row)
