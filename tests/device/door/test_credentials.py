"""PINs and cards at the door."""

import pytest

from tests.harnesses.state_machine import (
    ADA,
    ANSWER,
    BO,
    PROMPT_REQUEST,
    REMOTE,
    STRANGER,
    WRONG_DIGITS,
    DoorHarness,
)

EVERY_LOCK = pytest.mark.parametrize("unlock_on", ["voice", "challenge"])


@EVERY_LOCK
@pytest.mark.parametrize("credential", ["pin", "card"])
def test_a_repeated_code_unlocks_once(unlock_on, credential):
    harness = DoorHarness(unlock_on, keypad="opens")
    assert harness.present_credential("Ada", credential) + harness.present_credential("Ada", credential) == [
        f"granted {credential}"
    ]
    assert harness.is_unlocked


@EVERY_LOCK
@pytest.mark.parametrize("role", ["opens", "claims"])
def test_rules_lockdown_and_throttling_apply_to_codes(unlock_on, role):
    harness = DoorHarness(unlock_on, keypad=role, **REMOTE)
    assert harness.present_credential("Cy") + harness.present_credential("Di") == [
        "denied disabled",
        "denied no_entry",
    ]
    harness.send_command("lockdown")
    assert harness.present_credential("Ada") == harness.present_credential(None) == ["denied lockdown"]
    harness.send_command("release")
    assert [harness.present_credential(None) for _ in range(5)][-1] == [
        "denied wrong_pin",
        "alarm repeated_failures",
    ]
    assert (
        harness.present_credential("Ada")
        == harness.present_credential("Cy")
        == harness.present_credential(None)
        == ["denied throttled"]
    )
    assert not harness.is_unlocked


def test_a_door_without_a_lock_identifies_the_holder():
    harness = DoorHarness(None, keypad="opens")
    assert harness.present_credential("Cy", "card") + harness.present_credential(None) == [
        "identified card",
        "denied wrong_pin",
    ]
    assert not harness.is_unlocked


def test_a_pin_entry_resets_the_voice_penalty_and_a_wrong_pin_does_not_raise_it():
    harness = DoorHarness(keypad="opens")
    harness.send_verdicts(*[STRANGER] * 4)
    harness.present_credential("Ada")
    harness.present_credential(None)
    assert (
        harness.door.recent_failures.get_rate_factor(harness.now.monotonic_s),
        harness.door.throttle.failures,
    ) == (1, 1)


def test_a_pin_ends_a_pending_challenge():
    harness = DoorHarness("challenge", keypad="opens")
    assert harness.request_prompt() + harness.present_credential("Ada") + harness.advance_and_tick(30) == [
        "0000",
        "granted pin",
    ]


def test_background_speech_cannot_use_the_attempt_reserved_for_a_pin_holder():
    harness = DoorHarness(keypad="opens")
    harness.send_verdicts(*[STRANGER] * 5)
    harness.present_credential("Ada")
    harness.advance_and_tick(31)
    harness.send_verdicts(STRANGER)
    assert harness.present_credential("Ada") == ["granted pin"]


@pytest.mark.parametrize("unlock_on", ["voice", "challenge", None])
@pytest.mark.parametrize("limits", [{}, {"failures": 100_000, "wait_s": 1}])
@pytest.mark.parametrize("restarts", [False, True])
def test_at_most_60_wrong_codes_an_hour_are_checked_despite_successful_entries(unlock_on, limits, restarts):
    harness, checked_count = DoorHarness(unlock_on, keypad="opens", **limits), 0
    for second in range(3600):
        previous_guess_time = harness.door.persistent_state.guessed_at
        output = harness.present_credential(None)
        checked_count += harness.door.persistent_state.guessed_at != previous_guess_time
        assert harness.door.persistent_state.guessed_at != previous_guess_time or output == [
            "denied throttled"
        ]
        harness.send_verdicts(ADA)
        harness.advance_and_tick(1)
        if restarts and second % 7 == 0:
            harness.boot(harness.door.persistent_state)
    assert 55 < checked_count <= 60


def test_the_code_rate_limit_raises_one_alarm_and_blocks_codes_but_not_voices():
    harness = DoorHarness(keypad="opens", failures=1000)
    output = [
        line for _ in range(30) for line in harness.advance_and_tick(1) + harness.present_credential(None)
    ]
    assert output.count("alarm repeated_failures") == 1
    assert harness.present_credential("Ada") + harness.send_verdicts(BO) == [
        "denied throttled",
        "granted voice",
    ]
    assert harness.advance_and_tick(90) + harness.present_credential("Ada") == ["granted pin"]


def test_two_factors_must_both_be_present_and_belong_to_one_person():
    harness = DoorHarness(keypad="claims", talk_button=True)
    assert harness.set_switch("talk_button") + harness.send_verdicts(ADA) == ["denied no_code"]
    assert harness.present_credential("Ada") + harness.send_verdicts(BO) == ["speak", "denied stranger"]
    assert not harness.is_unlocked
    harness.door.handle_verdict(harness.now, ADA)
    assert [event.details for event in harness.door.output] == [{"rounds": 1, "credential": "pin"}]
    assert harness.is_unlocked


@pytest.mark.parametrize(
    "interruption",
    [
        lambda harness: harness.advance_and_tick(11),
        lambda harness: harness.send_verdicts(*[STRANGER] * 3),
        lambda harness: harness.present_credential(None),
        lambda harness: (harness.send_verdicts(ADA), harness.advance_and_tick(6)),
    ],
)
def test_a_claim_ends_after_a_timeout_failures_a_wrong_code_or_an_entry(interruption):
    harness = DoorHarness(keypad="claims")
    harness.present_credential("Ada")
    interruption(harness)
    assert harness.send_verdicts(ADA) == []


@pytest.mark.parametrize("policy", [{"keypad": "claims"}, {"talk_button": True}])
def test_a_rejection_restarts_the_listening_window(policy):
    harness = DoorHarness(**policy)
    harness.present_credential("Ada")
    harness.set_switch("talk_button")
    harness.advance_and_tick(9)
    harness.send_verdicts(STRANGER)
    harness.advance_and_tick(9)
    assert harness.send_verdicts(ADA) == ["granted voice"]


def test_a_two_factor_challenge_starts_only_with_a_code_and_ignores_a_second_one():
    harness = DoorHarness("challenge", keypad="claims")
    assert harness.send_verdicts(PROMPT_REQUEST) + harness.request_prompt() == ["denied no_code"]
    assert harness.present_credential(
        "Ada", "card"
    ) + harness.advance_and_tick() + harness.present_credential("Bo") + harness.advance_and_tick() == ["0000"]
    assert harness.door.claim == "Ada"
    harness.door.handle_prompt_finished(harness.now)
    assert harness.send_answer(WRONG_DIGITS) + harness.present_credential(
        "Ada"
    ) + harness.advance_and_tick() == [
        "denied wrong_digits",
        "0001",
    ]
    harness.door.handle_prompt_finished(harness.now)
    assert harness.send_answer(ANSWER) == ["granted challenge"]


@pytest.mark.parametrize(("role", "output"), [("opens", "granted pin"), ("claims", "denied busy")])
def test_a_code_does_not_end_a_recording(role, output):
    harness = DoorHarness(keypad=role)
    harness.door.start_recording(harness.now, 60, "operator")
    assert (harness.present_credential("Ada")[-1], harness.door.phase) == (output, "recording")
