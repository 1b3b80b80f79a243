"""Adapting a voiceprint to the attempts that a door accepted.

The adapted voiceprint is always computed from the enrolled one and the accumulated statistics, so it cannot
drift. Only the embedding is adapted, since a GMM or a template would absorb the door's room and so score
impostors there higher. A voiceprint without an embedding adapts its GMM.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import reduce
from operator import add

import msgspec
import numpy as np
from msgspec.structs import replace

from voxlatch.features.vad import Speech, find_speech_in_blocks
from voxlatch.models.background import CohortEntry, Voiceprint
from voxlatch.models.embedding import embed_speech
from voxlatch.numeric.arithmetic import Array
from voxlatch.numeric.quantized import QuantizedArray
from voxlatch.numeric.vectors import l2_normalize
from voxlatch.recognition.pipeline import GroupScorer, verify_speaker
from voxlatch.recognition.recognizer import Recognizer
from voxlatch.recognition.verdict import AttemptSpeech
from voxlatch.scoring.calibration import Feature

# Weights are relative to the enrollment, whose weight is 1.
MAX_WEIGHT, _MAX_DAILY_WEIGHT = 2.0, 0.5
_WEIGHT_PER_S = 2  # relative to a second of the enrollment, which is all from one session
_HALF_LIFE_DAYS = 60
_MAX_DURATION_S = 60  # of speech; beyond it, older statistics are scaled down

# The false accept rate of each check.
_ANCHOR_RATE = 0.1  # the whole attempt, against the enrolled voiceprint
_PART_RATE = 0.2  # each part of it, against the current voiceprint
_PART_S, _MAX_PART_COUNT = 1.2, 4
_QUANTIZATION_STEP = 1 / 32  # of the stored GMM statistics, which are sums over frames


class AdaptationState(msgspec.Struct, frozen=True):
    """The accumulated statistics of one voiceprint."""

    day: date  # of the latest attempt
    day_duration_s: float  # added on that day
    duration_s: float  # in all, less what has decayed
    by_model: dict[Feature, QuantizedArray]


@dataclass(frozen=True)
class AdaptationStatistics:
    """The statistics of one attempt, in floating point."""

    duration_s: float
    noise: float
    by_model: dict[Feature, Array]

    def build_cohort_entry(self) -> CohortEntry:
        return CohortEntry(QuantizedArray.quantize(l2_normalize(self.by_model["embedding"])), self.noise)


def compute_adaptation_statistics(
    recognizer: Recognizer, attempt: AttemptSpeech, enrolled: Voiceprint, current: Voiceprint
) -> AdaptationStatistics | None:
    """Return None unless the whole attempt resembles `enrolled`, and each part of it resembles `current`."""
    arithmetic = recognizer.arithmetic
    parts = (
        [(part, ()) for part in _split_speech(find_speech_in_blocks(attempt.free_speech_blocks, arithmetic))]
        if attempt.free_speech_blocks
        else attempt.words
    )
    if not (parts := [(speech, words) for speech, words in parts if speech.duration_s]):
        return None
    anchor, adapted = (
        GroupScorer(recognizer, attempt.text, {"": voiceprint}) for voiceprint in (enrolled, current)
    )
    total = reduce(add, (anchor.compute_statistics(*part) for part in parts))
    if not verify_speaker(anchor, total, _ANCHOR_RATE).accepted or not all(
        verify_speaker(adapted, adapted.compute_statistics(*part), _PART_RATE).accepted for part in parts
    ):
        return None
    segments = (
        [find_speech_in_blocks(attempt.free_speech_blocks, arithmetic)]
        if attempt.free_speech_blocks
        else [speech for speech, _ in parts]
    )
    return summarize_speech(recognizer, segments, enrolled)


def summarize_speech(
    recognizer: Recognizer, segments: Sequence[Speech], enrolled: Voiceprint
) -> AdaptationStatistics:
    arithmetic, durations_s = recognizer.arithmetic, [speech.duration_s for speech in segments]
    noises = [arithmetic.to_float(recognizer.template_scorer.estimate_noise(speech)) for speech in segments]
    by_model: dict[Feature, Array] = {}
    if recognizer.embedder and enrolled.embedding:
        embeddings = [arithmetic.to_float(embed_speech(recognizer.embedder, speech)) for speech in segments]
        by_model["embedding"] = np.dot(durations_s, embeddings)
    elif enrolled.gmm:
        compute = recognizer.float_gmm.compute_adaptation_statistics
        by_model["gmm"] = reduce(
            add, (compute(speech.to_float(arithmetic), enrolled.gmm) for speech in segments)
        )
    return AdaptationStatistics(sum(durations_s), float(np.average(noises, weights=durations_s)), by_model)


def accumulate_statistics(
    state: AdaptationState | None, attempt: AdaptationStatistics, day: date, enrolled: Voiceprint
) -> AdaptationState | None:
    """Return `state` with `attempt` added, or None if `day` has reached its limit."""
    day_duration_s = state.day_duration_s if state and state.day == day else 0
    added_s = min(
        attempt.duration_s, _MAX_DAILY_WEIGHT * enrolled.duration_s / _WEIGHT_PER_S - day_duration_s
    )
    if added_s < 0.1:
        return None
    by_model = {name: values * (added_s / attempt.duration_s) for name, values in attempt.by_model.items()}
    duration_s = added_s
    if state:
        decay = 0.5 ** (max((day - state.day).days, 0) / _HALF_LIFE_DAYS)
        retained_fraction = min(decay, max(_MAX_DURATION_S - added_s, 0) / state.duration_s)
        by_model = {
            name: values + retained_fraction * state.by_model[name].dequantize()
            for name, values in by_model.items()
        }
        duration_s += retained_fraction * state.duration_s
    quantized = {
        name: QuantizedArray.quantize(values, _QUANTIZATION_STEP if name == "gmm" else None)
        for name, values in by_model.items()
    }
    return AdaptationState(day, day_duration_s + added_s, duration_s, quantized)


def compute_weight(state: AdaptationState, enrolled: Voiceprint) -> float:
    """Return the weight of `state`, where the enrollment has 1."""
    return min(_WEIGHT_PER_S * state.duration_s / enrolled.duration_s, MAX_WEIGHT)


def adapt_voiceprint(
    recognizer: Recognizer,
    enrolled: Voiceprint,
    state: AdaptationState,
    latest: AdaptationStatistics,
    weight: float,
) -> Voiceprint:
    """Return `enrolled` adapted to `state`. The `latest` attempt becomes its entry in the door's cohort."""
    fraction = weight / (1 + weight)
    if enrolled.embedding:
        embedding = enrolled.embedding.dequantize() + weight * l2_normalize(
            state.by_model["embedding"].dequantize()
        )
        entry = latest.build_cohort_entry()
        return replace(
            enrolled,
            embedding=QuantizedArray.quantize(l2_normalize(embedding)),
            cohort_entry=entry,
            adapted_fraction=fraction,
        )
    gmm = enrolled.gmm and recognizer.float_gmm.adapt_model(
        enrolled.gmm, state.by_model["gmm"].dequantize(), weight
    )
    return replace(enrolled, gmm=gmm, adapted_fraction=fraction)


def _split_speech(speech: Speech) -> list[Speech]:
    """Split `speech` into at least two parts with equal amounts of speech."""
    part_count = int(np.clip(speech.duration_s // _PART_S, 2, _MAX_PART_COUNT))
    part_indices = (np.cumsum(speech.speech_mask) - 1) * part_count // max(int(speech.speech_mask.sum()), 1)
    return [speech.apply_mask(part_indices == index) for index in range(part_count)]
