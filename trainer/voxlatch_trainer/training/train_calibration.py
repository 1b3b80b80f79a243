"""Fits a calibration to trials: the weights of the scores and quality measures, and the thresholds."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

import numpy as np
from msgspec.structs import replace
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from voxlatch.recognition.challenge import MAX_ROUNDS
from voxlatch.recognition.pipeline import MAX_SHARED_NOISE
from voxlatch.roster.manifest import DEFAULT_STRANGER_RATE
from voxlatch.scoring.calibration import Calibration, Feature, ImpostorQuantiles
from voxlatch_trainer.evaluation.trials import Floats, Names, TrialSet
from voxlatch_trainer.training.impostor_quantiles import (
    DEFAULT_CONFIDENCE,
    fit_quantiles,
    round_values,
    select_highest,
)

Populations = Mapping[str, Sequence[TrialSet]]
"""For each group of speakers, the trials in several conditions. The worst of all sets the thresholds."""

SCORES: tuple[Feature, ...] = ("embedding", "gmm", "template")
QUALITY_MEASURES: tuple[Feature, ...] = (
    "log_duration",
    "noise_mismatch",
    "shared_noise",
    "few_words",
    "adapted",
)

_TRIALS_PER_SET = 2500  # impostor trials for the regressions, and a tenth as many target trials
_TARGET_PRIOR = 0.01
# The regression weighs the bulk of the scores. At a door's threshold the GMM is worth more,
# so a grid search picks a factor for its weight.
_GMM_FACTORS = (1, 2, 3)
_TYPICAL_ROSTER_SIZE = 10
_LEVELED_QUANTILE = 0.995
_ANCHOR_FRACTION = 0.02  # the mean of so many of the highest scores is a condition's position
# Few members enroll in a noisy room, or use free speech without enrolling it. Their thresholds have
# this weight in what the quantile regression minimizes, so that they do not raise everyone's.
_RARE_CASE_WEIGHT = 0.1
_SMOOTHING = 10  # of the quantile loss's corner, in inverse deviations
_COHORT_WEIGHT = 0.5  # of the embedding's
_COHORT_PROBABILITIES = (1e-2, 1e-3, 1e-4)


def build_uncalibrated(*features: Feature) -> Calibration:
    """Return a calibration that only selects which models are enrolled and run."""
    return Calibration(dict.fromkeys(features, 0.0), 0, ImpostorQuantiles(()), (0,) * MAX_ROUNDS)


def fit_calibration(
    populations: Populations,
    scores: Sequence[Feature],
    measures: Sequence[Feature] = QUALITY_MEASURES,
    confidence: float = DEFAULT_CONFIDENCE,
) -> Calibration:
    """Trial sets in which some member has a cohort fit only the cohort's own terms.

    The thresholds are upper limits at this `confidence`.
    """
    with_cohort, plain = (
        {
            name: chosen
            for name, sets in populations.items()
            if (chosen := [trial_set for trial_set in sets if _has_cohort(trial_set) == flag])
        }
        for flag in (True, False)
    )
    factors = _GMM_FACTORS if {"embedding", "gmm"} <= set(scores) else (1,)
    calibration = max(
        (_fit_without_cohort(plain, scores, measures, factor, confidence) for factor in factors),
        key=lambda candidate: _measure_acceptance(candidate, plain),
    )
    if "embedding" not in calibration.weights:  # a GMM alone has not been measured with `competitor_llr`
        return calibration
    calibration = replace(calibration, competitor_llr=calibration.quantiles.scores[0])
    if not with_cohort:
        return calibration
    weights = calibration.weights | {"cohort": round(-_COHORT_WEIGHT * calibration.weights["embedding"], 4)}
    normalized = fit_worst_quantiles(replace(calibration, weights=weights), with_cohort, confidence)
    margin = min(
        calibration.quantiles.get_threshold(probability) - normalized.get_threshold(probability)
        for probability in _COHORT_PROBABILITIES
    )
    return replace(calibration, weights=weights | {"has_cohort": round(margin, 4)})


def fit_worst_quantiles(
    calibration: Calibration, populations: Populations, confidence: float = DEFAULT_CONFIDENCE
) -> ImpostorQuantiles:
    """A population's conditions share the shape of one tail, and the worst condition sets its position."""
    candidates = []
    for sets in populations.values():
        trials = [
            row
            for trial_set in sets
            if len((row := _select_impostors(trial_set, calibration))[0]) > 1 / _ANCHOR_FRACTION
        ]
        anchors = [float(np.sort(llrs)[-round(_ANCHOR_FRACTION * len(llrs)) :].mean()) for llrs, _ in trials]
        shifted = [llrs + max(anchors) - anchor for (llrs, _), anchor in zip(trials, anchors, strict=True)]
        if shifted:
            candidates.append(
                fit_quantiles(
                    np.concatenate(shifted), list(np.hstack([roles for _, roles in trials])), confidence
                )
            )
    return select_highest(candidates)


def _fit_without_cohort(
    populations: Populations,
    scores: Sequence[Feature],
    measures: Sequence[Feature],
    gmm_factor: float,
    confidence: float,
) -> Calibration:
    calibration = _fit_weights(list(chain(*populations.values())), scores, measures, gmm_factor)
    calibration = replace(calibration, round_offsets=_fit_round_offsets(calibration, populations))
    return replace(calibration, quantiles=fit_worst_quantiles(calibration, populations, confidence))


def _measure_acceptance(calibration: Calibration, populations: Populations) -> float:
    """Return the fraction of target attempts that a typical door accepts."""
    outcomes = (
        trial_set.decide_members(calibration, _TYPICAL_ROSTER_SIZE, DEFAULT_STRANGER_RATE)[0]
        for trial_set in chain(*populations.values())
    )
    return float(np.mean([accepted.mean() for accepted in outcomes if accepted.size]))


def _has_cohort(trials: TrialSet) -> bool:
    return "has_cohort" in trials.features and bool(trials.features["has_cohort"].any())


def _select_impostors(trials: TrialSet, calibration: Calibration) -> tuple[Floats, Names]:
    """Return each impostor attempt's best LLR against each member, and the two speakers (2, trials)."""
    llrs = trials.compute_llrs(calibration)
    if _has_cohort(trials):
        llrs = np.where(trials.features["has_cohort"], llrs, -np.inf)
    best = trials.reduce_to_best(llrs)
    attempts, members = np.nonzero(~trials.is_target & np.isfinite(best))
    return best[attempts, members], np.array([trials.speakers[attempts], trials.members[members]])


def _fit_weights(
    sets: Sequence[TrialSet], scores: Sequence[Feature], measures: Sequence[Feature], gmm_factor: float
) -> Calibration:
    """Fuse the scores by logistic regression, and level the impostors' tail by quantile regression."""
    names = [*scores, *(name for name in measures if np.ptp(_sample_rows(sets, [name], is_target=False)))]
    impostors, targets = (_sample_rows(sets, names, is_target=flag) for flag in (False, True))
    fusion = _fit_logistic(impostors, targets, _TARGET_PRIOR)[0][: len(scores)]
    if fusion.min() <= 0 and len(scores) > 1:  # that model adds nothing, and need not run
        useful = [name for name, weight in zip(scores, fusion, strict=True) if weight > fusion.min()]
        return _fit_weights(sets, useful, measures, gmm_factor)
    fusion = fusion * [gmm_factor if name == "gmm" else 1 for name in scores]
    columns = dict(zip(names, impostors.T, strict=True))
    is_rare = np.zeros(len(impostors), bool) | (columns.get("few_words", 0) > 0)
    is_rare |= columns.get("shared_noise", 0) > 0.75 * MAX_SHARED_NOISE
    fused, qualities = impostors[:, : len(scores)] @ fusion, impostors[:, len(scores) :]
    weights = np.r_[fusion, -_fit_quantile_slopes(fused, qualities, np.where(is_rare, _RARE_CASE_WEIGHT, 1))]
    (scale,), bias = _fit_logistic(impostors @ weights[:, None], targets @ weights[:, None], 0.5)
    return replace(
        build_uncalibrated(),
        weights=dict(zip(names, round_values(scale * weights), strict=True)),
        bias=round(bias, 4),
    )


def _fit_round_offsets(calibration: Calibration, populations: Populations) -> tuple[float, ...]:
    """Return how much higher than in the first round impostors score in each."""
    sets = [trial_set for population in populations.values() for trial_set in population]

    def iterate_llrs(round_index: int) -> Iterable[Floats]:
        for trial_set in sets:
            mask = (
                ~trial_set.is_target[trial_set.attempt_indices]
                & (trial_set.round_indices == round_index)[:, None]
            )
            yield trial_set.compute_llrs(calibration)[mask]

    round_count = 1 + max(int(trial_set.round_indices.max()) for trial_set in sets)
    levels = [
        np.quantile(np.concatenate(list(iterate_llrs(index))), _LEVELED_QUANTILE)
        for index in range(round_count)
    ]
    return round_values(np.subtract(levels, levels[0]))


def _sample_rows(sets: Sequence[TrialSet], names: Sequence[Feature], *, is_target: bool) -> Floats:
    """Return (trials, features), with equally many trials from each set."""
    rng, rows = np.random.default_rng(0), []
    for trial_set in sets:
        mask = trial_set.is_target[trial_set.attempt_indices] == is_target
        if mask.any():
            values = np.stack([trial_set.features[name][mask] for name in names], axis=1)
            rows.append(rng.choice(values, _TRIALS_PER_SET // (10 if is_target else 1)))
    return np.concatenate(rows, dtype=np.float64)


def _fit_logistic(impostors: Floats, targets: Floats, prior: float) -> tuple[Floats, float]:
    labels = np.arange(len(impostors) + len(targets)) >= len(impostors)
    weights = np.where(labels, prior / len(targets), (1 - prior) / len(impostors))
    regression = LogisticRegression(alpha=1e-7, solver="newton-cholesky").fit(
        np.r_[impostors, targets], labels, weights
    )
    return regression.coef_[0], float(regression.intercept_[0])


def _fit_quantile_slopes(scores: Floats, measures: Floats, costs: Floats) -> Floats:
    """Return how the high quantile of `scores` grows with each column of `measures`.

    `costs` says for each trial how much a higher quantile costs there.
    """
    costs = costs / costs.mean()
    inputs, deviation, tail = np.c_[np.ones(len(scores)), measures], scores.std(), 1 - _LEVELED_QUANTILE

    def compute_loss(coefficients: Floats) -> tuple[float, Floats]:
        predictions = inputs @ coefficients
        excesses = _SMOOTHING * (scores / deviation - predictions)
        loss = costs * predictions + np.logaddexp(0, excesses) / _SMOOTHING / tail
        return float(loss.mean()), inputs.T @ (costs - expit(excesses) / tail) / len(scores)

    start = np.r_[np.quantile(scores / deviation, _LEVELED_QUANTILE), np.zeros(measures.shape[1])]
    return np.asarray(minimize(compute_loss, start, jac=True).x[1:] * deviation)
