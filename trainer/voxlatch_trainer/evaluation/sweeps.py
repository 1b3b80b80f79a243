"""Scores of the same attempts at several SNRs and durations."""

from collections.abc import Callable, Sequence

import numpy as np

from voxlatch.audio.samples import RATE_HZ
from voxlatch_trainer.data.augment import AcousticCondition
from voxlatch_trainer.evaluation.door_protocol import Attempt
from voxlatch_trainer.evaluation.metrics import ScoredAttempts
from voxlatch_trainer.evaluation.report import Sweep

_SNRS_DB = (0, 5, 10, 20, 30)
_MAX_ATTEMPT_COUNT = 600


def run_sweeps(
    name: str, attempts: Sequence[Attempt], score: Callable[[Sequence[Attempt]], ScoredAttempts]
) -> list[Sweep]:
    rng, attempts = np.random.default_rng(0), attempts[:: -(-len(attempts) // _MAX_ATTEMPT_COUNT)]
    unit_impulse, white_noise = np.ones(1, np.float32), rng.standard_normal(10 * RATE_HZ, np.float32)
    by_snr = {
        float(snr_db): score(
            [
                (speaker, AcousticCondition(unit_impulse, white_noise, snr_db).apply(samples, rng))
                for speaker, samples in attempts
            ]
        )
        for snr_db in _SNRS_DB
    }
    lengths = np.median([len(samples) for _, samples in attempts]) * np.array([1 / 6, 1 / 3, 1 / 2, 3 / 4, 1])
    by_duration = {
        float(length / RATE_HZ): score([(speaker, samples[: int(length)]) for speaker, samples in attempts])
        for length in lengths
    }
    return [
        Sweep(f"{name}, with white noise added", "Signal-to-noise ratio (dB)", by_snr),
        Sweep(f"{name}, cut short", "Length (s)", by_duration),
    ]
