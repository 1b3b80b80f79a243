"""`voxlatch list`, `rename`, `forget`, `set` and `rebuild`: maintain a roster."""

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from voxlatch_trainer.commands.options import JsonOption, RosterOption
from voxlatch_trainer.commands.output import PUSH_REMINDER, print_notices, print_warnings

if TYPE_CHECKING:
    from voxlatch_trainer.admin.people import PersonSummary


def list_people(roster: RosterOption, as_json: JsonOption = False) -> None:
    """Show each person's speech, phrase, digits, PIN, card, rules and similar voices."""
    from voxlatch_trainer.admin import people

    listing = people.list_people(roster)
    print_warnings(listing.warnings)
    if as_json:
        for summary in listing.people:
            typer.echo(_format_json(summary))
        return
    _print_table(listing.people)
    typer.echo(
        f"\n{len(listing.people)} enrolled; stranger rate {listing.manifest.stranger_rate:g}; "
        f"revision {listing.manifest.revision}"
    )
    if listing.missing_digits_count:
        typer.echo(
            f"warning: a challenge door rejects the {listing.missing_digits_count} without digits; "
            "add them with `voxlatch record` or `voxlatch enroll --digits`",
            err=True,
        )


def _format_json(summary: "PersonSummary") -> str:
    person = summary.person
    return json.dumps(
        {
            "name": person.name,
            "speech_s": person.speech_s,
            "digits": person.digits,
            "phrase": person.phrase,
            "pin": bool(person.pin),
            "card": bool(person.card),
            "rules": summary.access_description,
            "alike": summary.similar_names,
        }
    )


def _print_table(summaries: "list[PersonSummary]") -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(
        "Name", "Speech", "Phrase", "Digits", "PIN", "Card", "Rules", "Sounds like", box=None, pad_edge=False
    )
    for summary in summaries:
        person, similar_names = summary.person, ", ".join(summary.similar_names)
        flags = (
            "yes" if value else "no" for value in (person.phrase, person.digits, person.pin, person.card)
        )
        table.add_row(
            person.name, f"{person.speech_s:.0f} s", *flags, summary.access_description, similar_names
        )
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 10_000  # a row stays on one line for grep
    console.print(table)


def rename_person(
    old: Annotated[str, typer.Argument(help="An enrolled person's name.")],
    new: Annotated[str, typer.Argument(help="Their new name.")],
    roster: RosterOption,
) -> None:
    """Change a person's name. Their speaker model, rules and adapted models stay."""
    from voxlatch_trainer.admin import people

    typer.echo(f"{old} is now {people.rename_person(roster, old, new)}. {PUSH_REMINDER}")


def forget_people(
    names: Annotated[list[str], typer.Argument(help="Names of enrolled people.")],
    roster: RosterOption,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    not_enrolled: Annotated[
        bool, typer.Option("--not-enrolled", help="Accept someone who was forgotten before release 0.3.0.")
    ] = False,
) -> None:
    """Erase people's voices, recordings and rules. The next push erases their names from the doors."""
    from voxlatch_trainer.admin import people
    from voxlatch_trainer.admin.transaction import read_roster

    if sys.stdin.isatty() and not yes:
        transaction = read_roster(roster)
        listing = ", ".join(name if not_enrolled else transaction.get_person(name).name for name in names)
        typer.confirm(f"Erase {listing}? Only a backup can undo this.", abort=True)
    warnings = people.forget_people(roster, names, allow_unenrolled=not_enrolled)
    typer.echo(f"Erased {', '.join(names)}. Doors know them until you run `voxlatch push`.")
    print_warnings(warnings)


def set_rate(
    roster: RosterOption,
    stranger_rate: Annotated[float, typer.Option(help="The fraction of impostor attempts to accept.")],
) -> None:
    """Set the false accept rate of the doors."""
    from voxlatch_trainer.admin.models import set_stranger_rate

    set_stranger_rate(roster, stranger_rate)
    typer.echo(f"One impostor attempt in {1 / stranger_rate:,.0f} may be accepted. {PUSH_REMINDER}")


def rebuild_roster(
    roster: RosterOption,
    recipe: Annotated[str | None, typer.Option(help="Move to the shipped model of a recipe.")] = None,
) -> None:
    """Rebuild every speaker model from its stored recordings.

    This repairs a damaged model, and upgrades a roster of an earlier release. `--recipe gmm` also replaces a
    damaged or custom background model, and any network.
    """
    from voxlatch_trainer.admin import models

    person_count, notices = models.rebuild_roster(roster, recipe)
    print_notices(notices)
    typer.echo(f"Rebuilt {person_count} voices. {PUSH_REMINDER}")
