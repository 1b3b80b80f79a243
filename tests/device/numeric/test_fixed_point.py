import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from voxlatch import Roster
from voxlatch.features.vad import Speech, find_speech
from voxlatch.numeric.arithmetic import EPSILON, FLOAT
from voxlatch.numeric.fixed_point import FIXED, ONE, FixedPointArithmetic
from voxlatch.recognition.recognizer import Recognizer
from voxlatch.roster.model_store import read_background
from voxlatch.text.digits import DigitAlignment
from voxlatch.text.phrase import compute_phrase_features


def get_magnitude(x):
    assert np.asarray(x).dtype == np.int64
    return np.abs(x, dtype=np.float64)


class OverflowCheckingArithmetic(FixedPointArithmetic):
    """Asserts that every operand is an integer, and that no intermediate result can exceed 64 bits."""

    def assert_fits_int64(self, magnitudes):
        assert np.max(magnitudes, initial=0) < 2.0**63

    def mul(self, a, b):
        self.assert_fits_int64(get_magnitude(a) * get_magnitude(b) + ONE)
        return super().mul(a, b)

    def div(self, a, b):
        self.assert_fits_int64(get_magnitude(a) * ONE + get_magnitude(b))
        assert np.all(b > 0)
        return super().div(a, b)

    def dot(self, a, b):
        self.assert_fits_int64(get_magnitude(a) @ get_magnitude(b) + ONE)
        return super().dot(a, b)

    def mean(self, x, axis=0):
        self.assert_fits_int64(get_magnitude(x).sum(axis))
        return super().mean(x, axis)

    def sqrt(self, x):
        self.assert_fits_int64(get_magnitude(x) * ONE)
        assert np.all(x >= 0)
        return super().sqrt(x)

    def log(self, x):
        assert np.all(get_magnitude(x) == x)
        return super().log(x)

    def compute_power_spectrum(self, frames, length):
        # No bin exceeds the sum of the samples.
        self.assert_fits_int64((get_magnitude(frames).sum(axis=-1) / 2) ** 2)
        return super().compute_power_spectrum(frames, length)


@pytest.fixture(scope="module")
def checked_recognizer(phrase_roster):
    roster = Roster.open(phrase_roster)
    return Recognizer(
        read_background(phrase_roster, roster.manifest), arithmetic=OverflowCheckingArithmetic()
    ).with_speakers(roster.recognizer.speakers)


WAVEFORMS = st.lists(
    st.tuples(st.sampled_from([0, 1, 2, 3, 8, 37, 64, 200, 10**6]), st.booleans()), min_size=1, max_size=4
)


@settings(max_examples=6)
@given(WAVEFORMS)
@example([(1, False)])  # the Nyquist frequency, which pre-emphasis amplifies most
@example([(10**6, False), (0, False), (0, True)])
def test_full_scale_input_never_overflows(checked_recognizer, parts):
    assert_no_overflow(checked_recognizer, parts)


@pytest.mark.release
@given(WAVEFORMS)
def test_full_scale_input_never_overflows_in_many_examples(checked_recognizer, parts):
    assert_no_overflow(checked_recognizer, parts)


def assert_no_overflow(checked_recognizer, parts):
    """Score square waves, noise and silence as speech. `parts` holds pairs of (half period, is noise)."""
    rng, indices = np.random.default_rng(0), np.arange(6000)
    waves = [
        rng.choice([-1, 1], len(indices))
        if is_noise
        else (-1) ** (indices // half_period)
        if half_period
        else 0 * indices
        for half_period, is_noise in parts
    ]
    frames = checked_recognizer.analyzer.analyze_recording(np.concatenate(waves).astype(np.float32))
    for noise in (find_speech(frames, checked_recognizer.arithmetic).noise, frames.power.max(axis=0)):
        speech = Speech(frames, np.ones(len(frames), bool), noise)
        for text, words in (("free", ()), ("digits", (4, 0)), ("phrase", (0,))):
            group = checked_recognizer.build_group(text, checked_recognizer.names[:2])
            assert (
                get_magnitude(group.compute_llrs(group.compute_statistics(speech, words))).max() < 100 * ONE
            )
        digits, phrase = (
            checked_recognizer.get_templates(checked_recognizer.names[0], text)
            for text in ("digits", "phrase")
        )
        alignment = DigitAlignment(speech, [4, 0, 7, 1], digits, checked_recognizer.template_scorer)
        assert not checked_recognizer.digit_check.is_correct(alignment)
        assert get_magnitude(
            compute_phrase_features(speech, [phrase], checked_recognizer.template_scorer)[0]
        ).size
        assert get_magnitude(checked_recognizer.speech_detector.compute_log_odds(speech)) <= 3 * ONE


@given(st.integers(0, 2**47 - 1))
def test_log_and_sqrt_are_accurate_over_the_whole_range(x):
    assert FIXED.log(np.array([x]))[0] / ONE == pytest.approx(np.log(x / ONE + EPSILON), abs=1e-4)
    assert FIXED.sqrt(np.array([x]))[0] == pytest.approx(np.sqrt(x * ONE), abs=1.01)


@given(st.floats(-1e4, 0))
def test_exp_is_accurate(x):
    assert FIXED.exp(FIXED.from_float([x]))[0] / ONE == pytest.approx(np.exp(x), rel=2.1e-3, abs=2e-5)


@pytest.mark.parametrize("length", [256, 512])
def test_the_integer_fft_matches_numpys(length):
    frames = np.random.default_rng(0).uniform(-60, 60, (2, 3, 160))
    expected = np.abs(np.fft.rfft(frames, length)) ** 2
    for arithmetic in (FIXED, FLOAT):
        power = arithmetic.to_float(arithmetic.compute_power_spectrum(arithmetic.from_float(frames), length))
        np.testing.assert_allclose(power, expected, rtol=1e-3, atol=0.1)


@pytest.mark.parametrize(
    ("stride", "max_mismatches"), [(5, 0), pytest.param(1, 1, marks=pytest.mark.release)]
)
def test_fixed_point_verdicts_match_floating_point(roster, recognizer, corpus, stride, max_mismatches):
    fixed = Roster.open(roster, arithmetic="fixed")
    paths = [path for name in recognizer.names for path in sorted(corpus.glob(f"door/[sq]*/{name}/*"))]
    floating = Roster.open(roster)
    pairs = [[variant.identify(path) for variant in (floating, fixed)] for path in paths[::stride]]
    accepted = [(first, second) for first, second in pairs if first.accepted or second.accepted]
    assert len(accepted) > 30 / stride
    assert sum(first.speaker != second.speaker for first, second in accepted) <= max_mismatches
    assert np.median([abs(first.score - second.score) for first, second in pairs]) < 0.02
