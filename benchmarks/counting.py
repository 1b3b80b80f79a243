"""How often a recorded count of the digits is rejected though correct, or accepted though wrong.

    python -m benchmarks.counting CORPUS [--half 0|1]

The recordings are concatenated from each speaker's single digits, with taps and breaths. The splitter was
designed on half 0 of the speakers, rooms and noises.
"""

import argparse
import os
import re
from collections import Counter
from dataclasses import dataclass
from itertools import product
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from scripts.corpus import build_augmenter
from voxlatch.audio.samples import RATE_HZ
from voxlatch.errors import VoxlatchError
from voxlatch.recognition.recognizer import Recognizer
from voxlatch_trainer.data.augment import AcousticCondition, choose_random
from voxlatch_trainer.data.discovery import list_speaker_directories
from voxlatch_trainer.data.utterances import read_word_utterances
from voxlatch_trainer.enrollment.digit_sequence import split_digit_sequence
from voxlatch_trainer.shipped import load_shipped_background

ENVIRONMENTS = ("quiet", "room")
PAUSES_S = (0.25, 0.5, 1.0)  # each varies by a quarter, and is half as long again between rounds
ERROR_TYPES = ("missing", "repeated", "another digit", "swapped", "missing and repeated")
ROOM_SNR_DB = 25


@dataclass(frozen=True)
class CountRecording:
    samples: np.ndarray
    digits: list[int]
    peaks_s: np.ndarray  # where each word is loudest

    def get_word_index(self, time_s):
        return int(np.searchsorted(self.peaks_s, time_s))


def generate_recording(utterances, digits, pause_s, condition, rng):
    unused = {digit: list(rng.permutation(len(clips))) for digit, clips in utterances.items()}
    parts = []
    for index, digit in enumerate(digits):
        gap_s = pause_s * rng.uniform(0.75, 1.25) * (1.5 if index % 10 == 0 else 1) + 0.7 * (index == 0)
        gain = np.float32(10 ** (rng.normal(0, 2) / 20))
        parts += [np.zeros(round(gap_s * RATE_HZ), np.float32), utterances[digit][unused[digit].pop()] * gain]
    spans_s = np.cumsum([len(part) for part in parts]).reshape(-1, 2) / RATE_HZ
    samples = np.concatenate([*parts, np.zeros(RATE_HZ, np.float32)])
    level = np.concatenate(parts[1::2]).std()
    for start_s in (0.1, spans_s[-1, 1] + 0.7):  # a finger on the phone
        add_noise(samples, start_s, 3 * level * np.exp(-np.arange(640) / 100), rng)
    for start_s in spans_s[::10, 0] - 0.35:  # a breath
        add_noise(samples, start_s, level / 10 * np.hanning(RATE_HZ // 4), rng)
    peaks_s = spans_s[:, 0] + [np.abs(word).argmax() / RATE_HZ for word in parts[1::2]]
    return CountRecording(condition.apply(samples, rng), digits, peaks_s)


def add_noise(samples, start_s, envelope, rng):
    noise = np.convolve(rng.normal(size=len(envelope)), np.ones(4) / 2, "same")
    samples[round(start_s * RATE_HZ) :][: len(envelope)] += envelope * noise


def sample_miscount(error_type, rng):
    """Return three counts with the error `error_type`, and the indices at which they are wrong."""
    digits, index = [*range(10)] * 3, int(rng.integers(29))
    match error_type:
        case "missing":
            del digits[index]
        case "repeated":
            digits.insert(index, digits[index])
        case "another digit":
            digits[index] = (digits[index] + int(rng.integers(1, 10))) % 10
        case "swapped":
            digits[index : index + 2] = digits[index + 1], digits[index]
        case "missing and repeated":
            index, later = sorted(rng.choice(15, 2, replace=False) * 2)
            digits.insert(later, digits[later])
            del digits[index]
            return digits, [index, later]
    return digits, [index]


def iterate_recordings(corpus, half):
    """Yield each recording with its row of the table, and the indices at which it is wrong."""
    augmenter = build_augmenter(corpus, half)
    for speaker_index, speaker in enumerate(list_speaker_directories(corpus / "digits")[half::2]):
        utterances, rng = read_word_utterances(speaker), np.random.default_rng([half, speaker_index])

        def sample_condition(environment, rng=rng):
            quiet = augmenter.sample_microphone(rng)
            if environment == "quiet":
                return AcousticCondition(quiet.impulse_response, quiet.noise, 40)
            return AcousticCondition(choose_random(augmenter.rooms, rng), quiet.noise, ROOM_SNR_DB)

        for environment, pause_s, _ in product(ENVIRONMENTS, PAUSES_S, range(2)):
            yield (
                (environment, f"right, {pause_s} s"),
                generate_recording(utterances, [*range(10)] * 3, pause_s, sample_condition(environment), rng),
                [],
            )
        # "another digit" is the hardest to detect, so it has more trials.
        for environment, error_type in product(ENVIRONMENTS, [*ERROR_TYPES, *["another digit"] * 3]):
            digits, error_indices = sample_miscount(error_type, rng)
            yield (
                (environment, error_type),
                generate_recording(
                    utterances, digits, rng.choice(PAUSES_S), sample_condition(environment), rng
                ),
                error_indices,
            )


def classify_outcome(recording, error_indices, recognizer):
    try:
        clips = split_digit_sequence("memo", recording.samples, recognizer)
    except VoxlatchError as error:
        times_s = [float(time) for time in re.findall(r"at ([\d.]+) s", str(error))]
        times_s += [0, np.inf] * ("the first 0 or the last 9" in str(error))
        is_located = any(
            abs(recording.get_word_index(time_s) - index) <= 1
            for time_s in times_s
            for index in error_indices
        )
        return "refused within a word of the slip" if is_located else "refused"
    for clip in (kept := [clip for clip in clips if not clip.is_unreliable]):
        start_s = float(clip.source.split()[-2])
        end_s = start_s + len(clip.samples) / RATE_HZ
        first, stop = map(recording.get_word_index, (start_s - 0.05, end_s))
        if recording.digits[first:stop] != [clip.digit]:
            return "MISLABELED"
    return "accepted" if len(kept) == len(clips) else "accepted less a take or more"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--half", type=int, choices=(0, 1), default=1)
    options, rows = parser.parse_args(), {}
    recognizer = Recognizer(load_shipped_background())
    for row, recording, error_indices in iterate_recordings(options.corpus, options.half):
        rows.setdefault(row, Counter())[classify_outcome(recording, error_indices, recognizer)] += 1
    for row, counts in sorted(rows.items()):
        print(
            f"{', '.join(row):30}",
            ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items())),
        )


if __name__ == "__main__":
    main()
