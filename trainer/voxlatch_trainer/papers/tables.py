"""The experiments of both papers, as tables of top-1 accuracy in percent."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest

from voxlatch.features.filterbank import FilterShape
from voxlatch.features.mfcc import DmfccMode
from voxlatch.models.densities import DensityConfig
from voxlatch_trainer.papers.closed_set import ClosedSetResult, fuse_scores
from voxlatch_trainer.papers.features import FrontEnd
from voxlatch_trainer.papers.recipes import RECIPES
from voxlatch_trainer.papers.speakers import Speaker
from voxlatch_trainer.papers.systems import evaluate_paper_recipe, fit_speakers, score_tests

FRAME_LENGTHS = (1024, 512, 256)
COMPONENT_COUNTS = (8, 16, 32)
GROUP_SIZE = 40  # speakers in the second paper
TRAINING_SNR_DB = 40
TEST_SNRS_DB = (0, 10, 20, 30)

_FUSED = RECIPES["fused"]
_FEATURES = ("mfcc", "dmfcc", "added")
_PCA = ("pca-gmm", "pca-ggmm")
_VARIANTS: tuple[tuple[FilterShape, DmfccMode], ...] = (
    ("triangular", "from_pitch"),
    ("gaussian", "harmonics"),
    ("triangular", "harmonics"),
)

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]  # the first is the heading of the row names
    rows: dict[str, list[float]]


class PaperExperiments:
    """Runs the experiments on `speakers`, and calls `progress` before each step."""

    def __init__(self, speakers: Sequence[Speaker], progress: Progress) -> None:
        self._speakers, self._progress = speakers, progress
        self._grid: dict[tuple[str, int, DensityConfig], ClosedSetResult] = {}
        self._claims: dict[str, list[float]] = {}
        group_count = max(len(speakers) // GROUP_SIZE, 1)  # adjacent directories often hold similar voices
        self._groups = [speakers[first::group_count][:GROUP_SIZE] for first in range(group_count)]
        self.step_count = len(FRAME_LENGTHS) * len(_FEATURES) + len(_VARIANTS) + 1 + len(self._groups)

    def iterate_tables(self) -> Iterator[Table]:
        self._fill_grid()
        yield from self._iterate_numbered_tables()
        yield self._build_weight_table()
        yield self._build_filter_bank_table()
        yield self._build_second_paper_table()
        yield Table("Claims, by a sign test over speakers", ["claim", "for", "against", "p"], self._claims)

    def _fill_grid(self) -> None:
        configs = [
            DensityConfig(count, isotropic) for count, isotropic in product(COMPONENT_COUNTS, (True, False))
        ]
        for frame_samples in FRAME_LENGTHS:
            for name in _FEATURES:
                self._progress(f"{name}, frames of {frame_samples} samples")
                features = FrontEnd(list(RECIPES[name].streams), frame_samples).extract_speaker_features(
                    self._speakers
                )
                for config in configs:
                    scores = score_tests(features, fit_speakers(features, config))
                    self._grid[name, frame_samples, config] = ClosedSetResult.from_scores(
                        self._speakers, scores
                    )
            for config in configs:
                pair = [self._grid[name, frame_samples, config] for name in ("mfcc", "dmfcc")]
                self._grid["fused", frame_samples, config] = fuse_scores(pair, _FUSED.weights)
        for better, worse in (("fused", "mfcc"), ("mfcc", "dmfcc"), ("fused", "added"), ("dmfcc", "added")):
            self._test_claim(
                f"{better} beats {worse}",
                self._get_result(better).correct_counts - self._get_result(worse).correct_counts,
            )
        fused = self._get_result("fused").correct_counts
        for frame_samples in (512, 1024):
            self._test_claim(
                f"frames of 256 beat {frame_samples}",
                fused - self._get_result("fused", frame_samples).correct_counts,
            )
        for count in (8, 32):
            self._test_claim(
                f"16 components beat {count}", fused - self._get_result("fused", 256, count).correct_counts
            )

    def _get_result(
        self, name: str, frame_samples: int = 256, components: int = 16, isotropic: bool = False
    ) -> ClosedSetResult:
        """Return a result of the grid, by default at the first paper's best frame length and size."""
        return self._grid[name, frame_samples, DensityConfig(components, isotropic)]

    def _iterate_numbered_tables(self) -> Iterator[Table]:
        contents: list[tuple[str, Sequence[int]]] = [
            *((name, [frame_samples]) for name, frame_samples in product(("dmfcc", "mfcc"), FRAME_LENGTHS)),
            ("fused", FRAME_LENGTHS),
            ("added", FRAME_LENGTHS),
        ]
        for number, (name, frame_lengths) in enumerate(contents, 1):
            rows = {
                f"{frame_samples}, {'isotropic' if isotropic else 'diagonal'}": [
                    self._get_result(name, frame_samples, count, isotropic).accuracy
                    for count in COMPONENT_COUNTS
                ]
                for frame_samples, isotropic in product(frame_lengths, (True, False))
            }
            yield Table(
                f"Table {number}: {name}",
                ["frame", *(f"{count} components" for count in COMPONENT_COUNTS)],
                rows,
            )

    def _build_weight_table(self) -> Table:
        weights = sorted({*(tenths / 10 for tenths in range(11)), _FUSED.weights[0]})
        pairs = [
            [self._get_result(name, isotropic=isotropic) for name in ("mfcc", "dmfcc")]
            for isotropic in (True, False)
        ]
        rows = {
            f"{weight:.2f}": [fuse_scores(pair, [weight, 1 - weight]).accuracy for pair in pairs]
            for weight in weights
        }
        return Table("The weight of the MFCC", ["w", "isotropic", "diagonal"], rows)

    def _build_filter_bank_table(self) -> Table:
        self._progress("mfcc, triangular bank")
        mfcc = {
            "gaussian": self._get_result("mfcc"),
            "triangular": evaluate_paper_recipe(
                self._speakers, replace(RECIPES["mfcc"], filter_shape="triangular")
            ),
        }
        self._test_claim(
            "Gaussian filters beat triangular",
            mfcc["gaussian"].correct_counts - mfcc["triangular"].correct_counts,
        )
        pairs = {"gaussian, from_pitch": [mfcc["gaussian"], self._get_result("dmfcc")]}
        for shape, mode in _VARIANTS:
            self._progress(f"dmfcc, {shape} bank, {mode}")
            dmfcc = evaluate_paper_recipe(
                self._speakers, replace(RECIPES["dmfcc"], filter_shape=shape, dmfcc_mode=mode)
            )
            pairs[f"{shape}, {mode}"] = [mfcc[shape], dmfcc]
        rows = {
            name: [result.accuracy for result in (*pair, fuse_scores(pair, _FUSED.weights))]
            for name, pair in pairs.items()
        }
        return Table("Filter banks and readings of the DMFCC", ["bank", "mfcc", "dmfcc", "fused"], rows)

    def _build_second_paper_table(self) -> Table:
        groups = []
        for number, group in enumerate(self._groups):
            self._progress(f"PCA in quiet and in noise, group {number + 1}")
            groups.append(run_pca_experiment(group, np.random.default_rng(number)))
        columns = ["quiet", *(f"{snr_db} dB" for snr_db in TEST_SNRS_DB)]
        rows: dict[str, list[float]] = {name: [] for name in _PCA}
        for index, column in enumerate(columns):
            for name, row in rows.items():
                row.append(
                    float(100 * np.concatenate([group[name][index].is_correct for group in groups]).mean())
                )
            gains = [
                group["pca-ggmm"][index].correct_counts - group["pca-gmm"][index].correct_counts
                for group in groups
            ]
            self._test_claim(f"pca-ggmm beats pca-gmm, {column}", np.concatenate(gains))
        title = f"The second paper: {len(groups)} x {len(self._groups[0])} speakers"
        return Table(title, ["recipe", *columns], rows)

    def _test_claim(self, claim: str, gains: NDArray[np.intp]) -> None:
        """Record a sign test of `gains` (speakers,).

        One speaker's tests are correlated, so speakers count.
        """
        wins, losses = int((gains > 0).sum()), int((gains < 0).sum())
        self._claims[claim] = [
            wins,
            losses,
            float(binomtest(wins, wins + losses).pvalue) if gains.any() else 1.0,
        ]


def run_pca_experiment(
    speakers: Sequence[Speaker], rng: np.random.Generator
) -> dict[str, list[ClosedSetResult]]:
    """Train each PCA recipe on half of the recordings, and test it in quiet and at each of TEST_SNRS_DB."""
    halved = [replace(speaker, training_count=len(speaker.recordings) // 2) for speaker in speakers]
    front_end = FrontEnd([RECIPES[_PCA[0]].mfcc], RECIPES[_PCA[0]].frame_samples)
    training_speakers = [add_white_noise(speaker, TRAINING_SNR_DB, rng) for speaker in halved]
    noisy = [
        [
            replace(speaker, recordings=trained.training + add_white_noise(speaker, snr_db, rng).tests)
            for speaker, trained in zip(halved, training_speakers, strict=True)
        ]
        for snr_db in TEST_SNRS_DB
    ]
    results: dict[str, list[ClosedSetResult]] = {name: [] for name in _PCA}
    for conditions in ([halved], noisy):
        features = [front_end.extract_speaker_features(condition) for condition in conditions]
        for name, recipe_results in results.items():
            scorer = fit_speakers(features[0], RECIPES[name].density_config)
            recipe_results += [
                ClosedSetResult.from_scores(halved, score_tests(condition, scorer)) for condition in features
            ]
    return results


def add_white_noise(speaker: Speaker, snr_db: float, rng: np.random.Generator) -> Speaker:
    """Return `speaker` with white noise added `snr_db` below the mean power of each recording."""
    recordings = [
        samples + rng.standard_normal(len(samples), np.float32) * float(samples.std()) * 10 ** (-snr_db / 20)
        for samples in speaker.recordings
    ]
    return replace(speaker, recordings=recordings)
