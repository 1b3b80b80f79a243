"""Recordings of single words, and the answers and greetings that are concatenated from them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from voxlatch.adapters.audiofile import read_audio
from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.errors import VoxlatchError
from voxlatch.recognition.challenge import PROMPT_DIGITS
from voxlatch.text.digits import Edit, iterate_edits
from voxlatch_trainer.data.augment import AcousticCondition, choose_random
from voxlatch_trainer.data.discovery import find_audio_files, list_speaker_directories

WordCorpus = Mapping[str, Mapping[int, Sequence[Samples]]]
"""The utterances of each word, by speaker and word index."""

ENROLLMENT_UTTERANCE_COUNT = 3  # the remaining utterances are for tests
TAIL_SAMPLES = RATE_HZ  # of silence after the last word

_WINDOW_SAMPLES = 512
_SEARCH_SAMPLES = 128  # half the pitch period of a deep voice
_GAIN_DEVIATION_DB = 2


@dataclass(frozen=True)
class UtteranceGenerator:
    """Builds word sequences from random `utterances` of each word."""

    utterances: Mapping[int, Sequence[Samples]]
    rng: np.random.Generator

    def sample_words(self, digits: Sequence[int]) -> list[Samples]:
        return [choose_random(self.utterances[digit], self.rng) for digit in digits]

    def generate_filler(self) -> Samples:
        """Return a simulated "um": the loudest part of a random digit, stretched to 0.4 s."""
        word = np.pad(self.sample_words([int(self.rng.integers(10))])[0], _WINDOW_SAMPLES)
        peak = int(np.abs(word).argmax())
        stretched = stretch_time(
            word[peak - _WINDOW_SAMPLES : peak + _WINDOW_SAMPLES], 0.2 * RATE_HZ / _WINDOW_SAMPLES
        )
        return np.asarray(stretched * np.hanning(len(stretched)) ** 0.3 / 2, np.float32)

    def join_words(self, words: Sequence[Samples], gaps_s: tuple[float, float] = (0, 0.25)) -> Samples:
        """Concatenate `words` at random gains, with pauses within `gaps_s` and a lead-in of up to 0.5 s."""
        gaps = [self.rng.uniform(0, 0.5), *self.rng.uniform(*gaps_s, len(words) - 1)]
        gains = 0.5 * 10 ** (self.rng.normal(0, _GAIN_DEVIATION_DB, len(words)) / 20)
        parts = [
            np.pad(word * gain, (round(gap_s * RATE_HZ), 0))
            for word, gain, gap_s in zip(words, gains, gaps, strict=True)
        ]
        return np.concatenate([*parts, np.zeros(TAIL_SAMPLES)], dtype=np.float32)

    def generate_utterance(self, words: Sequence[int], condition: AcousticCondition | None = None) -> Samples:
        return self.apply_condition(self.join_words(self.sample_words(words)), condition)

    def apply_condition(self, samples: Samples, condition: AcousticCondition | None) -> Samples:
        """Apply `condition` to `samples`, with the SNR measured over the words and not the pauses."""
        if condition is None:
            return samples
        pauses_db = 10 * np.log10(len(samples) / np.count_nonzero(samples))
        return AcousticCondition(
            condition.impulse_response, condition.noise, condition.snr_db - pauses_db
        ).apply(samples, self.rng)


def read_word_corpus(directory: Path, prefix: str = "") -> WordCorpus:
    """Read the speaker directories in `directory` whose names start with `prefix`."""
    speakers = (speaker for speaker in list_speaker_directories(directory) if speaker.name.startswith(prefix))
    return {speaker.name: read_word_utterances(speaker) for speaker in speakers}


def read_word_utterances(directory: Path) -> dict[int, list[Samples]]:
    """Return the utterances of each word in `directory`, whose files are named <word>_<take>."""
    paths_by_word: dict[int, list[tuple[int, Path]]] = {}
    for path in find_audio_files([directory]):
        if not (match := re.fullmatch(r"([0-9]+)_([0-9]+)", path.stem)):
            raise VoxlatchError(f"cannot tell what {path} holds; name it <word>_<take>, such as 7_1.wav")
        paths_by_word.setdefault(int(match[1]), []).append((int(match[2]), path))
    if min(map(len, paths_by_word.values())) <= ENROLLMENT_UTTERANCE_COUNT:
        raise VoxlatchError(
            f"{directory} needs {ENROLLMENT_UTTERANCE_COUNT} takes of each word to enroll, "
            "and at least one more to test"
        )
    return {
        word: [read_audio(path) for _, path in sorted(paths_by_word[word])] for word in sorted(paths_by_word)
    }


def draw_prompt(rng: np.random.Generator) -> list[int]:
    return [int(digit) for digit in rng.integers(10, size=PROMPT_DIGITS)]


def draw_wrong_answer(edit: Edit, rng: np.random.Generator) -> tuple[list[int], list[int]]:
    """Return a prompt, and an answer with one `edit`. A missing digit is often one of an equal pair."""
    prompt = draw_prompt(rng)
    if edit == "missing" and rng.random() < 0.5:
        index = int(rng.integers(PROMPT_DIGITS - 1))
        prompt[index] = prompt[index + 1]
        return prompt, [*prompt[:index], *prompt[index + 1 :]]
    answers = list(iterate_edits(prompt, edit))
    return prompt, list(answers[rng.integers(len(answers))])


def stretch_time(samples: Samples, factor: float) -> Samples:
    """Stretch `samples` by `factor` at the same pitch, by waveform similarity overlap-add (WSOLA)."""
    hop, length = _WINDOW_SAMPLES // 2, round(len(samples) * factor)
    source = np.pad(samples, (_SEARCH_SAMPLES, 2 * _WINDOW_SAMPLES + _SEARCH_SAMPLES))
    result, offset = np.zeros(length + _WINDOW_SAMPLES, np.float32), _SEARCH_SAMPLES
    for start in range(0, length, hop):
        result[start : start + _WINDOW_SAMPLES] += source[offset : offset + _WINDOW_SAMPLES] * np.hanning(
            _WINDOW_SAMPLES
        )
        search_start = min(round((start + hop) / factor), len(samples))
        correlations = np.correlate(
            source[search_start : search_start + _WINDOW_SAMPLES + 2 * _SEARCH_SAMPLES],
            source[offset + hop : offset + hop + _WINDOW_SAMPLES],
        )
        offset = search_start + int(correlations.argmax())
    return result[:length]
