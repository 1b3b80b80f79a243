"""Fitting one speaker's density to their frames."""

import numpy as np

from voxlatch.models.densities import Density, DensityConfig, PcaGmm
from voxlatch_trainer.training.em import MIN_VARIANCE, Features, fit_speaker_gmm
from voxlatch_trainer.training.generalized_em import fit_generalized_gmm


def fit_density(features: Features, config: DensityConfig) -> Density:
    """Fit the density that `config` describes to `features` (frames, dimensions), deterministically."""
    rng = np.random.default_rng(0)
    if not config.axes:
        return fit_speaker_gmm(features, config.components, rng, isotropic=config.isotropic)
    center, axes = compute_principal_axes(features)
    projected = (features - center) @ axes[:, : config.axes]
    mixture = fit_speaker_gmm(projected, config.components, rng, isotropic=config.isotropic)
    return PcaGmm(center, axes, fit_generalized_gmm(mixture, projected) if config.generalized else mixture)


def compute_principal_axes(features: Features) -> tuple[Features, Features]:
    """Return the mean, and a column for each axis by decreasing variance, divided by its deviation.

    These are eq. 2 to 6 of Vijendra Kumar et al. (2013).
    """
    variances, axes = np.linalg.eigh(np.cov(features.T, bias=True))
    whitening = axes / np.sqrt(np.maximum(variances, MIN_VARIANCE))
    return features.mean(axis=0), whitening[:, ::-1].astype(np.float32)
