"""The relay's electrical levels, observed below gpiozero."""

import json
import os
import signal

import pytest

from tests.harnesses.daemon import EXIT, LOCK, RELAY
from tests.harnesses.prerequisites import require_program
from tests.harnesses.waiting import wait_until

HANG_WHEN_UNLOCKED = """
import time
from voxlatch.daemon.loop import Daemon

run_iteration = Daemon.run_iteration
Daemon.run_iteration = lambda self: (
    time.sleep(999)
    if self.door.lock_state.is_unlocked(self.get_timestamp().monotonic_s)
    else run_iteration(self)
)
"""
STALL_WHILE_FILE_EXISTS = """
import pathlib, time
from voxlatch.daemon.loop import Daemon

def run_after_stall(self, run_iteration=Daemon.run_iteration):
    while pathlib.Path("{directory}/stall").exists():
        pathlib.Path("{directory}/stalled").touch()
        time.sleep(0.02)
    return run_iteration(self)

Daemon.run_iteration = run_after_stall
"""


@pytest.fixture(params=[True, False], ids=["active_high", "active_low"])
def active_high(request):
    return request.param


@pytest.fixture
def pulse(active_high):
    return "010" if active_high else "101"


@pytest.fixture
def door(make_door, audio, active_high):
    return make_door(
        None, audio, lock=LOCK | {"active_high": active_high, "seconds": 60}, pins={"exit_button": EXIT}
    )


def start_pulse(door):
    level_count = len(door.pins.read_levels(RELAY))
    door.pins.press(EXIT)
    wait_until(lambda: len(door.pins.read_levels(RELAY)) == level_count + 1, "the relay")


def test_relock_ends_a_killed_daemons_pulse_and_check_keeps_the_pin_driven_off(door, pulse):
    start_pulse(door.start())
    door.kill()
    assert door.pins.read_levels(RELAY) == pulse[:2]
    assert door.run_command("relock").returncode == 0
    assert (door.pins.read_levels(RELAY), door.pins.read_writes(RELAY)[-1][1]) == (pulse, pulse[0])
    door.configure(lock=LOCK | {"active_high": pulse == "010"}, microphone={"device": "missing"})
    assert "the relay on GPIO 17 is off" in door.run_command("check").stdout
    assert (door.pins.read_levels(RELAY), door.pins.read_writes(RELAY)[-1][1]) == (pulse, pulse[0])


def test_relock_and_sigterm_each_end_a_pulse(door, pulse):
    start_pulse(door.start())
    assert door.run_command("relock").returncode == 0
    wait_until(lambda: door.pins.read_levels(RELAY) == pulse)
    start_pulse(door)
    door.process.send_signal(signal.SIGTERM)
    assert (door.process.wait(20), door.pins.read_levels(RELAY)) == (0, pulse + pulse[1:])
    assert door.pins.read_writes(RELAY)[-1][1] == pulse[0]  # still driven


def test_a_relock_does_not_cancel_a_later_press_in_the_same_iteration(door, pulse):
    start_pulse(door.patch_program(STALL_WHILE_FILE_EXISTS.format(directory=door.directory)).start())
    (door.directory / "stall").touch()
    wait_until((door.directory / "stalled").exists)
    assert door.run_command("relock").returncode == 0
    door.pins.press(EXIT)
    assert door.pins.read_levels(RELAY) == pulse
    (door.directory / "stall").unlink()
    wait_until(lambda: door.pins.read_levels(RELAY) == pulse + pulse[1], "the relay")


def test_a_pulse_ends_although_the_loop_hangs(make_door, audio):
    door = make_door(None, audio, pins={"exit_button": EXIT})
    door.patch_program(HANG_WHEN_UNLOCKED)
    door.start().pins.press(EXIT)
    wait_until(lambda: door.pins.read_levels(RELAY) == "010")
    assert door.get_status()["lock"] == "unlocked"  # the hung loop never updated the status


def test_the_working_directory_need_not_be_writable(make_door):
    assert make_door().run_command("relock", cwd="/proc").returncode == 0


@pytest.mark.parametrize("action", ["relock", "check"])
@pytest.mark.parametrize("setup_command", ["chmod 0 .", 'rmdir "$PWD"'])
def test_the_pin_is_driven_off_from_an_inaccessible_working_directory(
    make_door, tmp_path, action, setup_command
):
    (home := tmp_path / "home").mkdir()
    door = make_door(None, microphone={"device": "missing"})
    # Root can enter any directory unless it drops its capabilities.
    without_capabilities = [require_program("setpriv"), "--bounding-set=-all"] if os.geteuid() == 0 else []
    door.program = [*without_capabilities, "sh", "-c", f'{setup_command} && exec "$@"', "sh", *door.program]
    result = door.run_command(action, cwd=home)
    assert door.pins.read_levels(RELAY) == "0", result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    assert result.returncode == 0 or "the relay on GPIO 17 is off" in result.stdout


@pytest.mark.parametrize("state", ["~nobody-here/state", 7, "loop/state"])
def test_an_invalid_state_directory_does_not_prevent_relocking(make_door, tmp_path, state):
    (tmp_path / "loop").symlink_to("loop")
    door = make_door(state=state)
    assert (door.run_command("relock").returncode, door.pins.read_levels(RELAY)) == (0, "0")


@pytest.mark.parametrize(
    ("chips", "header_chip"),
    [
        ({0: "pinctrl-bcm2835", 1: "raspberrypi-exp-gpio"}, 0),
        ({0: "gpio-brcmstb@107d508500", 4: "pinctrl-rp1"}, 4),
        ({0: "ftdi-cbus", 4: "pcf8575", 11: "gpio-brcmstb@107d508500", 15: "pinctrl-rp1"}, 15),
    ],
)
def test_the_header_is_found_by_its_label(make_door, chips, header_chip):
    door = make_door()
    assert door.run_command("relock", env={"FAKE_GPIO_CHIPS": json.dumps(chips)}).returncode == 0
    assert (door.pins.directory / f"{RELAY}.chip").read_text() == str(header_chip)


def test_another_chips_pins_are_never_driven(make_door):
    door = make_door()
    result = door.run_command("relock", env={"FAKE_GPIO_CHIPS": '{"0": "ftdi-cbus"}'})
    assert (result.returncode, door.pins.read_levels(RELAY)) == (1, "")
    assert "pinctrl-rp1" in result.stderr


def test_an_lgpio_failure_does_not_fall_back_to_another_pin_library(make_door):
    result = make_door().run_command("relock", env={"FAKE_GPIO": "/nonexistent"})
    assert (result.returncode, "cannot use GPIO 17" in result.stderr) == (1, True)
