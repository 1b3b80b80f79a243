"""The exported CSV files, as LibreOffice Calc imports them with the options that the manual names."""

import subprocess
from xml.etree import ElementTree

import pytest

from tests.attendance.harness import make_presence_event, run_attendance, store_payloads
from tests.harnesses.prerequisites import require_program
from voxlatch_attendance.store.database import Database, update_site

pytestmark = pytest.mark.release

NAMES = ["Zoë O'Neil", 'Smith, "Jo"; Jr', "李雷", "June", "=1+1"]
OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def read_cells(row):
    """Yield (type, value) for each cell of an OpenDocument table row."""
    for cell in row.iter(f"{TABLE}table-cell"):
        assert cell.get(f"{TABLE}formula") is None
        value = (
            cell.get(f"{OFFICE}value") or cell.get(f"{OFFICE}date-value") or "".join(cell.itertext()).strip()
        )
        yield from [(cell.get(f"{OFFICE}value-type"), value)] * int(
            cell.get(f"{TABLE}number-columns-repeated", 1)
        )


def import_sheets(directory, separator, language, column_types=""):
    """Return the rows of each CSV file in `directory` by file stem, each row as {column: (type, value)}."""
    # The filter's tokens: separator, quote, UTF-8, first line, column types, language, quoted as text,
    # and "Detect special numbers".
    options = f"--infilter=CSV:{ord(separator)},34,76,1,{column_types},{language},false,true"
    profile = f"-env:UserInstallation={(directory / 'profile').as_uri()}"
    files = sorted(directory.glob("*.csv"))
    command = [require_program("soffice"), profile, "--headless", options, "--convert-to", "fods", *files]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    sheets = {}
    for path in files:
        rows = ElementTree.parse(path.with_suffix(".fods")).iter(f"{TABLE}table-row")
        header, *body = (list(read_cells(row)) for row in rows)
        sheets[path.stem] = [dict(zip((name for _, name in header), row, strict=True)) for row in body]
    return sheets


def export_sheets(directory, names, *options):
    db = "--db", directory / "attendance.db"
    with Database(str(db[1]), create=True) as database:
        with database.begin_transaction() as connection:
            update_site(connection, time_zone="UTC")
        for name in names:
            store_payloads(
                database,
                make_presence_event("03-02T08:00", "in", name),
                make_presence_event("03-02T16:15", "out", name),
            )
    assert run_attendance("absent", names[0], "leave", "2026-03-03", "2026-03-04", *db).returncode == 0
    for kind in ("days", "totals", "events", "corrections"):
        selection = [] if kind == "days" else [f"--{kind}"]
        (directory / f"{kind}.csv").write_bytes(run_attendance("export", *db, *selection, *options).stdout)


@pytest.mark.parametrize(
    ("options", "separator", "language"), [([], ",", 1033), (["--semicolons"], ";", 1031)], ids=["US", "DE"]
)
def test_names_dates_and_numbers_keep_their_types(tmp_path, options, separator, language):
    export_sheets(tmp_path, NAMES, *options)
    sheets = import_sheets(tmp_path, separator, language)
    expected_names = {("string", name.replace("=", "'=")) for name in NAMES}
    for kind, column in (("days", "person"), ("totals", "person"), ("events", "speaker")):
        assert {row[column] for row in sheets[kind]} == expected_names
    assert {row["hours"] for row in sheets["totals"]} == {("float", "8.25")}
    day, event, correction = (sheets[kind][0] for kind in ("days", "events", "corrections"))
    assert (day["date"], day["hours"]) == (("date", "2026-03-02"), ("float", "8.25"))
    assert day["first_seen"] == event["local_time"] == ("date", "2026-03-02T08:00:00")
    assert event["score"] == ("float", "6.2")
    assert (correction["person"], correction["first_day"]) == (("string", NAMES[0]), ("date", "2026-03-03"))


def test_a_name_like_a_number_survives_in_a_text_column(tmp_path):
    export_sheets(tmp_path, ["007"])
    (row,) = import_sheets(tmp_path, ",", 1033, column_types="1/2")["totals"]
    assert (row["person"], row["hours"]) == (("string", "007"), ("float", "8.25"))
