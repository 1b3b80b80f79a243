"""Hot-plugging of keypads and card readers, and dispatching their codes."""

import threading
from contextlib import closing
from pathlib import Path

import pytest

from tests.harnesses.daemon import BIN
from tests.harnesses.evdev import MockEvdev
from tests.harnesses.waiting import wait_until
from voxlatch.hardware.keypad import KeypadReader

FIRST_CARD, SECOND_CARD = "0004211337", "0009876543"
PLUG_MOCK_KEYPAD = f"""
import sys, pytest
sys.path.append({str(Path(__file__).parents[3])!r})
from tests.harnesses.evdev import MockEvdev
MockEvdev(pytest.MonkeyPatch()).plug("Pad", 0)
"""


@pytest.fixture
def evdev(monkeypatch):
    return MockEvdev(monkeypatch)


@pytest.fixture
def start_keypad_reader(evdev, stack):
    def start_reader(on_code, **patterns):
        keypad_reader = stack.enter_context(closing(KeypadReader(patterns, lambda _, code: on_code(code))))
        keypad_reader.thread.start()
        return keypad_reader

    return start_reader


def present_card(reader, number):
    reader.type_keys(f"{' '.join(number)} ENTER")


def test_one_of_two_identical_readers_is_reported_missing_and_grabbed_again(evdev, start_keypad_reader):
    inside, outside, codes = evdev.plug("RFID", 0), evdev.plug("RFID", 1), []
    keypad_reader = start_keypad_reader(codes.append, card="rfid")
    evdev.unplug(outside)
    wait_until(lambda: keypad_reader.state == "missing")
    assert "only 1 of 2" in keypad_reader.error_message
    present_card(inside, FIRST_CARD)
    replugged = evdev.plug("RFID", 1)
    wait_until(lambda: keypad_reader.state == "ok")
    present_card(replugged, SECOND_CARD)
    wait_until(lambda: codes == [FIRST_CARD, SECOND_CARD])


def test_a_reader_that_is_added_later_is_grabbed(evdev, start_keypad_reader):
    evdev.plug("RFID", 0)
    start_keypad_reader(print, card="rfid")
    added = evdev.plug("RFID", 1)
    wait_until(lambda: added.owner)


def test_keys_are_read_while_a_code_is_being_hashed(evdev, start_keypad_reader):
    reader, codes, hashed = evdev.plug("RFID", 0), [], threading.Event()
    start_keypad_reader(lambda code: (codes.append(code), hashed.wait(60)), card="rfid")
    present_card(reader, FIRST_CARD)
    wait_until(lambda: codes)
    present_card(reader, SECOND_CARD)
    hashed.set()
    wait_until(lambda: codes == [FIRST_CARD, SECOND_CARD])


def test_a_card_ends_a_pin_that_was_abandoned_on_another_device(evdev, start_keypad_reader):
    pad, reader, codes = evdev.plug("Pad", 0), evdev.plug("RFID", 1), []
    start_keypad_reader(codes.append, pin="pad", card="rfid")
    pad.type_keys("9 9")
    present_card(reader, FIRST_CARD)
    wait_until(lambda: codes)
    pad.type_keys("4 0 7 ENTER")
    wait_until(lambda: codes == [FIRST_CARD, "407"])


def test_check_reports_only_the_missing_reader_while_the_daemon_holds_the_keypad(make_door):
    door = make_door(keypad={"role": "opens", "device": "Pad", "card_reader": "RFID"})
    door.patch_program(PLUG_MOCK_KEYPAD)
    door.start(piped=True).wait_for_event("fault")
    door.program = [BIN / "voxlatchd"]
    (finding,) = [line for line in door.run_command("check").stdout.splitlines() if " keypad " in line]
    assert finding.startswith("FAILED")
    assert finding.endswith(" no free keyboard matches 'RFID'; there are: 'Pad at usb-0'")
