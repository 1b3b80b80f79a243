"""One speaker's density of one feature stream, and batched scoring of many such densities."""

from collections.abc import Sequence

import msgspec
import numpy as np
from msgspec.structs import asdict

from voxlatch.models.generalized_gmm import GeneralizedGmm
from voxlatch.models.gmm import Gmm, QuantizedGmm
from voxlatch.numeric.arithmetic import FLOAT, Array
from voxlatch.numeric.quantized import QuantizedArray

_MAX_BATCH_ELEMENTS = 200_000  # elements of the largest temporary array, which should fit the CPU cache


class DensityConfig(msgspec.Struct, frozen=True):
    components: int = 16
    isotropic: bool = False  # one deviation for each component, not one for each dimension too
    axes: int = 0  # the number of principal axes that the mixture spans; 0 disables PCA
    generalized: bool = msgspec.field(default=False, name="generalised")  # needs `axes`


class PcaGmm:
    """A mixture over a speaker's leading principal axes, and one Gaussian over the remaining axes.

    With that Gaussian and the Jacobian it is a density over the whole feature space, so that the likelihoods
    of speakers with different axes are comparable.
    """

    def __init__(self, center: Array, axes: Array, mixture: Gmm | GeneralizedGmm) -> None:
        """`axes` is square, with a column for each axis by decreasing variance, divided by its deviation."""
        self.center, self.axes, self.mixture = center, axes, mixture
        self._axis_count = mixture.means.shape[1]
        self._constant = float(
            np.linalg.slogdet(axes)[1] - (len(axes) - self._axis_count) * np.log(2 * np.pi) / 2
        )

    def project_features(self, features: Array) -> Array:
        """Project `features` (frames, dimensions) onto the axes that the mixture spans."""
        return np.asarray((features - self.center) @ self.axes[:, : self._axis_count])

    def compute_log_likelihood(self, features: Array) -> Array:
        """Map `features` (frames, dimensions) to log-likelihoods (frames,)."""
        whitened = (features - self.center) @ self.axes
        leading, residual = whitened[:, : self._axis_count], whitened[:, self._axis_count :]
        return np.asarray(
            self.mixture.compute_log_likelihood(leading) - np.vecdot(residual, residual) / 2 + self._constant
        )


Density = Gmm | PcaGmm


class DensityScorer:
    """Scores frames against `models`, a non-empty sequence of densities of one type and size."""

    def __init__(self, models: Sequence[Density]) -> None:
        self._model_count = len(models)
        self._pca_models = [model for model in models if isinstance(model, PcaGmm)]
        self._merged_gmm = None
        if mixtures := [model for model in models if isinstance(model, Gmm)]:
            parameters = zip(*((gmm.weights, gmm.means, gmm.deviations) for gmm in mixtures), strict=True)
            weights, means, deviations = (np.concatenate(np.stack(arrays, axis=1)) for arrays in parameters)
            self._merged_gmm = Gmm(weights, means, deviations)
        elements_per_frame = (
            len(self._merged_gmm.weights) if self._merged_gmm else self._pca_models[0].mixture.means.size
        )
        self._batch_frames = max(_MAX_BATCH_ELEMENTS // elements_per_frame, 32)

    def compute_log_likelihoods(self, features: Array) -> Array:
        """Map non-empty `features` (frames, dimensions) to log-likelihoods (frames, models)."""
        starts = range(0, len(features), self._batch_frames)
        return np.concatenate(
            [self._score_batch(features[start : start + self._batch_frames]) for start in starts]
        )

    def _score_batch(self, features: Array) -> Array:
        if not self._merged_gmm:
            return np.array([model.compute_log_likelihood(features) for model in self._pca_models]).T
        # Models go last, which makes the sums over components several times faster.
        log_joint = self._merged_gmm.compute_log_joint(features).reshape(len(features), -1, self._model_count)
        maxima = log_joint.max(axis=1, keepdims=True)
        log_joint -= maxima
        return np.asarray(maxima[:, 0] + np.log(FLOAT.exp(log_joint).sum(axis=1)))


def quantize_density(model: Density) -> dict[str, QuantizedArray]:
    mixture = model.mixture if isinstance(model, PcaGmm) else model
    arrays = asdict(QuantizedGmm.quantize(Gmm(mixture.weights, mixture.means, mixture.deviations)))
    if isinstance(model, PcaGmm):
        arrays |= {
            "centre": QuantizedArray.quantize(model.center),
            "axes": QuantizedArray.quantize(model.axes),
        }
    if isinstance(mixture, GeneralizedGmm):
        arrays["shapes"] = QuantizedArray.quantize(mixture.shapes, 0.04)
    return arrays


def dequantize_density(quantized: dict[str, QuantizedArray]) -> Density:
    arrays = {name: array.dequantize() for name, array in quantized.items()}
    weights, means, deviations = arrays["weights"], arrays["means"], arrays["deviations"]
    if "shapes" in arrays:
        generalized = GeneralizedGmm(weights, means, deviations, arrays["shapes"])
        return PcaGmm(arrays["centre"], arrays["axes"], generalized)
    mixture = Gmm(weights, means, deviations)
    return PcaGmm(arrays["centre"], arrays["axes"], mixture) if "axes" in arrays else mixture
