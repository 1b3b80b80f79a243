"""The test's side of the fake lgpio in `pi/`, which reads the outputs' history and operates switches."""

import itertools
import os
import time
from pathlib import Path

from tests.harnesses.waiting import wait_until
from voxlatch.door.inputs import DEBOUNCE_S


class PinHarness:
    def __init__(self, directory):
        self.directory = directory / "gpio"
        self.directory.mkdir(parents=True, exist_ok=True)
        path = filter(None, [str(Path(__file__).parent / "pi"), os.environ.get("PYTHONPATH")])
        self.env = {"FAKE_GPIO": str(self.directory), "PYTHONPATH": os.pathsep.join(path)}

    def read_writes(self, pin):
        """Return (time, level) for every write to `pin` by any process. The level "z" means undriven."""
        path = self.directory / f"{pin}.history"
        lines = path.read_text().splitlines() if path.exists() else []
        return [(float(time_s), level) for time_s, level in map(str.split, lines)]

    def read_transitions(self, pin):
        driven = [write for write in self.read_writes(pin) if write[1] != "z"]
        return [next(run) for _, run in itertools.groupby(driven, key=lambda write: write[1])]

    def read_levels(self, pin):
        """Return the sequence of levels that `pin` was driven to, such as "010" for one pulse."""
        return "".join(level for _, level in self.read_transitions(pin))

    def ground(self, pin):
        (self.directory / f"{pin}.grounded").touch()

    def release(self, pin):
        (self.directory / f"{pin}.grounded").unlink()

    def press(self, pin):
        """Press and release a button, holding each level for the debounce time once the daemon has it."""
        path = self.directory / f"{pin}.delivered"
        for set_level, level in [(self.ground, "0"), (self.release, "1")]:
            set_level(pin)
            wait_until(lambda level=level: path.exists() and path.read_text() == level, f"an edge on {pin}")
            time.sleep(2 * DEBOUNCE_S)
