import numpy as np
import pytest

from voxlatch import read_audio
from voxlatch.features.framing import FrameAnalyzer
from voxlatch.models.speaker_encoder import SpeakerEncoder
from voxlatch.numeric.arithmetic import FLOAT
from voxlatch.numeric.fixed_point import FIXED
from voxlatch_trainer.demo.story import CLIPS
from voxlatch_trainer.shipped import load_shipped_background

WEIGHTS = load_shipped_background().embedder


def embed_clip(name, arithmetic=FLOAT, gain=1):
    frames = FrameAnalyzer(arithmetic=arithmetic).analyze_recording(
        gain * read_audio(CLIPS / f"voices/{name}.opus")[:48_000]
    )
    return arithmetic.to_float(SpeakerEncoder(WEIGHTS, arithmetic).embed_frames(frames))


def test_same_speaker_cosine_exceeds_different_speaker_cosine():
    enrolled = embed_clip("awb/enrolment")
    assert enrolled @ embed_clip("awb/greeting") > enrolled @ embed_clip("rms/greeting") + 0.2


@pytest.mark.parametrize(("arithmetic", "gain"), [(FIXED, 1), (FLOAT, 0.05), (FIXED, 0.05)])
def test_arithmetic_and_gain_do_not_change_the_embedding(arithmetic, gain):
    assert embed_clip("slt/greeting") @ embed_clip("slt/greeting", arithmetic, gain) > 0.995


@pytest.mark.parametrize("frame_count", [1, 2, 7])
def test_a_few_frames_of_silence_give_a_finite_embedding(frame_count):
    frames = FrameAnalyzer().analyze_recording(np.zeros(8000, np.float32))[:frame_count]
    assert np.isfinite(SpeakerEncoder(WEIGHTS, FLOAT).embed_frames(frames)).all()
