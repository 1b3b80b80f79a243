"""Searching, sorting and redacting names, regardless of accents, case and apostrophes."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache

from voxlatch.roster.names import get_name_key

REDACTED = "[erased]"

_ACCENTS = dict.fromkeys(range(0x300, 0x370))
_APOSTROPHES = dict.fromkeys(map(ord, "'`\u00b4\u02b9\u02bb\u02bc\u2018\u2019\u2032"))
_CASED = r"[0-9a-z\u00df-\u02af\u0370-\u0587]"  # digits, and Latin, Greek, Cyrillic and Armenian letters
# These letters have no Unicode decomposition.
_TRANSLITERATIONS = str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "þ": "th"}
)


@lru_cache(maxsize=4096)
def fold_text(text: str) -> str:
    """Return the search form of `text`. It is coarser than `get_name_key`, so two people may share it."""
    letters = unicodedata.normalize("NFD", get_name_key(text.translate(_APOSTROPHES)))
    return letters.translate(_ACCENTS).translate(_TRANSLITERATIONS)


def build_redactor(name: str, other_names: Collection[str]) -> Callable[[str], str]:
    """Return a function that replaces `name` in a text with REDACTED, and preserves `other_names`.

    A single word of `name` is replaced too, unless it is in lower case or is part of one of `other_names`.
    """
    folded_name = fold_text(name)
    other_keys, folded_others = set(map(get_name_key, other_names)), set(map(fold_text, other_names))
    shared_words = {word for other in folded_others for word in re.findall(r"\w+", other)}
    words = set(re.findall(r"\w{2,}", folded_name)) - shared_words - {folded_name}
    longer_names = {other for other in folded_others if folded_name in other} - {folded_name}
    # Folding drops some characters, such as the first of "\u02bbIolani", so the exact spelling comes first.
    exact_pattern = re.compile(rf"(?<!\S){re.escape(unicodedata.normalize('NFC', name))}(?!\S)")

    def iterate_candidates(text: str) -> Iterator[tuple[int, int, bool]]:
        """Yield (start, stop, should_redact) for spans of `text`, in order of precedence."""
        for other in longer_names:
            yield from ((start, stop, False) for start, stop in _find_spans(other, text))
        exact_spans = [match.span() for match in exact_pattern.finditer(text)]
        for start, stop in [*exact_spans, *_find_spans(folded_name, text)]:
            yield start, stop, get_name_key(text[start:stop]) not in other_keys
        for word in sorted(words, key=len, reverse=True):
            for start, stop in _find_spans(word, text):
                yield start, stop, not text[start:stop].islower()

    def redact_text(text: str) -> str:
        text = unicodedata.normalize("NFC", text)
        matched_indices: set[int] = set()
        redacted_spans = []
        for start, stop, should_redact in iterate_candidates(text):
            if matched_indices.isdisjoint(range(start, stop)):
                matched_indices.update(range(start, stop))
                if should_redact:
                    redacted_spans.append((start, stop))
        for start, stop in sorted(redacted_spans, reverse=True):
            text = text[:start] + REDACTED + text[stop:]
        return text

    return redact_text


def _find_spans(folded_form: str, text: str) -> Iterator[tuple[int, int]]:
    """Yield (start, stop) for each span of `text` whose `fold_text` is `folded_form`.

    `fold_text` resolves mixed alphabets word by word, so it cannot be applied to single characters. The
    search therefore compares skeletons, and `fold_text` confirms each match.
    """
    skeletons = list(map(_get_skeleton, text))
    text_indices = [index for index, skeleton in enumerate(skeletons) for _ in skeleton]
    for match in _compile_word_pattern(folded_form).finditer("".join(skeletons)):
        if match[0]:
            start, stop = text_indices[match.start()], text_indices[match.end() - 1] + 1
            if fold_text(text[start:stop]) == folded_form:
                yield start, stop


@lru_cache(maxsize=4096)
def _get_skeleton(character: str) -> str:
    """Return `character` folded, with Greek and Cyrillic homoglyphs as Latin letters. It may be empty."""
    if ord(character) in _APOSTROPHES:
        return "'"  # kept because it is a word boundary, as in "Ada's"
    if character.isspace():
        return " "
    # "q" has no homoglyph, so `fold_text` takes this for a Latin word.
    folded = fold_text(f"q{character}")[1:]
    return folded if len(folded) < 2 else "".join(map(_get_skeleton, folded))


@lru_cache(maxsize=256)
def _compile_word_pattern(folded_form: str) -> re.Pattern[str]:
    """Return a pattern for the skeleton of `folded_form` as a whole word: "Bo" does not match in "about".

    Scripts without case need no word boundary, because they may be written without spaces.
    """
    skeleton = "".join(map(_get_skeleton, folded_form))
    letters = "'*".join(" +" if character == " " else re.escape(character) for character in skeleton)
    lookbehind = f"(?<!{_CASED})" if re.match(_CASED, skeleton[:1]) else ""
    lookahead = f"(?!{_CASED})" if re.match(_CASED, skeleton[-1:]) else ""
    return re.compile(lookbehind + letters + lookahead)
