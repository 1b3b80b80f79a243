"""Tests of `voxlatch record`, and of the recorder behind it."""

import io
import os
import re
import subprocess
import time

import numpy as np
import pytest
from rich.console import Console

from tests.harnesses.audio import LOUDSPEAKER, MICROPHONE, AudioHarness
from tests.harnesses.daemon import DaemonHarness, make_silence
from tests.harnesses.speech import PHRASE_SPEAKERS, PhraseSpeaker, read_demo_speech
from tests.harnesses.sshd import Sshd
from tests.harnesses.trainer import COMMAND, run_voxlatch_json
from voxlatch import Roster
from voxlatch.adapters.audiofile import read_audio
from voxlatch.errors import VoxlatchError
from voxlatch_trainer.demo.story import CLIPS
from voxlatch_trainer.enrollment.interactive import InteractiveRecorder

TEST_UTTERANCE_PATH = CLIPS / "voices/awb/greeting.opus"


def run_recording_session(audio, roster_directory, *options):
    """Run `voxlatch record`, play speech at each prompt, and check that the speaker is recognized."""
    arguments = "record", "Ada", "--roster", roster_directory, "--seconds", "6", "--no-digits", "--no-phrase"
    replies = {"weekend": read_demo_speech("awb", duration_s=14), "a test": read_audio(TEST_UTTERANCE_PATH)}
    output = ""
    with subprocess.Popen(
        [*COMMAND, *arguments, *options],
        env=os.environ | audio.env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        for line in process.stdout:
            output += line
            for prompt, samples in replies.items():
                if prompt in line:
                    audio.play_audio(np.concatenate([make_silence(0.5), samples, make_silence(1)]))
    assert process.returncode == 0, output
    assert "Recognized as Ada" in output
    assert [row["name"] for row in run_voxlatch_json("list", "--roster", roster_directory)] == ["Ada"]


def test_a_person_is_recorded_and_recognized_at_the_workstation(tmp_path):
    with AudioHarness() as audio:
        run_recording_session(audio, tmp_path / "roster", "--microphone", MICROPHONE)


def test_a_person_is_recorded_through_the_running_door(tmp_path):
    (tmp_path / "door").mkdir()
    devices = {"microphone": {"device": MICROPHONE}, "loudspeaker": {"device": LOUDSPEAKER}}
    with (
        AudioHarness() as audio,
        Sshd(tmp_path) as sshd,
        DaemonHarness(tmp_path / "door", env=audio.env, **devices) as door,
    ):
        door.start()
        options = "--door", "door", "--config", door.config, "--ssh-config", sshd.config
        run_recording_session(audio, tmp_path / "roster", *options)
        assert door.wait_for_event("recording", 2)["reason"] == "ended"


def test_speech_that_began_before_the_test_prompt_is_not_scored(short_roster):
    output = io.StringIO()

    def generate_blocks():
        """Bo, who is also enrolled, is still talking. Ada speaks only when prompted."""
        for block in np.array_split(read_demo_speech("slt", start_s=8, duration_s=4), 32):
            yield block
            time.sleep(0.01)
        while "a test" not in output.getvalue():
            yield make_silence(0.128)
            time.sleep(0.01)
        yield np.concatenate([read_audio(TEST_UTTERANCE_PATH), make_silence(2)])

    recognizer = Roster.open(short_roster).recognizer
    recorder = InteractiveRecorder(generate_blocks(), Console(file=output))
    assert recorder.run_recognition_test(recognizer, by_phrase=False).speaker == "Ada"


def test_a_count_with_a_missing_digit_is_requested_again(corpus, recognizer):
    def speak_count(digits):
        words = [
            read_audio(corpus / f"digits/{PHRASE_SPEAKERS[2]}/{digit}_{index // 10}.opus")
            for index, digit in enumerate(digits)
        ]
        parts = (part for word in words for part in (word, make_silence(0.4)))
        return [make_silence(1.5), *parts, make_silence(2.5)]

    console, expected = Console(record=True, width=200), "0123456789" * 3
    parts = speak_count(expected[:14] + expected[15:]) + speak_count(expected)
    clips = InteractiveRecorder(iter(parts), console).record_digits(recognizer)
    assert re.search("Once more: .* 4 seems to be missing", console.export_text())
    assert "".join(str(clip.digit) for clip in clips) == expected


def test_a_phrase_is_requested_again_if_its_utterances_differ(corpus, recognizer):
    ada, console = PhraseSpeaker(corpus, PHRASE_SPEAKERS[0]), Console(record=True)
    utterances = [ada.speak_phrase(phrase_id, index) for index, phrase_id in enumerate([9, 9, 12, *[9] * 5])]
    parts = [
        make_silence(1.5),
        *(part for utterance in utterances for part in (utterance, make_silence(1.2))),
    ]
    samples = np.concatenate(parts)  # in one piece, of which no block may be lost between utterances
    assert len(InteractiveRecorder(iter([samples]), console).record_phrase(recognizer)) == 4
    assert "utterance 3 is not the same words" in console.export_text()


def test_a_muted_microphone_is_reported():
    with pytest.raises(VoxlatchError, match="not muted"):
        InteractiveRecorder(iter([make_silence(25)]), Console()).record_free_speech(30)
