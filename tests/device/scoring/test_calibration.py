import numpy as np
import pytest
from msgspec.structs import replace
from scipy.stats import norm

from voxlatch.numeric.fixed_point import FIXED
from voxlatch.scoring.calibration import Calibration, ImpostorQuantiles
from voxlatch.scoring.decision import rank_scores
from voxlatch_trainer.training.impostor_quantiles import PROBABILITIES

CALIBRATION = Calibration({"embedding": 40, "gmm": 0.5}, -20, ImpostorQuantiles((-9, -4, 0, 3)), (0, 0.5, 1))


def test_the_llr_is_affine_in_the_weighted_features_in_both_arithmetics():
    features = {"embedding": np.array([0.5, 0.75]), "gmm": np.array([2.0, 10]), "template": np.array([9, 9])}
    assert CALIBRATION.compute_llrs(features).tolist() == [1, 15]
    integers = {name: FIXED.from_float(values) for name, values in features.items()}
    assert FIXED.to_float(CALIBRATION.compute_llrs(integers, FIXED)).tolist() == [1, 15]


def test_each_round_has_its_threshold_and_probabilities_invert_it():
    assert [CALIBRATION.get_threshold(0.001, index) for index in range(3)] == [3, 3.5, 4]
    threshold = CALIBRATION.get_threshold(0.003)
    assert CALIBRATION.quantiles.get_probabilities(threshold) == pytest.approx(0.003)


@pytest.mark.parametrize(
    ("llrs", "expected"), [([9, 1], (0, True, True)), ([8, 9], (1, True, False)), ([-5, 2], (1, False, True))]
)
def test_the_best_speaker_needs_the_threshold_and_a_margin(llrs, expected):
    assert rank_scores(np.array(llrs, np.float32), 3) == expected


def test_only_speakers_who_score_like_hard_impostors_share_the_rate():
    calibration = replace(CALIBRATION, competitor_llr=-9)
    llrs = np.array([[5, -8.8, *[-20] * 8], [5, *[-8] * 9]], np.float32)
    assert calibration.estimate_competing_fraction(llrs).tolist() == [0.4, 1]
    assert calibration.estimate_competing_fraction(FIXED.from_float(llrs), 1, FIXED).tolist() == [0.2, 1]
    assert CALIBRATION.estimate_competing_fraction(llrs).tolist() == [1, 1]


@pytest.mark.parametrize(("similar_count", "other_count"), [(3, 0), (20, 0), (1, 19), (5, 15)])
def test_the_shared_rate_holds_however_many_speakers_resemble_the_impostor(similar_count, other_count):
    rate, quantiles = 0.02, ImpostorQuantiles(tuple(norm.isf(PROBABILITIES)))
    calibration = Calibration({}, 0, quantiles, competitor_llr=quantiles.scores[0])
    means = [0] * similar_count + [-5] * other_count
    llrs = np.random.default_rng(0).normal(means, size=(50_000, len(means)))
    competitor_counts = calibration.estimate_competing_fraction(llrs) * len(means)
    is_accepted = llrs.max(axis=1) >= norm.isf(rate / np.maximum(competitor_counts, 1))
    assert rate / 3 < is_accepted.mean() < 1.1 * rate
