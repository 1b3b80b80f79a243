import numpy as np
import pytest

from voxlatch import read_audio
from voxlatch.audio.samples import RATE_HZ
from voxlatch.features.framing import FrameAnalyzer
from voxlatch.numeric.arithmetic import FLOAT
from voxlatch.numeric.fixed_point import FIXED
from voxlatch.numeric.vectors import l2_normalize
from voxlatch.text.phonetic_encoder import PHONETIC_SIZE, PhoneticEncoder
from voxlatch_trainer.data.augment import Augmenter
from voxlatch_trainer.demo.story import CLIPS
from voxlatch_trainer.shipped import load_shipped_background

WEIGHTS = load_shipped_background().phonetic_encoder
SPEECH = read_audio(CLIPS / "voices/awb/enrolment.opus")
FIRST, SECOND = SPEECH[: 2 * RATE_HZ], SPEECH[2 * RATE_HZ : 4 * RATE_HZ]


def encode_samples(samples, arithmetic=FLOAT):
    frames = FrameAnalyzer(arithmetic=arithmetic).analyze_recording(samples)
    return arithmetic.to_float(PhoneticEncoder(WEIGHTS, arithmetic).encode(frames))


def compute_cosine(first, second):
    return l2_normalize(first.ravel()) @ l2_normalize(second.ravel())


def add_doorway(samples):
    rng = np.random.default_rng(0)
    return Augmenter().sample_doorway(rng, 10).apply(samples, rng)


def test_noise_changes_the_vectors_less_than_other_words_do():
    clean = encode_samples(FIRST)
    assert compute_cosine(clean, encode_samples(add_doorway(FIRST))) > 0.6
    assert compute_cosine(clean, encode_samples(SECOND)) < 0.2


def test_noise_without_speech_gives_short_vectors():
    norms = np.linalg.norm(encode_samples(add_doorway(np.pad(FIRST, (RATE_HZ, 0)))), axis=1)
    assert norms[:50].mean() < norms[-100:].mean() / 3


@pytest.mark.parametrize(("arithmetic", "gain"), [(FIXED, 1), (FLOAT, 0.05), (FIXED, 0.05)])
def test_arithmetic_and_gain_do_not_change_the_vectors(arithmetic, gain):
    assert compute_cosine(encode_samples(FIRST), encode_samples(gain * FIRST, arithmetic)) > 0.99


@pytest.mark.parametrize("frame_count", [1, 2, 7])
def test_each_frame_of_silence_gets_a_finite_vector(frame_count):
    frames = FrameAnalyzer().analyze_recording(np.zeros(8000, np.float32))[:frame_count]
    vectors = PhoneticEncoder(WEIGHTS, FLOAT).encode(frames)
    assert vectors.shape == (frame_count, PHONETIC_SIZE)
    assert np.isfinite(vectors).all()
