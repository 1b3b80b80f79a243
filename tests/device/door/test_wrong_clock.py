"""Commands and penalties when the wall clock is wrong, unset or corrected."""

from dataclasses import replace
from datetime import timedelta

import pytest

from tests.harnesses.state_machine import ADA, REMOTE, STRANGER, DoorHarness
from voxlatch.daemon.state import load_door_state, write_door_state
from voxlatch.door.state_machine import Command, PersistentDoorState

DAY_S = 86_400


def step_clock(harness, seconds, trusted=True):
    harness.now = replace(
        harness.now, local=harness.now.local + timedelta(seconds=seconds), clock_trusted=trusted
    )


@pytest.fixture
def restart_door(tmp_path):
    def restart(harness):
        write_door_state(tmp_path, harness.door.persistent_state)
        harness.now = replace(harness.now, monotonic_s=5)
        harness.boot(load_door_state(tmp_path).state)

    return restart


@pytest.mark.parametrize("restarts", [False, True])
def test_commands_work_after_the_clocks_were_a_day_ahead_and_the_old_one_never_repeats(
    restarts, restart_door
):
    harness = DoorHarness(**REMOTE)
    step_clock(harness, DAY_S)
    early_command = Command("unlock", harness.now.local.timestamp())
    assert harness.door.handle_command(harness.now, early_command) is None
    harness.drain_output()
    step_clock(harness, -DAY_S)
    if restarts:
        restart_door(harness)
    assert harness.send_command("lockdown") + harness.send_command("release") == [
        "lockdown started",
        "lockdown ended",
    ]
    harness.advance_and_tick(DAY_S)
    assert "repeat" in harness.door.handle_command(harness.now, early_command)


def test_a_sender_whose_clock_is_ahead_delays_no_lockdown():
    harness = DoorHarness(**REMOTE)
    harness.send_command("lock", age_s=-9)
    assert harness.send_command("lockdown") == ["lockdown started"]
    assert harness.send_command("release", age_s=1) == []


def test_an_unset_clock_allows_only_the_lockdown_command():
    harness = DoorHarness(**REMOTE)
    assert harness.send_command("lockdown", age_s=-DAY_S) == []
    step_clock(harness, 0, trusted=False)
    assert harness.send_command("unlock", age_s=-DAY_S) == []
    assert harness.send_command("lockdown", age_s=-DAY_S) + harness.send_command("release", -DAY_S) == [
        "lockdown started"
    ]
    step_clock(harness, DAY_S)
    assert harness.send_command("release") == ["lockdown ended"]


def test_a_wrong_pin_and_a_restart_do_not_revive_an_expired_voice_penalty(restart_door):
    harness = DoorHarness(keypad="opens")
    harness.send_verdicts(*[STRANGER] * 4)
    harness.advance_clock(DAY_S)
    harness.present_credential(None)
    restart_door(harness)
    assert harness.door.recent_failures.get_rate_factor(harness.now.monotonic_s) == pytest.approx(1)


@pytest.mark.parametrize(("step_s", "trusted"), [(0, True), (-DAY_S, True), (-DAY_S, False), (DAY_S, False)])
@pytest.mark.parametrize("elapsed_minutes", [0, 10, 120])
def test_a_restart_keeps_the_age_of_each_penalty_whatever_the_clock(
    elapsed_minutes, step_s, trusted, restart_door
):
    harness = DoorHarness(keypad="opens")
    harness.send_verdicts(*[STRANGER] * 4)
    for _ in range(20):
        harness.present_credential(None)
    for _ in range(elapsed_minutes):
        harness.advance_and_tick(60)

    def get_penalties():
        door, now_s = harness.door, harness.now.monotonic_s
        return (
            door.get_wait_s(now_s),
            door.credential_limiter.get_remaining_s(now_s),
            door.recent_failures.get_rate_factor(now_s),
        )

    expected = get_penalties()
    step_clock(harness, step_s, trusted)
    restart_door(harness)
    assert get_penalties() == pytest.approx(expected)


def test_setting_the_clock_forward_does_not_end_a_penalty_at_the_next_restart(restart_door):
    harness = DoorHarness(wait_s=600)
    harness.send_verdicts(*[STRANGER] * 5)
    step_clock(harness, DAY_S)
    harness.advance_and_tick(60)
    restart_door(harness)
    assert harness.send_verdicts(ADA) == ["denied throttled"]


def test_the_persistent_state_stops_changing_once_the_penalties_have_expired():
    harness = DoorHarness()
    harness.send_verdicts(STRANGER)
    harness.advance_and_tick(DAY_S)
    state = harness.door.persistent_state
    harness.advance_and_tick(DAY_S)
    assert harness.door.persistent_state == state


def test_the_voice_penalty_in_a_file_of_release_0_2_dates_from_its_last_failure():
    harness = DoorHarness()
    harness.boot(PersistentDoorState(failures=2, failed_at=harness.now.local.timestamp() - 3600, suspicion=2))
    assert harness.door.recent_failures.get_rate_factor(harness.now.monotonic_s) == pytest.approx(2**-1.5)
