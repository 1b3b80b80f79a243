import sqlite3
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command, config
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, create_engine, insert, select

from tests.attendance.harness import (
    export_days,
    make_event,
    parse_utc_ms,
    run_in_transaction,
    store_payloads,
)
from voxlatch.errors import VoxlatchError
from voxlatch_attendance.store import schema, summaries
from voxlatch_attendance.store.corrections import add_presence_event
from voxlatch_attendance.store.database import Database, read_site_id
from voxlatch_attendance.store.problems import read_open_problems
from voxlatch_attendance.timekeeping.site import get_now_ms

RELEASED_DATABASE = Path(__file__).parents[2] / "formats/attendance-1.db"
EXTRA_EVENTS = [
    ("front", "alarm", "forced", None, "in", "2026-12-20T03:00"),
    ("front", "granted", "voice", "synthetic awb", "in", "2026-12-21T08:00"),
    ("yard", "granted", "voice", "synthetic kal", "out", "2026-12-22T17:00"),
]


def test_the_migrations_build_the_tables_that_the_code_expects(database):
    with database.connect() as connection:
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == schema.REVISION
        assert compare_metadata(context, schema.metadata) == []


def test_a_release_0_1_database_migrates_without_loss(empty_location):
    released_engine = create_engine(f"sqlite:///file:{RELEASED_DATABASE}?immutable=1&uri=true")
    target_engine = create_engine(
        empty_location.replace("postgresql:", "postgresql+psycopg:")
        if "://" in empty_location
        else f"sqlite:///{empty_location}"
    )
    tables = MetaData()
    tables.reflect(released_engine, only=lambda name, _: name != "alembic_version")

    def read_tables(connection):
        return {
            name: connection.execute(select(table).order_by(*table.primary_key)).all()
            for name, table in tables.tables.items()
        }

    with released_engine.connect() as source, target_engine.begin() as connection:
        alembic_config = config.Config(attributes={"connection": connection})
        alembic_config.set_main_option("script_location", "voxlatch_attendance.store:migrations")
        command.upgrade(alembic_config, "0001")
        connection.execute(tables.tables["site"].delete())
        for name, rows in read_tables(source).items():
            for row in rows:
                unnumbered = {key: value for key, value in row._asdict().items() if key != "number"}
                connection.execute(insert(tables.tables[name]).values(unnumbered))
        # Release 0.1.0 stored these but did not report them: an alarm, and an exit at a retired door.
        for door, kind, reason, person, direction, time_text in EXTRA_EVENTS:
            times = dict.fromkeys(("time_ms", "received_ms"), parse_utc_ms(time_text))
            fields = {
                "door": door,
                "event_type": kind,
                "reason": reason,
                "person": person,
                "direction": direction,
            }
            row = {"id": time_text, "clock_trusted": True} | times | fields
            connection.execute(insert(tables.tables["events"]).values(row))
        expected = read_tables(connection)
    for engine in (released_engine, target_engine):
        engine.dispose()
    with Database(empty_location) as database:
        assert run_in_transaction(database, read_tables) == expected
        assert [
            (problem.door, problem.kind, problem.since_ms)
            for problem in run_in_transaction(database, read_open_problems)
        ] == [("front", "forced", parse_utc_ms("2026-12-20T03:00"))]
        assert export_days(database)[:3] == [
            ("Synthetic awb", "12-21", None, "no out"),
            ("Synthetic kal", "12-22", None, "no in"),
            ("Synthetic slt", "12-30", 8.5, "corrected"),
        ]
        assert store_payloads(database, make_event(resembles="Ada")) == 1


def test_concurrent_connections_migrate_a_new_database_once(empty_location):
    def open_database(_index):
        barrier.wait()
        with Database(empty_location, create=True) as database:
            return run_in_transaction(database, read_site_id)

    barrier = threading.Barrier(3)
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(open_database, range(3)))) == 1


def test_opening_a_new_sqlite_file_waits_for_another_writer(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db", check_same_thread=False)) as lock_holder:
        lock_holder.execute("BEGIN IMMEDIATE")
        release_timer = threading.Timer(0.3, lock_holder.rollback)
        release_timer.start()
        with Database(str(tmp_path / "a.db")) as database:
            assert store_payloads(database, make_event()) == 1
        release_timer.join()


def test_a_newer_schema_revision_is_rejected(location, database):
    with database.begin_transaction() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(VoxlatchError, match=r"'9999'.*upgrade voxlatch"):
        Database(location)


def test_a_postgresql_database_without_unicode_is_rejected(postgres):
    with pytest.raises(VoxlatchError, match="LATIN1"):
        Database(postgres.create_database("--encoding=LATIN1", "--template=template0"))


def test_a_foreign_database_is_rejected_and_unmodified(tmp_path):
    path = tmp_path / "journal.db"
    with closing(sqlite3.connect(path)) as other:
        other.execute("CREATE TABLE events (body)")
    before = path.read_bytes()
    with pytest.raises(VoxlatchError, match="another program"):
        Database(str(path), create=True)
    assert path.read_bytes() == before


def test_the_files_are_private_and_contain_no_erased_name(tmp_path, request, run_command):
    sqlite = Database(str(tmp_path / "attendance.db"), create=True)
    request.addfinalizer(sqlite.__exit__)
    store_payloads(sqlite, *(make_event(speaker=name) for name in ["Erasmus", "Bo"] * 500))
    store_payloads(sqlite, make_event(speaker=None, event_type="denied", resembles="Erasmus"))
    run_in_transaction(
        sqlite, add_presence_event, "Bo", "out", "2026-03-02 16:00", "with Erasmus", get_now_ms()
    )
    summaries.refresh_summaries(sqlite, get_now_ms())

    def read_files():
        return b"".join(path.read_bytes() for path in tmp_path.iterdir()).lower()

    assert run_command("erase", "Erasmus", "--db", sqlite.name, "--yes").startswith(b"Events erased: 500.")
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}
    assert b"bo" in read_files()
    assert b"erasmus" not in read_files()
