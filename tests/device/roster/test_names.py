import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxlatch.errors import VoxlatchError
from voxlatch.roster.names import get_name_key, normalize_name

INVISIBLE = "\u200f\u200e\u061c\u200b\u200c\u200d\u2060\u202b\u2068\ufeff\u00ad\ufe0f\u3164\u034f\U000e0041"


@pytest.mark.parametrize("mark", INVISIBLE)
def test_an_invisible_character_does_not_change_the_key(mark):
    assert {get_name_key(name) for name in (f"Zoë{mark}", f"{mark} ZOË", f"Zoe{mark}\u0308")} == {"zoë"}
    with pytest.raises(VoxlatchError, match="this one has 0"):
        normalize_name(f"{mark} {mark}")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("O'Neill", "O\u2019Neill"),
        ("Ann-Marie", "Ann\u2011Marie"),
        ("Ada Bo", "Ada\u00a0Bo"),
        ("Ada", "\u0410d\u0430"),  # Cyrillic
        ("Zoë", "\u0396\u03bfë"),  # Greek
        ("Иван", "Ив" + "a" + "н"),
    ],
)
def test_homoglyph_spellings_have_one_key(first, second):
    assert get_name_key(first) == get_name_key(second)


@pytest.mark.parametrize(
    ("first", "second"), [("Zoe", "Zoë"), ("\u0412\u0435\u0440\u0430", "Bepa"), ("Ian", "lan"), ("Al", "A l")]
)
def test_distinct_names_have_distinct_keys(first, second):
    assert get_name_key(first) != get_name_key(second)


def test_normalization_removes_invisible_characters_and_keeps_joiners():
    assert normalize_name("\u202bSamir\u200f ") == "Samir"
    persian = "\u0639\u0644\u06cc\u200c\u0631\u0636\u0627"
    assert normalize_name(persian) == persian


@given(st.text("aeZ\u0410\u0434\u03bf\u0308 '\u2019" + INVISIBLE, max_size=8))
def test_the_key_is_idempotent_and_invariant_under_normalization(text):
    name = f"B{text}"
    assert get_name_key(name) == get_name_key(get_name_key(name)) == get_name_key(normalize_name(name))
