"""The `voxlatch-attendance` command. Each command imports what it needs, so that `--help` is quick."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from voxlatch import __version__
from voxlatch.errors import VoxlatchError
from voxlatch_attendance.timekeeping.site import Period, get_now_ms

if TYPE_CHECKING:
    from sqlalchemy import Connection

app = typer.Typer(
    help="Store the doors' events, and report who was in.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


class Protocol(StrEnum):
    V5 = "5"
    V3_1_1 = "3.1.1"


def _build_env_option(name: str, metavar: str | None, help: str) -> Any:
    """Return the option `--name`, which the variable `VOXLATCH_NAME` can also set, as under systemd."""
    variable = f"VOXLATCH_{name.replace('-', '_').upper()}"
    return typer.Option(f"--{name}", metavar=metavar, help=help, envvar=variable)


def _build_date_option(name: str, help: str) -> Any:
    return typer.Option(f"--{name}", formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=help)


DatabaseOption = Annotated[
    str, _build_env_option("db", "FILE_OR_URL", "An SQLite file, or postgresql://USER@HOST/DATABASE.")
]
NameArgument = Annotated[str, typer.Argument(help="The person.")]
NoteOption = Annotated[str, typer.Option(metavar="TEXT", help="The reason for the correction.")]
NewPersonOption = Annotated[bool, typer.Option("--new-person", help="No door has seen them yet.")]
YesOption = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


@app.callback(invoke_without_command=True)
def _handle_global_options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if version:
        print(f"voxlatch-attendance {__version__}")
        raise typer.Exit


@app.command("serve")
def run_server(
    broker: Annotated[
        str, _build_env_option("broker", "URL", "mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS.")
    ],
    db: DatabaseOption,
    listen: Annotated[
        str | None,
        _build_env_option("listen", "HOST:PORT", "Default: 127.0.0.1:8470, or a free port if that is taken."),
    ] = None,
    protocol: Annotated[Protocol, _build_env_option("protocol", None, "The MQTT version.")] = Protocol.V5,
    username: Annotated[str | None, _build_env_option("username", "NAME", "The login at the broker.")] = None,
    password_file: Annotated[Path | None, _build_env_option("password-file", "FILE", "Its password.")] = None,
    ca_file: Annotated[
        Path | None, _build_env_option("ca-file", "FILE", "The broker's certificate authority.")
    ] = None,
    page_password_file: Annotated[
        Path | None,
        _build_env_option("page-password-file", "FILE", "The page's password; needed off loopback."),
    ] = None,
    host_name: Annotated[
        list[str] | None,
        _build_env_option("host-name", "NAME", "A further name by which browsers reach the page."),
    ] = None,
    roster: Annotated[
        Path | None,
        _build_env_option("roster", "DIR", "The workstation's roster, to show every door that lacks it."),
    ] = None,
) -> None:
    """Store events from the broker, and serve the page."""
    from voxlatch.mqtt.connection import BrokerSettings
    from voxlatch_attendance.ingest.subscriber import Subscriber
    from voxlatch_attendance.store import summaries
    from voxlatch_attendance.store.database import Database
    from voxlatch_attendance.store.roster_versions import read_roster_version
    from voxlatch_attendance.web.server import WebServer

    settings = BrokerSettings(broker, username, password_file, ca_file, protocol.value)
    web_server = WebServer(listen, page_password_file, host_name or ())
    received_signals: list[int] = []
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda received, _: received_signals.append(received))
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    logging.getLogger("alembic").setLevel(logging.WARNING)
    with Database(db, create=True) as database:
        summaries.refresh_summaries(database, get_now_ms())
        subscriber = Subscriber(database, settings, lambda: read_roster_version(roster) if roster else None)
        web_server.start(database, lambda: subscriber.error_message)
        print(f"The page is at {web_server.url}", flush=True)
        subscriber.run(should_stop=lambda: bool(received_signals))


@app.command("export")
def export_csv(
    db: DatabaseOption,
    totals: Annotated[bool, typer.Option("--totals", help="One row a person: days and hours.")] = False,
    events: Annotated[bool, typer.Option("--events", help="One row an event, with its id.")] = False,
    corrections: Annotated[bool, typer.Option("--corrections", help="One row a correction.")] = False,
    month: Annotated[str | None, typer.Option(metavar="YYYY-MM", help="Only this month.")] = None,
    first: Annotated[datetime | None, _build_date_option("from", "The first day.")] = None,
    last: Annotated[datetime | None, _build_date_option("to", "The last day.")] = None,
    person: Annotated[str | None, typer.Option(metavar="NAME", help="Only this person.")] = None,
    semicolons: Annotated[bool, typer.Option("--semicolons", help="For Excel with a decimal comma.")] = False,
) -> None:
    """Print CSV: one row for each person and day."""
    from voxlatch_attendance.store import csv_export
    from voxlatch_attendance.store.database import Database
    from voxlatch_attendance.store.reports import Reports

    options = {"totals": totals, "events": events, "corrections": corrections}
    kind, *other_kinds = [name for name, is_given in options.items() if is_given] or ["days"]
    if other_kinds:
        raise VoxlatchError(f"give --{kind} or --{other_kinds[0]}, not both")
    if month is not None and (first or last):
        raise VoxlatchError("give --month, or --from and --to, not both")
    period = Period(first.date() if first else Period.first, last.date() if last else Period.last)
    period = period if month is None else Period.parse_month(month)
    iterate_rows = csv_export.SHEETS[kind]
    with Database(db) as database, database.connect() as connection:
        reports = Reports(connection, get_now_ms())
        rows = iterate_rows(reports, period, None if person is None else reports.find_person(person))
        sys.stdout.buffer.writelines(csv_export.encode_csv(rows, semicolons=semicolons))
        sys.stdout.buffer.flush()


@app.command("settings")
def edit_settings(
    db: DatabaseOption,
    time_zone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Like Europe/Berlin, or local.")
    ] = None,
    day_starts: Annotated[
        int | None, typer.Option(min=0, max=23, metavar="HOUR", help="When a day begins.")
    ] = None,
    longest_stay: Annotated[
        int | None,
        typer.Option(min=1, max=72, metavar="HOURS", help="An in and an out further apart do not pair."),
    ] = None,
    keep_days: Annotated[
        int | None, typer.Option(min=0, max=36_500, metavar="DAYS", help="Erase older events; 0 keeps all.")
    ] = None,
    alternate: Annotated[
        list[str] | None,
        typer.Option(metavar="DOOR", help="Count that door's events alternately as in and out."),
    ] = None,
    no_alternate: Annotated[
        list[str] | None, typer.Option("--no-alternate", metavar="DOOR", help="Undo --alternate.")
    ] = None,
) -> None:
    """Show or change the site's settings."""
    from voxlatch_attendance.store.database import update_site
    from voxlatch_attendance.store.retention import set_retention_clock

    changes: dict[str, object] = {
        "time_zone": time_zone,
        "day_starts_h": day_starts,
        "longest_stay_h": longest_stay,
        "keep_days": keep_days,
    }
    changes = {key: value for key, value in changes.items() if value is not None}
    action = "changed the settings of attendance" if changes or alternate or no_alternate else None
    with _begin_transaction(db, action) as connection:
        if alternate or no_alternate:
            changes["alternating_doors"] = _edit_alternating_doors(
                connection, alternate or [], no_alternate or []
            )
        if keep_days is not None:  # giving --keep-days confirms the current date
            set_retention_clock(connection, get_now_ms())
        site = update_site(connection, **changes)
    print(f"time zone     {site.time_zone}")
    print(f"day starts    {site.day_starts_h:02}:00")
    print(f"longest stay  {site.longest_stay_h} hours")
    print(f"keep events   {f'{site.keep_days} days' if site.keep_days else 'forever'}")
    print(f"alternating   {', '.join(site.alternating_doors) or 'no door'}")


def _edit_alternating_doors(connection: "Connection", added: list[str], removed: list[str]) -> list[str]:
    from voxlatch_attendance.store.event_queries import read_door_names
    from voxlatch_attendance.store.reports import Reports

    reports = Reports(connection, get_now_ms())
    known_doors, current_doors = read_door_names(reports), reports.site.alternating_doors
    for door in (*added, *removed):
        if known_doors and door not in (*known_doors, *current_doors):
            raise VoxlatchError(f"no door {door!r} has reported; the doors are {', '.join(known_doors)}")
    return sorted({*current_doors, *added} - {*removed})


@app.command("correct")
def add_correction(
    name: NameArgument,
    action: Annotated[str, typer.Argument(help="in, out, seen, or either to infer in or out.")],
    when: Annotated[str, typer.Argument(help="Like '2027-03-01 17:30', on the site's clock.")],
    db: DatabaseOption,
    note: NoteOption = "",
    new_person: NewPersonOption = False,
) -> None:
    """Add an `in`, `out` or `seen` event that the doors missed."""
    from voxlatch_attendance.store.corrections import add_person, add_presence_event

    with _begin_transaction(db, "added a missed event to attendance") as connection:
        if new_person:
            add_person(connection, name)
        number = add_presence_event(connection, name, action, when, note, get_now_ms())
    print(f"Added correction {number}.")


@app.command("absent")
def record_absence(
    name: NameArgument,
    kind: Annotated[
        str, typer.Argument(help="illness or leave; none cancels one, and partial allows work too.")
    ],
    first: Annotated[str, typer.Argument(help="The first day, like 2027-03-01.")],
    db: DatabaseOption,
    last: Annotated[str, typer.Argument(help="The last day, if there are several.")] = "",
    weekdays: Annotated[bool, typer.Option("--weekdays", help="Only Monday to Friday count.")] = False,
    note: NoteOption = "",
    new_person: NewPersonOption = False,
) -> None:
    """Record illness or leave."""
    from voxlatch_attendance.store.corrections import add_absence, add_person

    period = Period.parse_dates(first, last)
    with _begin_transaction(db, "recorded an absence") as connection:
        if new_person:
            add_person(connection, name)
        number = add_absence(connection, name, kind, period, note, get_now_ms(), weekdays_only=weekdays)
    print(f"Added correction {number}.")


@app.command("ignore")
def ignore_presence_event(
    event_id: Annotated[str, typer.Argument(help="From `export --events`.")],
    db: DatabaseOption,
    note: NoteOption = "",
) -> None:
    """Exclude a door's event from attendance."""
    from voxlatch_attendance.store.corrections import ignore_event

    with _begin_transaction(db, "excluded an event from attendance") as connection:
        number = ignore_event(connection, event_id, note, get_now_ms())
    print(f"Added correction {number}.")


@app.command("move")
def move_presence_event(
    event_id: Annotated[str, typer.Argument(help="From `export --events`.")],
    name: Annotated[str, typer.Argument(help="The correct person.")],
    db: DatabaseOption,
    note: NoteOption = "",
) -> None:
    """Reassign a door's event to the correct person."""
    from voxlatch_attendance.store.corrections import move_event

    with _begin_transaction(db, "moved an event to another person") as connection:
        number = move_event(connection, event_id, name, note, get_now_ms())
    print(f"Added correction {number}.")


@app.command("undo")
def remove_correction(
    number: Annotated[int, typer.Argument(help="From `export --corrections`.")], db: DatabaseOption
) -> None:
    """Remove a correction."""
    from voxlatch_attendance.store import corrections

    with _begin_transaction(db, f"removed correction {number} from attendance") as connection:
        corrections.undo_correction(connection, number)
    print(f"Removed correction {number}.")


@app.command("erase")
def erase_person_records(name: NameArgument, db: DatabaseOption, yes: YesOption = False) -> None:
    """Erase one person's events, corrections and name permanently."""
    from voxlatch_attendance.store.erasure import erase_person

    _require_confirmation(f"Erase every record of {name!r}", yes)
    with _begin_transaction(db, "erased one person's attendance", vacuum=True) as connection:
        event_count = erase_person(connection, name, get_now_ms())
    print(f"Events erased: {event_count:,}. `voxlatch forget` and `voxlatch push` erase them from the doors.")


@app.command("purge")
def purge_old_records(
    before: Annotated[datetime, _build_date_option("before", "The first day to keep.")],
    db: DatabaseOption,
    yes: YesOption = False,
) -> None:
    """Erase everything before a day permanently."""
    from voxlatch_attendance.store import erasure

    _require_confirmation(f"Erase every record before {before.date()}", yes)
    with _begin_transaction(db, f"erased all attendance before {before.date()}", vacuum=True) as connection:
        event_count = erasure.purge_before(connection, before.date(), get_now_ms())
    print(f"Events erased: {event_count:,}.")


@contextmanager
def _begin_transaction(db: str, action: str | None, *, vacuum: bool = False) -> Iterator["Connection"]:
    """Yield a write transaction on `db`, which also adds any `action` to the audit log.

    With `vacuum`, then remove deleted rows from the files.
    """
    from voxlatch_attendance.store.audit import record_command
    from voxlatch_attendance.store.database import Database

    with Database(db) as database:
        with database.begin_transaction() as connection:
            yield connection
            if action:
                record_command(connection, action)
        if vacuum:
            database.vacuum()


def _require_confirmation(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise VoxlatchError("this cannot be undone; add --yes to confirm")
    typer.confirm(f"{question}? This cannot be undone.", abort=True)


def main() -> None:
    try:
        app()
    except (VoxlatchError, OSError) as error:
        sys.exit(f"voxlatch-attendance: {error}")
