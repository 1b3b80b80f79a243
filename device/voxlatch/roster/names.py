"""Normalizing and comparing people's names. A name is any Unicode text, and homoglyphs compare equal."""

import re
import unicodedata
from collections.abc import Callable, Iterable

from voxlatch.errors import VoxlatchError

MAX_NAME_LENGTH = 200

# Unicode's Default_Ignorable_Code_Point, in two parts. Joiners and variation selectors belong to the
# spelling of Persian, Indic, Mongolian and Japanese names, so they are kept, though never compared.
_INVISIBLE_CHARACTERS = re.compile(
    "[\u00ad\u061c\u115f\u1160\u17b4\u17b5\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\u3164\ufeff\uffa0"
    "\ufff0-\ufff8\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e001f]"
)
_SHAPING_CHARACTERS = re.compile("[\u034f\u180b-\u180f\u200c\u200d\ufe00-\ufe0f\U000e0020-\U000e0fff]")
# The characters that keyboards and word processors substitute for an apostrophe, a hyphen and a space.
_PUNCTUATION = str.maketrans(
    dict.fromkeys("\u02bc\u2018\u2019\u2032", "'")
    | dict.fromkeys("\u2010\u2012\u2013\u2212", "-")
    | {"\u2800": " "}
)
# Latin letters, and their Cyrillic and Greek homoglyphs in either case.
_HOMOGLYPHS = (
    (
        "abcehijkmopstxy",
        "\u0430\u0432\u0441\u0435\u043d\u0456\u0458\u043a\u043c\u043e\u0440\u0455\u0442\u0445\u0443",
    ),
    (
        "abehikmnoptxyz",
        "\u03b1\u03b2\u03b5\u03b7\u03b9\u03ba\u03bc\u03bd\u03bf\u03c1\u03c4\u03c7\u03c5\u03b6",
    ),
)
_LATIN, _CYRILLIC_OR_GREEK = re.compile("[a-z]"), re.compile("[\u0370-\u052f]")
_WORD = re.compile(r"[\w\u0300-\u036f]+")


def get_name_key(name: str) -> str:
    """Return the key under which visually identical spellings of `name` compare equal."""
    if name.isascii():  # a fast path, since one change to a large roster compares names many times
        return " ".join(name.lower().split())
    key = get_spelling_key(_SHAPING_CHARACTERS.sub("", _INVISIBLE_CHARACTERS.sub("", name)))
    if not key.isascii():
        letters = unicodedata.normalize("NFD", key.translate(_PUNCTUATION))
        key = get_spelling_key(_WORD.sub(lambda word: _unify_script(word[0]), letters))
    return key or get_spelling_key(name)


def get_spelling_key(name: str) -> str:
    """Return a key that ignores only case, spacing and Unicode form, as release 0.1.0 compared names."""
    return " ".join(unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold()).split())


def build_key_function(names: Iterable[str]) -> Callable[[str], str]:
    """Return `get_name_key`, modified to distinguish those `names` that 0.1.0 stored as two people."""
    spellings: dict[str, set[str]] = {}
    for name in names:
        spellings.setdefault(get_name_key(name), set()).add(get_spelling_key(name))
    colliding_keys = {key for key, variants in spellings.items() if len(variants) > 1}
    return lambda name: get_spelling_key(name) if get_name_key(name) in colliding_keys else get_name_key(name)


def normalize_name(name: str) -> str:
    """Return a newly typed `name` as it is stored and displayed, without invisible characters."""
    return validate_name(
        _INVISIBLE_CHARACTERS.sub("", name)
        if _SHAPING_CHARACTERS.sub("", _INVISIBLE_CHARACTERS.sub("", name)).strip()
        else ""
    )


def validate_name(name: str) -> str:
    """Validate an already stored `name` and return it in NFC form, keeping any invisible characters."""
    normalized = " ".join(unicodedata.normalize("NFC", name).split())
    if not 0 < len(normalized) <= MAX_NAME_LENGTH:
        raise VoxlatchError(
            f"a name needs 1 to {MAX_NAME_LENGTH} characters, and this one has {len(normalized)}"
        )
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in normalized):
        raise VoxlatchError(
            f"the name {normalized!a} holds a control character or is not valid text; retype it"
        )
    return normalized


def get_display_name(name: str) -> str:
    return " ".join(_INVISIBLE_CHARACTERS.sub("", name).split()) or name


def _unify_script(word: str) -> str:
    """Replace homoglyphs so that a mixed-script `word` has one script. Any other word is unchanged."""
    if _LATIN.search(word) and _CYRILLIC_OR_GREEK.search(word):
        for latin, homoglyphs in _HOMOGLYPHS:
            if not _CYRILLIC_OR_GREEK.search(unified := word.translate(str.maketrans(homoglyphs, latin))):
                return unified
        for latin, homoglyphs in _HOMOGLYPHS:
            unicode_block = ord(homoglyphs[0]) >> 8
            unified = word.translate(str.maketrans(latin, homoglyphs))
            if all(ord(letter) >> 8 == unicode_block for letter in unified if letter.isalpha()):
                return unified
    return word
