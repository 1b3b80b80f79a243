"""`voxlatch evaluate closed-set`: measures a recipe's closed-set identification accuracy."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from voxlatch.errors import VoxlatchError
from voxlatch_trainer.commands.options import JsonOption, ReportOption

SpeakersArgument = Annotated[
    Path, typer.Argument(metavar="DIR", help="A subdirectory for each speaker, or TIMIT.")
]
RecipeName = Literal["mfcc", "dmfcc", "fused", "added", "pca-gmm", "pca-ggmm", "gmm", "gmm-ubm"]


def evaluate_closed_set(
    directory: SpeakersArgument,
    recipe: Annotated[
        RecipeName, typer.Option(help="gmm is the door's model; gmm-ubm is the best.")
    ] = "gmm-ubm",
    train: Annotated[
        int | None, typer.Option(min=1, help="Recordings of each speaker to train on [default: 6 in 10].")
    ] = None,
    frame: Annotated[Literal[256, 512, 1024] | None, typer.Option(help="Samples in a frame.")] = None,
    components: Annotated[int | None, typer.Option(min=1, max=128, help="Components in each GMM.")] = None,
    covariance: Annotated[Literal["diagonal", "isotropic"] | None, typer.Option()] = None,
    bank: Annotated[
        Literal["gaussian", "triangular"] | None, typer.Option(help="The filters' shape.")
    ] = None,
    reading: Annotated[
        Literal["from_pitch", "harmonics"] | None, typer.Option(help="How the DMFCC uses the pitch.")
    ] = None,
    weight: Annotated[
        float | None, typer.Option(min=0, max=1, help="The MFCC's weight in the recipe fused.")
    ] = None,
    as_json: JsonOption = False,
    report: ReportOption = None,
) -> None:
    """Train on each speaker's first recordings, and identify the speaker of each of the rest."""
    from voxlatch_trainer.papers.recipes import RECIPES
    from voxlatch_trainer.papers.speakers import read_speakers
    from voxlatch_trainer.papers.systems import evaluate_door_recipe, evaluate_paper_recipe
    from voxlatch_trainer.papers.ubm import evaluate_gmm_ubm

    paper_recipe = RECIPES.get(recipe)
    if weight is not None and (recipe != "fused" or not 0 <= weight <= 1):
        raise VoxlatchError("--weight is a number from 0 to 1, for the recipe fused alone")
    if reading and not (paper_recipe and paper_recipe.dmfcc in paper_recipe.streams):
        raise VoxlatchError(f"{recipe} takes no --reading; use dmfcc, fused or added")
    if covariance and recipe == "pca-ggmm":
        raise VoxlatchError("pca-ggmm has a deviation for each dimension; leave out --covariance")
    if not paper_recipe and (frame or components or covariance or bank):
        raise VoxlatchError(f"{recipe} has fixed settings; choose one of {', '.join(RECIPES)} to change them")
    speakers = read_speakers(directory, train)
    if paper_recipe:
        paper_recipe = replace(
            paper_recipe.with_density_config(
                components=components or paper_recipe.density_config.components,
                isotropic=covariance == "isotropic",
            ),
            weights=paper_recipe.weights if weight is None else (weight, 1 - weight),
            frame_samples=frame or paper_recipe.frame_samples,
            filter_shape=bank or paper_recipe.filter_shape,
            dmfcc_mode=reading or paper_recipe.dmfcc_mode,
        )
        result = evaluate_paper_recipe(speakers, paper_recipe)
    else:
        result = evaluate_door_recipe(speakers) if recipe == "gmm" else evaluate_gmm_ubm(speakers)
    summary = {
        "recipe": recipe,
        "accuracy": round(result.accuracy, 2),
        "correct": int(result.is_correct.sum()),
        "tests": len(result.target_indices),
        "speakers": len(result.names),
    }
    template = "{recipe}: {accuracy}% right, {correct} of {tests} tests among {speakers} speakers"
    typer.echo(json.dumps(summary) if as_json else template.format(**summary))
    if report:
        from voxlatch_trainer.evaluation.report import write_report

        write_report(report, f"Closed set: {directory.resolve().name}", {recipe: result.scored}, [])
