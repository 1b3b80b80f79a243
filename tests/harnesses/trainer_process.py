"""The fork server's side of `run_voxlatch`. Importing it does the start-up work that every child inherits."""

import gc
import os
import sys
import tempfile
import time
from importlib import import_module

from voxlatch_trainer.cli import main
from voxlatch_trainer.data.augment import generate_doorways

_PRELOADED_MODULES = (
    "av",
    "rich.progress",
    "scipy.signal",
    "voxlatch.api",
    "voxlatch_trainer.enrollment.enroll",
)


def run_main(arguments, stream_paths, working_directory, environment):
    """Run the real `main`, with the files `stream_paths` as file descriptors 0, 1 and 2."""
    inherited = {name: os.environ[name] for name in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY")}
    os.environ.clear()
    os.environ.update(environment | inherited)  # importing voxlatch sets these two
    time.tzset()
    tempfile.tempdir = None
    os.chdir(working_directory or ".")
    for descriptor, path in enumerate(stream_paths):
        with path.open("ab" if descriptor else "rb") as file:
            os.dup2(file.fileno(), descriptor)
    sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout = os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    sys.argv = ["voxlatch", *arguments]
    main()


for name in _PRELOADED_MODULES:
    import_module(name)
generate_doorways()
gc.freeze()  # a collection in a child would otherwise copy every page
