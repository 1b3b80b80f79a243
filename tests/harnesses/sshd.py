"""A real sshd on a free loopback port, which authenticates the current user with a temporary key."""

import getpass
import os
import subprocess
from pathlib import Path

from tests.harnesses.daemon import BIN
from tests.harnesses.prerequisites import require_program
from tests.harnesses.waiting import find_free_port, is_listening, wait_until


class Sshd:
    """A context manager. With `ssh -F config`, the host "door" is this server and "offline" is a closed port.

    A Python module in `self.directory` shadows the installed one.
    """

    def __init__(self, directory):
        self._program = require_program("sshd")
        self.directory, self.port = directory / "ssh", find_free_port()
        self.directory.mkdir()
        self.config = self.directory / "config"
        for key in ("host", "user"):
            subprocess.run(
                ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.directory / key], check=True
            )
        (self.directory / "known").write_text(f"door {(self.directory / 'host.pub').read_text()}")
        (self.directory / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {self.directory}/host\n"
            "PidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {self.directory}/user.pub\nPasswordAuthentication no\nPermitUserRC no\n"
            f"SetEnv PATH={BIN}:/usr/bin:/bin HOME={self.directory} PYTHONPATH={self.directory}\n"
        )
        self.config.write_text(
            f"Host offline\nPort {find_free_port()}\n"
            f"Host *\nHostName 127.0.0.1\nPort {self.port}\nUser {getpass.getuser()}\nBatchMode yes\n"
            f"IdentityFile {self.directory}/user\nIdentitiesOnly yes\n"
            f"HostKeyAlias door\nUserKnownHostsFile {self.directory}/known\n"
        )

    def start(self):
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        command = [self._program, "-D", "-f", self.directory / "sshd_config", "-E", self.directory / "log"]
        self._process = subprocess.Popen(command)
        wait_until(lambda: is_listening(self.port), "sshd to listen")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
