"""A roster and audio clips in the demo's synthetic voices, for tests that must run without the corpus."""

import shutil
from pathlib import Path

import numpy as np

from tests.harnesses.daemon import make_silence
from tests.harnesses.trainer import run_voxlatch
from voxlatch.adapters.audiofile import read_audio
from voxlatch.audio.samples import RATE_HZ
from voxlatch_trainer.demo.story import CLIPS

FORMATS = Path(__file__).parents[1] / "formats"
VOICES = CLIPS / "voices"
AWB, COURIER, SLT = (f"Synthetic {name}" for name in ("awb", "courier", "slt"))


def get_demo_roster(build_once):
    """Return the directory of `roster-2`, rebuilt on the current models. Copy it before changing it.

    AWB has a phrase, the digits and a PIN; SLT has free speech and a card; COURIER has no voice.
    """

    def rebuild_roster(directory):
        run_voxlatch("rebuild", "--roster", shutil.copytree(FORMATS / "roster-2", directory / "roster"))

    return build_once("rebuilt-roster-2", rebuild_roster) / "roster"


def read_clip(name):
    """Return the samples of a clip such as "slt/greeting"."""
    return read_audio(VOICES / f"{name}.opus")


def speak_digits(digits):
    """Return AWB saying `digits`, from utterances that are not enrolled."""
    return np.concatenate([read_clip(f"awb/answers/{digit}") for digit in digits])


class DemoClips:
    """Three seconds of free speech between pauses, by the `member` called `name` and by an `impostor`."""

    def __init__(self):
        self.name = SLT
        self.member, self.impostor = (
            np.concatenate([make_silence(0.5), read_clip(clip)[: 3 * RATE_HZ], make_silence(2)])
            for clip in ("slt/greeting", "rms/greeting")
        )


def run_challenge(door, greeting, get_answer=speak_digits):
    """Feed a piped `door` with `greeting`, then `get_answer(digits)` for each prompt. Return the decision."""
    event_count = len(door.read_events()) + 1
    door.feed(greeting, make_silence(2))
    while (event := door.wait_for_event(None, event_count))["event_type"] == "prompt":
        door.feed(get_answer(event["digits"]), make_silence(4))
        event_count += 1
    return event
