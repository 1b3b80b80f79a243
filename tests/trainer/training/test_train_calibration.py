"""The calibration, on synthetic trials whose distributions are known."""

import numpy as np
import pytest

from voxlatch_trainer.evaluation.trials import TrialSet
from voxlatch_trainer.training.train_calibration import fit_calibration

NOISE_LEVELS = (0, 0.12, 0.24)  # a noisier enrollment is a rare case, which gets a higher threshold


def simulate_trials(seed, noise, speaker_count=60, attempt_count=8):
    """Noise raises every embedding score, and the GMM's score is negatively related to the speaker."""
    rng, names = np.random.default_rng(seed), np.array([f"{seed}-{index}" for index in range(speaker_count)])
    speakers = names.repeat(attempt_count)
    is_target, zeros = speakers[:, None] == names, np.zeros(len(speakers), int)
    features = {
        "embedding": rng.normal(0.2 + 0.8 * noise + 0.45 * is_target, 0.1),
        "gmm": rng.normal(-1.0 * is_target, 1),
        "shared_noise": np.full(is_target.shape, noise),
    }
    return TrialSet(names, speakers, np.arange(len(speakers)), zeros, zeros, zeros, features)


@pytest.fixture(scope="module")
def calibration():
    sets = [simulate_trials(seed, noise) for seed, noise in enumerate(NOISE_LEVELS)]
    return fit_calibration({"": sets}, ["embedding", "gmm"], ["shared_noise"])


def test_a_useless_score_is_dropped_and_noise_is_compensated(calibration):
    assert list(calibration.weights) == ["embedding", "shared_noise"]
    assert calibration.weights["shared_noise"] / calibration.weights["embedding"] == pytest.approx(
        -0.8, rel=0.2
    )


@pytest.mark.parametrize("noise", NOISE_LEVELS[::2])
@pytest.mark.parametrize("size", [1, 20])
def test_stated_false_accept_rate_holds_on_new_speakers_without_excess_margin(calibration, noise, size):
    trials = simulate_trials(10, noise, speaker_count=200, attempt_count=20)
    assert 0.0001 < trials.decide_impostors(calibration, size, 0.001).mean() <= 0.001
    assert trials.decide_members(calibration, 1, 0.001)[0].mean() > 0.8
