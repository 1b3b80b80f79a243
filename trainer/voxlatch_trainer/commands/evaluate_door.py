"""`voxlatch evaluate door`: measures a door's error rates on enrolled speakers and impostors."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from voxlatch.errors import VoxlatchError
from voxlatch_trainer.commands.options import JsonOption, ReportOption


def evaluate_door(
    directory: Annotated[
        Path,
        typer.Argument(metavar="DIR", help="Holds enroll/NAME/ and, for each condition, CONDITION/NAME/."),
    ],
    as_json: JsonOption = False,
    roster: Annotated[
        Path | None, typer.Option(help="Use this roster's background and stranger rate.")
    ] = None,
    report: ReportOption = None,
) -> None:
    """Enroll a roster, and test it with each speaker, both as themselves and as an impostor."""
    from voxlatch_trainer.evaluation.adaptation_protocol import evaluate_adaptation
    from voxlatch_trainer.evaluation.door_protocol import (
        ENROLLMENT_DIRECTORY,
        Attempt,
        ConditionResult,
        enroll_temporary_roster,
        iterate_conditions,
        list_enrollment_sources,
        list_session_ids,
        score_attempts,
    )

    temporary_roster = enroll_temporary_roster(list_enrollment_sources(directory), roster)
    recognizer = temporary_roster.recognizer
    results = {}
    reference_attempts: dict[str, list[Attempt]] = {}  # of the condition for adaptation and sweeps
    for name, attempts in iterate_conditions(directory):
        results[name] = ConditionResult.from_attempts(name, attempts, recognizer)
        if not reference_attempts or name.startswith("quiet"):
            reference_attempts = {name: attempts}
    if not results:
        raise VoxlatchError(
            f"{directory} has nothing but {ENROLLMENT_DIRECTORY}; add a directory of attempts, such as quiet"
        )
    ((reference_condition, attempts),) = reference_attempts.items()
    adaptation_metrics = evaluate_adaptation(
        temporary_roster, attempts, list_session_ids(directory, reference_condition)
    )
    speaker_count, calibration = len(recognizer.names), recognizer.calibrations["free"]
    summary = {
        "people": speaker_count,
        "stranger_rate": recognizer.stranger_rate,
        "threshold": round(calibration.get_threshold(recognizer.stranger_rate / speaker_count), 2),
        "conditions": {name: result.summarize_metrics() for name, result in results.items()},
        "days_of_use": adaptation_metrics,
    }
    if as_json:
        typer.echo(json.dumps(summary))
    else:
        _print_summary(summary)
    if report:
        from voxlatch_trainer.evaluation.report import write_report
        from voxlatch_trainer.evaluation.sweeps import run_sweeps

        sweeps = run_sweeps(
            reference_condition, attempts, lambda attempts: score_attempts(attempts, recognizer)
        )
        tables = {name: result.scored for name, result in results.items()}
        write_report(
            report, f"The door protocol on {directory.resolve().name}", tables, sweeps, adaptation_metrics
        )


def _print_summary(summary: dict[str, Any]) -> None:
    from voxlatch_trainer.evaluation.metrics import RateEstimate

    typer.echo("{people} members; stranger rate {stranger_rate:g}. (Count; 95% interval.)".format(**summary))
    format_row = "{:<12} {:>6} {:>11} {:>6} {:>6} {:>6} {:>6}  {:<32} {:<29} {:>14}  {}".format
    rates = ["members missed", "strangers let in"]
    typer.echo(
        format_row(
            "",
            "clips",
            "miss at 1%",
            "EER",
            "top-1",
            "minDCF",
            "Cllr",
            *rates,
            "mostly refused",
            "median wait",
        )
    )
    for name, metrics in summary["conditions"].items():
        cells = [f"{metrics[key]:.1f}%" for key in ("miss_at_1", "eer", "top_1")]
        cells += [f"{metrics[key]:.2f}" for key in ("min_dcf", "cllr")]
        rates = [str(RateEstimate(**metrics[key])) for key in ("missed", "strangers")]
        wait_text = f"{metrics['median_wait_s']} s" if metrics["median_wait_s"] else "-"
        typer.echo(format_row(name, metrics["clips"], *cells, *rates, metrics["mostly_refused"], wait_text))
    if summary["days_of_use"]:
        typer.echo("\nOn a session held out from adaptation, after one attempt a day from the others:")
    for day, metrics in summary["days_of_use"].items():
        rejected_text = "{mostly_refused} of {members} members mostly refused".format(**metrics)
        typer.echo(f"  day {day:<2} missed {RateEstimate(**metrics['missed'])!s:<32} {rejected_text}")
