"""`voxlatch doors` and `lockdown`."""

import json
from typing import Annotated

import typer

from voxlatch.errors import VoxlatchError
from voxlatch_trainer.commands.options import ConfigOption, JsonOption, RosterOption, SshConfigOption
from voxlatch_trainer.commands.output import print_warnings


def list_doors(
    roster: RosterOption,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    ssh_config: SshConfigOption = None,
) -> None:
    """Ask each door whether it has the current roster. Exits 1 unless all do."""
    from voxlatch_trainer.admin.door_status import check_doors

    statuses = check_doors(roster, config, ssh_config)
    for status in statuses:
        door, report = status.door, status.report
        if as_json:
            row = {
                "host": status.host,
                "door": door.name,
                "revision": door.revision,
                "current": not status.problem,
                "lockdown": report.locked_down if report else None,
                "problem": status.problem or None,
            }
            typer.echo(json.dumps(row))
        else:
            notes = ["locked down"] * report.locked_down + report.warnings if report else []
            state = "; ".join([status.problem or f"current, at revision {door.revision}", *notes])
            typer.echo(f"{_format_label(status.host, door.name)}: {state}")
    if unconfirmed_hosts := [status.host for status in statuses if status.problem]:
        raise VoxlatchError(f"not confirmed at the current revision: {', '.join(unconfirmed_hosts)}")


def set_lockdown(
    roster: RosterOption,
    release: Annotated[bool, typer.Option("--release", help="End the lockdown.")] = False,
    door: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this door, not all. Repeatable.")
    ] = None,
    config: ConfigOption = None,
    ssh_config: SshConfigOption = None,
) -> None:
    """Make doors deny everyone until --release. Exits 1 unless each door confirms it."""
    from voxlatch_trainer.admin.lockdown import LockdownResult, change_lockdown

    def print_result(result: LockdownResult) -> None:
        label = _format_label(result.host, result.door_name)
        if result.problem or not result.report:
            typer.echo(f"{label}: NOT CONFIRMED: {result.problem}", err=True)
            return
        state = "has no lock" if not result.report.has_lock else "released" if release else "locked down"
        typer.echo(f"{label}: {state}")
        print_warnings(result.report.warnings, f"{label}: ")

    results = change_lockdown(roster, door or (), config, ssh_config, release=release, on_result=print_result)
    if labels := [
        _format_label(result.host, result.door_name) for result in results if result.problem is not None
    ]:
        raise VoxlatchError(
            f"the {'release' if release else 'lockdown'} is not confirmed by {', '.join(labels)}. "
            "It is stored, and `voxlatch push --watch` delivers it as soon as a door answers"
        )


def _format_label(host: str, name: str | None) -> str:
    return f"{name} ({host})" if name else host
