"""`voxlatch evaluate`: groups the evaluation commands, each of which has its own module."""

import typer

from voxlatch_trainer.commands import evaluate_challenge, evaluate_closed_set, evaluate_door, evaluate_papers

app = typer.Typer(help="Measure accuracy on directories of speech.", no_args_is_help=True)
app.command("door")(evaluate_door.evaluate_door)
app.command("challenge")(evaluate_challenge.evaluate_challenge)
app.command("closed-set")(evaluate_closed_set.evaluate_closed_set)
app.command("papers")(evaluate_papers.evaluate_papers)
