"""A real PostgreSQL on a free loopback port."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from importlib.util import find_spec
from pathlib import Path

from tests.harnesses.prerequisites import require
from tests.harnesses.waiting import find_free_port, wait_until


class Postgres:
    """A context manager that runs a server. `create_database` returns the URL of an empty database."""

    def __init__(self):
        initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        require(initdb and find_spec("psycopg"), "PostgreSQL and psycopg")
        self._program_directory = Path(initdb).resolve().parent
        self._user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        self._port = find_free_port()
        self._shared_url = None
        self._connection_options = ["-h", "127.0.0.1", "-p", str(self._port), "-U", "test"]

    def create_database(self, *options):
        name = f"test_{uuid.uuid4().hex}"
        subprocess.run(
            [self._program_directory / "createdb", *self._connection_options, *options, name], check=True
        )
        return f"postgresql://test@127.0.0.1:{self._port}/{name}"

    def reset_database(self):
        """Drop all tables of one shared database and return its URL, which is faster than creating one."""
        import psycopg

        self._shared_url = self._shared_url or self.create_database()
        with psycopg.connect(self._shared_url) as connection:
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        return self._shared_url

    def start(self):
        options = ["-h", "127.0.0.1", "-p", str(self._port), "-k", ""]
        self._process = self._spawn_program("postgres", *options, stderr=subprocess.DEVNULL)
        wait_until(self._is_ready, "PostgreSQL to start")

    def stop(self):
        """Stop the server as in a crash. It recovers from its write-ahead log at the next start."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def _is_ready(self):
        import psycopg

        try:
            psycopg.connect(f"postgresql://test@127.0.0.1:{self._port}/postgres").close()
        except psycopg.OperationalError:
            return False
        return True

    def _spawn_program(self, program, *options, **streams):
        command = [self._program_directory / program, "-D", self._data_directory, *options]
        return subprocess.Popen(command, user=self._user, cwd=self._data_directory, **streams)

    def __enter__(self):
        self._data_directory = tempfile.mkdtemp()  # other users cannot read pytest's directories
        if self._user:
            shutil.chown(self._data_directory, self._user)
        options = ["-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        assert self._spawn_program("initdb", *options, stdout=subprocess.DEVNULL).wait() == 0
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._data_directory)
