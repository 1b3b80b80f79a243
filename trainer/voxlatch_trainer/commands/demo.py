"""`voxlatch demo`: runs the whole system without a Pi or a microphone."""

from typing import Annotated

import typer


def run_demo(
    page: Annotated[
        bool, typer.Option("--page", help="Then open the console, with both doors live.")
    ] = False,
) -> None:
    """Enroll synthetic voices, run real doors on mock pins, and show the attendance."""
    from voxlatch_trainer.demo.story import run_scenario

    run_scenario(typer.echo, open_page=page)
