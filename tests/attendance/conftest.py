"""Databases, a broker and the in-process command, for the attendance tests."""

import shutil

import pytest
from flask import Flask
from flask.templating import Environment
from jinja2 import FileSystemBytecodeCache
from sqlalchemy import delete, insert, select

from tests.harnesses.broker import Mosquitto
from tests.harnesses.postgres import Postgres
from voxlatch_attendance import cli
from voxlatch_attendance.store import schema
from voxlatch_attendance.store.database import Database, update_site
from voxlatch_attendance.store.retention import set_retention_clock
from voxlatch_attendance.timekeeping.site import get_now_ms


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def migrated_postgres(postgres):
    """A PostgreSQL database that the tests share, and its initial `site` row."""
    url = postgres.create_database()
    with Database(url) as database, database.connect() as connection:
        return url, connection.execute(select(schema.site)).one()._asdict()


@pytest.fixture
def sqlite_location(build_once, tmp_path):
    """A copy of a migrated SQLite file, because the migrations take longer than most tests."""

    def migrate_database(directory):
        with Database(str(directory / "attendance.db"), create=True):
            pass

    return shutil.copy(build_once("attendance-database", migrate_database) / "attendance.db", tmp_path)


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request):
    """The file or URL of a migrated database without records, for each backend."""
    if request.param == "sqlite":
        return request.getfixturevalue("sqlite_location")
    import psycopg

    url, site_row = request.getfixturevalue("migrated_postgres")
    with psycopg.connect(url) as connection:
        connection.execute("UPDATE alembic_version SET version_num = %s", [schema.REVISION])
        connection.execute("SELECT setval(oid, 1, false) FROM pg_class WHERE relkind = 'S'")
    with Database(url) as database, database.begin_transaction() as connection:
        for table in schema.metadata.sorted_tables:
            connection.execute(delete(table))
        connection.execute(insert(schema.site).values(site_row))
    return url


@pytest.fixture(params=["sqlite", "postgresql"])
def empty_location(request, tmp_path):
    """The file or URL of a database without tables, for each backend."""
    if request.param == "sqlite":
        return str(tmp_path / "empty.db")
    return request.getfixturevalue("postgres").reset_database()


def open_utc_database(location):
    with Database(location) as database:
        with database.begin_transaction() as connection:
            update_site(connection, time_zone="UTC")
            set_retention_clock(connection, get_now_ms())  # as in a database that was just created
        yield database


@pytest.fixture
def database(location):
    """An open database in UTC, for each backend."""
    yield from open_utc_database(location)


@pytest.fixture
def sqlite(sqlite_location):
    yield from open_utc_database(sqlite_location)


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as mosquitto:
        yield mosquitto


@pytest.fixture
def run_command(monkeypatch, capsysbinary):
    """A function that runs `voxlatch-attendance` in-process, and returns its output or its error message."""

    def run_main(*arguments):
        monkeypatch.setattr("sys.argv", ["voxlatch-attendance", *map(str, arguments)])
        monkeypatch.setattr("sys.excepthook", None)  # Typer replaces it
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        return exit_info.value.code or capsysbinary.readouterr().out

    return run_main


@pytest.fixture
def cached_templates(build_once, monkeypatch):
    """Share the compiled templates between Flask applications, each of which would compile them all."""
    cache = FileSystemBytecodeCache(str(build_once("attendance-templates", lambda _directory: None)))

    class CachingEnvironment(Environment):
        def __init__(self, app, **options):
            super().__init__(app, bytecode_cache=cache, **options)

    monkeypatch.setattr(Flask, "jinja_environment", CachingEnvironment)
