"""A small real file system that a test can fill up or make read-only."""

import contextlib
import subprocess

from tests.harnesses.prerequisites import require


class TmpfsDisk:
    def __init__(self, directory):
        self.directory = directory

    def fill(self):
        with contextlib.suppress(OSError), (self.directory / "filler").open("wb", buffering=0) as filler:
            while filler.write(bytes(4096)):
                pass

    def free(self):
        (self.directory / "filler").unlink()

    def remount(self, mode):
        subprocess.run(["mount", "-o", f"remount,{mode}", self.directory], check=True)

    def __enter__(self):
        self.directory.mkdir()
        result = subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", self.directory], check=False
        )
        require(result.returncode == 0, "permission to mount a file system")
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "--lazy", self.directory], check=True)
