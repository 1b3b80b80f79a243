"""Runs the `voxlatch` command in a child process, forked from a server that has already imported it.

Tests of process behavior, such as signals, terminals and start-up, run `COMMAND` instead.
"""

import json
import multiprocessing
import subprocess
import sys
import tempfile
from os import environ
from pathlib import Path

MEMBERS = ("1630", "1650", "1701", "1988", "2086")
COMMAND = (sys.executable, "-m", "voxlatch_trainer")

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["__main__", __name__, "tests.harnesses.trainer_process"])


def run_voxlatch(*arguments, expected_status=0, input="", cwd=None, env=None):
    """Return the `CompletedProcess`, with text output. `input`, `cwd` and `env` are as in `subprocess`."""
    arguments = list(map(str, arguments))
    with tempfile.TemporaryDirectory() as directory:
        stdin, stdout, stderr = stream_paths = [Path(directory, name) for name in ("in", "out", "err")]
        stdin.write_text(input)
        environment = dict(environ if env is None else env)
        process = _CONTEXT.Process(target=_run_child, args=(arguments, stream_paths, cwd, environment))
        process.start()
        try:
            process.join()
        finally:
            process.kill()  # in case the test timed out
        result = subprocess.CompletedProcess(
            [*COMMAND, *arguments], process.exitcode, stdout.read_text(), stderr.read_text()
        )
    assert result.returncode == expected_status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


def run_voxlatch_json(*arguments, **options):
    return [json.loads(line) for line in run_voxlatch(*arguments, "--json", **options).stdout.splitlines()]


def _run_child(*arguments):
    from tests.harnesses.trainer_process import run_main  # slow to import, except in the server's children

    run_main(*arguments)
