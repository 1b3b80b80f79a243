"""Puts an ONNX speaker network in a background: quantized, and calibrated for every text type."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.models.background import Background, TextType
from voxlatch.models.onnx_embedding import OnnxNetwork
from voxlatch.paths import list_directory
from voxlatch.scoring.calibration import Feature
from voxlatch_trainer.data.augment import Augmenter
from voxlatch_trainer.data.corpus import MIN_CALIBRATION_SPEAKERS, read_speakers, split_into_folds
from voxlatch_trainer.data.discovery import list_speaker_directories
from voxlatch_trainer.data.utterances import ENROLLMENT_UTTERANCE_COUNT, WordCorpus, read_word_utterances
from voxlatch_trainer.training.calibration_trials import (
    SpeakerAudio,
    collect_trials,
    join_digit_phrase,
    join_digits,
    split_free_speech,
    split_into_rounds,
)
from voxlatch_trainer.training.enroller import Enroller
from voxlatch_trainer.training.onnx_quantization import quantize_network
from voxlatch_trainer.training.shared_microphone import measure_common_fractions, raise_for_shared_microphone
from voxlatch_trainer.training.train_calibration import SCORES, build_uncalibrated, fit_calibration

MAX_SPEAKER_COUNT = 40

_EXAMPLE_DURATIONS_S = (3, 1, 2)  # of one speaker each, for the ranges of the quantized activations
_ROUND_S, _PHRASE_S = 2.5, 1.2

type TrialAudio = dict[TextType, list[Mapping[str, SpeakerAudio]]]
"""For each text type, groups of speakers who are scored against each other's voiceprints."""


def arrange_digits(speakers: WordCorpus) -> TrialAudio:
    """Half of the speakers say a short phrase, and the others a long one."""
    rng, items = np.random.default_rng(0), list(speakers.items())
    return {
        "digits": [{name: join_digits(utterances, "digits", 1, rng) for name, utterances in items}],
        "free": [{name: join_digits(utterances, "free", 1, rng) for name, utterances in items}],
        "phrase": [
            {name: join_digit_phrase(utterances, digits) for name, utterances in items[half::2]}
            for half, digits in enumerate([(3, 7), (9, 0, 4, 6, 1)])
        ],
    }


def arrange_free_speech(speakers: Sequence[Samples]) -> TrialAudio:
    """Chunks of free speech stand in for answers and for a phrase."""
    named = {str(index): samples for index, samples in enumerate(speakers)}
    phrase_samples = round(6 * _PHRASE_S * RATE_HZ)
    return {
        "digits": [{name: split_into_rounds(samples, _ROUND_S, 3) for name, samples in named.items()}],
        "free": [{name: split_free_speech(samples[: 20 * RATE_HZ]) for name, samples in named.items()}],
        "phrase": [
            {
                name: split_into_rounds(samples[:phrase_samples], _PHRASE_S, 1)
                for name, samples in named.items()
            }
        ],
    }


def add_network(
    base: Background,
    network: bytes,
    directory: Path,
    augmenter: Augmenter,
    report_step: Callable[[str], None],
) -> Background:
    """Calibrate on the speakers in `directory`, which holds either digits like AudioMNIST's or free speech.

    The GMM gets no weight, since beside a large network it adds nothing (docs/method/pipeline.md).
    """
    directories = list_speaker_directories(directory)
    has_enough_speakers = len(directories) >= MIN_CALIBRATION_SPEAKERS
    if with_templates := has_enough_speakers and all(map(_has_digit_utterances, directories)):
        audio = arrange_digits(
            {path.name: read_word_utterances(path) for path in _select_evenly(directories)}
        )
    else:
        speech = read_speakers(directory)
        audio = arrange_free_speech(
            [speech[index] for index in _select_evenly(sorted(chain(*split_into_folds(speech))))]
        )
    report_step("Quantizing the network")
    speakers = list(audio["free"][0].values())
    examples = [
        np.concatenate([samples for _, samples in speaker.enrollment])[: duration_s * RATE_HZ]
        for speaker, duration_s in zip(speakers, _EXAMPLE_DURATIONS_S, strict=False)
    ]
    word_scores: list[Feature] = ["embedding", "template"] if with_templates else ["embedding"]
    calibrations = {text: build_uncalibrated(*word_scores) for text in audio}
    calibrations["free"] = build_uncalibrated("embedding", "cohort")
    background = replace(
        base, embedder=OnnxNetwork(quantize_network(network, examples)), calibrations=calibrations
    )
    enroller, fitted = Enroller(replace(background, phonetic_encoder=None)), {}  # trials have no text check
    common_fractions = measure_common_fractions({text: groups[-1] for text, groups in audio.items()})
    # The hardest population for digits stands in for children, and that for phrases has only adults.
    common_fractions["phrase"] = max(common_fractions["phrase"], common_fractions["digits"])
    for text, groups in audio.items():
        report_step(f"Calibrating for the text type {text!r}")
        trials = [
            collect_trials(enroller, text, group, augmenter, np.random.default_rng(0)) for group in groups
        ]
        scores = [name for name in SCORES if name in calibrations[text].weights]
        calibration = fit_calibration(
            {"": [trial_set for sets in trials for trial_set in sets.values()]}, scores
        )
        fitted[text] = raise_for_shared_microphone(calibration, common_fractions[text], trials[-1])
    return replace(background, calibrations=fitted)


def _has_digit_utterances(directory: Path) -> bool:
    """Return whether `directory` has files named DIGIT_TAKE, with enough utterances of every digit."""
    names = [re.fullmatch("([0-9])_[0-9]+", path.stem) for path in list_directory(directory, "[!.]*")]
    counts = Counter(name and name[1] for name in names)
    return None not in counts and all(counts[str(digit)] > ENROLLMENT_UTTERANCE_COUNT for digit in range(10))


def _select_evenly[T](items: Sequence[T]) -> list[T]:
    count = min(len(items), MAX_SPEAKER_COUNT)
    return [items[index * len(items) // count] for index in range(count)]
