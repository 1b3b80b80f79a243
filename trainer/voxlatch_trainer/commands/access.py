"""`voxlatch access`, `visitor`, `group` and `closed`: show and change the access rules."""

import sys
from collections.abc import Sequence
from getpass import getpass
from typing import TYPE_CHECKING, Annotated

import typer

from voxlatch.errors import VoxlatchError
from voxlatch_trainer.commands.options import RosterOption
from voxlatch_trainer.commands.output import PUSH_REMINDER, print_warnings

if TYPE_CHECKING:
    from voxlatch_trainer.admin.groups import GroupSummary
    from voxlatch_trainer.admin.permissions import AccessChange, PersonAccess

Strings = list[str] | None
DoorOption = Annotated[Strings, typer.Option(metavar="NAME", help="Only these doors, or 'any'. Repeatable.")]
HoursOption = Annotated[
    Strings,
    typer.Option(metavar="SPAN", help="Only these, like 'mon-fri 08:00-18:00', or 'any'. Repeatable."),
]
AddOption = Annotated[Strings, typer.Option(metavar="ITEM", help="Add it, and keep the others.")]
RemoveOption = Annotated[Strings, typer.Option(metavar="ITEM", help="Remove it, and keep the others.")]
WhenClosedOption = Annotated[
    bool | None, typer.Option("--when-closed/--not-when-closed", help="Also admit on closed days.")
]
TimeOption = Annotated[
    str | None,
    typer.Option(metavar="WHEN", help="Like 2030-12-31, '2030-12-31 18:00' or 'fri 18:00', or 'any'."),
]


def edit_access(
    name: Annotated[str, typer.Argument(help="A person.")],
    roster: RosterOption,
    group: Annotated[
        Strings,
        typer.Option(metavar="NAME", help="Only these groups, instead of doors and hours. Repeatable."),
    ] = None,
    add_group: AddOption = None,
    remove_group: RemoveOption = None,
    door: DoorOption = None,
    add_door: AddOption = None,
    remove_door: RemoveOption = None,
    hours: HoursOption = None,
    add_hours: AddOption = None,
    remove_hours: RemoveOption = None,
    valid_from: TimeOption = None,
    valid_until: TimeOption = None,
    when_closed: WhenClosedOption = None,
    disabled: Annotated[bool | None, typer.Option("--disable/--enable", help="Suspend or restore.")] = None,
    visitor: Annotated[
        bool | None,
        typer.Option("--visitor/--no-visitor", help="A visitor expires, and has no working hours."),
    ] = None,
    pin: Annotated[
        bool | None, typer.Option("--pin/--no-pin", help="Generate a new PIN, or revoke it.")
    ] = None,
    card: Annotated[
        bool | None, typer.Option("--card/--no-card", help="Ask for a new card, or revoke it.")
    ] = None,
    new: Annotated[
        bool, typer.Option("--new", help="Add someone who has no voice, with --pin or --card.")
    ] = False,
) -> None:
    """Show or change which doors a person may use and when, and their PIN or card."""
    from voxlatch_trainer.admin.access import ListEdit
    from voxlatch_trainer.admin.credentials import CredentialEdit
    from voxlatch_trainer.admin.permissions import AccessEdit, change_access, read_access

    edit = AccessEdit(
        groups=ListEdit(group, add_group, remove_group),
        doors=ListEdit(door, add_door, remove_door),
        hours=ListEdit(hours, add_hours, remove_hours),
        valid_from=valid_from,
        valid_until=valid_until,
        when_closed=when_closed,
        disabled=disabled,
        visitor=visitor,
        credentials=CredentialEdit(pin, card, _read_card_number() if card else "", new),
    )
    if not edit:
        _print_access(read_access(roster, name))
        return
    change = change_access(roster, name, edit)
    messages = ["They now have no PIN."] * (pin is False)
    if card is not None:
        messages.append("The card is theirs." if card else "They now have no card.")
    if new and not change.access.has_expiry:
        messages.append("This access is permanent. Limit it with --valid-until, or use `voxlatch visitor`.")
    _print_access_change(change, messages)


def add_visitor(
    name: Annotated[str, typer.Argument(help="A new or returning visitor.")],
    roster: RosterOption,
    until: Annotated[
        str, typer.Option(metavar="WHEN", help="Like 17:00, 'fri 5pm', 2030-12-31 or '2030-12-31 18:00'.")
    ],
    valid_from: Annotated[str | None, typer.Option("--from", metavar="WHEN", help="By default, now.")] = None,
    door: DoorOption = None,
    hours: HoursOption = None,
    when_closed: Annotated[bool, typer.Option("--when-closed", help="Also admit on closed days.")] = False,
) -> None:
    """Print a PIN that expires. The visitor has no working hours in attendance."""
    from voxlatch_trainer.admin.permissions import admit_visitor

    change = admit_visitor(
        roster,
        name,
        until,
        valid_from=valid_from,
        doors=door or (),
        hours=hours or (),
        when_closed=when_closed,
    )
    _print_access_change(change)


def edit_group(
    roster: RosterOption,
    name: Annotated[str | None, typer.Argument(help="Without it, every group is shown.")] = None,
    door: DoorOption = None,
    add_door: AddOption = None,
    remove_door: RemoveOption = None,
    hours: HoursOption = None,
    add_hours: AddOption = None,
    remove_hours: RemoveOption = None,
    when_closed: WhenClosedOption = None,
    newcomers: Annotated[
        bool | None, typer.Option("--newcomers/--no-newcomers", help="Newly enrolled people start in it.")
    ] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete a group that nobody is in.")] = False,
) -> None:
    """Show, define or change a group. Defining one creates the roster, if there is none."""
    from voxlatch_trainer.admin.access import ListEdit
    from voxlatch_trainer.admin.groups import GroupEdit, change_group, read_groups

    door_edit, hour_edit = ListEdit(door, add_door, remove_door), ListEdit(hours, add_hours, remove_hours)
    if not (edit := GroupEdit(door_edit, hour_edit, when_closed, newcomers, delete)):
        for group in (groups := read_groups(roster, name)):
            _print_group(group)
        if not groups:
            typer.echo("No groups. Define one with `voxlatch group NAME --door ... --hours ...`.")
        return
    if name is None:
        raise VoxlatchError("give the NAME of the group to change")
    change = change_group(roster, name, edit)
    if change.is_new_roster:
        typer.echo(f"Made a new roster in {roster}.")
    _print_group(change.group)
    _print_difference(change.previous_description, change.group.description)
    if newcomers is False and not change.has_newcomer_rule:
        typer.echo("Newcomers now start with any door at any time.")


def edit_closed_days(
    roster: RosterOption,
    days: Annotated[Strings, typer.Argument(help="Like 2030-12-25, or 2030-12-24..2030-12-26.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Open these days again.")] = False,
) -> None:
    """Show or set the days on which doors admit only those with --when-closed."""
    from voxlatch.roster.rules import CLOSED_DAYS_WARNING
    from voxlatch_trainer.admin.closed_days import add_closed_days, read_closed_days, remove_closed_days

    if days:
        (remove_closed_days if remove else add_closed_days)(roster, days)
    elif remove:
        raise VoxlatchError("give the days to open again")
    closed = read_closed_days(roster)
    typer.echo(f"Closed: {', '.join(map(str, closed.date_ranges)) or 'never'}")
    if closed.date_ranges:
        names = ", ".join(closed.exempt_names) or "nobody; see `voxlatch access --when-closed`"
        typer.echo(f"Admitted on those days: {names}")
    if days and not remove:
        print_warnings([CLOSED_DAYS_WARNING])
    if days:
        typer.echo(PUSH_REMINDER)


def _read_card_number() -> str:
    """Read the number from standard input, since a command line would expose it to other users."""
    if sys.stdin.isatty():
        return getpass("Hold the card to the reader, and press Enter if nothing happens: ")
    return sys.stdin.buffer.readline(1000).decode(errors="replace")


def _print_access(access: "PersonAccess") -> None:
    typer.echo(f"{access.name}: {access.description}")
    for group, description in access.group_descriptions.items():
        typer.echo(f"  {group}: {description}")
    for credential in ["a PIN"] * access.has_pin + ["a card"] * access.has_card:
        typer.echo(f"  has {credential}")


def _print_access_change(change: "AccessChange", messages: Sequence[str] = ()) -> None:
    _print_access(change.access)
    if change.new_pin:
        messages = [f"Give them the PIN {change.new_pin}, which cannot be shown again.", *messages]
    _print_difference(change.previous_description, change.access.description, messages)


def _print_group(group: "GroupSummary") -> None:
    typer.echo(f"{group.name}: {group.description}")
    if group.member_names is not None:
        typer.echo(f"  members: {', '.join(group.member_names) or 'none'}")


def _print_difference(previous: str, current: str, messages: Sequence[str] = ()) -> None:
    lines = [f"Before: {previous}"] * (previous != current) + list(messages)
    typer.echo("\n".join([*lines, PUSH_REMINDER]) if lines else "Nothing changed.")
