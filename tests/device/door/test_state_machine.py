import contextlib
from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.harnesses.state_machine import (
    ADA,
    AGAIN,
    ANSWER,
    BO,
    CY,
    PROMPT_REQUEST,
    REMOTE,
    STRANGER,
    WRONG_DIGITS,
    DoorHarness,
)
from voxlatch.door.state_machine import Command
from voxlatch.recognition.verdict import Verdict


def test_a_member_unlocks_the_door_for_the_pulse_duration():
    harness = DoorHarness()
    assert harness.send_verdicts(ADA) == ["granted voice"]
    harness.advance_and_tick(2.9)
    assert harness.is_unlocked
    harness.advance_and_tick(0.2)
    assert not harness.is_unlocked


def test_a_repeated_verdict_is_ignored_for_the_same_speaker_but_not_for_another():
    harness = DoorHarness()
    assert harness.send_verdicts(ADA, ADA, BO) == ["granted voice"] * 2
    harness.advance_and_tick(6)
    assert harness.send_verdicts(ADA) == ["granted voice"]


def test_a_rule_denial_names_the_speaker_and_counts_as_no_failure():
    harness = DoorHarness(failures=1)
    harness.door.handle_verdict(harness.now, CY)
    assert [(event.reason, event.speaker) for event in harness.door.output] == [("disabled", "Cy")]
    assert harness.send_verdicts(ADA)[-1] == "granted voice"


def test_a_door_without_a_lock_only_identifies():
    harness = DoorHarness(None)
    assert harness.send_verdicts(*[STRANGER] * 6, ADA) == ["denied stranger"] * 6 + ["identified voice"]
    assert not harness.is_unlocked


def test_with_a_talk_button_a_voice_door_ignores_all_other_speech():
    harness = DoorHarness(talk_button=True)
    assert harness.send_verdicts(ADA, STRANGER) == []
    harness.set_switch("talk_button")
    assert harness.send_verdicts(ADA) == ["granted voice"]
    harness.advance_and_tick(11)
    assert harness.send_verdicts(BO) == []


def test_five_failures_raise_one_alarm_and_allow_one_attempt_every_30_s():
    harness = DoorHarness()
    assert harness.send_verdicts(*[STRANGER] * 5)[-2:] == ["denied stranger", "alarm repeated_failures"]
    output_in_an_hour = [
        line for _ in range(3600) for line in harness.advance_and_tick(1) + harness.send_verdicts(STRANGER)
    ]
    assert (output_in_an_hour.count("denied stranger"), set(output_in_an_hour)) == (
        120,
        {"denied stranger", "denied throttled"},
    )


@pytest.mark.parametrize("burst", [1, 4, 5])
@pytest.mark.parametrize("pause_s", [31, 100, 151])
def test_bursts_with_pauses_do_not_exceed_the_throttled_rate(burst, pause_s):
    harness, attempt_count = DoorHarness(), 0
    for _ in range(3600 // pause_s):
        attempt_count += harness.send_verdicts(*[STRANGER] * burst).count("denied stranger")
        harness.advance_and_tick(pause_s)
    assert attempt_count <= 125


@pytest.mark.parametrize("arrival_s", range(40, 100, 7))
def test_background_speech_cannot_use_the_attempt_of_a_waiting_member(arrival_s):
    harness, second = DoorHarness(), 0
    while not harness.is_unlocked:
        second += 1
        harness.advance_and_tick(1)
        harness.send_verdicts(STRANGER)
        if second >= arrival_s and (second - arrival_s) % 5 == 0:
            harness.send_verdicts(ADA)
        assert second <= arrival_s + 35


def test_a_reserved_attempt_is_exclusive_and_expires():
    harness = DoorHarness()
    assert harness.send_verdicts(*[STRANGER] * 5, ADA)[-1] == "denied throttled"
    harness.advance_and_tick(31)
    assert harness.send_verdicts(BO) == ["denied throttled"]
    harness.advance_and_tick(30)
    assert harness.send_verdicts(BO) == ["granted voice"]


@pytest.mark.parametrize(
    ("downtime_s", "trusted", "expected"),
    [(5, True, "denied throttled"), (31, True, "granted voice"), (9000, False, "denied throttled")],
)
def test_throttling_survives_a_restart(downtime_s, trusted, expected):
    harness = DoorHarness()
    harness.send_verdicts(*[STRANGER] * 5)
    harness.advance_clock(downtime_s)
    harness.now = replace(harness.now, monotonic_s=0, clock_trusted=trusted)
    harness.boot(harness.door.persistent_state)
    assert harness.send_verdicts(ADA) == [expected]


def test_a_wall_clock_step_does_not_extend_the_pulse():
    harness = DoorHarness()
    harness.send_verdicts(ADA)
    harness.now = replace(harness.now, local=harness.now.local - timedelta(days=1))
    harness.advance_and_tick(3)
    assert not harness.is_unlocked


def test_closing_the_door_relocks_it_early():
    harness = DoorHarness(pulse_s=10)
    harness.set_switch("exit_button")
    assert (
        harness.set_switch("contact", False) + harness.advance_and_tick(2) + harness.set_switch("contact")
        == []
    )
    assert not harness.is_unlocked


def test_a_forced_and_a_held_door_each_raise_one_alarm():
    harness = DoorHarness()
    assert harness.set_switch("contact", False) == ["alarm forced"]
    assert harness.advance_and_tick(29) + harness.advance_and_tick(2) + harness.advance_and_tick(100) == [
        "alarm held_open"
    ]
    assert harness.set_switch("contact") == ["recovered held_open"]


def test_a_door_that_is_open_at_startup_raises_no_forced_alarm():
    assert DoorHarness(is_door_open=True).advance_and_tick(1) == []


def test_remote_commands_are_off_unless_enabled():
    harness = DoorHarness()
    assert harness.send_command("unlock") + harness.send_command("lockdown") == []


@pytest.mark.parametrize("age_s", [11, -11, float("nan")])
def test_a_stale_command_does_nothing(age_s):
    assert DoorHarness(**REMOTE).send_command("unlock", age_s) == []


def test_a_command_acts_once_even_across_a_restart():
    harness = DoorHarness(**REMOTE)
    command = Command("unlock", harness.now.local.timestamp())
    assert harness.door.handle_command(harness.now, command) is None
    harness.boot(harness.door.persistent_state)
    assert "repeat" in harness.door.handle_command(harness.now, command)
    assert not harness.is_unlocked


def test_a_lockdown_survives_a_restart_and_leaves_the_exit_button_working():
    harness = DoorHarness(**REMOTE)
    harness.send_verdicts(BO)
    assert harness.send_command("lockdown") == ["lockdown started"]
    assert not harness.is_unlocked
    harness.boot(harness.door.persistent_state)
    assert harness.send_verdicts(ADA) + harness.send_command("unlock") == ["denied lockdown"]
    assert harness.set_switch("exit_button") == ["exit button"]
    assert harness.send_command("release") + harness.send_verdicts(ADA) == ["lockdown ended", "granted voice"]


def test_a_prompt_waits_for_a_pause_in_the_speech():
    harness = DoorHarness("challenge")
    assert harness.send_verdicts(PROMPT_REQUEST) + harness.advance_and_tick(1, is_speech_active=True) == []
    assert harness.advance_and_tick(0.1) == ["0000"]
    assert harness.send_verdicts(PROMPT_REQUEST, ADA) == []
    assert not harness.is_unlocked


def test_a_prompt_accepts_one_answer():
    harness = DoorHarness("challenge")
    assert harness.request_prompt() + harness.send_answer(WRONG_DIGITS) + harness.send_answer(ANSWER) == [
        "0000",
        "denied wrong_digits",
    ]
    assert harness.request_prompt() + harness.send_answer(ANSWER) == ["0001", "granted challenge"]


def send_uncertain_answer(harness):
    output = harness.send_answer(AGAIN)
    harness.door.handle_prompt_finished(harness.now)
    return output


def test_three_rounds_with_new_digits_are_one_attempt_and_one_failure():
    harness = DoorHarness("challenge")
    assert harness.request_prompt() + send_uncertain_answer(harness) + send_uncertain_answer(
        harness
    ) + send_uncertain_answer(harness) == [
        "0000",
        "0001",
        "0002",
        "denied stranger",
    ]
    assert harness.door.throttle.failures == 1


def test_a_grant_reports_its_rounds_and_a_denial_its_claimed_speaker():
    harness = DoorHarness("challenge")
    harness.request_prompt()
    send_uncertain_answer(harness)
    harness.door.handle_answer(harness.now, ANSWER)
    assert [event.details for event in harness.door.output] == [{"rounds": 2}]
    harness.send_verdicts(PROMPT_REQUEST)
    harness.advance_and_tick()
    harness.door.handle_prompt_finished(harness.now)
    harness.advance_clock(10)
    harness.door.tick(harness.now, is_speech_active=False)
    assert [(event.reason, event.details["resembles"]) for event in harness.door.output] == [
        ("expired", "Ada")
    ]


def test_the_talk_button_claims_nobody_even_after_a_phrase():
    harness = DoorHarness("challenge")
    harness.send_verdicts(PROMPT_REQUEST)
    harness.advance_and_tick()
    harness.door.handle_prompt_finished(harness.now)
    assert harness.door.claim == "Ada"
    harness.send_answer(WRONG_DIGITS)
    harness.request_prompt()
    assert harness.door.claim is None


def test_speech_without_a_phrase_counts_as_no_failure():
    harness = DoorHarness()
    assert set(harness.send_verdicts(*[Verdict("no_phrase")] * 9)) == {"denied no_phrase"}
    assert harness.door.recent_failures.get_rate_factor(harness.now.monotonic_s) == 1


@pytest.mark.parametrize("burst", [1, 4, 5])
@pytest.mark.parametrize("pause_s", [31, 151, 600])
def test_the_rate_factors_of_an_hour_of_failures_sum_to_under_3_despite_restarts(burst, pause_s):
    harness, attempts = DoorHarness(), 0
    for _ in range(3600 // pause_s):
        for _ in range(burst):
            rate_factor = harness.door.recent_failures.get_rate_factor(harness.now.monotonic_s)
            attempts += rate_factor * harness.send_verdicts(STRANGER).count("denied stranger")
        harness.advance_and_tick(pause_s)
        harness.boot(harness.door.persistent_state)
    assert 1 < attempts < 3


def test_failures_lower_the_false_accept_rate_and_add_a_round_until_an_entry():
    harness = DoorHarness()
    harness.send_verdicts(*[STRANGER] * 3, CY)
    assert (
        harness.door.recent_failures.get_rate_factor(harness.now.monotonic_s),
        harness.door.recent_failures.get_min_rounds(harness.now.monotonic_s),
    ) == (
        1 / 8,
        2,
    )
    harness.send_verdicts(ADA)
    assert (
        harness.door.recent_failures.get_rate_factor(harness.now.monotonic_s),
        harness.door.recent_failures.get_min_rounds(harness.now.monotonic_s),
    ) == (1, 1)


def test_pressing_again_does_not_change_the_prompt():
    harness = DoorHarness("challenge")
    assert harness.request_prompt() + harness.request_prompt() == ["0000"]


def test_a_late_or_early_answer_is_denied():
    harness = DoorHarness("challenge")
    harness.request_prompt()
    harness.advance_clock(10)
    assert harness.send_answer(ANSWER) == ["denied expired"]
    harness.set_switch("talk_button")
    assert harness.advance_and_tick() + harness.send_answer(ANSWER) == ["0001", "denied expired"]


def test_unanswered_prompts_count_as_failures():
    harness = DoorHarness("challenge")
    assert [harness.request_prompt() + harness.advance_and_tick(10) for _ in range(6)][-2:] == [
        ["0004", "denied expired", "alarm repeated_failures"],
        ["denied throttled"],
    ]


def test_background_speech_never_throttles_a_challenge_door():
    harness = DoorHarness("challenge")
    assert set(harness.send_verdicts(*[STRANGER] * 50)) == {"denied stranger"}
    assert harness.request_prompt() == ["0000"]


def test_a_no_digits_denial_includes_advice():
    harness = DoorHarness("challenge")
    harness.door.handle_verdict(harness.now, Verdict("no_digits", resembles="Bo"))
    (event,) = harness.door.output
    assert (event.reason, event.speaker, event.details["resembles"]) == ("no_digits", None, "Bo")
    assert "enroll --digits" in event.details["advice"]


def test_no_voice_unlocks_during_a_recording_which_ends_at_its_limit():
    harness = DoorHarness()
    assert harness.door.start_recording(harness.now, 60, "operator")
    assert not harness.door.start_recording(harness.now, 60, "another")
    assert harness.send_verdicts(ADA) + harness.set_switch("exit_button") == [
        "recording started",
        "exit button",
    ]
    assert harness.advance_and_tick(60) + harness.send_verdicts(ADA) == ["recording ended", "granted voice"]


class DoorModel(RuleBasedStateMachine):
    """A reference model of which inputs may unlock the door, and until when."""

    @initialize(
        unlock_on=st.sampled_from(["voice", "challenge"]),
        button=st.booleans(),
        remote=st.booleans(),
        keypad=st.sampled_from([None, "opens", "claims"]),
    )
    def create_door(self, unlock_on, button, remote, keypad):
        remote_settings = {"remote_unlock": remote, "remote_lockdown": remote}
        self.harness = DoorHarness(
            unlock_on, talk_button=button, keypad=keypad, failures=2, **remote_settings
        )
        self.commands = set()  # the accepted ones
        self.holders = set()  # the people whose code has been presented
        self.allowed_until_s = self.recording_until_s = self.answer_until_s = self.commanded_at = 0
        self.lockdown = self.is_prompt_pending = False

    @contextlib.contextmanager
    def check_unlock_cause(self, is_authorized):
        before_s = self.harness.door.lock_state.unlocked_until_s
        yield
        if self.harness.door.lock_state.unlocked_until_s > max(before_s, self.harness.now.monotonic_s):
            assert is_authorized
            self.allowed_until_s = self.harness.now.monotonic_s + self.harness.policy.pulse_s

    def is_admissible(self, verdict):
        return (
            verdict.speaker in ("Ada", "Bo")
            and (self.harness.policy.keypad != "claims" or verdict.speaker in self.holders)
            and not self.lockdown
            and self.harness.now.monotonic_s >= self.recording_until_s
        )

    @rule(seconds=st.sampled_from([0, 0.1, 1, 2.9, 3, 9, 31]), is_speech_active=st.booleans())
    def advance_time(self, seconds, is_speech_active):
        self.is_prompt_pending |= any(
            line.isdigit() for line in self.harness.advance_and_tick(seconds, is_speech_active)
        )

    @rule(seconds=st.sampled_from([1, 4, 60]), jump_s=st.sampled_from([0, -86_400, 3600]))
    def stall_loop_and_step_clock(self, seconds, jump_s):
        self.harness.advance_clock(seconds)
        self.harness.now = replace(self.harness.now, local=self.harness.now.local + timedelta(seconds=jump_s))

    @rule(
        verdict=st.sampled_from(
            [ADA, BO, CY, Verdict("voice", "Di"), STRANGER, Verdict("ambiguous"), PROMPT_REQUEST]
        )
    )
    def send_verdict(self, verdict):
        with self.check_unlock_cause(
            self.harness.policy.unlock_on == "voice" and self.is_admissible(verdict)
        ):
            self.harness.send_verdicts(verdict)

    @rule(name=st.sampled_from(["Ada", "Bo", "Cy", None]))
    def present_code(self, name):
        self.holders.add(name)
        with self.check_unlock_cause(
            self.harness.policy.keypad == "opens" and name in ("Ada", "Bo") and not self.lockdown
        ):
            self.harness.present_credential(name)

    @rule()
    def request_prompt(self):
        self.harness.set_switch("talk_button")
        self.advance_time(0, False)
        self.finish_prompt()

    @rule()
    def finish_prompt(self):
        self.harness.door.handle_prompt_finished(self.harness.now)
        if self.is_prompt_pending:
            self.is_prompt_pending, self.answer_until_s = (
                False,
                self.harness.now.monotonic_s + self.harness.policy.answer_s + 1,
            )

    @rule(
        verdict=st.sampled_from(
            [ANSWER, WRONG_DIGITS, AGAIN, Verdict("challenge", "Cy"), Verdict("no_speech")]
        )
    )
    def send_answer(self, verdict):
        with self.check_unlock_cause(
            self.harness.now.monotonic_s < self.answer_until_s and self.is_admissible(verdict)
        ):
            output = self.harness.send_answer(verdict)
        self.answer_until_s, self.is_prompt_pending = 0, any(line.isdigit() for line in output)

    @rule(name=st.sampled_from(["talk_button", "exit_button", "contact"]), closed=st.booleans())
    def set_switch(self, name, closed):
        with self.check_unlock_cause(name == "exit_button" and closed):
            self.harness.set_switch(name, closed)

    @rule(
        command_name=st.sampled_from(["unlock", "lock", "lockdown", "release"]),
        age_s=st.sampled_from([0, 5, 60, -60]),
    )
    def send_command(self, command_name, age_s):
        sent_at = self.harness.now.local.timestamp() - age_s
        is_timely = self.harness.policy.remote_unlock and abs(age_s) <= 10
        if is_timely and self.commanded_at > sent_at + age_s + 10:  # the clock was set back
            self.commanded_at = 0
        in_order = sent_at > self.commanded_at or command_name == "lockdown"
        is_fresh = is_timely and in_order and (command_name, sent_at) not in self.commands
        with self.check_unlock_cause(is_fresh and command_name == "unlock" and not self.lockdown):
            self.harness.door.handle_command(self.harness.now, Command(command_name, sent_at))
        if is_fresh:
            self.commanded_at = max(self.commanded_at, sent_at)
            self.commands.add((command_name, sent_at))
            self.lockdown = {"lockdown": True, "release": False}.get(command_name, self.lockdown)

    @rule()
    def press_exit_button(self):
        self.set_switch("exit_button", True)

    @rule(
        command_name=st.sampled_from(["lockdown", "release", "unlock"]), seconds=st.sampled_from([0.1, 2, 9])
    )
    def send_command_during_challenge(self, command_name, seconds):
        self.request_prompt()
        self.harness.advance_clock(seconds)
        self.send_command(command_name, 0)
        self.send_answer(ANSWER)

    @rule()
    def start_recording(self):
        if self.harness.door.start_recording(self.harness.now, 5, "operator"):
            self.recording_until_s = self.harness.now.monotonic_s + 5

    @rule()
    def restart_door(self):
        self.harness.boot(self.harness.door.persistent_state)
        self.allowed_until_s = self.recording_until_s = self.answer_until_s = 0

    @invariant()
    def check_unlocked_only_within_an_authorized_pulse(self):
        assert self.harness.door.lock_state.unlocked_until_s <= max(
            self.allowed_until_s, self.harness.now.monotonic_s
        )


TestDoorModel = DoorModel.TestCase
TestDoorModel.settings = settings(max_examples=200, stateful_step_count=40)
