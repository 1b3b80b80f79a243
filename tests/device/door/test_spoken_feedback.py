from dataclasses import replace

import pytest

from tests.harnesses.state_machine import ADA, AGAIN, CY, REMOTE, STRANGER, DoorHarness
from voxlatch.recognition.verdict import AttemptSpeech, Verdict


def test_rejection_noise_rule_denial_and_throttling_have_distinct_messages():
    harness = DoorHarness(failures=3)
    harness.send_verdicts(STRANGER)
    harness.send_verdicts(replace(STRANGER, noisy=True))
    harness.send_verdicts(CY)
    harness.send_verdicts(STRANGER)
    assert harness.spoken_messages == ["again", "noisy", "not_allowed", "wait"]


@pytest.mark.parametrize("unlock_on", ["voice", "challenge"])
@pytest.mark.parametrize("reason", ["stranger", "ambiguous", "wrong_digits", "no_digits"])
@pytest.mark.parametrize("score_fields", [{"score": -20}, {"score": 5, "resembles": "Ada"}])
def test_every_voice_rejection_gets_the_same_message(unlock_on, reason, score_fields):
    harness, verdict = DoorHarness(unlock_on), Verdict(reason, **score_fields)
    if unlock_on == "voice":
        harness.send_verdicts(verdict)
    else:
        harness.request_prompt()
        harness.send_answer(verdict)
    assert harness.spoken_messages == ["again"]


@pytest.mark.parametrize(
    ("unlock_on", "reason"),
    [("voice", "no_phrase"), ("voice", "too_short"), ("challenge", "stranger"), (None, "stranger")],
)
def test_background_speech_gets_no_message(unlock_on, reason):
    harness = DoorHarness(unlock_on)
    assert harness.send_verdicts(Verdict(reason, noisy=True)) == [f"denied {reason}"]
    assert harness.spoken_messages == []


def test_a_door_without_a_lock_replies_to_a_rejected_phrase_but_not_to_free_speech():
    harness, similar_to_ada = DoorHarness(None), Verdict("stranger", resembles="Ada")
    harness.send_verdicts(similar_to_ada)
    assert harness.spoken_messages == []
    harness.send_verdicts(replace(similar_to_ada, speech=AttemptSpeech("phrase")))
    assert harness.spoken_messages == ["again"]


def test_wait_messages_to_background_speech_are_rate_limited():
    harness = DoorHarness(failures=1)
    for _ in range(15):
        harness.send_verdicts(STRANGER)
        harness.advance_and_tick(2)
    assert harness.spoken_messages == ["wait"] * 4


def test_a_wait_over_30_s_gets_the_later_message():
    harness = DoorHarness(failures=1, wait_s=300)
    harness.send_verdicts(STRANGER)
    assert harness.spoken_messages == ["later"]


def test_extra_rounds_timeouts_entries_and_lockdown_each_have_a_message():
    harness = DoorHarness("challenge", **REMOTE)
    harness.request_prompt()
    for verdict in (AGAIN, replace(AGAIN, noisy=True)):
        harness.send_answer(verdict)
        harness.door.handle_prompt_finished(harness.now)
    harness.advance_and_tick(10)
    harness.request_prompt()
    harness.send_answer(replace(ADA, reason="challenge"))
    harness.send_command("lockdown")
    harness.request_prompt()
    assert harness.spoken_messages == ["once_more", "noisy", "no_answer", "welcome", "lockdown"]


def test_a_second_failure_suggests_the_keypad():
    harness = DoorHarness(keypad="opens")
    harness.send_verdicts(STRANGER)
    harness.send_verdicts(STRANGER)
    harness.present_credential(None)
    assert harness.spoken_messages == ["again", "again", "or_code", "wrong_code"]


def test_a_door_with_two_factors_asks_for_each():
    harness = DoorHarness(keypad="claims")
    harness.set_switch("talk_button")
    harness.present_credential("Ada")
    harness.send_verdicts(Verdict("too_short"))
    assert harness.spoken_messages == ["code_first", "speak", "again"]
