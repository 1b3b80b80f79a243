"""The false accept rate where all speakers share one real microphone.

The shipped calibration has seen these speakers; benchmarks/held_out.py measures one that has not.
"""

import pytest

from voxlatch.audio.samples import RATE_HZ
from voxlatch_trainer.data.corpus import read_speech_by_speaker
from voxlatch_trainer.enrollment.enroll import build_live_source
from voxlatch_trainer.evaluation.door_protocol import enroll_temporary_roster
from voxlatch_trainer.evaluation.trials import run_free_trials

CLIP_SAMPLES = 3 * RATE_HZ


@pytest.fixture(scope="module")
def speakers(corpus):
    return read_speech_by_speaker(sorted((corpus / "onemic").iterdir()))


def enroll_speakers(speakers, like=None):
    """Return a recognizer of the `speakers` with enough speech, enrolled without their last clip."""
    sources = [
        (name, build_live_source(samples[:-CLIP_SAMPLES], [], []))
        for name, samples in speakers.items()
        if len(samples) > 3 * CLIP_SAMPLES
    ]
    return enroll_temporary_roster(sources, like).recognizer


def assert_error_rates(recognizer, speakers, attempts, sizes):
    """Check impostor `attempts` against rosters of `sizes`, and each enrolled speaker's last clip."""
    calibration, trials = recognizer.calibrations["free"], run_free_trials(recognizer, attempts)
    for size in sizes:
        assert trials.decide_impostors(calibration, size, 0.001).mean() <= 0.002
    assert trials.decide_impostors(calibration, 1, 0.1).mean() > 0.02  # the threshold is reachable
    trials = run_free_trials(
        recognizer, [(name, speakers[name][-CLIP_SAMPLES:]) for name in recognizer.names]
    )
    assert trials.decide_members(calibration, 1, 0.001)[0].mean() > 0.5


def test_error_rates_hold_for_a_sample_of_the_speakers(speakers):
    recognizer = enroll_speakers(dict(list(speakers.items())[::4]))
    attempts = [(name, samples[: 2 * CLIP_SAMPLES]) for name, samples in speakers.items()]
    assert_error_rates(recognizer, speakers, attempts, (1, 5))


@pytest.mark.release
@pytest.mark.timeout(900)
@pytest.mark.parametrize("like", [None, "roster-1", "roster-2"])
def test_error_rates_hold_for_all_speakers(request, speakers, like):
    recognizer = enroll_speakers(speakers, like and request.path.parents[2] / "formats" / like)
    for duration_s in (3, 8):
        attempts = [
            (name, samples[start : start + duration_s * RATE_HZ])
            for name, samples in speakers.items()
            for start in range(0, len(samples) - RATE_HZ, CLIP_SAMPLES)
        ]
        assert_error_rates(recognizer, speakers, attempts, (1, 5, 24))
