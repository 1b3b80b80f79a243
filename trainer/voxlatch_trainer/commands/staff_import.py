"""`voxlatch import`: adds and updates people from a staff list."""

from pathlib import Path
from typing import Annotated

import typer

from voxlatch_trainer.commands.options import RosterOption
from voxlatch_trainer.commands.output import PUSH_REMINDER


def import_staff_list(
    file: Annotated[
        Path,
        typer.Argument(help="CSV with the column name, and any of group, valid_from, valid_until and card."),
    ],
    roster: RosterOption,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
) -> None:
    """Add and update people from a staff list: all rows or none. A leaver is never brought back."""
    from voxlatch_trainer.admin.staff_csv import MAX_BYTES, parse_staff_list
    from voxlatch_trainer.admin.staff_import import import_staff

    with file.open("rb") as stream:
        rows = parse_staff_list(stream.read(MAX_BYTES + 1))
    plan = import_staff(roster, rows, dry_run=dry_run)
    for outcome in plan.outcomes:
        typer.echo(f"  {outcome.action} {outcome.name}: {outcome.description}")
    added_count, changed_count, skipped_count = map(plan.count_rows, ("add", "change", "skip"))
    counts = (
        f"{added_count} added, {changed_count} changed, {skipped_count} skipped, "
        f"{plan.unchanged_count} unchanged."
    )
    if dry_run:
        typer.echo(f"Nothing is changed by this dry run. The import would leave {counts}")
    else:
        typer.echo(f"{counts} {PUSH_REMINDER if added_count or changed_count else 'Nothing changed.'}")
