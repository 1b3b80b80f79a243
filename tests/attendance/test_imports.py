"""The dependency of attendance on the door's package."""

import ast
import re
from pathlib import Path

import voxlatch_attendance


def test_attendance_imports_exactly_the_voxlatch_modules_that_its_docstring_lists():
    imported_modules = set()
    for path in Path(voxlatch_attendance.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                imported_modules.add(node.module)
            elif isinstance(node, ast.Import):
                imported_modules.update(alias.name for alias in node.names)
    listed_modules = set(re.findall(r"`(voxlatch[\w.]*)`", voxlatch_attendance.__doc__))
    assert {module for module in imported_modules if module.split(".")[0] == "voxlatch"} == listed_modules
