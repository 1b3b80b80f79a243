"""Compares a person's voice and phrase with those of the other enrolled speakers."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from voxlatch.audio.samples import RATE_HZ
from voxlatch.models.background import TextType
from voxlatch.recognition.recognizer import Recognizer
from voxlatch.scoring.decision import rank_scores
from voxlatch_trainer.data.augment import split_into_chunks
from voxlatch_trainer.enrollment.phrase import find_confusable_phrases
from voxlatch_trainer.training.enrollment_audio import EnrollmentAudio, find_speech_segments

_MAX_SCORED_S = 12
_SIMILAR_VOICE_RATE = 0.01  # ten times the default false accept rate (FAR)
SAME_VOICE_RATE = 2e-3  # benchmarks/speaker_checks.py fits it


@dataclass(frozen=True)
class SimilarityReport:
    """The names of the other enrolled speakers with whom a person could be confused."""

    similar_voices: tuple[str, ...] = ()
    duplicate_voices: tuple[str, ...] = ()  # those so similar that they must be the same speaker
    confusable_phrases: tuple[str, ...] = ()


def build_similarity_report(
    name: str, audio_by_text: dict[TextType, EnrollmentAudio], recognizer: Recognizer
) -> SimilarityReport:
    """Score `audio_by_text` against every speaker of `recognizer` except `name`."""
    utterances = (
        [samples for _, samples in audio_by_text["phrase"].words] if "phrase" in audio_by_text else []
    )
    confusable_names = tuple(find_confusable_phrases(name, utterances, recognizer) if utterances else ())
    llrs = score_other_speakers(name, audio_by_text.values(), recognizer)
    rates = compute_false_accept_rates(llrs, recognizer)
    duplicate_names = find_duplicate_voices(llrs, recognizer)
    similar_names = tuple(
        other for other in rates if rates[other] <= _SIMILAR_VOICE_RATE or other in duplicate_names
    )
    return SimilarityReport(similar_names, duplicate_names, confusable_names)


def find_duplicate_voices(llrs: dict[str, float], recognizer: Recognizer) -> tuple[str, ...]:
    """Return the speakers whose LLR is very high, or high and far above every other in `llrs`.

    Another day lowers a speaker's own LLR, but it mostly keeps its lead over the other speakers'.
    """
    if not llrs:
        return ()
    threshold = recognizer.calibrations["free"].get_threshold(_SIMILAR_VOICE_RATE)
    ranking = rank_scores(np.array(list(llrs.values())), threshold)
    return tuple(
        name
        for index, (name, rate) in enumerate(compute_false_accept_rates(llrs, recognizer).items())
        if rate <= SAME_VOICE_RATE or (ranking.is_accepted and index == ranking.best_index)
    )


def compute_false_accept_rates(llrs: dict[str, float], recognizer: Recognizer) -> dict[str, float]:
    """Return the lowest FAR at which each of `llrs` passes, in a roster of all these speakers."""
    probabilities = recognizer.calibrations["free"].quantiles.get_probabilities(list(llrs.values()))
    return dict(zip(llrs, (len(llrs) * probabilities).tolist(), strict=True))


def score_other_speakers(
    name: str, recordings: Iterable[EnrollmentAudio], recognizer: Recognizer
) -> dict[str, float]:
    """Return the highest LLR of any of `recordings` against each speaker except `name`."""
    other_indices = np.flatnonzero([speaker != name for speaker in recognizer.names])
    if not ((scorer := recognizer.roster_scorer) and len(other_indices)):
        return {}
    segment_lists = (
        find_speech_segments(split_into_chunks(audio.samples[: _MAX_SCORED_S * RATE_HZ]), recognizer.analyzer)
        for audio in recordings
    )
    all_statistics = filter(None, map(scorer.sum_statistics, segment_lists))
    llrs = np.max([scorer.compute_llrs(statistics)[other_indices] for statistics in all_statistics], axis=0)
    return {scorer.names[index]: float(llr) for index, llr in zip(other_indices, llrs, strict=True)}
