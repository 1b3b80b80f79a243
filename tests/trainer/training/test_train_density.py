import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

from voxlatch.models.densities import DensityConfig, DensityScorer, dequantize_density, quantize_density
from voxlatch_trainer.papers.full_covariance import AdaptedGmmScorer, adapt_gmm, fit_full_covariance_gmm
from voxlatch_trainer.training.train_density import compute_principal_axes, fit_density

CONFIGS = [
    DensityConfig(4),
    DensityConfig(4, isotropic=True),
    DensityConfig(4, axes=2),
    DensityConfig(4, axes=2, generalized=True),
]


def sample_features(seed, frame_count=600, dimensions=3):
    rng = np.random.default_rng(seed)
    mixing, center = rng.normal(size=(dimensions, dimensions)), rng.normal(size=dimensions)
    return (rng.laplace(size=(frame_count, dimensions)) @ mixing + center).astype(np.float32)


def test_pca_agrees_with_scikit_learn():
    features = sample_features(0, dimensions=6)
    center, axes = compute_principal_axes(features)
    actual = (features - center) @ axes
    expected = PCA(whiten=True).fit_transform(features.astype(float)) * np.sqrt(600 / 599)
    np.testing.assert_allclose(actual * np.sign((actual * expected).sum(axis=0)), expected, atol=1e-3)


@pytest.mark.parametrize("axis_count", [1, 2, 3])
def test_one_component_on_any_number_of_axes_is_the_full_gaussian(axis_count):
    features = sample_features(1)
    gaussian = multivariate_normal(features.mean(axis=0), np.cov(features.T, bias=True))
    actual = fit_density(features, DensityConfig(1, axes=axis_count)).compute_log_likelihood(features)
    np.testing.assert_allclose(actual, gaussian.logpdf(features), atol=1e-3)


@pytest.mark.parametrize("generalized", [False, True])
def test_a_model_of_a_subspace_integrates_to_one_over_the_whole_space(generalized):
    features = (np.random.default_rng(0).laplace(size=(600, 2)) @ [[2, 1], [-0.3, 0.5]]).astype(np.float32)
    axis, step = np.linspace(-25, 25, 500, retstep=True)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2).astype(np.float32)
    model = fit_density(features, DensityConfig(3, axes=1, generalized=generalized))
    assert np.exp(model.compute_log_likelihood(grid)).sum() * step**2 == pytest.approx(1, abs=5e-3)


def test_likelihoods_are_comparable_between_models_with_different_axes():
    rng = np.random.default_rng(0)
    other, target = (
        rng.normal(0, deviations, (500, 2)).astype(np.float32) for deviations in ([1, 0.1], [0.5, 3])
    )
    models = DensityScorer([fit_density(features, DensityConfig(2, axes=1)) for features in (other, target)])
    assert models.compute_log_likelihoods(target).sum(axis=0).argmax() == 1


@pytest.mark.parametrize("config", CONFIGS)
def test_batched_scores_of_quantized_models_match_individual_scores(config):
    models = [fit_density(sample_features(seed), config) for seed in range(3)]
    features = sample_features(0, 30_000)
    batched = DensityScorer(
        [dequantize_density(quantize_density(model)) for model in models]
    ).compute_log_likelihoods(features)
    individual = np.array([model.compute_log_likelihood(features) for model in models]).T
    assert np.quantile(np.abs(batched / individual - 1), 0.9) < (0.05 if config.generalized else 1e-3)


@pytest.mark.parametrize("config", CONFIGS)
@pytest.mark.parametrize(
    "features", [sample_features(0, 3), np.tile(sample_features(0, 2), (50, 1)), np.ones((50, 3), np.float32)]
)
def test_degenerate_speech_still_gives_finite_scores(config, features):
    model = dequantize_density(quantize_density(fit_density(features, config)))
    assert np.isfinite(model.compute_log_likelihood(sample_features(1))).all()


def compute_reference_log_likelihood(mixture, features):
    covariances = np.linalg.inv(mixture.whiteners @ mixture.whiteners.mT)
    parts = [
        multivariate_normal(*parameters).logpdf(features)
        for parameters in zip(mixture.means, covariances, strict=True)
    ]
    return logsumexp(parts, b=mixture.weights[:, None], axis=0)


def test_a_full_mixture_fits_as_well_as_scikit_learns():
    features = np.concatenate([sample_features(1), sample_features(4) + 15])
    features /= features.std(axis=0)
    actual = compute_reference_log_likelihood(
        fit_full_covariance_gmm(features, 2, np.random.default_rng(0)), features
    )
    expected = GaussianMixture(2, reg_covar=0.01, random_state=0).fit(features).score(features)
    assert actual.mean() == pytest.approx(expected, abs=0.005)


def test_map_adaptation_to_many_frames_gives_the_true_likelihood_ratio():
    rng, person = np.random.default_rng(0), multivariate_normal([1, -1], [[1, 0.6], [0.6, 0.8]])
    background = fit_full_covariance_gmm(rng.normal(0, 2, (2000, 2)).astype(np.float32), 1, rng)
    adapted = AdaptedGmmScorer(
        background, [adapt_gmm(background, person.rvs(400_000, rng).astype(np.float32))]
    )
    tests = person.rvs(50, rng).astype(np.float32)
    expected = person.logpdf(tests) - compute_reference_log_likelihood(background, tests)
    np.testing.assert_allclose(np.log(adapted.compute_likelihood_ratios(tests)[:, 0]), expected, atol=0.05)
