"""`voxlatch record`: enrolls a person at a live microphone."""

from typing import Annotated

import typer

from voxlatch.errors import VoxlatchError
from voxlatch_trainer.commands.enroll import print_outcomes
from voxlatch_trainer.commands.options import (
    ConfigOption,
    ForceOption,
    GroupsOption,
    ReplaceOption,
    RosterOption,
    SshConfigOption,
)
from voxlatch_trainer.commands.output import PUSH_REMINDER, print_notices


def record_person(
    name: Annotated[str, typer.Argument(help="The person's name.")],
    roster: RosterOption,
    door: Annotated[
        str | None, typer.Option(metavar="HOST", help="Use this door's microphone, over SSH.")
    ] = None,
    microphone: Annotated[str | None, typer.Option(help="Part of a local microphone's name.")] = None,
    seconds: Annotated[
        int | None,
        typer.Option(min=5, max=100, help="Free speech to record: none with a phrase and digits, else 30."),
    ] = None,
    phrase: Annotated[bool, typer.Option(help="Also record a phrase of their own.")] = True,
    digits: Annotated[bool, typer.Option(help="Also record the digits, for a challenge door.")] = True,
    group: GroupsOption = None,
    replace: ReplaceOption = False,
    force: ForceOption = False,
    config: ConfigOption = None,
    ssh_config: SshConfigOption = None,
) -> None:
    """Guide a person through their phrase and the digits, or free speech, then enroll and test them."""
    from rich.console import Console

    from voxlatch import api
    from voxlatch.roster.names import get_name_key, normalize_name
    from voxlatch_trainer.admin.remote import RemoteDoor, open_door_microphone
    from voxlatch_trainer.enrollment.enroll import build_live_source
    from voxlatch_trainer.enrollment.interactive import InteractiveRecorder, open_local_microphone
    from voxlatch_trainer.enrollment.workflow import EnrollmentOptions, enroll_person, prepare_enrollment

    name = normalize_name(name)
    if door and microphone:
        raise VoxlatchError("give --door or --microphone, not both")
    options = EnrollmentOptions(group or (), replace_recordings=replace, force=force)
    recognizer, notices = prepare_enrollment(roster, name, options)
    print_notices(notices)
    microphone_context = (
        open_door_microphone(RemoteDoor(door, config, ssh_config))
        if door
        else open_local_microphone(microphone)
    )
    with microphone_context as blocks:
        recorder = InteractiveRecorder(blocks, Console(highlight=False))
        needs_free_speech = seconds or not (phrase and digits)
        free_speech = recorder.record_free_speech(seconds or 30) if needs_free_speech else None
        phrase_utterances = recorder.record_phrase(recognizer) if phrase else []
        digit_clips = recorder.record_digits(recognizer) if digits else []
        source = build_live_source(free_speech, digit_clips, phrase_utterances)
        print_outcomes(enroll_person(roster, name, source, options).outcomes)
        verdict = recorder.run_recognition_test(api.Roster.open(roster).recognizer, by_phrase=phrase)
    if get_name_key(verdict.speaker or "") != get_name_key(name):
        raise VoxlatchError(
            f"{name} is enrolled, but the test's result was {verdict.speaker or verdict.reason}; "
            "record again to add more speech"
        )
    typer.echo(f"Recognized as {verdict.speaker}. {PUSH_REMINDER}")
