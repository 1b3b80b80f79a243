"""`voxlatch push` and `merge`: synchronize doors and other copies of the roster."""

from typing import TYPE_CHECKING, Annotated

import typer

from voxlatch.errors import VoxlatchError
from voxlatch_trainer.commands.options import ConfigOption, KeepOption, RosterOption, SshConfigOption
from voxlatch_trainer.commands.output import PUSH_REMINDER, print_changes, print_notices, print_warnings

if TYPE_CHECKING:
    from voxlatch_trainer.admin.push import PushResult


def push_to_doors(
    roster: RosterOption,
    hosts: Annotated[
        list[str] | None,
        typer.Argument(help="SSH destinations, like pi@front.local. By default, all known ones."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Retry until every door has it.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Discard a different roster on a door.")] = False,
    retire: Annotated[bool, typer.Option("--retire", help="Send nothing, and forget these doors.")] = False,
    config: ConfigOption = None,
    ssh_config: SshConfigOption = None,
) -> None:
    """Send the roster to doors over SSH, without its recordings. Each applies it immediately."""
    from voxlatch_trainer.admin import doors, push

    if retire:
        if not hosts or dry_run:
            raise VoxlatchError("give --retire the doors to forget, and no --dry-run")
        doors.retire_doors(roster, hosts)
        typer.echo(f"No more pushes go to {', '.join(hosts)}. A door that still runs admits its last roster.")
        return
    if watch and dry_run:
        raise VoxlatchError("give --watch or --dry-run, not both")
    plan = push.prepare_push(roster, hosts or (), config, ssh_config, dry_run=dry_run)
    print_notices(plan.notices)
    if not watch:
        _print_result(
            result := push.push_roster(roster, plan.remotes, replace=replace, dry_run=dry_run), dry_run
        )
        if result.errors:
            raise VoxlatchError(f"not updated: {', '.join(remote.host for remote in result.errors)}")
        return
    previous = None
    for result in push.push_until_confirmed(roster, plan.remotes, replace=replace):
        _print_result(result, dry_run, previous)
        if result.errors.keys() - (previous.errors if previous else ()):
            failed_hosts = ", ".join(remote.host for remote in result.errors)
            print_notices([f"Retrying {failed_hosts} every {push.RETRY_INTERVAL_S} s; press Ctrl+C to stop."])
        previous = result


def _print_result(result: "PushResult", dry_run: bool, previous: "PushResult | None" = None) -> None:
    """Print `result`, without repeating the errors and warnings of the `previous` attempt."""
    for remote, report in result.reports.items():
        state = f"{'would have' if dry_run else 'has'} revision {report.revision}"
        typer.echo(f"{remote.host}: door {report.door} {state}" + ", and is locked down" * report.locked_down)
        print_changes(report.changes)
        print_warnings(report.warnings, f"{remote.host}: ")
    for remote, error in result.errors.items():
        if not previous or error != previous.errors.get(remote):
            typer.echo(f"{remote.host}: {error}", err=True)
    if not previous or result.warnings != previous.warnings:
        print_warnings(result.warnings)


def merge_copy(
    other: Annotated[str, typer.Argument(help="Another copy's directory, or a door's SSH destination.")],
    roster: RosterOption,
    keep: KeepOption = None,
    config: ConfigOption = None,
    ssh_config: SshConfigOption = None,
) -> None:
    """Merge the changes of another copy or of a door. Without a roster here, copy that one."""
    from voxlatch_trainer.admin.pull import pull_roster

    result = pull_roster(roster, other, keep, config, ssh_config)
    typer.echo(f"{'Copied' if result.is_clone else 'Merged'} {other} into {roster}")
    print_changes(result.changes)
    print_warnings(result.warnings)
    if not result.is_clone:
        typer.echo(PUSH_REMINDER)
