"""Normalizing the text that a card reader types, for both enrollment and the door."""

import re
from string import digits

# The top row's keys 0 to 9 with Shift. A French reader holds Shift for digits, and presses Q for A.
SHIFTED_DIGITS = ")!@#$%^&*("
_FRENCH_DIGITS = "à&é\"'(-è_ç"
_FRENCH_ONLY = frozenset(_FRENCH_DIGITS) - frozenset(SHIFTED_DIGITS + "-")
_PUNCTUATION = re.compile(rf"[\s:;?=\-{re.escape(SHIFTED_DIGITS)}]")
_MIN_REPEATED_LENGTH = 6


def normalize_card_number(text: str) -> str:
    """Return `text` in upper case without punctuation, for any mix of US and French layouts.

    A number that is repeated three or more times without a terminator is reduced to one copy.
    """
    return collapse_repeats(translate_layout(text), min_count=3)


def translate_layout(text: str) -> str:
    """Return `text` as a US layout would have typed it, in upper case and without punctuation."""
    digit_count = sum(character in digits for character in text.replace("6", ""))  # a French hyphen is on 6
    if _FRENCH_ONLY.intersection(text) and not set(digits).intersection(text):
        text = text.translate(str.maketrans(_FRENCH_DIGITS, digits))
    elif sum(character in SHIFTED_DIGITS for character in text) > digit_count:
        text = text.translate(str.maketrans(SHIFTED_DIGITS, digits, digits))
    return _PUNCTUATION.sub("", text).upper().replace("Q", "A")


def collapse_repeats(number: str, min_count: int) -> str:
    """Return the shortest period of `number` if it occurs at least `min_count` times, else `number`."""
    period = (number + number).find(number, 1)
    return number[:period] if _MIN_REPEATED_LENGTH <= period <= len(number) // min_count else number
