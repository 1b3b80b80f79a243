import subprocess
import sys

import numpy as np
import pytest

from tests.harnesses.arm import run_on_arm
from tests.harnesses.speech import PHRASE_SPEAKERS, PhraseSpeaker
from voxlatch.adapters.audiofile import read_audio

pytestmark = [pytest.mark.release, pytest.mark.timeout(1200)]

SCORING_SCRIPT = """
import hashlib, sys
from pathlib import Path
import numpy as np
from voxlatch import Roster
from voxlatch.recognition.streaming import Listener
from voxlatch.features.vad import Vad, iterate_speech_chunks
roster = Roster.open(Path(sys.argv[1]), arithmetic="fixed")
recognizer = roster.recognizer
for samples in np.load(sys.argv[2]):
    speech = list(iterate_speech_chunks(Vad(recognizer.analyzer).feed(samples), recognizer.arithmetic))
    listener = Listener(recognizer)
    print(hashlib.sha256(speech[0].frames.power.tobytes()).hexdigest())
    print(recognizer.score_segments(speech).tolist())
    print(listener.feed(samples) + listener.finish(), roster.visit().answer(samples, "4071"))
"""


def test_integer_scores_are_bit_identical_on_aarch64(tmp_path, corpus, phrase_roster):
    paths = sorted(corpus.glob("door/[nqs]*/*/*"))[::80]
    clips = [read_audio(path) for path in paths[::3]]
    clips += [
        samples
        for name in PHRASE_SPEAKERS
        for samples in (
            PhraseSpeaker(corpus, name).speak_phrase(),
            PhraseSpeaker(corpus, name).speak_digits("4071"),
        )
    ]
    np.save(tmp_path / "clips.npy", [np.pad(samples, (0, 64_000))[:64_000] for samples in clips])
    arguments = phrase_roster, tmp_path / "clips.npy"
    native_result = subprocess.run(
        [sys.executable, "-c", SCORING_SCRIPT, *arguments], capture_output=True, text=True, check=True
    )
    assert len(set(native_result.stdout.splitlines())) > len(clips)
    assert all(reason in native_result.stdout for reason in ("'phrase'", "'challenge'"))
    assert run_on_arm(SCORING_SCRIPT, *arguments) == native_result.stdout
