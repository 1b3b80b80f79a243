"""Starting an enrollment, at the desk or by a one-time link, and reception's confirmation of the latter."""

import hashlib

from flask import Blueprint, Response, abort, flash, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from voxlatch.audio.pcm import decode_pcm
from voxlatch.audio.samples import RATE_HZ
from voxlatch.errors import VoxlatchError
from voxlatch_attendance.web.labels import format_sentence
from voxlatch_trainer.console.security import LINK_ENDED_MESSAGE
from voxlatch_trainer.console.services import get_roster_directory, get_services
from voxlatch_trainer.console.store import enrollments
from voxlatch_trainer.console.store.enrollments import Enrollment
from voxlatch_trainer.console.store.settings import read_consent_text
from voxlatch_trainer.console.store.tokens import hash_token
from voxlatch_trainer.console.views import forms
from voxlatch_trainer.console.views.member import show_member
from voxlatch_trainer.enrollment.recordings import encode_wav

_MAX_PLAYBACK_S = 10

blueprint = Blueprint("enrollment", __name__)


@blueprint.get("/manage/people/<member_id>/enroll")
def show_options(member_id: str) -> str:
    person = forms.get_member(member_id)
    return render_template("enroll.html", member_id=member_id, person=person, **_get_consent_fields())


@blueprint.post("/manage/people/<member_id>/enroll")
@forms.redisplay_on_error(show_options)
def start_at_desk(member_id: str) -> ResponseReturnValue:
    _check_not_blocked(member_id)
    enrollment_id = enrollments.start_at_desk(get_roster_directory(), member_id, _read_accepted_consent())
    return redirect(url_for("recording.show_step", enrollment_id=enrollment_id), 303)


@blueprint.post("/manage/people/<member_id>/link")
@forms.redisplay_on_error(show_options)
def create_link(member_id: str) -> ResponseReturnValue:
    _check_not_blocked(member_id)
    link = forms.build_shared_link(
        ".show_consent", enrollments.create_link(get_roster_directory(), member_id)
    )
    return render_template("link.html", member_id=member_id, person=forms.get_member(member_id), link=link)


@blueprint.get("/join/<token>")
def show_consent(token: str) -> ResponseReturnValue:
    """A GET does not use the link up, since chat programs fetch links for a preview."""
    if session.get("link_hash") == hash_token(token):  # the browser that used the link may return to it
        return redirect(url_for("recording.show_step", enrollment_id=session["enrollment_id"]), 303)
    return _render_consent(token)


def _render_consent(token: str) -> str:
    enrollment = enrollments.find_link(get_roster_directory(), token) or abort(404, LINK_ENDED_MESSAGE)
    return render_template(
        "consent.html", person=forms.get_member(enrollment.member_id), **_get_consent_fields()
    )


@blueprint.post("/join/<token>")
@forms.redisplay_on_error(_render_consent)
def claim_link(token: str) -> ResponseReturnValue:
    enrollment = enrollments.claim_link(get_roster_directory(), token, _read_accepted_consent())
    if enrollment is None:
        abort(404, LINK_ENDED_MESSAGE)
    session.update(enrollment_id=enrollment.id, link_hash=hash_token(token))
    return redirect(url_for("recording.show_step", enrollment_id=enrollment.id), 303)


@blueprint.get("/manage/people/<member_id>/enrollments/<enrollment_id>/phrase.wav")
def play_phrase(member_id: str, enrollment_id: str) -> Response:
    """Return one utterance of the phrase. No digits are served, since they could forge an answer."""
    enrollment = _get_enrollment(member_id, enrollment_id, must_be_submitted=True)
    utterances = enrollments.read_utterances(get_roster_directory(), enrollment.id, "phrase")
    content = encode_wav(decode_pcm(utterances[min(utterances)])[: _MAX_PLAYBACK_S * RATE_HZ])
    response = Response(content, mimetype="audio/wav")
    response.make_conditional(request.environ, accept_ranges=True, complete_length=len(content))  # for Safari
    return response


@blueprint.post("/manage/people/<member_id>/enrollments/<enrollment_id>/confirm")
@forms.redisplay_on_error(lambda member_id, enrollment_id: show_member(member_id))
def confirm_enrollment(member_id: str, enrollment_id: str) -> ResponseReturnValue:
    enrollment = _get_enrollment(member_id, enrollment_id, must_be_submitted=True)
    with get_services().recorder.lock_enrollment(enrollment):
        return save_voice(enrollment)


@blueprint.post("/manage/people/<member_id>/enrollments/<enrollment_id>/cancel")
def cancel_enrollment(member_id: str, enrollment_id: str) -> ResponseReturnValue:
    enrollment = _get_enrollment(member_id, enrollment_id, must_be_submitted=False)
    enrollments.delete_enrollment(get_roster_directory(), enrollment, "cancelled their enrollment")
    get_services().recorder.discard_rehearsal(enrollment)
    message = "The enrollment is cancelled, and its recordings are deleted."
    return forms.redirect_with_message(message, "member.show_member", member_id=member_id)


def save_voice(enrollment: Enrollment) -> ResponseReturnValue:
    _check_not_blocked(enrollment.member_id)
    outcome = get_services().recorder.save_voice(enrollment)
    for warning in outcome.warnings:
        flash(format_sentence(warning), "warn")
    message = f"The voice of {outcome.name} is enrolled."
    return forms.redirect_with_message(message, "member.show_member", member_id=enrollment.member_id)


def _get_enrollment(member_id: str, enrollment_id: str, *, must_be_submitted: bool) -> Enrollment:
    enrollment = enrollments.find_enrollment(get_roster_directory(), enrollment_id)
    if (
        not enrollment
        or enrollment.member_id != member_id
        or (must_be_submitted and enrollment.state != "submitted")
    ):
        abort(404, "This enrollment has been confirmed, has expired or was cancelled.")
    return enrollment


def _check_not_blocked(member_id: str) -> None:
    name = forms.get_member(member_id).name
    if (entry := forms.get_snapshot().rules.get_entry(name)) is None or entry.disabled:
        raise VoxlatchError(f"{name} is blocked; unblock them before they enroll")


def _get_consent_fields() -> dict[str, str]:
    text = read_consent_text(get_roster_directory())
    return {"consent_text": text, "consent_digest": hashlib.sha256(text.encode()).hexdigest()}


def _read_accepted_consent() -> str:
    """Return the consent text, if the form accepts exactly that text."""
    fields = _get_consent_fields()
    if "consent" not in request.form:
        raise VoxlatchError("a voice is enrolled only with the person's consent")
    if request.form["consent"] != fields["consent_digest"]:
        raise VoxlatchError("the consent text has just been changed; read it again")
    return fields["consent_text"]
