"""The recording page, for reception at the desk and for a hire with a link.

`security.py` has checked that the request may use `g.enrollment`.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flask import Blueprint, abort, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from voxlatch.audio.samples import Samples
from voxlatch.errors import VoxlatchError
from voxlatch_trainer.console.services import get_roster_directory, get_services
from voxlatch_trainer.console.store import enrollments
from voxlatch_trainer.console.store.enrollments import Enrollment
from voxlatch_trainer.console.views import forms
from voxlatch_trainer.console.views.enrollment import save_voice
from voxlatch_trainer.enrollment import guided
from voxlatch_trainer.enrollment.enroll import ConflictError
from voxlatch_trainer.enrollment.guided import MEMO_NUMBER, UTTERANCE_COUNTS, FixedText
from voxlatch_trainer.enrollment.quality import read_short_recording

blueprint = Blueprint("recording", __name__, url_prefix="/enrollment/<enrollment_id>")


@blueprint.get("")
def show_step(enrollment_id: str) -> str:
    enrollment: Enrollment = g.enrollment
    recorded = _list_recorded_numbers(enrollment)
    missing = [
        (text, number)
        for text, count in UTTERANCE_COUNTS.items()
        for number in range(1, count + 1)
        if not guided.is_complete(text, recorded[text]) and number not in recorded[text]
    ]
    is_retake = request.method == "GET" and "number" in request.args
    return render_template(
        "recording.html",
        enrollment=enrollment,
        person=forms.get_member(enrollment.member_id),
        counts=UTTERANCE_COUNTS,
        recorded=recorded,
        missing=missing,
        step=_read_step() if is_retake else next(iter(missing), None),
        rehearsal=get_services().recorder.find_rehearsal(enrollment),
        selected_door=request.values.get("door", ""),
        max_duration_s=guided.MAX_UTTERANCE_S,
    )


@blueprint.post("/utterance")
@forms.redisplay_on_error(show_step)
def add_utterance(enrollment_id: str) -> ResponseReturnValue:
    text, number = _read_step()
    with _use_enrollment() as enrollment:
        samples = _receive_audio(text, guided.MAX_MEMO_S if number == MEMO_NUMBER else guided.MAX_UTTERANCE_S)
        get_services().recorder.add_utterance(enrollment, text, number, samples)
    return _redirect_to_step()


@blueprint.post("/discard")
@forms.redisplay_on_error(show_step)
def discard_text(enrollment_id: str) -> ResponseReturnValue:
    with _use_enrollment() as enrollment:
        get_services().recorder.write_utterances(enrollment, _read_text(), {})
    return _redirect_to_step()


@blueprint.post("/trial")
@forms.redisplay_on_error(show_step)
def run_trial(enrollment_id: str) -> ResponseReturnValue:
    with _use_enrollment() as enrollment:
        samples = _receive_audio(_read_text(), guided.MAX_UTTERANCE_S)
        get_services().recorder.run_trial(enrollment, forms.get_member(enrollment.member_id).name, samples)
    return _redirect_to_step()


@blueprint.post("/finish")
@forms.redisplay_on_error(show_step)
def finish_enrollment(enrollment_id: str) -> ResponseReturnValue:
    with _use_enrollment() as enrollment:
        if not all(guided.is_complete(*item) for item in _list_recorded_numbers(enrollment).items()):
            raise VoxlatchError("record the phrase and the digits first")
        if enrollment.state == "desk":
            return save_voice(enrollment)
        enrollments.submit_enrollment(get_roster_directory(), enrollment)
        get_services().recorder.discard_rehearsal(enrollment)
    return _redirect_to_step()


@contextmanager
def _use_enrollment() -> Iterator[Enrollment]:
    """Yield the request's enrollment, within its limits. The holder of a link is told no other name."""
    enrollment: Enrollment = g.enrollment
    if enrollment.state == "submitted":
        raise VoxlatchError("your recordings are with reception, and can no longer be changed")
    get_services().rate_limiter.count_recording(enrollment.id)
    try:
        with get_services().recorder.lock_enrollment(enrollment):
            yield enrollment
    except ConflictError as error:
        raise VoxlatchError(
            error.problem if enrollment.state == "desk" else error.anonymous_problem
        ) from None


def _list_recorded_numbers(enrollment: Enrollment) -> dict[FixedText, set[int]]:
    return {
        text: enrollments.list_utterances(get_roster_directory(), enrollment.id, text)
        for text in UTTERANCE_COUNTS
    }


def _read_text() -> FixedText:
    return next((text for text in UTTERANCE_COUNTS if text == request.values["text"]), None) or abort(400)


def _read_step() -> tuple[FixedText, int]:
    text, number = _read_text(), request.values.get("number", -1, type=int)
    return (text, number) if 0 <= number <= UTTERANCE_COUNTS[text] else abort(400)


def _receive_audio(text: FixedText, max_duration_s: float) -> Samples:
    """Return the uploaded audio, or else an utterance of `text` from the door that the form selects."""
    if host := request.form.get("door"):
        if g.enrollment.state != "desk":
            abort(403, "Only reception can record at a door.")
        return guided.record_at_door(get_services().synchronizer.get_remote(host), text)
    with tempfile.TemporaryDirectory() as directory:
        request.files["audio"].save(path := Path(directory, "upload"))
        try:
            return read_short_recording(path, max_duration_s)
        except VoxlatchError as error:
            raise VoxlatchError(str(error).replace(str(path), "the file")) from None


def _redirect_to_step() -> ResponseReturnValue:
    return redirect(
        url_for(".show_step", enrollment_id=g.enrollment.id, door=request.form.get("door") or None), 303
    )
