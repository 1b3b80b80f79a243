"""`voxlatch unlearn`: discards speaker model adaptation."""

from typing import Annotated

import typer

from voxlatch_trainer.commands.options import RosterOption


def discard_adaptation(
    names: Annotated[list[str], typer.Argument(help="Names of enrolled people.")], roster: RosterOption
) -> None:
    """Make every door discard its adapted models of these people. Their enrollment stays."""
    from voxlatch_trainer.admin import models

    models.discard_adaptation(roster, names)
    typer.echo(f"Doors will discard the adapted models of {', '.join(names)} when you run `voxlatch push`.")
