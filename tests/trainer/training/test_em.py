import numpy as np
import pytest
from scipy.stats import gennorm
from sklearn.mixture import GaussianMixture

from voxlatch.models.generalized_gmm import GeneralizedGmm
from voxlatch.models.gmm import Gmm
from voxlatch_trainer.training.em import compute_variance_floor, fit_speaker_gmm, run_em_step
from voxlatch_trainer.training.generalized_em import fit_generalized_gmm, run_generalized_em_step

NO_FLOOR = np.zeros(3, np.float32)


def sample_clusters(seed, frame_count=200):
    rng = np.random.default_rng(seed)
    parts = [rng.normal(rng.normal(0, 2, 3), rng.uniform(0.5, 2, 3), (frame_count, 3)) for _ in range(3)]
    return np.concatenate(parts).astype(np.float32)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("covariance", "precisions"), [("diag", np.ones((3, 3))), ("spherical", np.ones(3))])
def test_em_agrees_with_scikit_learn(covariance, precisions):
    features, weights = sample_clusters(0), np.full(3, 1 / 3)
    actual = Gmm(weights, features[::200], np.ones((3, 3)))
    start = {"weights_init": weights, "means_init": features[::200], "precisions_init": precisions}
    reference = GaussianMixture(3, covariance_type=covariance, max_iter=10, tol=0, reg_covar=0, **start)
    reference.fit(features.astype(float))
    for _ in range(10):
        actual = run_em_step(actual, features, NO_FLOOR, isotropic=covariance == "spherical")
    np.testing.assert_allclose(actual.weights, reference.weights_, atol=1e-3)
    np.testing.assert_allclose(actual.means, reference.means_, atol=2e-3)
    np.testing.assert_allclose(actual.deviations**2 / reference.covariances_.reshape(3, -1), 1, atol=2e-3)
    np.testing.assert_allclose(
        actual.compute_log_likelihood(features), reference.score_samples(features), atol=5e-3
    )


def test_em_recovers_known_shapes():
    rng, shapes = np.random.default_rng(0), np.array([[1.2, 2, 3.5], [3, 1.5, 1.1]])
    means, deviations = np.array([[-4.0, 0, 3], [4, 2, -3]]), np.array([[1.5, 1, 2], [2, 1, 1.5]])
    distributions = zip(shapes, means, deviations / gennorm.std(shapes), (6000, 14000), strict=True)
    features = np.concatenate(
        [gennorm.rvs(*parameters, (count, 3), random_state=rng) for *parameters, count in distributions]
    ).astype(np.float32)
    fitted = fit_generalized_gmm(fit_speaker_gmm(features, 2, rng), features)
    order = fitted.means[:, 0].argsort()
    np.testing.assert_allclose(fitted.shapes[order], shapes, rtol=0.1)
    np.testing.assert_allclose(fitted.means[order], means, atol=0.06)
    np.testing.assert_allclose(fitted.deviations[order], deviations, rtol=0.05)
    np.testing.assert_allclose(fitted.weights[order], [0.3, 0.7], atol=0.01)


@pytest.mark.parametrize("shape", [1.0, 1.5, 3.0])
def test_one_component_reaches_scipys_maximum_likelihood(shape):
    sample = gennorm.rvs(shape, 1, 2, 2000, random_state=np.random.default_rng(0))
    features = sample[:, None].astype(np.float32)
    fitted = fit_generalized_gmm(fit_speaker_gmm(features, 1, np.random.default_rng(0)), features)
    best = gennorm.logpdf(sample, *gennorm.fit(sample)).mean()
    assert fitted.compute_log_likelihood(features).mean() == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_em_never_lowers_the_likelihood(seed):
    features, rng = sample_clusters(seed, 40), np.random.default_rng(seed)
    deviations = np.tile(features.std(axis=0), (5, 1))
    mixture = GeneralizedGmm(np.full(5, 0.2), features[::24], deviations, rng.uniform(1, 4, (5, 3)))
    history = []
    for _ in range(25):
        history.append(mixture.compute_log_likelihood(features).mean())
        mixture = run_generalized_em_step(
            mixture, features, compute_variance_floor(features), rng.uniform(1, 2)
        )
    assert np.diff(history).min() > -1e-5  # single precision
    assert history[-1] > history[0] + 0.1
