import numpy as np
import pytest

from tests.harnesses.synthetic_voices import synthesize_vowel
from voxlatch.features.framing import FrameAnalyzer
from voxlatch.features.pitch import PITCHES_HZ
from voxlatch.features.vad import VOICING_THRESHOLD


@pytest.mark.parametrize("frame_samples", [256, 512, 1024])
@pytest.mark.parametrize("pitch_hz", [75, 120, 210, 380])
def test_a_vowels_pitch_is_found_at_any_frame_length(frame_samples, pitch_hz):
    frames = FrameAnalyzer(frame_samples).analyze_recording(
        synthesize_vowel(pitch_hz, [600, 1200, 2500], 1, np.random.default_rng(0))
    )
    assert np.median(PITCHES_HZ[frames.pitch]) == pytest.approx(pitch_hz, rel=0.03)
    assert np.median(frames.voicing) > VOICING_THRESHOLD


def test_white_noise_is_not_voiced():
    frames = FrameAnalyzer().analyze_recording(
        np.random.default_rng(0).normal(0, 0.1, 48_000).astype(np.float32)
    )
    assert np.mean(frames.voicing > VOICING_THRESHOLD) < 0.02
