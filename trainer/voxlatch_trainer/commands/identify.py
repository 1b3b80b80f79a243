"""`voxlatch identify`: identifies the speaker of each recording."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from voxlatch.errors import VoxlatchError
from voxlatch.paths import is_directory
from voxlatch_trainer.commands.options import JsonOption, RosterOption


def identify_speakers(
    audio: Annotated[list[str], typer.Argument(help="Recordings, or directories of them.")],
    roster: RosterOption,
    as_json: JsonOption = False,
    with_scores: Annotated[bool, typer.Option("--all-scores", help="Add every speaker's score.")] = False,
    arithmetic: Annotated[
        Literal["float", "fixed"], typer.Option(help="fixed uses integers only.")
    ] = "float",
    prompt: Annotated[
        str | None, typer.Option(metavar="DIGITS", help="Score each as the response to these four digits.")
    ] = None,
) -> None:
    """Make the door's voice decision on each recording, without the access rules."""
    from voxlatch import api
    from voxlatch.recognition.challenge import parse_prompt
    from voxlatch_trainer.data.discovery import find_audio_files

    if prompt is not None:
        parse_prompt(prompt)
    opened_roster = api.Roster.open(roster, arithmetic=arithmetic)
    paths = [
        file_path
        for path in audio
        for file_path in (find_audio_files([Path(path)]) if is_directory(Path(path)) else [path])
    ]
    has_error = False
    for path in paths:
        result: dict[str, Any] = {"file": str(path)}
        try:
            if with_scores:
                verdict, scores = opened_roster.identify_with_scores(path)
            if prompt:
                verdict = opened_roster.visit().answer(path, prompt)
            elif not with_scores:
                verdict = opened_roster.identify(path)
            result |= {"accepted": verdict.accepted, "speaker": verdict.speaker}
            result |= {"score": round(verdict.score, 3), "reason": verdict.reason}
            if with_scores:
                result["scores"] = {speaker: round(score, 3) for speaker, score in scores.items()}
        except VoxlatchError as error:
            has_error = True
            result |= {
                "accepted": False,
                "speaker": None,
                "score": None,
                "reason": "error",
                "error": str(error),
            }
        typer.echo(
            json.dumps(result) if as_json else _format_result(result), err="error" in result and not as_json
        )
    raise typer.Exit(has_error)


def _format_result(result: dict[str, Any]) -> str:
    if "error" in result:
        return f"voxlatch: {result['error']}"
    decision = result["speaker"] or f"refused, {result['reason'].replace('_', ' ')}"
    ranked = sorted(result.get("scores", {}).items(), key=lambda item: -item[1])
    rows = [f"  {score:6.1f}  {name}" for name, score in ranked]
    return "\n".join([f"{result['file']}: {decision} (score {result['score']:.1f})", *rows])
