"""A pathological TOML file is rejected with a one-line error, in bounded memory."""

import tracemalloc
from pathlib import Path

import pytest

from voxlatch.errors import VoxlatchError
from voxlatch.roster import toml_file

PATH = Path("people.toml")
TEXTS = {
    "nested arrays": "a = " + "[" * 5000 + "]" * 5000,
    "nested tables": "a = " + "{a = " * 300 + "1" + "}" * 300,
    "long integer": "a = " + "1" * 5000,
    "large integer": "a = 0x" + "f" * 500,
    "long float": "a = 1." + "1" * 60_000,
    "dotted key": "a." * 30_000 + "a = 1",
    "quoted dotted keys": "".join(f"k{index}" + ' . "a"' * 900 + " = 1\n" for index in range(10)),
    "long key": f'[people."{"a" * 60_000}"]',
    "many tables": "".join(f"[k{index}.a.b.c]\n" for index in range(26_000)),
}


@pytest.mark.parametrize("name", TEXTS)
def test_a_file_beyond_a_limit_is_rejected(name):
    tracemalloc.start()
    with pytest.raises(VoxlatchError, match=r"\Apeople\.toml exceeds a limit: .{1,100}\Z"):
        toml_file.parse_toml(TEXTS[name], PATH)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 5_000_000


@pytest.mark.parametrize("quote", ['"', "'", '"""', "'''"])
def test_strings_and_comments_do_not_count_as_structure(quote):
    name = "A.B.C.D.E.F.G.H.I.J. #["
    text = f"# it's {'.' * 80}\n# {'-' * 2000}\nname = {quote}{name}{quote}\n"
    assert toml_file.parse_toml(text, PATH) == {"name": name}
