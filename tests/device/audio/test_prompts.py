from typing import get_args

import numpy as np
import pytest

from tests.harnesses.daemon import write_wave
from voxlatch.audio.prompts import PromptAudio
from voxlatch.audio.samples import RATE_HZ
from voxlatch.door.spoken_feedback import SpokenMessage
from voxlatch.errors import VoxlatchError


def generate_tone(frequency_hz, duration_s=0.3):
    return 0.1 * np.sin(2 * np.pi * frequency_hz * np.arange(duration_s * RATE_HZ) / RATE_HZ)


def find_peak_frequency_hz(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * RATE_HZ / len(samples)


@pytest.fixture
def language_directory(tmp_path):
    for digit in range(10):
        write_wave(tmp_path / f"{digit}.WAV", np.zeros(RATE_HZ), generate_tone(2000 + 100 * digit))
    (tmp_path / ".DS_Store").write_text("junk")
    return tmp_path


def test_directory_of_ten_digit_clips_replaces_the_bundled_language(language_directory):
    prompt = PromptAudio(language_directory).render_prompt("7777")
    assert find_peak_frequency_hz(prompt) == pytest.approx(2700, abs=5)
    assert len(prompt) < 2.5 * RATE_HZ


@pytest.mark.parametrize(
    ("corrupt", "expected_error"),
    [
        (lambda path: path.unlink(), "4.wav"),
        (lambda path: path.write_text("not audio"), "4.WAV is not a readable recording"),
        (lambda path: write_wave(path, np.zeros(99)), "4.WAV is silent"),
        (lambda path: write_wave(path, generate_tone(300, 3)), "4.WAV lasts over"),
        (lambda path: write_wave(path, generate_tone(300, 60)), "4.WAV is longer than"),
    ],
)
def test_invalid_digit_clip_is_named_in_the_error(language_directory, corrupt, expected_error):
    corrupt(language_directory / "4.WAV")
    with pytest.raises(VoxlatchError, match=expected_error):
        PromptAudio(language_directory)


def test_bundled_language_has_a_short_clip_for_every_message():
    prompt_audio = PromptAudio()
    assert prompt_audio.missing_clips == []
    assert all(
        0.5 < len(prompt_audio.render_messages([message])) / RATE_HZ < 3.5
        for message in get_args(SpokenMessage)
    )


def test_missing_messages_fall_back_to_tones(language_directory):
    write_wave(language_directory / "wait.wav", generate_tone(3500, 2))
    prompt_audio = PromptAudio(language_directory)
    assert [
        find_peak_frequency_hz(prompt_audio.render_messages([message])) for message in ("wait", "again")
    ] == pytest.approx([3500, 220], abs=5)
    assert len(prompt_audio.render_messages(["welcome", "once_more"])) == 0
    assert ("again" in prompt_audio.missing_clips, "wait" in prompt_audio.missing_clips) == (True, False)
