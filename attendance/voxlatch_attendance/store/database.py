"""Opening, upgrading and locking the database. All that differs between SQLite and PostgreSQL is here."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from sqlalchemy import URL, Connection, create_engine, event, inspect, make_url, select, text, update
from sqlalchemy.exc import ArgumentError, DBAPIError

from voxlatch.errors import VoxlatchError
from voxlatch.paths import is_file, path_exists
from voxlatch_attendance.store import schema
from voxlatch_attendance.timekeeping.site import Site

_BUSY_TIMEOUT_S = 30
_BUSY_RETRY_S = 0.05


class _Backend(NamedTuple):
    driver: str
    connect_args: dict[str, Any]
    on_connect: tuple[str, ...]
    before_upgrade: tuple[str, ...]  # ends by taking a lock
    vacuum: tuple[str, ...]


_SQLITE = _Backend(
    driver="sqlite",
    connect_args={"timeout": _BUSY_TIMEOUT_S},
    on_connect=("PRAGMA synchronous = FULL", "PRAGMA secure_delete = ON"),
    before_upgrade=("PRAGMA journal_mode = WAL", "BEGIN IMMEDIATE"),
    vacuum=("VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"),
)
_POSTGRESQL = _Backend(
    driver="postgresql+psycopg",
    # A prepared statement keeps one plan for an hour's events and a year's alike.
    connect_args={"connect_timeout": 10, "client_encoding": "utf8", "prepare_threshold": None},
    on_connect=("SET jit = off",),
    before_upgrade=(
        "SELECT '門 é я'",  # fails unless the database can hold names in any script
        "SELECT pg_advisory_xact_lock(hashtext('voxlatch'))",
    ),
    vacuum=("VACUUM (FULL, ANALYZE) events, people, corrections, summaries",),
)
_BACKENDS = {"sqlite": _SQLITE, "postgresql": _POSTGRESQL, "postgres": _POSTGRESQL}


class DatabaseError(VoxlatchError):
    """The database is unreachable, full, locked or corrupt."""


class Database:
    def __init__(self, location: str, *, create: bool = False) -> None:
        """Open the file or URL `location`, and migrate its tables to this release's schema."""
        url, self._backend = _parse_location(location)
        self.name = str(url.database if self._backend is _SQLITE else url.set(query={}))  # hides a password
        if self._backend is _SQLITE:
            _ensure_file(Path(self.name), create)
        try:
            self._engine = create_engine(
                url.set(drivername=self._backend.driver),
                connect_args=self._backend.connect_args,
                hide_parameters=True,
                pool_pre_ping=True,
            )
        except ImportError:
            raise VoxlatchError("PostgreSQL needs its driver: pip install 'voxlatch[postgres]'") from None
        event.listen(self._engine, "connect", self._configure_connection)
        self._upgrade_schema()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]
            raise DatabaseError(f"cannot use the database {self.name}: {cause}") from None

    @contextmanager
    def begin_transaction(self) -> Iterator[Connection]:
        """Yield a write transaction that commits when the block ends. Write transactions are serialized."""
        with self.connect() as connection:
            connection.execute(update(schema.site).values(id=schema.site.c.id))
            yield connection
            connection.commit()

    def vacuum(self) -> None:
        """Rewrite the database files, so that they no longer contain deleted rows."""
        with self.connect() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            for statement in self._backend.vacuum:
                result = connection.exec_driver_sql(statement)
                # A checkpoint returns 1 if a reader blocked it.
                if result.returns_rows and result.scalar():
                    raise DatabaseError(
                        f"the rows are deleted, but a reader keeps them in the files of {self.name}; "
                        "close it and repeat the command"
                    )

    def _configure_connection(self, driver_connection: Any, _: object) -> None:
        for statement in self._backend.on_connect:
            driver_connection.execute(statement)
        driver_connection.commit()

    def _upgrade_schema(self) -> None:
        with self.connect() as connection:
            if self._read_revision(connection) == schema.REVISION:
                return
            from alembic import command, config, util  # slow to import, and seldom needed

            for statement in self._backend.before_upgrade:
                _execute_with_retry(connection, statement)
            alembic_config = config.Config(attributes={"connection": connection})
            alembic_config.set_main_option("script_location", "voxlatch_attendance.store:migrations")
            try:
                command.upgrade(alembic_config, "head")
            except util.CommandError:
                raise VoxlatchError(
                    f"the database {self.name} has the format {self._read_revision(connection)!r}, "
                    "which this release does not know; upgrade voxlatch"
                ) from None
            connection.commit()

    def _read_revision(self, connection: Connection) -> str | None:
        tables = inspect(connection).get_table_names()
        if "alembic_version" in tables:
            return str(connection.scalar(text("SELECT version_num FROM alembic_version")))
        if tables:
            raise VoxlatchError(
                f"{self.name} holds another program's tables; give attendance its own database"
            )
        return None


def _execute_with_retry(connection: Connection, statement: str) -> None:
    """Execute `statement`, retrying while SQLite is busy: enabling WAL mode ignores the busy timeout."""
    deadline_s = time.monotonic() + _BUSY_TIMEOUT_S
    while True:
        try:
            connection.exec_driver_sql(statement)
            return
        except DBAPIError as error:
            if (
                getattr(error.orig, "sqlite_errorname", None) != "SQLITE_BUSY"
                or time.monotonic() > deadline_s
            ):
                raise
        time.sleep(_BUSY_RETRY_S)


def _parse_location(location: str) -> tuple[URL, _Backend]:
    try:
        url = make_url(location) if "://" in location else URL.create("sqlite", database=location)
        backend = _BACKENDS[url.get_backend_name()]
    except (ArgumentError, KeyError, ValueError):
        raise VoxlatchError("--db takes a file, or a URL like postgresql://USER@HOST/DATABASE") from None
    if backend is _SQLITE:  # an absolute path, so that no name means a database in memory
        url = url.set(database=str(Path(url.database or "").absolute()))
    return url, backend


def _ensure_file(path: Path, create: bool) -> None:
    try:
        if create and not path_exists(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)
        if not is_file(path):
            raise VoxlatchError(f"there is no database file at {path}; give --db the one that `serve` uses")
    except OSError as error:
        raise VoxlatchError(f"cannot open the database {path}: {error.strerror}") from None


def read_site_id(connection: Connection) -> str:
    return str(connection.scalar(select(schema.site.c.id)))


def read_form_key(connection: Connection) -> str:
    return str(connection.scalar(select(schema.site.c.form_key)))


def read_site(connection: Connection) -> Site:
    return Site(**connection.execute(select(schema.site.c.settings)).scalar_one())


def update_site(connection: Connection, **changes: Any) -> Site:
    site = replace(read_site(connection), **changes)
    _ = site.zone  # raises for an unknown time zone
    connection.execute(update(schema.site).values(settings=asdict(site)))
    return site
