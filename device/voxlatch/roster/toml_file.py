"""Reading user-edited TOML files, and validating them against a schema.

The parser is tomli, which reads TOML 1.1 on every Python. `tomllib` reads 1.1 from Python 3.15 and 1.0
before it, so a door would reject files that a workstation accepts.
"""

import re
from pathlib import Path
from typing import Any

import msgspec
import tomli

from voxlatch.errors import VoxlatchError

MAX_BYTES = 2_000_000
MAX_DEPTH = 8
MAX_TOKEN_LENGTH = 1000  # characters in one key, string or number
MAX_CONTAINERS = 100_000  # tables and arrays; the parser takes about 1 kB for each

_STRING_OR_COMMENT = re.compile(
    r'''"""(?:[^"\\]|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]|\\.)*+"?'''
    r"""|'''(?:[^']|'(?!''))*+'{0,5}|'[^'\n]*+'?|#.*?$""",
    re.DOTALL | re.MULTILINE,
)
_LONG_BARE_TOKEN = re.compile(rf"(?<![\w-])[\w-]{{{MAX_TOKEN_LENGTH + 1}}}")
_LONG_DOTTED_KEY = re.compile(rf"(?:\.[\w \t-]*+){{{MAX_DEPTH}}}")
_TOO_DEEP = f"tables or arrays are nested more than {MAX_DEPTH} levels deep"
_TOO_LONG = f"a key or value is longer than {MAX_TOKEN_LENGTH:,} characters"


def read_toml[T](path: Path, schema: type[T]) -> T:
    """Read `path` as a `schema`. Relative paths in it are resolved against the file's directory."""
    return convert_table(parse_toml(read_text(path), path), schema, str(path), path.absolute().parent)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise VoxlatchError(f"{path} is larger than {MAX_BYTES:,} bytes; is it the right file?")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise VoxlatchError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise VoxlatchError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        _check_syntax_limits(text)
        tables = tomli.loads(text)
        _check_value_limits(tables, depth=0)
    except tomli.TOMLDecodeError as error:
        advice = "; use straight quotes and plain spaces" if re.search("[\u2018-\u201e\u00a0]", text) else ""
        raise VoxlatchError(f"{path} is not valid TOML: {error}{advice}") from None
    except (ValueError, RecursionError) as error:
        raise VoxlatchError(f"{path} exceeds a limit: {error}") from None
    return tables


def _check_syntax_limits(text: str) -> None:
    """Raise `ValueError` for `text` that would cost the parser excessive time or memory."""
    structure = _STRING_OR_COMMENT.sub("s", text)
    if _LONG_BARE_TOKEN.search(structure):
        raise ValueError(_TOO_LONG)
    if _LONG_DOTTED_KEY.search(structure):
        raise ValueError(_TOO_DEEP)
    if sum(map(structure.count, ".[{")) > MAX_CONTAINERS:
        raise ValueError(f"it has more than {MAX_CONTAINERS:,} tables and arrays")


def _check_value_limits(value: object, depth: int) -> None:
    """Raise `ValueError` for a parsed `value` that is too deep to copy or too long to quote in an error."""
    if depth > MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    if isinstance(value, str) and len(value) > MAX_TOKEN_LENGTH:
        raise ValueError(_TOO_LONG)
    if isinstance(value, int) and value.bit_length() > 64:
        raise ValueError("an integer has more than 64 bits")
    if isinstance(value, dict | list):
        for child in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_value_limits(child, depth + 1)


def convert_table[T](table: object, schema: type[T], location: str, base_directory: Path = Path()) -> T:
    """Convert `table` to a `schema`, with paths relative to `base_directory`. `location` prefixes errors."""

    def convert_path(_: type, text: object) -> Path:
        if not isinstance(text, str) or not text or "\0" in text:
            raise TypeError("Expected a path in quotes")
        try:
            return base_directory / Path(text).expanduser()
        except RuntimeError:
            raise ValueError(
                f"there is no home directory {Path(text).parts[0]}; write an absolute path"
            ) from None

    try:
        return msgspec.convert(table, schema, dec_hook=convert_path)
    except msgspec.ValidationError as error:
        message = (
            str(error)
            .replace("Object contains unknown field", "unknown or misspelled key")
            .replace("Object missing required field", "missing key")
            .replace("Invalid enum value", "unknown choice")
            .replace(" - at `$.", " at `")
        )
        raise VoxlatchError(f"{location}: {' '.join(message.split())}") from None
