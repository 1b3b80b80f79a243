"""Real input events: an emulated USB keypad and a card reader, a Linux kernel, and the shipped unit."""

import re
import shutil
import time
from pathlib import Path

import pytest

from tests.harnesses.daemon import BIN, LOCK, RELAY, DaemonHarness, summarize_events
from tests.harnesses.trainer import MEMBERS, run_voxlatch
from tests.harnesses.virtual_machine import VirtualMachine
from tests.harnesses.waiting import wait_until

pytestmark = [pytest.mark.release, pytest.mark.timeout(1200)]
UNIT = Path(__file__).parents[2] / "systemd/voxlatchd.service"
CARD = "0012a4f9c3"
# Emulation is slow, and Python may be in a home directory.
UNIT_OVERRIDES = """
[Unit]
DefaultDependencies=no
[Service]
ProtectHome=no
PrivateTmp=no
WatchdogSec=0
TimeoutStartSec=infinity
ExecStartPre=-{check}
StandardOutput=append:/shared/stdout
StandardError=append:/shared/stderr
ReadWritePaths=/shared
Environment=FAKE_GPIO=/shared/gpio PYTHONPATH=/debian:{pi}
"""


def test_a_pin_and_a_card_open_the_door_and_the_keypad_may_be_unplugged(tmp_path, roster):
    workstation, (ada, bo, *_) = shutil.copytree(roster, tmp_path / "workstation"), MEMBERS
    pin = re.search(r"PIN (\d+)", run_voxlatch("access", ada, "--pin", "--roster", workstation).stdout)[1]
    run_voxlatch("access", bo, "--card", "--roster", workstation, input=CARD.upper())
    (shared_directory := tmp_path / "shared").mkdir()
    door = DaemonHarness(shared_directory, workstation)
    door.configure(
        roster="/var/lib/voxlatch/roster",
        state="/var/lib/voxlatch/state",
        lock=LOCK,
        keypad={"role": "opens", "device": "usb keyboard", "card_reader": "AT Translated"},
    )
    door.pins.directory.chmod(0o777)
    shared_directory.chmod(0o755)
    unit = UNIT.read_text().replace("/opt/voxlatch/current/bin", str(BIN)).replace("/etc/voxlatch", "/shared")
    check = f"/bin/sh -c '{BIN}/voxlatchd check --config /shared/door.toml >&2'"
    unit += UNIT_OVERRIDES.format(check=check, pi=Path(__file__).parents[1] / "harnesses/pi")

    def get_reasons(event_type):
        return [event["reason"] for event in door.read_events(event_type)]

    def enter_code(*keys):
        def read_decisions():
            return door.read_events("granted") + door.read_events("denied")

        earlier_decisions = read_decisions()
        machine.type_keys(*keys)
        wait_until(lambda: len(read_decisions()) > len(earlier_decisions), "the decision", 60)
        return summarize_events(event for event in read_decisions() if event not in earlier_decisions)

    with door, VirtualMachine(tmp_path, shared_directory, unit) as machine:
        wait_until(lambda: "is ready" in door.read_log(), "the daemon", 600)
        assert re.search("ok +keypad", door.read_log())
        assert enter_code(*CARD, "ret") == [("denied", "wrong_pin", None)]
        assert enter_code("7", "backspace", "num_lock", *(f"kp_{digit}" for digit in pin), "kp_enter") == [
            ("granted", "pin", ada)
        ]
        wait_until(lambda: door.pins.read_levels(RELAY) == "010", "the pulse")

        machine.unplug()
        wait_until(lambda: "keypad" in get_reasons("fault"), "the fault")
        assert enter_code(*pin, "ret") == [("denied", "wrong_card", None)]
        assert enter_code(*CARD) == [("granted", "card", bo)]

        machine.plug()
        wait_until(lambda: "keypad" in get_reasons("recovered"), "the recovery", 60)
        time.sleep(5)  # the readmission interval
        assert enter_code("1", "shift+8", *pin, "shift+3") == [("granted", "pin", ada)]
        wait_until(lambda: door.pins.read_levels(RELAY) == "0101010", "three pulses")
    all_output = (door.read_log() + (shared_directory / "stdout").read_text()).lower()
    assert not re.search(rf"\b{pin}\b|{CARD[2:]}", all_output)
