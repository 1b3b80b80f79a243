import numpy as np
import pytest
import python_speech_features as reference
from msgspec.structs import replace
from scipy import fft

from tests.harnesses.synthetic_voices import synthesize_sentence, synthesize_vowel
from voxlatch.audio.samples import RATE_HZ
from voxlatch.features.filterbank import build_dct_matrix, build_filter_bank, compute_mel_centers
from voxlatch.features.framing import FrameAnalyzer
from voxlatch.features.mfcc import MfccConfig, MfccExtractor
from voxlatch.features.pitch import PITCHES_HZ, SPAN_SAMPLES
from voxlatch.features.vad import Speech
from voxlatch.numeric.arithmetic import FLOAT

FRAME_LENGTHS = [256, 512, 1024]
BASE_CONFIG = MfccConfig(filters=26, cepstra=13, noise_removal=False)


def extract_all_frames(samples, config, frame_samples):
    frames = FrameAnalyzer(frame_samples).analyze_recording(samples)
    speech = Speech(frames, np.ones(len(frames), bool), np.zeros_like(frames.power[0]))
    return MfccExtractor(config, frame_samples, FLOAT).extract_features(speech)


def align_with_reference(samples, frame_samples):
    """Drop leading samples, since our frames are centered in the pitch tracker's window."""
    return samples[(max(frame_samples + 2, SPAN_SAMPLES) - frame_samples) // 2 :]


@pytest.mark.parametrize(("frame_samples", "tolerance"), [(256, 0.07), (512, 0.04), (1024, 0.01)])
def test_mfcc_agree_with_python_speech_features(frame_samples, tolerance):
    """The fewer the bins, the more coarsely our narrowest triangles are sampled."""
    samples = synthesize_sentence(1, np.random.default_rng(0)) + np.random.default_rng(1).normal(
        0, 0.01, 20800
    )
    edges_hz = compute_mel_centers(28, 0, 8000)
    config = replace(BASE_CONFIG, shape="triangular", low_hz=edges_hz[1], high_hz=edges_hz[-2])
    actual = extract_all_frames(samples.astype(np.float32), config, frame_samples)
    # The reference's filters snap to bins, which a long FFT makes harmless, and peak at one where ours sum to
    # one.
    fft_size, frame_s = 16384, frame_samples / RATE_HZ
    settings = {"nfilt": 26, "nfft": fft_size, "ceplifter": 0, "appendEnergy": False, "winfunc": np.hamming}
    expected = reference.mfcc(
        align_with_reference(samples, frame_samples), RATE_HZ, frame_s, frame_s / 2, **settings
    )
    expected = (
        expected[: len(actual)]
        - fft.dct(np.log(reference.get_filterbanks(26, fft_size).sum(1)), norm="ortho")[:13]
    )
    actual, expected = actual[1:, 1:], expected[1:, 1:]  # the reference cannot pre-emphasize its first sample
    assert np.sqrt(np.mean((actual - expected) ** 2)) < tolerance * expected.std(axis=0).mean()


@pytest.mark.parametrize("frame_samples", FRAME_LENGTHS)
def test_the_power_spectrum_agrees_with_python_speech_features(frame_samples):
    samples = np.random.default_rng(0).normal(0, 0.1, 8000).astype(np.float32)
    actual = FrameAnalyzer(frame_samples).analyze_recording(samples).power
    emphasized = align_with_reference(reference.sigproc.preemphasis(samples, 0.97), frame_samples)
    frames = reference.sigproc.framesig(emphasized, frame_samples, frame_samples // 2, np.hamming)
    expected = reference.sigproc.powspec(frames, frame_samples)[: len(actual)]
    np.testing.assert_allclose(actual / actual.mean(), expected / expected.mean(), atol=1e-4)


def test_dct_matrix_agrees_with_scipy():
    np.testing.assert_allclose(
        build_dct_matrix(40, 24), fft.dct(np.eye(40), norm="ortho")[:, :24], atol=1e-12
    )


def test_only_a_gaussian_filter_extends_past_its_neighbors():
    centers_hz = np.array([1000.0, 2000, 3000])
    bin_index = 3125 * 512 // RATE_HZ
    assert build_filter_bank(centers_hz, 512, "gaussian")[bin_index, 1] > 0
    assert build_filter_bank(centers_hz, 512, "triangular")[bin_index, 1] == 0


@pytest.mark.parametrize("shape", ["gaussian", "triangular"])
def test_a_bank_on_harmonics_peaks_at_multiples_of_the_pitch(shape):
    peaks_hz = (
        build_filter_bank(compute_mel_centers(40, 250, 7400), 512, shape, 250).argmax(axis=0) * RATE_HZ / 512
    )
    assert not (peaks_hz % 250).any()
    assert (peaks_hz[0], peaks_hz[-1]) == (250, 7500)


@pytest.mark.parametrize("frame_samples", FRAME_LENGTHS)
@pytest.mark.parametrize("pitch_hz", [80, 150, 320])
def test_pitch_estimate_does_not_depend_on_the_frame_length(frame_samples, pitch_hz):
    frames = FrameAnalyzer(frame_samples).analyze_recording(
        synthesize_vowel(pitch_hz, [700, 1100], 0.5, np.random.default_rng(0))
    )
    assert np.median(PITCHES_HZ[frames.pitch]) == pytest.approx(pitch_hz, rel=0.03)


def test_dmfcc_are_the_mfcc_of_a_bank_that_starts_near_the_pitch():
    samples = synthesize_vowel(PITCHES_HZ[65], [700, 1100], 0.5, np.random.default_rng(0))
    dynamic = extract_all_frames(samples, replace(BASE_CONFIG, dynamic="from_pitch"), 512)
    np.testing.assert_allclose(
        dynamic, extract_all_frames(samples, replace(BASE_CONFIG, low_hz=PITCHES_HZ[65]), 512), atol=1e-3
    )
    assert np.abs(dynamic - extract_all_frames(samples, BASE_CONFIG, 512)).mean() > 0.3


def test_harmonic_filters_capture_more_vowel_energy_than_fixed_filters():
    samples = synthesize_vowel(PITCHES_HZ[75], [700, 1100], 0.5, np.random.default_rng(0))
    fine = replace(BASE_CONFIG, filters=60, cepstra=60, high_hz=3000)
    harmonic, fixed = (
        extract_all_frames(samples, replace(fine, dynamic=mode), 1024) for mode in ("harmonics", "from_pitch")
    )
    assert harmonic[:, 1:].var() < fixed[:, 1:].var()
    assert np.abs((harmonic - fixed) @ build_dct_matrix(60, 60).T).mean() > 1
