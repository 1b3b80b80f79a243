"""A real systemd that supervises one unit, in namespaces and a cgroup of its own. It needs root."""

import os
import shlex
import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.harnesses.prerequisites import require, require_program
from tests.harnesses.waiting import wait_until

_SYSTEMD = Path("/lib/systemd/systemd")
_NAMESPACE_SCRIPT = f"""
mount -t tmpfs tmpfs /run && mount -t cgroup2 cgroup2 /sys/fs/cgroup &&
mkdir -p /run/systemd/system /run/harness /run/systemd/inaccessible/dir && cd /run/systemd/inaccessible &&
touch reg && mknod chr c 0 0 &&
XDG_RUNTIME_DIR=/run/harness {_SYSTEMD} --user --unit=harness.target --log-target=console
exit  # keeps the shell as process 1, where systemd would act as a system's manager
"""
# The harness has no system users, and the tests' files are under /tmp and a home directory.
_UNIT_OVERRIDES = """
[Unit]
DefaultDependencies=no
[Service]
User=
PrivateTmp=no
ProtectHome=no
"""


def run_systemd_analyze(*arguments):
    command = [require_program("systemd-analyze"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


class SystemdHarness:
    """A context manager that starts the unit `name`, whose unit file is `text` with `_UNIT_OVERRIDES`."""

    def __init__(self, directory, name, text):
        require(_SYSTEMD.exists(), "systemd")
        self._unshare = require_program("unshare")
        cgroup_mounts = [
            mount.mountpoint for mount in psutil.disk_partitions(all=True) if mount.fstype == "cgroup2"
        ]
        require(
            os.geteuid() == 0 and cgroup_mounts and os.access(cgroup_mounts[0], os.W_OK),
            "root and a writable cgroup2",
        )
        cgroup_entry = next(
            line for line in Path("/proc/self/cgroup").read_text().splitlines() if line.startswith("0::")
        )
        self._cgroup = Path(cgroup_mounts[0] + cgroup_entry[3:], f"voxlatch-test-{uuid.uuid4().hex}")
        self._name, self._unit_directory = name, directory / "units"
        self._unit_directory.mkdir()
        (self._unit_directory / name).write_text(text + _UNIT_OVERRIDES)
        (self._unit_directory / "harness.target").write_text(
            f"[Unit]\nDefaultDependencies=no\nWants={name}\n"
        )

    def run_systemctl(self, *arguments):
        (manager,) = psutil.Process(self._process.pid).children()
        nsenter = [
            "nsenter",
            "-t",
            str(manager.pid),
            "-m",
            "-p",
            "-n",
            "-C",
            "env",
            "XDG_RUNTIME_DIR=/run/harness",
        ]
        command = [*nsenter, "systemctl", "--user", *arguments, self._name]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()

    @contextmanager
    def enter_network(self):
        """Move this thread, and the processes that it starts, into the unit's network namespace."""
        with (
            Path("/proc/thread-self/ns/net").open() as outer,
            Path(f"/proc/{self._process.pid}/ns/net").open() as inner,
        ):
            os.setns(inner, os.CLONE_NEWNET)
            try:
                yield
            finally:
                os.setns(outer, os.CLONE_NEWNET)

    def get_property(self, key):
        return self.run_systemctl("show", "--value", f"--property={key}")

    def wait_until_running(self, restarts=0):
        wait_until(
            lambda: (
                (self.get_property("NRestarts"), self.get_property("SubState")) == (str(restarts), "running")
            ),
            "the unit",
            60,
        )

    def __enter__(self):
        self._cgroup.mkdir()
        unshare = [
            self._unshare,
            "-m",
            "-p",
            "-f",
            "-C",
            "-n",
            "--kill-child",
            "--mount-proc",
            "sh",
            "-c",
            _NAMESPACE_SCRIPT,
        ]
        script = f"echo $$ > {shlex.quote(str(self._cgroup))}/cgroup.procs && exec {shlex.join(unshare)}"
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self._unit_directory),
            "SYSTEMD_UNIT_PATH": str(self._unit_directory),
        }
        self._process = subprocess.Popen(["sh", "-c", script], env=env)
        wait_until(psutil.Process(self._process.pid).children, "systemd")
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        wait_until(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text(), "systemd to end")
        for cgroup_directory, _, _ in os.walk(self._cgroup, topdown=False):
            Path(cgroup_directory).rmdir()
