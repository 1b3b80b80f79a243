"""The shipped unit, under a real systemd."""

from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.harnesses.audio import MICROPHONE, AudioHarness
from tests.harnesses.daemon import BIN, EXIT, LOCK, RELAY, DaemonHarness
from tests.harnesses.systemd import SystemdHarness, run_systemd_analyze
from tests.harnesses.waiting import wait_until

UNIT = Path(__file__).parents[2] / "systemd/voxlatchd.service"
UNIT_OVERRIDES = """
[Service]
WatchdogSec=5
StandardOutput=append:{directory}/stdout
StandardError=append:{directory}/stderr
ReadWritePaths={directory} {audio}
"""


def read_unit_text():
    return UNIT.read_text().replace("/opt/voxlatch/current/bin", str(BIN))


@pytest.mark.parametrize(("key", "is_valid"), [("WatchdogSec", True), ("WatchdogSecs", False)])
def test_the_unit_has_no_unknown_key(tmp_path, key, is_valid):
    (tmp_path / UNIT.name).write_text(read_unit_text().replace("WatchdogSec", key))
    result = run_systemd_analyze("verify", "--recursive-errors=no", tmp_path / UNIT.name)
    assert (result.returncode == 0) == is_valid, result.stderr


def test_the_exposure_is_at_most_2_5():
    result = run_systemd_analyze("security", "--offline=true", "--threshold=25", UNIT)
    assert result.returncode == 0, result.stdout


def test_the_sandbox_allows_audio_gpio_input_devices_and_the_clock_state():
    lines = UNIT.read_text().splitlines()
    assert {f"DeviceAllow=char-{group} rw" for group in ("alsa", "gpiochip", "input")} <= set(lines)
    assert not [line for line in lines if line.startswith(("PrivateDevices", "ProtectClock", "ProcSubset"))]


def test_a_kill_or_hang_during_a_pulse_relocks_and_restarts_the_service(tmp_path):
    with ExitStack() as stack:
        audio = stack.enter_context(AudioHarness())
        settings = {
            "lock": LOCK | {"seconds": 60},
            "pins": {"exit_button": EXIT},
            "microphone": {"device": MICROPHONE},
        }
        door = DaemonHarness(tmp_path, **settings)
        text = read_unit_text().replace("/etc/voxlatch/door.toml", str(door.config))
        text += UNIT_OVERRIDES.format(directory=tmp_path, audio=audio.directory)
        text += "".join(f"Environment={key}={value}\n" for key, value in (door.pins.env | audio.env).items())
        systemd = stack.enter_context(SystemdHarness(tmp_path, UNIT.name, text))
        stop_commands = [["kill", "--signal=KILL"], ["kill", "--signal=STOP"], ["stop"]]
        for restart_count, stop_command in enumerate(stop_commands):
            systemd.wait_until_running(restart_count)
            door.pins.press(EXIT)
            door.wait_for_event("exit", restart_count + 1)
            assert door.pins.read_levels(RELAY) == "01" * (restart_count + 1)
            systemd.run_systemctl(*stop_command)
            wait_until(lambda: door.pins.read_levels(RELAY).endswith("0"), "the relock", 40)
        assert door.pins.read_levels(RELAY) == "0101010"
        assert systemd.get_property("Result") == "success"
