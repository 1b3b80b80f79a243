"""The lockdown state, and expiries under a clock that goes back."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from tests.harnesses.state_machine import ADA, BO, REMOTE, DoorHarness
from voxlatch.daemon.state import load_door_state, write_door_state
from voxlatch.roster.lockdown import Lockdown
from voxlatch.roster.rules import parse_rules

DOORS = ["front", "back"]


def make_visitor_rules(**valid_until):
    entry = 'people.{} = {{doors = "any", hours = "any", visitor = true, valid_until = {}}}\n'
    return parse_rules("".join(entry.format(*item) for item in valid_until.items()), Path(), ["Ada", "Bo"])


@given(st.lists(st.tuples(st.booleans(), st.sampled_from(["any", *DOORS])), max_size=8))
def test_the_last_command_holds_when_merged_with_any_earlier_copy(commands):
    copies, expected = [Lockdown()], dict.fromkeys(DOORS, False)
    for is_start, door in commands:
        copies.append(copies[-1].start(door) if is_start else copies[-1].release(door))
        expected |= dict.fromkeys(DOORS if door == "any" else [door], is_start)
    for stale in copies:
        assert {door: bool((copies[-1] | stale).get_active_ids(door)) for door in DOORS} == expected
        assert (copies[-1].start() | stale.release()).get_active_ids("FRONT")


def test_a_roster_lockdown_needs_no_setting_and_ends_an_unlock():
    harness = DoorHarness(keypad="opens")
    harness.send_verdicts(ADA)
    harness.door.set_lockdown(harness.now, roster=True)
    assert (harness.drain_output(), harness.is_unlocked) == (["lockdown started"], False)
    assert harness.send_verdicts(BO) + harness.present_credential("Bo") == ["denied lockdown"] * 2
    assert harness.set_switch("exit_button") == ["exit button"]


def test_each_source_releases_only_its_own_lockdown():
    harness = DoorHarness(**REMOTE)
    harness.door.set_lockdown(harness.now, roster=True)
    assert harness.send_command("release") + harness.send_command("lockdown") == ["lockdown started"]
    harness.door.set_lockdown(harness.now, roster=False)
    assert harness.send_verdicts(ADA) + harness.send_command("release") == [
        "denied lockdown",
        "lockdown ended",
    ]


def test_an_expiry_holds_when_the_clock_is_set_back_and_after_a_restart(tmp_path):
    harness = DoorHarness()
    harness.door.rules = rules = make_visitor_rules(Ada="2027-03-01 13:00", Bo="2027-03-02")
    noon = harness.now.local
    harness.advance_and_tick(2 * 3600)
    write_door_state(tmp_path, harness.door.persistent_state)
    harness.now = replace(harness.now, local=noon)
    assert harness.send_verdicts(ADA) == ["denied no_longer_valid"]
    harness.boot(load_door_state(tmp_path).state)
    harness.door.rules = rules
    assert harness.send_verdicts(ADA) == ["denied no_longer_valid"]
    harness.door.handle_verdict(harness.now, BO)
    assert (harness.door.output[0].event_type, harness.door.output[0].details["visitor"]) == ("granted", True)


def test_an_expiry_holds_in_the_hour_that_daylight_saving_repeats():
    rules = make_visitor_rules(Ada="2027-10-31 02:30", Bo="2027-10-31")
    first = datetime(2027, 10, 31, 2, 10, tzinfo=ZoneInfo("Europe/Berlin"))
    attempts = [("Ada", first), ("Ada", first.replace(fold=1)), ("Bo", first.replace(fold=1))]
    denial_reasons = [
        rules.find_denial_reason(name, "front", time, clock_trusted=True) for name, time in attempts
    ]
    assert denial_reasons == [None, "no_longer_valid", None]
