"""Reads a staff list from CSV, as people and spreadsheets save it. An ambiguous value is an error."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from itertools import islice

from voxlatch.errors import VoxlatchError
from voxlatch.roster.dates import parse_date_or_datetime
from voxlatch.roster.names import get_name_key, normalize_name

COLUMNS = ("name", "group", "valid_from", "valid_until", "card")
MAX_ROWS = 10_000
MAX_BYTES = 2_000_000
_MAX_TITLE_ROWS = 20
_MAX_REPORTED_ERRORS = 20
_MAX_QUOTED_LENGTH = 60

_SPREADSHEET_TEXT = re.compile(r"""'(.*)|="(.*)\"""")  # the two ways to keep a cell as text
_SPREADSHEET_NUMBER = re.compile(r"\d+([.,]\d+)?E[+-]\d+|\d+[.,]\d+(E\d+)?", re.IGNORECASE)
_CARD_NUMBER = re.compile(r"[0-9A-F]+([ :-][0-9A-F]+)*", re.IGNORECASE)
_YEAR_FIRST_DATE = re.compile(r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?P<time>[ T].+)?")
_DOTTED_DATE = re.compile(r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})(?P<time> .+)?")


class StaffListError(VoxlatchError):
    """The list has invalid rows. `row_errors` describes the first few, and nothing is imported."""

    def __init__(self, errors_by_row: dict[int, str]) -> None:
        self.row_errors = [f"row {number}: {errors_by_row[number]}" for number in sorted(errors_by_row)]
        self.row_errors = self.row_errors[:_MAX_REPORTED_ERRORS]
        count = len(errors_by_row)
        self.summary = (
            f"nothing is imported, since {count:,} {'row has' if count == 1 else 'rows have'} an error"
        )
        super().__init__("\n  ".join([f"{self.summary}:", *self.row_errors]))


@dataclass(frozen=True)
class StaffRow:
    """One person of the list. An empty cell is "" or None."""

    number: int = field(compare=False)  # as a spreadsheet shows it
    name: str
    group: str
    valid_from: date | None
    valid_until: date | None
    card: str = field(repr=False)


def parse_staff_list(content: bytes) -> list[StaffRow]:
    """Return the people in the CSV file `content`, or raise with the rows that are invalid."""
    columns, numbered_rows = _split_table(_decode_text(content))
    rows_by_key: dict[str, StaffRow] = {}
    errors: dict[int, str] = {}
    for number, cells in numbered_rows:
        try:
            row = _parse_row(number, columns, cells)
            if (first := rows_by_key.setdefault(get_name_key(row.name), row)) != row:
                raise VoxlatchError(f"{row.name} is also in row {first.number}; keep one, or rename one")
        except VoxlatchError as error:
            errors[number] = str(error)
    if errors:
        raise StaffListError(errors)
    return list(rows_by_key.values())


def _decode_text(content: bytes) -> str:
    if len(content) > MAX_BYTES:
        raise VoxlatchError(f"a staff list has at most {MAX_BYTES:,} bytes and {MAX_ROWS:,} rows")
    is_utf_16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if is_utf_16 else "utf-8-sig")
    except UnicodeError:  # a guessed encoding could misspell a leaver's name, and so add them again
        raise VoxlatchError(
            'the file is not UTF-8 text; in the spreadsheet, save it as "CSV UTF-8"'
        ) from None


def _split_table(text: str) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """Return the column names, and the rows below them that are not empty, each with its number."""
    for delimiter in ",;\t":
        rows = _iterate_rows(text, delimiter)
        try:
            header = next((cells for _, cells in islice(rows, _MAX_TITLE_ROWS) if _is_header(cells)), None)
        except VoxlatchError:  # quotes may be misplaced only for this delimiter
            continue
        if header:
            break
    else:
        raise VoxlatchError(f"the file has no header row with a column called name; use {', '.join(COLUMNS)}")
    columns = list(map(_normalize_column, header))
    for title, column in zip(header, columns, strict=True):
        # An ignored column such as "expires" would give permanent access.
        if column and column not in COLUMNS:
            raise VoxlatchError(
                f"the column {title[:_MAX_QUOTED_LENGTH]!r} is unknown; "
                f"delete it, or rename it to one of {', '.join(COLUMNS)}"
            )
        if column and columns.count(column) > 1:
            raise VoxlatchError(f"the column {column} occurs twice; keep one")
    body = list(islice((row for row in rows if any(row[1]) and row[1] != header), MAX_ROWS + 1))
    if len(body) > MAX_ROWS:
        raise VoxlatchError(f"the file has more than {MAX_ROWS:,} rows, which is the limit")
    return columns, body


def _iterate_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        for number, cells in enumerate(reader, 1):
            yield number, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise VoxlatchError(f"line {reader.line_num} is not valid CSV ({error}); check its quotes") from None


def _is_header(cells: list[str]) -> bool:
    return "name" in map(_normalize_column, cells)


def _normalize_column(title: str) -> str:
    return re.sub(r"[\s-]+", "_", get_name_key(title))


def _parse_row(number: int, columns: list[str], cells: list[str]) -> StaffRow:
    if any(cell for index, cell in enumerate(cells) if index >= len(columns) or not columns[index]):
        raise VoxlatchError("a cell has no column name above it; put quotes around text that has a comma")
    values = dict.fromkeys(COLUMNS, "") | dict(zip(columns, cells, strict=False))
    if not values["name"]:
        raise VoxlatchError("the name is empty")
    if not any(map(str.isalnum, values["name"])):
        raise VoxlatchError(f"the name {values['name']!r} has no letter or digit; correct or delete the row")
    return StaffRow(
        number,
        normalize_name(values["name"]),
        values["group"],
        _parse_date("valid_from", values["valid_from"]),
        _parse_date("valid_until", values["valid_until"]),
        _parse_card(values["card"]),
    )


def _parse_date(column: str, text: str) -> date | None:
    if not text:
        return None
    if match := _YEAR_FIRST_DATE.fullmatch(text) or _DOTTED_DATE.fullmatch(text):
        # Spreadsheets write a whole day with the time 00:00:00.
        time_text = "" if (match["time"] or "")[1:] in ("", "00:00:00") else match["time"]
        try:
            return parse_date_or_datetime(
                f"{match['year']}-{match['month']:0>2}-{match['day']:0>2}{time_text}"
            )
        except VoxlatchError:
            pass
    raise VoxlatchError(
        f"{column} is {text[:_MAX_QUOTED_LENGTH]!r}; "
        "write the year first, like 2030-12-31 or 2030-12-31 18:00"
    )


def _parse_card(text: str) -> str:
    if match := _SPREADSHEET_TEXT.fullmatch(text):
        text = match[1] or match[2] or ""
    if _SPREADSHEET_NUMBER.fullmatch(text):
        raise VoxlatchError(
            f"a spreadsheet has turned the card into the number {text[:_MAX_QUOTED_LENGTH]}; "
            "format the column as text, and enter the card again"
        )
    if text and not _CARD_NUMBER.fullmatch(text):
        raise VoxlatchError("a card's number has only 0-9 and A-F; leave the cell empty if there is no card")
    return text
