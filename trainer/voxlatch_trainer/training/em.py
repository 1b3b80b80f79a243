"""Fitting a Gaussian mixture by expectation-maximization (EM)."""

import numpy as np
from numpy.typing import NDArray

from voxlatch.models.gmm import Gmm

Features = NDArray[np.float32]

VARIANCE_FLOOR = 0.02  # relative to the variance of the data
MIN_VARIANCE = 1e-4  # keeps a constant sound from giving an infinite density

_SPEAKER_VARIANCE_FLOOR = 0.1  # higher, since a few sentences cannot support narrow components
_SPEAKER_STEP_COUNT = 15


def compute_variance_floor(features: Features) -> Features:
    return np.asarray(_SPEAKER_VARIANCE_FLOOR * features.var(axis=0) + np.float32(MIN_VARIANCE))


def run_em_step(mixture: Gmm, features: Features, floor: Features, *, isotropic: bool = False) -> Gmm:
    """Run one step with no variance below `floor` (eq. 24 to 26 of Nidhyananthan et al., 2012)."""
    posteriors = mixture.compute_posteriors(features)
    counts = posteriors.sum(axis=0)[:, None] + np.float32(1e-6)
    means = posteriors.T @ features / counts
    variances = posteriors.T @ np.square(features) / counts - np.square(means)
    if isotropic:
        variances = np.maximum(variances.mean(axis=1, keepdims=True), floor.mean()) * np.ones_like(floor)
    else:
        variances = np.maximum(variances, floor)
    return Gmm(counts[:, 0] / counts.sum(), means, np.sqrt(variances))


def fit_gmm(features: Features, component_count: int, rng: np.random.Generator, step_count: int = 30) -> Gmm:
    """Fit a mixture to many `features` (frames, dimensions). Each step uses a sample, larger at the end."""
    floor = VARIANCE_FLOOR * features.var(axis=0)
    mixture = _initialize_gmm(features, component_count, rng)
    for step in range(step_count):
        per_component = 150 if step < step_count - 4 else 800
        mixture = run_em_step(mixture, rng.choice(features, component_count * per_component), floor)
    return mixture


def fit_speaker_gmm(
    features: Features, component_count: int, rng: np.random.Generator, *, isotropic: bool = False
) -> Gmm:
    """Fit a mixture to one speaker's `features` (frames, dimensions). Each step uses all of them."""
    mixture, floor = _initialize_gmm(features, component_count, rng), compute_variance_floor(features)
    for _ in range(_SPEAKER_STEP_COUNT):
        mixture = run_em_step(mixture, features, floor, isotropic=isotropic)
    return mixture


def _initialize_gmm(features: Features, component_count: int, rng: np.random.Generator) -> Gmm:
    means = (rng.choice(features, component_count) + features.mean(axis=0)) / 2
    deviations = np.maximum(features.std(axis=0), MIN_VARIANCE**0.5)
    return Gmm(
        np.full(component_count, 1 / component_count), means, np.tile(deviations, (component_count, 1))
    )
