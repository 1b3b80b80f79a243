"""`voxlatch evaluate challenge`: measures which challenges a door would accept."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from voxlatch.errors import VoxlatchError
from voxlatch.paths import is_directory
from voxlatch_trainer.commands.options import JsonOption


def evaluate_challenge(
    directory: Annotated[
        Path,
        typer.Argument(
            metavar="DIR", help="Holds NAME/<digit>_<take>.*, with four utterances of each or more."
        ),
    ],
    as_json: JsonOption = False,
    answers: Annotated[
        int, typer.Option(min=1, max=1000, help="Challenges of each kind for each speaker.")
    ] = 10,
    phrases: Annotated[
        Path | None, typer.Option(metavar="DIR", help="NAME/<phrase>_<take>.*; by default beside DIR.")
    ] = None,
    rooms: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Room responses; by default `rooms` beside DIR.")
    ] = None,
    noise: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Noises; by default `noise` beside DIR.")
    ] = None,
    roster: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Use this roster's background and stranger rate.")
    ] = None,
) -> None:
    """Enroll three utterances of each word, and test with the rest: correct, wrong, and as impostors."""

    from voxlatch.roster.manifest import DEFAULT_STRANGER_RATE, read_manifest
    from voxlatch.roster.model_store import read_background
    from voxlatch_trainer.data.augment import Augmenter
    from voxlatch_trainer.data.corpus import read_audio_clips
    from voxlatch_trainer.data.utterances import read_word_corpus
    from voxlatch_trainer.evaluation.challenge_protocol import (
        ATTACK_SCENARIOS,
        GENUINE_SCENARIOS,
        ChallengeProtocol,
        summarize_outcomes,
    )
    from voxlatch_trainer.shipped import load_shipped_background

    if len(digit_corpus := read_word_corpus(directory)) < 2 or any(
        set(utterances) != {*range(10)} for utterances in digit_corpus.values()
    ):
        raise VoxlatchError(f"{directory} needs at least two people, each with all ten digits")
    rooms = rooms or _find_sibling_directory(directory, "rooms")
    noise = noise or _find_sibling_directory(directory, "noise")
    # The encoder and the calibration were fitted on the clips with even indices, so those are left out.
    augmenter = Augmenter(*(clips[1::2] or clips for clips in map(read_audio_clips, (rooms, noise))))
    background, stranger_rate = load_shipped_background(), DEFAULT_STRANGER_RATE
    if roster:
        manifest = read_manifest(roster)
        background, stranger_rate = read_background(roster, manifest), manifest.stranger_rate
    phrases = (phrases or _find_sibling_directory(directory, "phrases")) if background.phrase_check else None
    phrase_corpus = read_word_corpus(phrases) if phrases else {}
    protocol = ChallengeProtocol(digit_corpus, phrase_corpus, augmenter, background, stranger_rate)
    outcomes = {
        name: protocol.run_scenario(name, answers, list(digit_corpus))
        for name in GENUINE_SCENARIOS | ATTACK_SCENARIOS
    }
    summary = {
        "people": len(digit_corpus),
        "stranger_rate": stranger_rate,
        "rooms": len(augmenter.rooms),
        "noises": len(augmenter.noises),
        "right": {
            name: summarize_outcomes(name, outcomes[name]) for name in GENUINE_SCENARIOS if outcomes[name]
        },
        "wrong": {
            name: summarize_outcomes(name, outcomes[name]) for name in ATTACK_SCENARIOS if outcomes[name]
        },
    }
    typer.echo(json.dumps(summary) if as_json else format_summary(summary))


def _find_sibling_directory(directory: Path, name: str) -> Path | None:
    return path if is_directory(path := directory.resolve().parent / name) else None


def format_summary(summary: dict[str, Any]) -> str:
    from voxlatch_trainer.evaluation.metrics import RateEstimate

    heading = (
        "{people} people; stranger rate {stranger_rate:g}; {rooms} rooms and {noises} noises from files."
    )
    lines = [heading.format(**summary), "Answers are joined from single words."]
    for category in ("right", "wrong"):
        lines += ["", f"{category.capitalize()} visits accepted within three rounds (count; 95% interval)"]
        for name, metrics in summary[category].items():
            rate = RateEstimate(
                metrics["count"], metrics["of"], metrics["percent"], metrics["low"], metrics["high"]
            )
            lines.append(f"  {name.replace('_', ' '):<24} {rate!s:<33}")
            if category == "right":
                lines[-1] += (
                    " {first_round}% at once, {misnamed} misnamed, {mostly_refused} mostly refused".format(
                        **metrics
                    )
                )
                lines[-1] += f", median wait {wait_s} s" if (wait_s := metrics["median_wait_s"]) else ""
    return "\n".join(line.rstrip() for line in lines)
