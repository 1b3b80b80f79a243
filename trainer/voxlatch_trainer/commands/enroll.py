"""`voxlatch enroll`: adds people, or more recordings of them."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from voxlatch.errors import VoxlatchError
from voxlatch_trainer.commands.options import ForceOption, GroupsOption, ReplaceOption, RosterOption
from voxlatch_trainer.commands.output import print_notices, print_warnings

if TYPE_CHECKING:
    from voxlatch_trainer.enrollment.enroll import EnrollmentOutcome


def enroll_people(
    roster: RosterOption,
    name: Annotated[str | None, typer.Argument(help="The person's name.")] = None,
    audio: Annotated[list[Path] | None, typer.Argument(help="Recordings, or directories of them.")] = None,
    source: Annotated[
        Path | None, typer.Option("--from", metavar="DIR", help="Enroll each subdirectory under its name.")
    ] = None,
    digits: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="A recording that counts 0 to 9 three times, or files like 7_1.wav."
        ),
    ] = None,
    phrase: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="3 to 5 utterances of their phrase: a directory, or one recording."
        ),
    ] = None,
    recipe: Annotated[str | None, typer.Option(help="For a new roster: gmm, fused or pca-ggmm.")] = None,
    group: GroupsOption = None,
    bring_back: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="With --from, enroll this forgotten person too.")
    ] = None,
    replace: ReplaceOption = False,
    force: ForceOption = False,
) -> None:
    """Enroll a person from free speech, a phrase or the digits, or add to their recordings."""
    from voxlatch_trainer.enrollment.enroll import build_file_source
    from voxlatch_trainer.enrollment.workflow import EnrollmentOptions, enroll_directory, enroll_person

    options = EnrollmentOptions(
        group or (), recipe, bring_back or (), replace_recordings=replace, force=force
    )
    if source and not (name or digits or phrase):
        report = enroll_directory(roster, source, options)
    elif name is not None and (audio or digits or phrase) and not source:
        report = enroll_person(roster, name, build_file_source(audio or [], digits, phrase), options)
    else:
        raise VoxlatchError("give either a NAME with recordings, --phrase or --digits, or --from DIR")
    print_notices(report.notices)
    for skipped_name in report.skipped_names:
        option = shlex.join(["--bring-back", skipped_name])
        typer.echo(f"{skipped_name}: skipped, as someone who was forgotten; to enroll them, add {option}")
    print_outcomes(report.outcomes)


def print_outcomes(outcomes: "list[EnrollmentOutcome]") -> None:
    """Print each of `outcomes`, and raise if any is an error."""
    for outcome in outcomes:
        if person := outcome.person:
            texts = " and ".join(["a phrase"] * person.phrase + ["the digits"] * person.digits)
            typer.echo(
                f"{person.name}: enrolled with {person.speech_s:.0f} s of speech"
                + (texts and f", and {texts}")
            )
            print_warnings(outcome.warnings, f"{person.name}: ")
        elif len(outcomes) == 1:
            raise VoxlatchError(f"not enrolled: {outcome.error}")
        else:
            typer.echo(f"{outcome.name}: not enrolled: {outcome.error}", err=True)
    if failed_names := [outcome.name for outcome in outcomes if outcome.error]:
        raise VoxlatchError(f"{len(failed_names)} of {len(outcomes)} not enrolled: {', '.join(failed_names)}")
