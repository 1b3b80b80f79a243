"""One decision, from speech to a verdict. The daemon, the API, calibration and evaluation all use it.

    features -> scores -> score normalization -> calibration -> threshold

Start at `verify_speaker`, which runs these stages in order. `GroupScorer` holds the models that they use.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import TYPE_CHECKING

import numpy as np

from voxlatch.features.vad import Speech
from voxlatch.models.background import TextType, Voiceprint
from voxlatch.models.embedding import embed_speech
from voxlatch.numeric.arithmetic import Array
from voxlatch.numeric.vectors import l2_normalize
from voxlatch.recognition.verdict import Verdict
from voxlatch.scoring.calibration import Feature, Features
from voxlatch.scoring.decision import rank_scores
from voxlatch.scoring.score_norm import CohortScores

if TYPE_CHECKING:
    from voxlatch.recognition.recognizer import Recognizer

MAX_SHARED_NOISE = 0.35  # a shared room raises impostors' scores about as much as it ever does

_NOISY_LEVEL = 0.7  # it only selects the door's advice
_MAX_DURATION_S = 8  # of speech; calibration sees no longer attempt


def verify_speaker(
    group: "GroupScorer",
    statistics: "SufficientStatistics",
    rate: float,
    round_index: int = 0,
    candidate_count: int | None = None,
) -> Verdict:
    """Decide which speaker of `group`, if any, said the speech that `statistics` summarizes.

    `rate` is the false accept rate against all of `group`, or against `candidate_count` speakers if `group`
    is their shortlist. `round_index` counts the earlier correct answers of a challenge. Every array below has
    shape (speakers,).
    """
    arithmetic, calibration = group.arithmetic, group.calibration

    # 1. Features. `GroupScorer.compute_statistics` has run the models once on each segment, and the caller
    # has summed the results: an embedding, Baum-Welch statistics, DTW similarities and the noise level.
    noise = group.compute_noise(statistics)

    # 2. Scores against each voiceprint: the embedding's cosine, the GMM's score and the template's.
    scores = group.compute_scores(statistics)

    # 3. Score normalization: each voiceprint's mean top score against the door's cohort. The calibration
    # gives it a negative weight, which subtracts it from the cosine.
    cohort_terms = group.compute_cohort_terms(noise)

    # 4. Calibration: one affine map from all of these, and the quality measures, to a log-likelihood ratio.
    quality_measures = group.compute_quality_measures(statistics.duration_s, noise)
    llrs = calibration.compute_llrs(scores | cohort_terms | quality_measures, arithmetic)

    # 5. Threshold: the speakers whom this voice could be mistaken for share the rate. The best one must reach
    # the threshold, and lead the runner-up by a margin.
    fraction = calibration.estimate_competing_fraction(llrs, round_index, arithmetic)
    competitor_count = max(float(fraction) * (candidate_count or len(group.names)), 1)
    threshold = calibration.get_threshold(rate / competitor_count, round_index)
    ranking = rank_scores(llrs, threshold, arithmetic)

    best_llr = float(arithmetic.to_float(llrs[ranking.best_index]))
    is_noisy = bool(noise > arithmetic.from_float(_NOISY_LEVEL))
    if ranking.is_accepted:
        return Verdict("voice", group.names[ranking.best_index], best_llr, noisy=is_noisy)
    return Verdict("ambiguous" if ranking.reaches_threshold else "stranger", score=best_llr, noisy=is_noisy)


@dataclass(frozen=True)
class SufficientStatistics:
    """A summary of some speech. Those of several segments, or of several rounds, add up."""

    duration_s: float
    noise_sum: Array  # weighted by duration, as is the embedding
    by_model: dict[Feature, Array]

    def __add__(self, other: "SufficientStatistics") -> "SufficientStatistics":
        by_model = {name: values + other.by_model[name] for name, values in self.by_model.items()}
        return SufficientStatistics(
            self.duration_s + other.duration_s, self.noise_sum + other.noise_sum, by_model
        )


class GroupScorer:
    """Scores speech of one text type against the `voiceprints` of at least one speaker."""

    def __init__(self, recognizer: "Recognizer", text: TextType, voiceprints: dict[str, Voiceprint]) -> None:
        self.names, self.calibration = list(voiceprints), recognizer.calibrations[text]
        self.arithmetic = arithmetic = recognizer.arithmetic
        self._embedder, self._template_scorer = recognizer.embedder, recognizer.template_scorer
        models = list(voiceprints.values())
        self._templates = [voiceprint.templates for voiceprint in models if voiceprint.templates]
        self._gmm = (
            recognizer.gmm.with_speakers([voiceprint.gmm for voiceprint in models]) if models[0].gmm else None
        )
        self._cohort = None
        if embeddings := [voiceprint.embedding.dequantize() for voiceprint in models if voiceprint.embedding]:
            self._embeddings = arithmetic.from_float(embeddings)
            # One claimed speaker gets no cohort: with its higher probability, a cohort of adults would
            # admit too many children as a child.
            enrolled = voiceprints if "cohort" in self.calibration.weights else {}
            self._cohort = CohortScores(voiceprints, self._embeddings, enrolled, arithmetic)
        self._noises, self._few_words, self._adapted_fractions = arithmetic.from_float(
            [(voiceprint.noise, voiceprint.few_words, voiceprint.adapted_fraction) for voiceprint in models]
        ).T

    def compute_statistics(self, speech: Speech, words: Sequence[int] = ()) -> SufficientStatistics:
        """Run each model once on `speech`, in which `words` should be said."""
        arithmetic, duration = self.arithmetic, self.arithmetic.from_float(speech.duration_s)
        by_model: dict[Feature, Array] = {}
        if self._embedder and self._cohort:
            by_model["embedding"] = arithmetic.mul(embed_speech(self._embedder, speech), duration)
        if self._gmm:
            by_model["gmm"] = self._gmm.compute_statistics(speech)
        if "template" in self.calibration.weights:
            by_model["template"] = self._template_scorer.compute_statistics(speech, words, self._templates)
        noise_sum = arithmetic.mul(self._template_scorer.estimate_noise(speech), duration)
        return SufficientStatistics(speech.duration_s, noise_sum, by_model)

    def sum_statistics(self, segments: Iterable[Speech]) -> SufficientStatistics | None:
        """Return the statistics of free speech, or None if `segments` hold none."""
        parts = (self.compute_statistics(segment) for segment in segments if segment.duration_s)
        return reduce(add, parts, first) if (first := next(parts, None)) else None

    def compute_scores(self, statistics: SufficientStatistics) -> dict[Feature, Array]:
        """Return the raw scores (speakers,) of each model that the voiceprints have."""
        by_model, scores = statistics.by_model, dict[Feature, Array]()
        if self._cohort:
            embedding = l2_normalize(by_model["embedding"], self.arithmetic)
            scores["embedding"] = self.arithmetic.dot(self._embeddings, embedding)
        if self._gmm:
            scores["gmm"] = self._gmm.compute_scores(by_model["gmm"])
        if "template" in by_model:
            scores["template"] = self._template_scorer.compute_scores(by_model["template"])
        return scores

    def compute_cohort_terms(self, noise: Array) -> dict[Feature, Array]:
        """Return the score normalization's terms (speakers,) for an attempt with the level `noise`."""
        if not self._cohort:
            return {}
        offsets, has_cohort = self._cohort.compute_offsets(noise)
        return {"cohort": offsets, "has_cohort": has_cohort}

    def compute_quality_measures(self, duration_s: float, noise: Array) -> dict[Feature, Array]:
        """Return the quality measures (speakers,) of an attempt's `duration_s` of speech at level `noise`."""
        arithmetic = self.arithmetic
        log_duration = arithmetic.log(arithmetic.from_float(min(duration_s, _MAX_DURATION_S)))
        return {
            "log_duration": np.full(len(self.names), log_duration),
            "noise_mismatch": np.abs(self._noises - noise),
            "shared_noise": np.minimum(self._noises, min(noise, arithmetic.from_float(MAX_SHARED_NOISE))),
            "few_words": self._few_words,
            "adapted": self._adapted_fractions,
        }

    def compute_features(self, statistics: SufficientStatistics) -> Features:
        """Return all inputs of the calibration, each with shape (speakers,)."""
        noise = self.compute_noise(statistics)
        quality_measures = self.compute_quality_measures(statistics.duration_s, noise)
        return self.compute_scores(statistics) | self.compute_cohort_terms(noise) | quality_measures

    def compute_llrs(self, statistics: SufficientStatistics) -> Array:
        """Return the calibrated log-likelihood ratios of `statistics`, with shape (speakers,)."""
        return self.calibration.compute_llrs(self.compute_features(statistics), self.arithmetic)

    def compute_noise(self, statistics: SufficientStatistics) -> Array:
        """Return the mean noise level of `statistics`, on the scale of `TemplateScorer.estimate_noise`."""
        return self.arithmetic.div(statistics.noise_sum, self.arithmetic.from_float(statistics.duration_s))
