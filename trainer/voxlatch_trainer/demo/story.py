"""The demo's scenario. Every result shown comes from the daemon."""

import csv
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from voxlatch.adapters.audiofile import read_audio
from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.errors import VoxlatchError
from voxlatch_trainer.admin.transaction import edit_roster
from voxlatch_trainer.demo import services
from voxlatch_trainer.enrollment.enroll import BatchEnrollment, ClipSource, build_file_source
from voxlatch_trainer.shipped import DEFAULT_RECIPE

CLIPS = Path(__file__).with_name("clips")

_VOICES_DIRECTORY = CLIPS / "voices"
_DECISION_MARKER = '"speaker"'
_VOICE_BY_NAME = {"Synthetic awb": "awb", "Synthetic kal": "kal16", "Synthetic slt": "slt"}

LinePrinter = Callable[[str], None]


def run_scenario(print_line: LinePrinter, *, open_page: bool) -> None:
    """Run the demo. With `open_page`, then show the console in a browser until interrupted."""
    with tempfile.TemporaryDirectory() as temporary_directory, services.run_broker() as url:
        directory, database = Path(temporary_directory), Path(temporary_directory, "attendance.db")
        print_line("All voices in this demo are synthetic, and the relay is on mock pins.\n\n1. Enrolling")
        _enroll_speakers(directory / "roster", print_line)
        # The doors keep running, or the page would show both as offline.
        with ExitStack() as stack:
            if open_page:
                from voxlatch_trainer.demo.console import keep_doors_live, run_console  # slow to import

                console = stack.enter_context(run_console(directory / "roster", database, url))
            else:
                stack.enter_context(services.run_attendance(url, database))
            print_line("\n2. The workshop door opens to a member's own phrase, in their voice")
            door = workshop_door = stack.enter_context(services.run_door(directory, "workshop", "voice", url))
            door.feed_audio(_read_clip("slt/says-phrase", pause_s=6))
            _report_event(
                door.wait_for_event(_DECISION_MARKER), "A member says their phrase", "granted", print_line
            )
            door.feed_audio(_read_clip("slt/greeting", pause_s=2))
            _report_event(
                door.wait_for_event(_DECISION_MARKER),
                "The member talks of something else",
                "denied",
                print_line,
            )
            door.feed_audio(_read_clip("rms/says-phrase", pause_s=2))
            _report_event(
                door.wait_for_event(_DECISION_MARKER), "A stranger says that phrase", "denied", print_line
            )
            print_line("\n3. The front door also asks for four random digits, so that a recording is useless")
            door = stack.enter_context(services.run_door(directory, "front", "challenge", url))
            first_prompt = _run_challenge(door, "The member answers", "granted", print_line)
            _run_challenge(
                door,
                "A recording of that answer is played",
                "denied",
                print_line,
                replayed_digits=first_prompt,
            )
            print_line("\n4. Attendance, as it arrived over MQTT")
            _print_attendance(database, 2, print_line)
            if open_page:
                doors = {"workshop": workshop_door, "front": door}
                visit = _read_clip("slt/says-phrase", pause_s=2)
                keep_doors_live(console, doors, visit, _make_silence(1), print_line)
        print_line("\nNext: voxlatch enroll YOUR_NAME recording.m4a --roster roster")


def _enroll_speakers(roster_directory: Path, print_line: LinePrinter) -> None:
    sources = [(name, _build_source(_VOICES_DIRECTORY / voice)) for name, voice in _VOICE_BY_NAME.items()]
    with edit_roster(roster_directory, DEFAULT_RECIPE) as transaction:
        for outcome in BatchEnrollment(transaction).enroll_people(sources):
            if not outcome.person:
                raise VoxlatchError(f"the demo could not enroll {outcome.name}: {outcome.error}")
            print_line(
                f"   {outcome.name}: {outcome.person.speech_s:.0f} s of speech"
                + ", and a phrase" * outcome.person.phrase
            )


def _build_source(voice_directory: Path) -> ClipSource:
    digits, phrase = (next(voice_directory.glob(pattern), None) for pattern in ("digits", "phrase.*"))
    return build_file_source([voice_directory / "enrolment.opus"], digits, phrase)


def _make_silence(duration_s: float) -> Samples:
    return np.random.default_rng(0).normal(0, 2e-4, round(duration_s * RATE_HZ)).astype(np.float32)


def _read_clip(name: str, pause_s: float = 0) -> Samples:
    return np.concatenate([read_audio(_VOICES_DIRECTORY / f"{name}.opus"), _make_silence(pause_s)])


def _run_challenge(
    door: services.DemoProcess,
    description: str,
    expected_type: str,
    print_line: LinePrinter,
    replayed_digits: str = "",
) -> str:
    """Answer each prompt, or play `replayed_digits` instead, and return the digits of the first prompt."""
    door.feed_audio(_read_clip("awb/says-phrase", pause_s=2))
    prompts: list[str] = []
    while (event := door.wait_for_event())["event_type"] == "prompt":
        state = "is not sure yet" if prompts else "hears a member's phrase"
        prompts.append(event["digits"])
        print_line(f"   The door {state}, and asks for {' '.join(prompts[-1])}")
        door.feed_audio(
            np.concatenate(
                [
                    *(_read_clip(f"awb/answers/{digit}") for digit in replayed_digits or prompts[-1]),
                    _make_silence(6),
                ]
            )
        )
    _report_event(event, description, expected_type, print_line)
    return prompts[0]


def _report_event(
    event: dict[str, Any], description: str, expected_type: str, print_line: LinePrinter
) -> None:
    if event["event_type"] == "granted":
        print_line(
            f"   {description}: granted to {event['speaker']}, the relay opens (score {event['score']:.1f})"
        )
    else:
        print_line(f"   {description}: denied, {event['reason'].replace('_', ' ')}")
    if event["event_type"] != expected_type:
        raise VoxlatchError(f"the demo expected the event {expected_type}; please report this")


def _print_attendance(database: Path, expected_row_count: int, print_line: LinePrinter) -> None:
    command = services.build_command("voxlatch_attendance", "export", "--db", database)
    for _ in range(20):  # the last event may not have been stored yet
        text = subprocess.run(command, capture_output=True, encoding="utf-8-sig", check=True).stdout
        if len(rows := list(csv.reader(text.splitlines()))) > expected_row_count:
            break
    else:
        raise VoxlatchError("the demo's events did not reach attendance; please report this")
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    for row in zip(
        *([cell.ljust(max(map(len, column))) for cell in column] for column in columns), strict=True
    ):
        print_line("   " + "  ".join(row).rstrip())
