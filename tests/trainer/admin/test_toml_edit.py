"""Edits to a TOML file preserve its layout and comments."""

from copy import deepcopy
from datetime import date

import pytest
import tomli
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from voxlatch.errors import VoxlatchError
from voxlatch_trainer.admin.toml_edit import rewrite_toml

UNRESTRICTED = {"doors": "any", "hours": "any"}
COMMENTED = """\
# Ask reception before you change this.

# Cy: the owner
[people.Cy]
doors = "any"  # and the roof
hours = "any"

# Contractors

# Ada: reached through reception
[people.Ada]  # Ada's badge is 12
# Ada asked for the back door
doors = ["back"]
hours = "any"
# Ada leaves in May

# Bo: do not enable again
[people.Bo]
doors = "any"
hours = "any"
disabled = true
"""
LAYOUTS = [
    "",
    COMMENTED,
    'people.Ada.doors = "any"\npeople.Bo.doors = "any"\npeople . "Ada" . hours = "any"\npeople.Bo.hours=[]',
    '[people.Ada]\ndoors = "any"\n\n[groups.staff]\ndoors = "any"\n\n[people.Bo]\ngroups = ["staff"]\n',
    "[people]\nAda = { doors = 'any' } # one\n'Bo'.doors = \"a#]\\\"\"\n[people.Cy]\n",
    "people = { Ada = { doors = 'any' }, Bo.hours = 'any' }\n[closed]\ndays = 2030-01-01\n",
    '  [ people . Ada ]\n\thours = [\n  "mon", # [\n  """\n[people.Bo]\n""",\n]\n# the end',
    '[people."a=b # \u2028"] # c\n"x=#" = "y=#" # z = 1\nhours = [ # ]\n]  # d\n',
]


def apply_edit(text, change, **options):
    tables = tomli.loads(text)
    change(tables)
    return rewrite_toml(text, tables, **options)


def test_a_deleted_table_loses_only_its_own_comments():
    start, end = COMMENTED.index("# Ada: reached"), COMMENTED.index("# Bo")
    assert (
        apply_edit(COMMENTED, lambda tables: tables["people"].pop("Ada"))
        == COMMENTED[:start] + COMMENTED[end:]
    )
    assert apply_edit(COMMENTED, lambda tables: tables["people"].pop("Bo")) == COMMENTED[: end - 1]
    assert apply_edit(COMMENTED, lambda tables: tables["people"].pop("Cy")).startswith(
        "# Ask reception before you change this.\n\n# Contractors\n\n# Ada"
    )


def test_a_change_edits_only_its_value():
    changed = apply_edit(
        COMMENTED, lambda tables: tables["people"]["Cy"].update(doors=["roof"], disabled=True)
    )
    assert changed == COMMENTED.replace(
        '"any"  # and the roof\nhours = "any"\n', '["roof"]  # and the roof\nhours = "any"\ndisabled = true\n'
    )


def test_the_comments_of_a_removed_key_stay_with_its_table():
    changed = apply_edit(
        COMMENTED, lambda tables: [tables["people"][name].pop("doors") for name in ("Cy", "Ada")]
    )
    assert '[people.Cy]\n# and the roof\nhours = "any"' in changed
    assert '# Ada asked for the back door\nhours = "any"' in changed


def test_a_renamed_table_keeps_its_position():
    def rename_table(tables):
        tables["people"]["Di"] = tables["people"].pop("Ada")

    renamed_keys = {("people", "Ada"): "Di"}
    assert apply_edit(COMMENTED, rename_table, renamed_keys=renamed_keys) == COMMENTED.replace(
        "[people.Ada]", '[people."Di"]'
    )


def test_the_items_of_a_list_keep_their_comments():
    text = "[closed]\ndays = [\n  2030-01-01, # New Year\n  2030-05-01, # May Day\n]\n"
    changed = rewrite_toml(text, {"closed": {"days": [date(2030, 5, 1), date(2030, 12, 25)]}})
    assert changed == "[closed]\ndays = [\n  2030-05-01, # May Day\n  2030-12-25,\n]\n"


def test_a_table_copied_from_another_file_keeps_its_comments():
    changed = rewrite_toml(
        "", {"people": {"Bo": UNRESTRICTED | {"disabled": True}}}, comment_source=COMMENTED
    )
    assert changed == COMMENTED[COMMENTED.index("# Bo") :]


def test_a_result_that_would_parse_differently_raises():
    with pytest.raises(VoxlatchError, match="by hand"):
        rewrite_toml("[[people]]\nname = 'Ada'\n", {"people": {"Ada": UNRESTRICTED}})


def test_renaming_a_dotted_key_keeps_its_spacing():
    text = '[people]\n  "a=b".doors  =  "any" # one\n'
    changed = rewrite_toml(text, {"people": {"Di": {"doors": "any"}}}, {("people", "a=b"): "Di"})
    assert changed == text.replace('"a=b"', "Di")


@pytest.mark.xfail(reason="the cases for which rewrite_toml exists, as of tomlkit 0.15", strict=False)
@pytest.mark.parametrize(
    ("text", "change"),
    [
        pytest.param(COMMENTED, lambda tables: tables["people"].pop("Ada"), id="deletes another's comment"),
        pytest.param(
            COMMENTED, lambda tables: tables["people"]["Cy"].update(disabled=True), id="misplaces a key"
        ),
        pytest.param(
            LAYOUTS[2], lambda tables: tables["people"].update(Di=UNRESTRICTED), id="corrupts dotted keys"
        ),
    ],
)
def test_tomlkit_alone_gives_the_same_result(text, change):
    change(document := tomlkit.parse(text))
    assert tomlkit.dumps(document).split() == apply_edit(text, change).split()


NAMES = st.sampled_from(["Ada", "Bo", "Cy", "staff", 'Dr. "Bo" \\ ]', "李 明", "a.b", "#"])
VALUES = st.one_of(st.none(), st.booleans(), st.dates(), NAMES, st.lists(NAMES, max_size=2))
KEYS = st.sampled_from(["doors", "hours", "groups", "disabled", None])
EDITS = st.lists(st.tuples(st.sampled_from(["people", "groups"]), NAMES, KEYS, VALUES), max_size=5)


@pytest.mark.parametrize("text", LAYOUTS)
@given(edits=EDITS)
def test_any_edit_in_any_layout_parses_as_intended(text, edits):
    tables = tomli.loads(text)
    assert rewrite_toml(text, deepcopy(tables)).rstrip("\n") == text.rstrip("\n")
    for section, name, key, value in edits:
        table = tables.setdefault(section, {}).setdefault(name, dict(UNRESTRICTED))
        if key and value is not None:
            table[key] = value
        elif key and table.keys() - {key}:
            table.pop(key, None)
        else:
            del tables[section][name]
        text = rewrite_toml(text, tables)
        assert tomli.loads(text).get(section, {}) == tables[section]
