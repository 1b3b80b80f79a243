"""Assembling key presses into PINs and card numbers.

A card number is accepted only from a reader, since it is often printed on the card.
"""

import math
from collections.abc import Collection
from string import digits
from typing import Literal

from voxlatch.door.card_numbers import (
    SHIFTED_DIGITS,
    collapse_repeats,
    normalize_card_number,
    translate_layout,
)

Credential = Literal["pin", "card"]
Code = tuple[Credential, str]

ENTER, BACKSPACE, CLEAR = "\n", "\b", "\x1b"
MAX_CODE_LENGTH = 64  # characters
READER_KEY_INTERVAL_S = 0.04  # a reader's key interval is shorter than this, and a person's is longer
_MIN_READER_KEY_COUNT = 6
_PIN_TIMEOUT_S = 10  # a partial PIN expires, so that it does not prefix the next person's
_PIN_RESYNC_S = 2
_BURST_GAP_S, _SLOW_BURST_GAP_S = 0.1, 0.3  # some readers send no terminator
_MAX_BURST_KEYS = 4 * MAX_CODE_LENGTH
_MIN_CARD_LENGTH = 4  # enrollment rejects any shorter number as guessable
_CARD_REPEAT_S = 2  # a card that is read again sooner has not left the reader
_TELEPHONE_KEYS = {"#": ENTER, "*": CLEAR}
_UNSHIFT = str.maketrans(SHIFTED_DIGITS, digits)


class PinEditor:
    """The line editor of the PIN that is being typed."""

    def __init__(self) -> None:
        self._text = ""
        self._last_key_s = -math.inf

    def clear(self) -> None:
        self._text = ""

    def press_key(self, key: str, now_s: float) -> Code | None:
        """Return the PIN that `key` completes."""
        text = self._text if now_s <= self._last_key_s + _PIN_TIMEOUT_S else ""
        self._last_key_s = now_s
        # On a French layout every digit is shifted, and # and * are 3 and 8.
        if text.strip(SHIFTED_DIGITS):
            key = _TELEPHONE_KEYS.get(key, key)
        elif key not in SHIFTED_DIGITS and not text.strip("#*"):
            text = ""
        if key == BACKSPACE:
            self._text = text[:-1]
        else:
            self._text = "" if key in (ENTER, CLEAR) else (text + key)[: MAX_CODE_LENGTH + 1]
        return ("pin", text.translate(_UNSHIFT)) if key == ENTER and text else None


class CodeAssembler:
    """The input state of one device, which accepts `kinds` of credential.

    On a device that reads cards, keys collect in a burst until a control key or a gap. If the device also
    takes PINs, a burst that is too slow or too short for a reader goes on to the PIN editor.
    """

    def __init__(self, kinds: Collection[Credential]) -> None:
        self._kinds = kinds
        self.pin_editor = PinEditor()
        self._burst = ""
        self._first_key_s = self._last_key_s = 0.0
        self._discard_until_s = -math.inf
        self._card_times_s: dict[str, float] = {}  # when each recent card was last read

    def press_key(self, key: str, now_s: float) -> Code | None:
        """Return the code that `key` completes: a character of the US layout, ENTER, BACKSPACE or CLEAR."""
        if now_s < self._discard_until_s:
            self.discard_input(-math.inf if key == ENTER else now_s)
            return None
        if "card" not in self._kinds:
            return self.pin_editor.press_key(key, now_s)
        code = self.handle_idle(now_s)
        if key in (ENTER, BACKSPACE, CLEAR):
            burst_code = self._end_burst()
            pin = self.pin_editor.press_key(key, now_s)
            return code or burst_code or pin
        self._first_key_s = self._first_key_s if self._burst else now_s
        self._burst, self._last_key_s = (self._burst + key)[:_MAX_BURST_KEYS], now_s
        is_repeating = normalize_card_number(self._burst) != translate_layout(self._burst)
        return self._end_burst() if is_repeating and self._is_card else code

    def handle_idle(self, now_s: float) -> Code | None:
        """Handle the absence of keys up to `now_s`, and return the code that this completes."""
        gap_s = _BURST_GAP_S if self._is_rapid or "pin" in self._kinds else _SLOW_BURST_GAP_S
        return self._end_burst(unterminated=True) if now_s > self._last_key_s + gap_s else None

    def discard_input(self, now_s: float) -> None:
        """Drop the code that is being typed, along with its remaining keys up to Enter or a gap."""
        self._burst = ""
        self.pin_editor.clear()
        self._discard_until_s = now_s + (_SLOW_BURST_GAP_S if "card" in self._kinds else _PIN_RESYNC_S)

    @property
    def _is_rapid(self) -> bool:
        key_count, duration_s = len(self._burst), self._last_key_s - self._first_key_s
        return key_count >= _MIN_READER_KEY_COUNT and duration_s < (key_count - 1) * READER_KEY_INTERVAL_S

    @property
    def _is_card(self) -> bool:
        return self._is_rapid or "pin" not in self._kinds

    def _end_burst(self, *, unterminated: bool = False) -> Code | None:
        burst, is_card, self._burst = self._burst, self._is_card, ""
        if not is_card:
            pins = [self.pin_editor.press_key(key, self._last_key_s) for key in burst]
            return next(filter(None, pins), None)
        self.pin_editor.clear()
        number = normalize_card_number(burst)
        number = collapse_repeats(number, min_count=2) if unterminated else number
        if len(number) < _MIN_CARD_LENGTH or self._is_repeat(number):
            return None
        return "card", number[: MAX_CODE_LENGTH + 1]

    def _is_repeat(self, number: str) -> bool:
        """Record that the burst held `number`, and return whether that card was already on the reader."""
        oldest_s = self._first_key_s - _CARD_REPEAT_S
        recent_times_s = {card: time_s for card, time_s in self._card_times_s.items() if time_s > oldest_s}
        self._card_times_s = recent_times_s | {number: self._last_key_s}
        return number in recent_times_s
