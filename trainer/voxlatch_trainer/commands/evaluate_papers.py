"""`voxlatch evaluate papers`: runs every experiment of the two papers."""

import itertools
import json
from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

from voxlatch_trainer.commands.evaluate_closed_set import SpeakersArgument
from voxlatch_trainer.commands.options import JsonOption

if TYPE_CHECKING:
    from voxlatch_trainer.papers.tables import Table


def evaluate_papers(directory: SpeakersArgument, as_json: JsonOption = False) -> None:
    """Rebuild the tables of the MFCC/DMFCC paper and the results of the PCA paper."""
    from voxlatch_trainer.papers.speakers import read_speakers
    from voxlatch_trainer.papers.tables import PaperExperiments

    step_numbers = itertools.count(1)

    def print_progress(step: str) -> None:
        typer.echo(f"[{next(step_numbers)}/{experiments.step_count}] {step}", err=True)

    experiments = PaperExperiments(read_speakers(directory), print_progress)
    if as_json:
        typer.echo(json.dumps({"tables": [asdict(table) for table in experiments.iterate_tables()]}))
    else:
        for table in experiments.iterate_tables():
            typer.echo(_format_markdown(table))


def _format_markdown(table: "Table") -> str:
    rows = [[name, *(f"{value:.3g}" for value in values)] for name, values in table.rows.items()]
    widths = [max(map(len, column)) for column in zip(table.columns, *rows, strict=True)]
    lines = [table.columns, ["-" * width for width in widths], *rows]
    body = "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)
    return f"{table.title}\n\n{body}"
