"""Edits the values in a TOML file, and preserves every other line and comment.

A tomlkit document attaches a comment to the table before it, and corrupts a file when a table is added among
dotted keys. So the file is handled here as a list of statements. tomli finds where each one ends, and tomlkit
formats keys and values and edits multi-line arrays.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import tomli
import tomlkit

from voxlatch.errors import VoxlatchError

KeyPath = tuple[str, ...]
Tables = dict[str, Any]

_ABSENT: Any = object()
_CLOSING_DELIMITERS = ("]", "}", '"""', "'''")
_LAYOUT_ERROR = "this change cannot be made in the file's present layout; make it by hand"


@dataclass(frozen=True)
class _Statement:
    """A table header, or a key with its value. Its text is `leading + head + value + trailing`."""

    leading: str  # the blank lines and comments above it
    head: str  # the header, or the key and its equals sign
    value: str  # empty in a header
    trailing: str  # the rest of the line, and any comments directly below that a blank line follows
    table: KeyPath  # of the header that it is under, or that it is
    keys: KeyPath  # from the root of the document

    def __str__(self) -> str:
        return self.leading + self.head + self.value + self.trailing


def rewrite_toml(
    text: str, target: Tables, renamed_keys: Mapping[KeyPath, str] = {}, comment_source: str = ""
) -> str:
    """Return `text`, edited so that it parses as `target`.

    `renamed_keys` maps the path of a table to its new last key. A new table that the document
    `comment_source` also has is copied from there with its comments.
    """
    statements, tail = _split_statements(text)
    retained, orphaned_comments = [], ""
    for statement in (_rename_keys(statement, renamed_keys) for statement in statements):
        if (value := _get_value(target, statement.keys)) is _ABSENT:
            orphaned_comments += _get_surviving_comments(statement, target)
            continue
        leading = statement.leading
        if orphaned_comments.strip():
            leading = orphaned_comments + leading.lstrip("\n")
        value_text = statement.value and _update_value(statement.value, value)
        retained.append(replace(statement, leading=leading, value=value_text))
        orphaned_comments = ""
    body, new_sections = _add_missing_values(retained, target, _split_sections(comment_source))
    result = body + orphaned_comments + tail
    if new_sections:
        result = "\n".join([result.rstrip("\n") + "\n", *new_sections])
    result = result.lstrip("\n") if result != text else text
    if (parsed := _try_parse(result)) is None or _drop_empty_tables(parsed) != _drop_empty_tables(target):
        raise VoxlatchError(_LAYOUT_ERROR)
    return result


def format_toml_value(value: Any) -> str:
    """Return `value` as TOML on one line."""
    if isinstance(value, dict):
        pairs = (_format_line((key,), item).rstrip("\n") for key, item in value.items())
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(format_toml_value, value))}]"
    return str(tomlkit.item(value).as_string())


def _split_statements(text: str) -> tuple[list[_Statement], str]:
    """Return the statements of `text`, and the blank lines and comments after the last one."""
    lines = iter(_split_lines(text))
    statements: list[_Statement] = []
    gap: list[str] = []

    def pop_gap(*, is_end: bool) -> str:
        comments = list(takewhile(str.strip, gap))
        if statements and comments and (is_end or len(comments) < len(gap)):
            statements[-1] = replace(statements[-1], trailing=statements[-1].trailing + "".join(comments))
            del gap[: len(comments)]
        remainder = "".join(gap)
        gap.clear()
        return remainder

    for line in lines:
        if not line.strip() or line.lstrip().startswith("#"):
            gap.append(line)
        else:
            leading, table = pop_gap(is_end=False), statements[-1].table if statements else ()
            statements.append(_read_statement(leading, line, lines, table))
    return statements, pop_gap(is_end=True)


def _read_statement(leading: str, first_line: str, lines: Iterator[str], table: KeyPath) -> _Statement:
    """Return the statement that starts with `first_line`: the shortest run of `lines` that is valid TOML."""
    text, is_complete = first_line, _try_parse(first_line) is not None
    while not is_complete:
        if (line := next(lines, None)) is None:
            raise VoxlatchError(_LAYOUT_ERROR)
        text += line
        is_complete = any(map(line.__contains__, _CLOSING_DELIMITERS)) and _try_parse(text) is not None
    last_line_start = text.rfind("\n", 0, -1) + 1
    code = text[: _find_delimiter(text, "#", last_line_start)].rstrip()
    trailing = text[len(code) :]
    if code.lstrip().startswith("["):
        keys = _parse_key_path(code)
        return _Statement(leading, code, "", trailing, keys, keys)
    equals_index = _find_delimiter(code, "=", 0, completion="=0")
    value = code[equals_index + 1 :].lstrip()
    keys = table + _parse_key_path(code[:equals_index] + "=0")
    return _Statement(leading, code.removesuffix(value), value, trailing, table, keys)


def _find_delimiter(text: str, delimiter: str, start: int, completion: str = "") -> int:
    """Return the index of the first `delimiter` from `start` that is not in a string, or else `len(text)`.

    That is where the preceding text, with `completion` appended, is valid TOML.
    """
    index = text.find(delimiter, start)
    while index >= 0 and _try_parse(text[:index] + completion) is None:
        index = text.find(delimiter, index + 1)
    return index if index >= 0 else len(text)


def _parse_key_path(code: str) -> KeyPath:
    keys, value = [], tomli.loads(code)
    while isinstance(value, dict) and value:
        ((key, value),) = value.items()
        keys.append(key)
    return tuple(keys)


def _split_sections(text: str) -> dict[KeyPath, str]:
    """Return the text of each table that has a header, with the comments directly above it."""
    sections: dict[KeyPath, str] = {}
    for statement in _split_statements(text)[0]:
        if statement.table in sections:
            sections[statement.table] += str(statement)
        elif not statement.value:
            sections[statement.table] = str(statement).removeprefix(_get_detached_lines(statement))
    return sections


def _rename_keys(statement: _Statement, renamed_keys: Mapping[KeyPath, str]) -> _Statement:
    def rename_path(keys: KeyPath) -> KeyPath:
        return tuple(renamed_keys.get(keys[: index + 1], key) for index, key in enumerate(keys))

    table, keys, head = rename_path(statement.table), rename_path(statement.keys), statement.head
    indent = head.removesuffix(head.lstrip())
    if statement.value and keys[len(table) :] != statement.keys[len(table) :]:
        separator = head.removeprefix(head.rpartition("=")[0].rstrip())
        head = indent + _format_dotted_key(keys[len(table) :]) + separator
    elif not statement.value and keys != statement.keys:
        head = indent + _format_header(keys)
    return replace(statement, head=head, table=table, keys=keys)


def _get_surviving_comments(statement: _Statement, target: Tables) -> str:
    """Return the comments of a deleted `statement` that stay in the file.

    A table is deleted with the comments that adjoin it. A comment that a blank line separates from it stays.
    """
    if statement.value and len(statement.keys) > 2 and _get_value(target, statement.keys[:-1]) is not _ABSENT:
        return statement.leading + statement.trailing.lstrip(" \t").removeprefix("\n")  # its table stays
    if len(statement.table) > 1 and statement.value:
        return ""
    detached_lines = _get_detached_lines(statement)
    return detached_lines if detached_lines.strip() else ""


def _get_detached_lines(statement: _Statement) -> str:
    """Return the lines above `statement` up to and including the last blank one."""
    adjoining_comments = list(takewhile(str.strip, reversed(_split_lines(statement.leading))))
    return statement.leading.removesuffix("".join(reversed(adjoining_comments)))


def _update_value(value_text: str, value: object) -> str:
    """Return `value_text`, edited to parse as `value`. Items that stay in an array keep their comments."""
    if (old_value := _parse_value(value_text)) == value:
        return value_text
    if isinstance(old_value, list) and isinstance(value, list) and "\n" in value_text:
        array = tomlkit.array(value_text)
        for index in reversed([index for index, item in enumerate(old_value) if item not in value]):
            del array[index]
        array.extend(item for item in value if item not in old_value)
        if _parse_value(array.as_string()) == value:
            return array.as_string()
    return format_toml_value(value)


def _add_missing_values(
    statements: list[_Statement], target: Tables, source_sections: Mapping[KeyPath, str]
) -> tuple[str, list[str]]:
    """Return the text of `statements` with the keys that they lack, and a section for each missing table."""
    # For each table, the index of the last statement after which one of its keys can be written.
    insertion_indices = {
        statement.keys[:length]: index
        for index, statement in enumerate(statements)
        for length in range(len(statement.table), len(statement.keys) + (not statement.value))
    }
    inline_paths = {statement.keys for statement in statements if statement.value}
    texts, new_sections = [str(statement) for statement in statements], []
    for keys, values in _find_missing_values(tomli.loads("".join(texts)), target, (), inline_paths):
        if (index := insertion_indices.get(keys)) is not None:
            prefix = keys[len(statements[index].table) :]
            texts[index] += "".join(_format_line((*prefix, key), values[key]) for key in values)
        elif keys in source_sections and _get_value(tomli.loads(source_sections[keys]), keys) == values:
            new_sections.append(source_sections[keys])
        else:
            lines = "".join(_format_line((key,), values[key]) for key in values)
            new_sections.append(f"{_format_header(keys)}\n{lines}")
    return "".join(texts), new_sections


def _find_missing_values(
    current: Tables, target: Tables, keys: KeyPath, inline_paths: set[KeyPath]
) -> Iterator[tuple[KeyPath, Tables]]:
    """Yield the path of each table of `target` that is incomplete in `current`, and the values it lacks."""
    tables = {key: value for key, value in target.items() if isinstance(value, dict) and len(keys) < 2}
    if values := {key: value for key, value in target.items() if key not in current and key not in tables}:
        yield keys, values
    for key, table in tables.items():
        if (*keys, key) not in inline_paths and isinstance(current.get(key, {}), dict):
            yield from _find_missing_values(current.get(key, {}), table, (*keys, key), inline_paths)


def _get_value(tables: Any, keys: KeyPath) -> Any:
    for key in keys:
        if not isinstance(tables, dict) or key not in tables:
            return _ABSENT
        tables = tables[key]
    return tables


def _drop_empty_tables(tables: Tables) -> Tables:
    return {key: value for key, value in tables.items() if value != {}}


def _split_lines(text: str) -> list[str]:
    """Return the lines with their newlines. `str.splitlines` would also split at U+2028 within a name."""
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")] if text else []


def _try_parse(text: str) -> Tables | None:
    try:
        return tomli.loads(text)
    except tomli.TOMLDecodeError:
        return None


def _parse_value(value_text: str) -> Any:
    return tomli.loads(f"key = {value_text}")["key"]


def _format_line(keys: KeyPath, value: object) -> str:
    return f"{_format_dotted_key(keys)} = {format_toml_value(value)}\n"


def _format_dotted_key(keys: KeyPath) -> str:
    return ".".join(tomlkit.key(key).as_string() for key in keys)


def _format_header(keys: KeyPath) -> str:
    return f"[{'.'.join([keys[0], *map(format_toml_value, keys[1:])])}]"
