"""`voxlatch-attendance serve` as a process, for tests of a whole site."""

import csv
import subprocess

from typer.testing import CliRunner

from tests.harnesses.daemon import BIN
from voxlatch_attendance import cli


class AttendanceHarness:
    """A context manager that stores the events of `broker` in a database in `directory`."""

    def __init__(self, directory, broker):
        self._database_path, self._log_path = directory / "attendance.db", directory / "attendance.log"
        self._broker_url = broker.url

    def start(self):
        options = ["--broker", self._broker_url, "--db", self._database_path, "--listen", "127.0.0.1:0"]
        with self._log_path.open("a") as log:
            self._process = subprocess.Popen(
                [BIN / "voxlatch-attendance", "serve", *options], stdout=log, stderr=log
            )

    def kill(self):
        self._process.kill()
        self._process.wait()

    def export_rows(self, *options):
        """Return the rows of `export`, or none until `serve` has started. It runs in-process, for polling."""
        if "The page is at" not in self._log_path.read_text():
            return []
        arguments = ["export", "--db", str(self._database_path), *options]
        result = CliRunner().invoke(cli.app, arguments, catch_exceptions=False)
        return list(csv.DictReader(result.stdout_bytes.decode("utf-8-sig").splitlines()))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
