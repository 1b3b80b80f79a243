"""Reading an attendance database through the commands of `voxlatch-attendance`, in process."""

import csv

from typer.testing import CliRunner

from voxlatch_attendance.cli import app


def invoke_attendance(database, *arguments):
    """Run the command `arguments` on the file `database`, and return its standard output."""
    result = CliRunner().invoke(app, [*arguments, "--db", str(database)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout_bytes.decode("utf-8-sig")


def export_columns(database, columns, *options):
    """Return the rows of `export` with `options`, as tuples of the space-separated `columns`."""
    rows = csv.DictReader(invoke_attendance(database, "export", *options).splitlines())
    return [tuple(row[column] for column in columns.split()) for row in rows]
