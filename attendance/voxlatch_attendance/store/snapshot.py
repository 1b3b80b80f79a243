"""Consistent copies of the database, or of one person's part of it, while `serve` keeps writing."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, Table, delete, exists, func, insert, select

from voxlatch.errors import VoxlatchError
from voxlatch.roster.names import get_name_key
from voxlatch_attendance.store import csv_export, schema
from voxlatch_attendance.store.database import Database
from voxlatch_attendance.store.reports import Reports
from voxlatch_attendance.timekeeping.site import Period, get_now_ms

_BATCH_ROW_COUNT = 2000


def copy_database(source_location: str, target_location: str) -> None:
    """Copy every table in one transaction. A location is a file or a URL. The target must be empty."""
    with (
        _read_snapshot(source_location) as source,
        Database(target_location, create=True) as target_database,
        target_database.begin_transaction() as target,
    ):
        if any(
            target.scalar(select(exists().select_from(table))) for table in (schema.events, schema.people)
        ):
            raise VoxlatchError(f"{target_database.name} already has records; give --db a new database")
        for table in schema.metadata.sorted_tables:
            target.execute(delete(table))
            rows = source.execute(select(table).execution_options(yield_per=_BATCH_ROW_COUNT))
            for batch in rows.mappings().partitions():
                target.execute(insert(table), [dict(row) for row in batch])
            _advance_sequence(target, table)


def export_sheets(location: str, name: str) -> dict[str, bytes]:
    """Return each kind of CSV export for the person `name`, or nothing if the database does not know them."""
    with _read_snapshot(location) as connection:
        reports, person = Reports(connection, get_now_ms()), get_name_key(name)
        if person not in reports.names:
            return {}
        return {
            kind: b"".join(csv_export.encode_csv(sheet(reports, Period(), person)))
            for kind, sheet in csv_export.SHEETS.items()
        }


@contextmanager
def _read_snapshot(location: str) -> Iterator[Connection]:
    with Database(location) as database, database.connect() as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN")  # the driver begins a transaction only before a write
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        yield connection


def _advance_sequence(connection: Connection, table: Table) -> None:
    """PostgreSQL does not advance a serial column's sequence past values that were inserted explicitly."""
    if connection.dialect.name == "postgresql" and (column := table.autoincrement_column) is not None:
        connection.execute(
            select(func.setval(func.pg_get_serial_sequence(table.name, column.name), func.max(column)))
        )
