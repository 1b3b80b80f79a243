import numpy as np
import pytest

from voxlatch_trainer.evaluation.metrics import ScoredAttempts, estimate_rate


def test_miss_rate_counts_rejected_and_misnamed_targets():
    scores = np.array([[9.0, 1], [2, 0], [5, 4], [0, 8], [3, 0]])
    scored = ScoredAttempts.from_pairwise_scores(["a", "b"], np.array([0, 0, 1, 1, -1]), scores)
    assert scored.impostor_scores.tolist() == [1, 0, 5, 0, 3]
    assert scored.compute_miss_rate(0) == 0.5  # above 5: the first and the fourth
    assert scored.compute_miss_rate(0.4) == 0.25  # above 1: the third is still misnamed
    assert scored.summarize_metrics()["top_1"] == 75


def test_the_equal_error_rate_of_two_normal_distributions():
    target_indices = np.zeros(20_000, int)
    scores = np.random.default_rng(0).normal([2, 0], 1, (len(target_indices), 2))
    assert ScoredAttempts.from_pairwise_scores(["a", "b"], target_indices, scores).summarize_metrics()[
        "eer"
    ] == pytest.approx(15.9, abs=0.6)


def test_errors_concentrated_in_one_speaker_widen_the_interval():
    speakers = np.arange(1000) // 50
    concentrated = estimate_rate(speakers == 0, speakers)
    distributed = estimate_rate(np.arange(1000) % 20 == 0, speakers)
    assert concentrated.percent == distributed.percent == 5
    assert concentrated.low == 0 < distributed.low < 5 < distributed.high < concentrated.high
    assert estimate_rate(np.zeros(1000, bool), speakers).high == 0.3
