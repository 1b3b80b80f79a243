"""Decoding python-evdev's events into codes. tests/release covers events from a real kernel."""

import pytest

from tests.harnesses.evdev import make_events
from voxlatch.hardware.keymap import KeyEventDecoder

HUMAN_INTERVAL_S, READER_INTERVAL_S = 0.3, 0.008


def decode_script(kinds, script, interval_s=HUMAN_INTERVAL_S):
    """Return the codes decoded from `script`, whose words are for `make_events`, or pauses such as 3s."""
    decoder, now_s, codes = KeyEventDecoder(kinds), 100.0, []
    for word in script.split():
        if word.endswith("s"):
            now_s += float(word[:-1])
            codes.append(decoder.assembler.handle_idle(now_s))
        else:
            now_s += interval_s
            codes += [decoder.feed(event, now_s) for event in make_events(word)]
    return [code for code in codes if code]


@pytest.mark.parametrize(
    "script",
    [
        "4 0 7 ENTER",
        "NUMLOCK KP4 NUMLOCK KP0 KP7 KPENTER KPENTER",
        "NUMERIC_4 NUMERIC_0 NUMERIC_7 NUMERIC_POUND",
        "4:1 4:2 4:2 4:0 0 7 ENTER",
        "4 9 BACKSPACE 0 7 ENTER",
        "9 KPASTERISK 9 ESC 4 0 7 ENTER",
        "9 LEFTSHIFT:1 8 LEFTSHIFT:0 4 0 7 LEFTSHIFT:1 3",
        "9 9 11s 4 5s 0 7 ENTER",
    ],
)
def test_a_pin_is_decoded_on_any_keypad(script):
    assert decode_script(["pin"], script) == [("pin", "407")]


@pytest.mark.parametrize(
    "script", ["3 8 A F ENTER 1s", "3 8 A F 0.4s", "LEFTSHIFT:1 3 8 A F LEFTSHIFT:0 ENTER"]
)
def test_a_card_is_decoded_from_any_reader(script):
    assert decode_script(["card"], script, READER_INTERVAL_S) == [("card", "38AF")]


@pytest.mark.parametrize(
    ("kinds", "interval_s", "kind"),
    [
        (["pin"], READER_INTERVAL_S, "pin"),
        (["pin", "card"], HUMAN_INTERVAL_S, "pin"),
        (["pin", "card"], READER_INTERVAL_S, "card"),
    ],
)
def test_a_cards_number_cannot_be_typed_in(kinds, interval_s, kind):
    assert decode_script(kinds, "1 2 3 4 5 6 7 8 ENTER", interval_s) == [(kind, "12345678")]


def test_unbounded_input_is_truncated_to_one_code():
    assert decode_script(["pin"], "1 " * 5000 + "ENTER") == [("pin", "1" * 65)]


CARD_KEYS, CARD = "0 4 A 3 8 6 F 1", ("card", "04A386F1")
FRENCH_CARD_KEYS = "+0 +4 +Q +3 +8 +6 +F +1"
EVERY_READER = pytest.mark.parametrize("kinds", [["card"], ["pin", "card"]])


@EVERY_READER
@pytest.mark.parametrize("gap", ["", "0.05s", "0.2s", "1.5s"])
@pytest.mark.parametrize(
    "terminator",
    ["", "ENTER", "ENTER ENTER", "TAB", "SPACE", "+3", "DOWN", "ENTER DOWN", "ESC", "^C", "^M ^J"],
)
@pytest.mark.parametrize("repeat_count", [1, 2, 20])
def test_a_card_that_rests_on_a_reader_is_one_code(kinds, terminator, gap, repeat_count):
    assert decode_script(
        kinds, f"{CARD_KEYS} {terminator} {gap} " * repeat_count + "1s", READER_INTERVAL_S
    ) == [CARD]


@EVERY_READER
def test_a_card_that_repeats_without_a_gap_is_decoded_before_it_is_removed(kinds):
    assert decode_script(kinds, f"{CARD_KEYS} " * 3, READER_INTERVAL_S) == [CARD]


@EVERY_READER
def test_two_alternating_cards_are_two_codes_and_a_removed_card_counts_again(kinds):
    script = f"{CARD_KEYS} 0.2s 7 6 5 4 3 2 0.2s " * 9 + f"3s {CARD_KEYS} ENTER"
    assert decode_script(kinds, script, READER_INTERVAL_S) == [CARD, ("card", "765432"), CARD]


def test_a_terminated_number_with_two_equal_halves_is_kept_whole():
    assert decode_script(["card"], "1 2 3 4 5 6 " * 2 + "ENTER", READER_INTERVAL_S) == [
        ("card", "123456123456")
    ]


@EVERY_READER
@pytest.mark.parametrize(
    "leftover", ["9 1s", "9 0.4s 9 5s", "9 9 9 9 9 9 DROPPED 9 9 9 9 ENTER", "DROPPED 1s"]
)
def test_leftover_input_never_joins_a_card_and_is_no_attempt(kinds, leftover):
    assert decode_script(kinds, f"{leftover} {CARD_KEYS} ENTER", READER_INTERVAL_S) == [CARD]


def test_neither_a_cards_suffix_nor_an_abandoned_pin_joins_the_next_pin():
    script = f"9 0.4s {CARD_KEYS} ENTER DOWN 1s END 0.3s 0 0.3s 7 0.3s +3 0.3s"
    assert decode_script(["pin", "card"], script, READER_INTERVAL_S) == [CARD, ("pin", "107")]


@pytest.mark.parametrize("script", ["9 DROPPED 9 9 ENTER", "9 LEFTSHIFT:1 DROPPED 3s"])
def test_a_pin_with_dropped_key_events_is_discarded(script):
    assert decode_script(["pin"], f"{script} 4 3 7 ENTER") == [("pin", "437")]


@pytest.mark.parametrize("kinds", [["pin"], ["pin", "card"]])
@pytest.mark.parametrize(
    "script", ["PAGEDOWN UP INSERT END DOWN LEFT KP5 RIGHT HOME PAGEUP", "+3 +8 +0 +1 +2 +4 +5 +6 +7 +9"]
)
def test_a_pin_is_decoded_without_num_lock_or_in_french_layout(kinds, script):
    assert decode_script(kinds, f"{script} KPENTER") == [("pin", "3801245679")]


@EVERY_READER
@pytest.mark.parametrize(
    "script",
    [
        FRENCH_CARD_KEYS,
        "+0 +4 6 +Q +3 6 +8 +6 6 +F +1",  # with hyphens
        f"+5 {CARD_KEYS} +SLASH",  # between a magnetic stripe's sentinels
        " ".join(f"LEFTALT:1 KP0 KP{ord(key) // 10} KP{ord(key) % 10} LEFTALT:0" for key in CARD[1]),
    ],
)
def test_a_card_is_decoded_in_any_layout(kinds, script):
    assert decode_script(kinds, f"{script} ENTER", READER_INTERVAL_S / 2) == [CARD]
