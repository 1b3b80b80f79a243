"""A test's prerequisites on the machine. A missing one skips the test, except in CI, where it fails."""

import os
import shutil
import sys

import pytest


def require(is_available, description):
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {description}")


def require_program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    require(path, f"the program {name}")
    return path


def require_onnxruntime():
    """Skip on Python 3.15, in CI too. On older versions the dev extra installs onnxruntime."""
    if sys.version_info >= (3, 15):
        pytest.importorskip("onnxruntime", reason="onnxruntime has no build for Python 3.15")
