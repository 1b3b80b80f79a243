"""`voxlatch init` and `voxlatch background`: give a roster its models, and calibrate them."""

import os
from pathlib import Path
from typing import Annotated

import typer

from voxlatch.errors import VoxlatchError
from voxlatch_trainer.commands.options import ROSTER_VARIABLE, RosterOption
from voxlatch_trainer.commands.output import PUSH_REMINDER


def initialize_roster(
    roster: RosterOption,
    offline: Annotated[
        bool,
        typer.Option("--offline", help="Use the shipped encoder, which needs no download but rejects more."),
    ] = False,
) -> None:
    """Create a new roster, with the speaker network CAM++."""
    from voxlatch_trainer.admin.models import create_roster

    create_roster(roster, _print_progress, offline=offline)
    typer.echo(
        f"Made the roster {roster}. Next, enroll someone: voxlatch enroll NAME AUDIO --roster {roster}"
    )


def fit_roster_background(
    directory: Annotated[
        Path | None,
        typer.Argument(
            metavar="DIR", help="A subdirectory for each speaker, none enrolled. Optional with --embedder."
        ),
    ] = None,
    roster: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The roster to rebuild or create.")
    ] = None,
    embedder: Annotated[
        str | None,
        typer.Option(help="Use a speaker network: an ONNX file, campplus, or OWNER/REPOSITORY/FILE."),
    ] = None,
    recipe: Annotated[str | None, typer.Option(help="gmm (the default), fused or pca-ggmm.")] = None,
    cohort: Annotated[
        Path | None, typer.Option(metavar="DIR", help="More speakers, to widen the GMM's cohort.")
    ] = None,
    noise: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Recorded noises, without speech.")
    ] = None,
    rooms: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Measured room impulse responses.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the model here, not to a roster.")
    ] = None,
) -> None:
    """Fit and calibrate a background on other speakers, and rebuild everyone on it."""
    from voxlatch.roster import model_file
    from voxlatch.roster.atomic import write_atomically
    from voxlatch_trainer.admin import models
    from voxlatch_trainer.data.augment import Augmenter
    from voxlatch_trainer.data.corpus import read_audio_clips, read_speakers
    from voxlatch_trainer.shipped import DEFAULT_RECIPE, check_recipe
    from voxlatch_trainer.training.train_background import fit_background

    if not (roster or output) and os.environ.get(ROSTER_VARIABLE):
        roster = Path(os.environ[ROSTER_VARIABLE])
    if (roster is None) == (output is None) or (embedder and output):
        raise VoxlatchError("give --roster DIR or, for a model without an embedder, --output FILE")
    if not (directory or embedder):
        raise VoxlatchError("give a directory of speakers, or --embedder campplus")
    if embedder and (cohort or recipe not in (None, DEFAULT_RECIPE)):
        raise VoxlatchError(
            "--cohort and --recipe set up a GMM, which is not used beside --embedder; leave them out"
        )
    check_recipe(recipe := recipe or DEFAULT_RECIPE)
    if roster:
        models.check_rebuildable(roster)
    augmenter = Augmenter(read_audio_clips(rooms), read_audio_clips(noise))
    if embedder and roster:
        base = models.read_base_background(roster)
        background = models.calibrate_network(base, embedder, directory, augmenter, _print_progress)
    else:
        assert directory
        cohort_speakers = read_speakers(cohort) if cohort else []
        background = fit_background(recipe, read_speakers(directory), cohort_speakers, augmenter)
    if output:
        write_atomically(output, model_file.encode_model(background))
    if roster:
        models.install_background(roster, background, _print_progress)
    typer.echo(
        f"Fitted and calibrated a background in {roster or output}." + f" {PUSH_REMINDER}" * bool(roster)
    )


def _print_progress(step: str) -> None:
    typer.echo(f"{step}...", err=True)
