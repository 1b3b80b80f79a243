"""A door's memory as its roster grows: at rest, and during a push, when two processes load it.

    python -m benchmarks.roster_memory ROSTER [--people 1 1000 5000]

ROSTER's members are repeated under new names, so they should have all that yours will, such as digits.
"""

import argparse
import itertools
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import tomlkit
from msgspec.structs import replace

from tests.harnesses.audio import LOUDSPEAKER, MICROPHONE, AudioHarness
from tests.harnesses.daemon import LOCK, DaemonHarness
from voxlatch.roster.manifest import RULES_FILE, read_manifest, write_manifest
from voxlatch_trainer.admin.push import pack_roster


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("roster", type=Path)
    parser.add_argument("--people", type=int, nargs="+", default=[1, 1000, 5000])
    options = parser.parse_args()
    for people in options.people:
        with tempfile.TemporaryDirectory() as work_directory, AudioHarness() as audio:
            resident, peak = measure_memory(options.roster, people, Path(work_directory), audio)
        print(f"{people} people: {resident / 1e6:.0f} MB at rest, {peak / 1e6:.0f} MB at most during a push")


def measure_memory(
    roster: Path, person_count: int, work_directory: Path, audio: AudioHarness
) -> tuple[int, int]:
    """Return the daemon's resident bytes, and the peak sum of its and those of `voxlatchd receive`."""
    roster_copy = shutil.copytree(roster, work_directory / "desk")
    manifest = read_manifest(roster_copy)
    members = itertools.cycle(manifest.people)
    people = tuple(
        replace(next(members), name=f"Person {index}", similar_names=()) for index in range(person_count)
    )
    rules = {"people": {person.name: {"doors": "any", "hours": "any"} for person in people}}
    (roster_copy / RULES_FILE).write_text(tomlkit.dumps(rules))
    write_manifest(roster_copy, replace(manifest, people=people, revision=manifest.revision + 1))
    pack_roster(roster_copy, work_directory / "first.tar")
    write_manifest(roster_copy, replace(manifest, people=people, revision=manifest.revision + 10))
    pack_roster(roster_copy, work_directory / "second.tar")
    audio_settings = {"microphone": {"device": MICROPHONE}, "loudspeaker": {"device": LOUDSPEAKER}}
    with DaemonHarness(
        work_directory, None, audio.env, lock=LOCK | {"unlock_on": "challenge"}, **audio_settings
    ) as door:
        with (work_directory / "first.tar").open("rb") as archive:
            door.run_command("receive", stdin=archive, check=True)
        daemon = psutil.Process(door.start().process.pid)
        peak = resident = daemon.memory_info().rss
        with (work_directory / "second.tar").open("rb") as archive:
            command = [*door.program, "receive", "--config", door.config]
            receiver = psutil.Popen(command, stdin=archive, stdout=subprocess.DEVNULL, env=door.env)
        while receiver.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, daemon.memory_info().rss + receiver.memory_info().rss)
            time.sleep(0.002)
        if receiver.returncode:
            raise SystemExit("the push failed")
    return resident, peak


if __name__ == "__main__":
    main()
