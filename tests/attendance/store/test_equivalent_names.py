"""Names that look the same are one person, whichever release stored them."""

import hmac

from alembic import command, config
from sqlalchemy import insert, select

from tests.attendance.harness import (
    export_days,
    make_event,
    make_presence_event,
    parse_utc_ms,
    run_in_transaction,
    store_payloads,
)
from voxlatch_attendance.store import schema
from voxlatch_attendance.store.database import read_site_id

NAME_WITH_BIDI_MARK = "Samir\u200f"


def test_invisible_characters_are_ignored_in_display_and_erasure(database, location, run_command):
    events = (
        make_presence_event("03-02T08:00", "in", NAME_WITH_BIDI_MARK),
        make_presence_event("03-02T16:00", "out", "Samir"),
    )
    store_payloads(database, *reversed(events))
    assert export_days(database) == [("Samir", "03-02", 8)]
    assert run_command("erase", "Samir", "--db", location, "--yes").startswith(b"Events erased: 2.")
    assert (store_payloads(database, *events), export_days(database)) == (0, [])


def test_the_migration_merges_people_with_equivalent_names(database):
    store_payloads(
        database,
        make_presence_event("03-02T08:00", "in", "Other"),
        make_presence_event("03-02T16:00", "out", "Samir"),
    )
    with database.begin_transaction() as connection:
        legacy_key = {"person": NAME_WITH_BIDI_MARK.lower()}
        connection.execute(schema.events.update().filter_by(person="other").values(legacy_key))
        connection.execute(
            schema.people.update().filter_by(person="other").values(name=NAME_WITH_BIDI_MARK, **legacy_key)
        )
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '0002'")
        alembic_config = config.Config(attributes={"connection": connection})
        alembic_config.set_main_option("script_location", "voxlatch_attendance.store:migrations")
        command.upgrade(alembic_config, "0003")
    assert export_days(database) == [("Samir", "03-02", 8)]
    assert run_in_transaction(
        database, lambda connection: connection.execute(select(schema.people)).all()
    ) == [("samir", "Samir")]


def test_an_erasure_stored_by_release_0_1_still_applies(sqlite):
    digest = hmac.new(
        run_in_transaction(sqlite, read_site_id).encode(), NAME_WITH_BIDI_MARK.lower().encode(), "sha256"
    ).hexdigest()
    with sqlite.begin_transaction() as connection:
        connection.execute(
            insert(schema.erased).values(digest=digest, until_ms=parse_utc_ms("2026-04-01T00:00"))
        )
    assert store_payloads(sqlite, make_event("2026-03-02T08:00", NAME_WITH_BIDI_MARK)) == 0
    assert store_payloads(sqlite, make_event("2026-04-02T08:00", NAME_WITH_BIDI_MARK)) == 1
