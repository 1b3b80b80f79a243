"""The `voxlatch` command."""

import os
import signal
import sys
from typing import Annotated

import typer

from voxlatch import __version__
from voxlatch.errors import VoxlatchError
from voxlatch_trainer.commands import (
    access,
    background,
    backup,
    demo,
    doors,
    enroll,
    evaluate,
    identify,
    push,
    record,
    roster,
    serve,
    staff_import,
    unlearn,
)

app = typer.Typer(
    help="Speak at a door, and a Raspberry Pi knows who you are.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("demo")(demo.run_demo)
app.command("init")(background.initialize_roster)
app.command("serve")(serve.run_console)
app.command("record")(record.record_person)
app.command("enroll")(enroll.enroll_people)
app.command("import")(staff_import.import_staff_list)
app.command("identify")(identify.identify_speakers)
app.command("list")(roster.list_people)
app.command("access")(access.edit_access)
app.command("visitor")(access.add_visitor)
app.command("group")(access.edit_group)
app.command("closed")(access.edit_closed_days)
app.command("rename")(roster.rename_person)
app.command("forget")(roster.forget_people)
app.command("unlearn")(unlearn.discard_adaptation)
app.command("set")(roster.set_rate)
app.command("push")(push.push_to_doors)
app.command("doors")(doors.list_doors)
app.command("lockdown")(doors.set_lockdown)
app.command("merge")(push.merge_copy)
app.command("backup")(backup.back_up_roster)
app.command("restore")(backup.restore_backup)
app.command("export-person")(backup.export_person)
app.command("rebuild")(roster.rebuild_roster)
app.command("background")(background.fit_roster_background)
app.add_typer(evaluate.app, name="evaluate")


@app.callback(invoke_without_command=True)
def _handle_global_options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if version:
        print(f"voxlatch {__version__}")
        raise typer.Exit


def _install_exit_handlers() -> None:
    """Turn SIGTERM and SIGHUP into `SystemExit`, so that child processes and temporary files are removed."""
    for name in ("SIGTERM", "SIGHUP"):
        if (signal_number := getattr(signal, name, None)) and signal.getsignal(
            signal_number
        ) == signal.SIG_DFL:
            signal.signal(signal_number, lambda signal_number, _: sys.exit(128 + signal_number))


def main() -> None:
    _install_exit_handlers()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # enrollment runs one thread for each person instead
    try:
        app(prog_name="voxlatch")
    except VoxlatchError as error:
        sys.exit(f"voxlatch: {error}")
    except OSError as error:
        sys.exit(f"voxlatch: {error.filename}: {error.strerror}" if error.filename else f"voxlatch: {error}")
