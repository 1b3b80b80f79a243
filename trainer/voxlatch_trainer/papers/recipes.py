"""The systems of the two papers, by name."""

from dataclasses import dataclass, field, replace

from msgspec import structs

from voxlatch.features.filterbank import FilterShape
from voxlatch.features.mfcc import DmfccMode, MfccConfig
from voxlatch.models.densities import DensityConfig

MFCC_WEIGHT = 0.77  # eq. 27 of Nidhyananthan et al. (2012)

_BASE_CONFIG = MfccConfig(filters=40, cepstra=24, low_hz=30, high_hz=7900, noise_removal=False)


@dataclass(frozen=True)
class Recipe:
    weights: tuple[float, float]  # of the MFCC and the DMFCC
    sum_features: bool = False  # model the sum of the features, in place of summing two models' scores
    density_config: DensityConfig = field(default_factory=DensityConfig)
    frame_samples: int = 256
    filter_shape: FilterShape = "gaussian"
    dmfcc_mode: DmfccMode = "from_pitch"

    @property
    def mfcc(self) -> MfccConfig:
        return structs.replace(_BASE_CONFIG, shape=self.filter_shape)

    @property
    def dmfcc(self) -> MfccConfig:
        return structs.replace(self.mfcc, dynamic=self.dmfcc_mode)

    @property
    def streams(self) -> dict[MfccConfig, float]:
        """The feature streams with a nonzero weight, and their weights."""
        return {
            stream: weight
            for stream, weight in zip((self.mfcc, self.dmfcc), self.weights, strict=True)
            if weight
        }

    def with_density_config(self, **changes: int) -> "Recipe":
        return replace(self, density_config=structs.replace(self.density_config, **changes))


_PCA = Recipe((1, 0), density_config=DensityConfig(components=8, axes=16), frame_samples=512)

RECIPES = {
    "mfcc": Recipe((1, 0)),
    "dmfcc": Recipe((0, 1)),
    "fused": Recipe((MFCC_WEIGHT, 1 - MFCC_WEIGHT)),
    "added": Recipe((1, 1), sum_features=True),
    "pca-gmm": _PCA,
    "pca-ggmm": _PCA.with_density_config(generalized=True),
}
