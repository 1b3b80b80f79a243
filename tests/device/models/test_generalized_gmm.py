import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import gennorm

from voxlatch.models.generalized_gmm import GeneralizedGmm
from voxlatch.models.gmm import Gmm

WEIGHTS = np.array([0.3, 0.7])


def sample_parameters(seed, dimensions):
    rng, size = np.random.default_rng(seed), (2, dimensions)
    return rng.normal(size=size), rng.uniform(0.5, 2, size), rng.uniform(1, 4, size)


@given(st.integers(0, 1000))
def test_the_density_agrees_with_scipys_gennorm(seed):
    means, deviations, shapes = sample_parameters(seed, 3)
    points = np.random.default_rng(seed).normal(size=(20, 3)).astype(np.float32)
    parts = gennorm.logpdf(points[:, None], shapes, means, deviations / gennorm.std(shapes))
    actual = GeneralizedGmm(WEIGHTS, means, deviations, shapes).compute_log_likelihood(points)
    np.testing.assert_allclose(actual, logsumexp(parts.sum(axis=2), b=WEIGHTS, axis=1), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_the_density_integrates_to_one(seed):
    axis, step = np.linspace(-16, 16, 400, retstep=True)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2).astype(np.float32)
    density = np.exp(GeneralizedGmm(WEIGHTS, *sample_parameters(seed, 2)).compute_log_likelihood(grid))
    assert density.sum() * step**2 == pytest.approx(1, abs=2e-3)


def test_shape_two_is_the_gaussian_mixture():
    means, deviations, _ = sample_parameters(0, 8)
    points = np.vstack([np.random.default_rng(0).normal(size=(50, 8)), means]).astype(np.float32)
    np.testing.assert_allclose(
        GeneralizedGmm(WEIGHTS, means, deviations, np.full((2, 8), 2.0)).compute_log_joint(points),
        Gmm(WEIGHTS, means, deviations).compute_log_joint(points),
        rtol=1e-4,
    )
