"""CSV exports that Excel opens directly, with text escaped against formula injection."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, islice
from operator import itemgetter

from voxlatch_attendance.store import event_queries
from voxlatch_attendance.store.reports import Reports
from voxlatch_attendance.timekeeping.site import Period, ms_to_datetime
from voxlatch_attendance.timekeeping.timesheet import ABSENCES

Rows = Iterator[tuple[object, ...]]
Sheet = Callable[[Reports, Period, str | None], Rows]

# Excel splits lines at the separator of its own locale, so a cell may also begin after one of those.
_FORMULA = re.compile(r'(^|[,;\t\r\n])(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])')


@lru_cache(maxsize=4096)
def escape_formula(cell: str | None) -> str:
    return _FORMULA.sub(r"\1'", cell or "")


def iterate_day_rows(reports: Reports, period: Period, person: str | None) -> Rows:
    format_timestamp = reports.site.format_timestamp
    yield "date", "person", "first_seen", "last_seen", "hours", "notes"
    for sheets in reports.iterate_monthly_timesheets(period, person):
        for work_date, timesheet in sorted(
            ((work_date, sheet) for sheet in sheets for work_date in sheet.dates), key=itemgetter(0)
        ):
            day = timesheet.days.get(work_date)
            presence = (
                (format_timestamp(day.first_ms), format_timestamp(day.last_ms), day.hours)
                if day
                else (None, None, None)
            )
            yield (
                work_date,
                escape_formula(timesheet.name),
                *presence,
                " / ".join(timesheet.get_notes(work_date)),
            )


def iterate_total_rows(reports: Reports, period: Period, person: str | None) -> Rows:
    yield "person", "days", "hours", *(f"{kind}_days" for kind in ABSENCES), "days_to_mend"
    monthly_counts = defaultdict(list)
    for sheet in chain.from_iterable(reports.iterate_monthly_timesheets(period, person)):
        counts = (
            len(sheet.days),
            sheet.hundredth_hours,
            *map(sheet.count_absences, ABSENCES),
            len(sheet.dates_with_anomalies),
        )
        monthly_counts[sheet.name].append(counts)
    for name in filter(monthly_counts.__contains__, reports.names.values()):
        days, hundredths, *other_counts = map(sum, zip(*monthly_counts[name], strict=True))
        yield escape_formula(name), days, hundredths / 100, *other_counts


def iterate_event_rows(reports: Reports, period: Period, person: str | None) -> Rows:
    text_columns = "id", "door", "event_type", "speaker", "reason", "direction", "epoch"
    yield (
        "local_time",
        *text_columns,
        "seq",
        "score",
        "time",
        "clock_trusted",
        "resembles",
        "rounds",
        "stamped",
        "noisy",
    )
    columns = (
        *text_columns,
        "seq",
        "score",
        "time_ms",
        "clock_trusted",
        "resembles",
        "rounds",
        "stamped_ms",
        "noisy",
    )
    for row in event_queries.stream_events(reports, columns, period, person):
        *cells, seq, score, time_ms, trusted, resembles, rounds, stamped_ms, noisy = row
        times = _format_utc(time_ms), str(trusted).lower()
        details = escape_formula(resembles), rounds, None if stamped_ms is None else _format_utc(stamped_ms)
        yield (
            reports.site.format_timestamp(time_ms),
            *map(escape_formula, cells),
            seq,
            score,
            *times,
            *details,
            str(bool(noisy)).lower(),
        )


def iterate_correction_rows(reports: Reports, period: Period, person: str | None) -> Rows:
    format_timestamp = reports.site.format_timestamp
    absence_columns = "last_day", "weekdays_only", "first_day"
    yield "local_time", "number", "person", "action", "event_id", "note", "made", *absence_columns
    for row in reports.iterate_corrections(period, person):
        texts = map(escape_formula, (row.name, row.action, row.event_id, row.note))
        # An absence keeps its dates when the time zone or the start of the day changes.
        time_ms = reports.site.get_day_start_ms(row.first_day) if row.first_day else row.time_ms
        absence = row.last_day, row.last_day and str(row.weekdays_only).lower(), row.first_day
        yield format_timestamp(time_ms), row.number, *texts, format_timestamp(row.made_ms), *absence


def _format_utc(time_ms: int) -> str:
    return ms_to_datetime(time_ms).isoformat(timespec="milliseconds")


SHEETS: dict[str, Sheet] = {
    "totals": iterate_total_rows,
    "days": iterate_day_rows,
    "corrections": iterate_correction_rows,
    "events": iterate_event_rows,
}


def encode_csv(rows: Rows, *, semicolons: bool = False) -> Iterator[bytes]:
    """Yield `rows` as UTF-8 chunks. `semicolons` selects the format for locales with a decimal comma."""
    if semicolons:
        rows = (
            tuple(str(cell).replace(".", ",") if isinstance(cell, float) else cell for cell in row)
            for row in rows
        )
    encoding = "utf-8-sig"  # without the byte order mark, Excel misreads non-ASCII names
    while chunk := list(islice(rows, 1000)):
        text = io.StringIO()
        csv.writer(text, delimiter=";" if semicolons else ",").writerows(chunk)
        yield text.getvalue().encode(encoding)
        encoding = "utf-8"
