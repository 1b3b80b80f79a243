"""Decoding one input device's evdev events into codes, by key position, whatever the system layout."""

import logging
import math
from string import digits, hexdigits

from evdev import InputEvent, ecodes

from voxlatch.door.card_numbers import SHIFTED_DIGITS
from voxlatch.door.credential_input import (
    BACKSPACE,
    CLEAR,
    ENTER,
    READER_KEY_INTERVAL_S,
    Code,
    CodeAssembler,
    Credential,
)

log = logging.getLogger(__name__)


def _index_by_code(keys_by_name: dict[str, str]) -> dict[int, str]:
    return {ecodes.ecodes[f"KEY_{name}"]: key for name, key in keys_by_name.items()}


_PRESSED = 1  # 0 is released, and 2 repeats while a key is held
_KEYS = _index_by_code(
    {
        **{row + digit: digit for digit in digits for row in ("", "KP", "NUMERIC_")},
        **{letter: letter for letter in "ABCDEFQ"},
        **dict.fromkeys(["ENTER", "KPENTER", "NUMERIC_POUND", "TAB", "LINEFEED"], ENTER),
        **dict.fromkeys(["ESC", "DELETE", "KPASTERISK", "NUMERIC_STAR"], CLEAR),
        "BACKSPACE": BACKSPACE,
    }
)
_SHIFTED_KEYS = _KEYS | _index_by_code(dict(zip(digits, SHIFTED_DIGITS, strict=True)))
# The keys that a keypad sends for 0 to 9 while its own Num Lock is off.
_NAVIGATION_NAMES = ["INSERT", "END", "DOWN", "PAGEDOWN", "LEFT", "CLEAR", "RIGHT", "HOME", "UP", "PAGEUP"]
_NAVIGATION_KEYS = _index_by_code(dict(zip(_NAVIGATION_NAMES, digits, strict=True)))
_MODIFIERS = _index_by_code(
    {side + name: name for side in ("LEFT", "RIGHT") for name in ("SHIFT", "CTRL", "ALT")}
)
# A reader in its layout-independent mode holds Alt and types each character's decimal code.
_ALT_CODES = {ord(key): key for key in hexdigits} | dict.fromkeys(b"\r\n\t", ENTER)
_ALT_CODE_DIGITS = 4
DIGIT_ONE_CODES = frozenset(code for code, key in (_KEYS | _NAVIGATION_KEYS).items() if key == "1")


class KeyEventDecoder:
    """The keyboard state of one device, which accepts `kinds` of credential."""

    def __init__(self, kinds: list[Credential]) -> None:
        self.kinds, self.assembler = kinds, CodeAssembler(kinds)
        self._modifiers: set[str] = set()
        self._alt_code = ""
        self._last_key_s = -math.inf

    def feed(self, event: InputEvent, now_s: float) -> Code | None:
        """Return the code that `event` completes. `now_s` is the event's monotonic time."""
        if (event.type, event.code) == (ecodes.EV_SYN, ecodes.SYN_DROPPED):
            log.warning("the kernel dropped key events, so the code that was being typed is discarded")
            self._modifiers, self._alt_code = set(), ""
            self.assembler.discard_input(now_s)
        elif event.type == ecodes.EV_KEY and (key := self._translate_event(event, now_s)):
            self._last_key_s = now_s
            return self.assembler.press_key(key, now_s)
        return None

    def _translate_event(self, event: InputEvent, now_s: float) -> str | None:
        if modifier := _MODIFIERS.get(event.code):
            if event.value:
                self._modifiers.add(modifier)
                return None
            self._modifiers.discard(modifier)
            alt_code, self._alt_code = self._alt_code, ""
            return _ALT_CODES.get(int(alt_code)) if alt_code.isdigit() else None
        if event.value != _PRESSED or "CTRL" in self._modifiers:  # Ctrl+B and Ctrl+C are STX and ETX
            return None
        if "ALT" in self._modifiers:
            self._alt_code = (self._alt_code + _KEYS.get(event.code, ""))[-_ALT_CODE_DIGITS:]
            return None
        if event.code in _NAVIGATION_KEYS:  # some readers end a code with an arrow, which is then no digit
            is_suffix = "card" in self.kinds and now_s < self._last_key_s + READER_KEY_INTERVAL_S
            return _NAVIGATION_KEYS[event.code] if "pin" in self.kinds and not is_suffix else None
        return (_SHIFTED_KEYS if "SHIFT" in self._modifiers else _KEYS).get(event.code)
