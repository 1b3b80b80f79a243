import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from voxlatch_attendance.names import build_redactor


@pytest.mark.parametrize(
    ("name", "other_names", "note", "expected"),
    [
        ("Bo", [], "about Bob, bo and BO's badge", "about Bob, [erased] and [erased]'s badge"),
        ("Zoë", [], "Zoe\u0308 or Zoe", "[erased] or [erased]"),
        ("José", ["Jose"], "José, not Jose", "[erased], not Jose"),
        ("Sam O\u2019Neil", [], "sam  o'neil; ONeil", "[erased]; [erased]"),
        ("Will Ross", ["Ada Ross"], "Will will see Ada Ross", "[erased] will see Ada Ross"),
        ("Ada", ["Ada Ross"], "Ada Ross for Ada", "Ada Ross for [erased]"),
        ("Straße", [], "die STRASSE.", "die [erased]."),
        ("李雷", [], "是李雷的", "是[erased]的"),
        ("a.*(", [], "ab a.*( c", "ab [erased] c"),
        ("Iv\u0430n", [], "Ivan, IV\u0410N and Iv\u0430n's", "[erased], [erased] and [erased]'s"),
        ("Ivan Ross", [], "with Iv\u0430n.", "with [erased]."),
        ("Ada Tom", [], "Ada \u0422\u043e\u043c", "[erased] \u0422\u043e\u043c"),
        ("Samir", [], "(Sa\u00admir)", "([erased])"),
    ],
)
def test_a_name_is_redacted_and_other_text_is_preserved(name, other_names, note, expected):
    assert build_redactor(name, other_names)(note) == expected


@given(st.text(st.characters(categories=["L"]), min_size=1), st.text())
@example("A\u00b5", "")
@example("Iv\u0430n", "")
@example("\u02bbIolani", "")
@example("\u02bc", "")
def test_no_name_survives_between_spaces(name, text):
    assert build_redactor(name, [])(f"{text} {name} 1").endswith(" [erased] 1")


@given(st.text(st.characters(categories=["Lu", "Ll"], max_codepoint=0x52F), min_size=1))
@example("A\u00b5")
@example("Iv\u0430n")
def test_no_latin_greek_or_cyrillic_name_survives_between_punctuation(name):
    assert build_redactor(name, [])(f"({name})") == "([erased])"
