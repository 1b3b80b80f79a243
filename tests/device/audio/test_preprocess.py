import numpy as np
import pytest
import soxr

from tests.harnesses.daemon import make_silence
from tests.harnesses.trainer import MEMBERS
from voxlatch.audio.preprocess import Preprocessor
from voxlatch.audio.samples import RATE_HZ

MEMBER = MEMBERS[0]
FAULTY_CHANNELS = {
    "dead": lambda signal, time_s, rng: 0 * signal,
    "stuck": lambda signal, time_s, rng: 0 * signal - 1,
    "opposite": lambda signal, time_s, rng: -signal,
    "hissing": lambda signal, time_s, rng: rng.normal(0, 0.3, len(signal)),
    "humming": lambda signal, time_s, rng: 0.5 * np.sin(2 * np.pi * 50 * time_s),
    "clicking": lambda signal, time_s, rng: np.arange(len(signal)) % RATE_HZ == 5000,
    "crosstalk": lambda signal, time_s, rng: signal / 100 + rng.normal(0, 1e-3, len(signal)),
}


@pytest.fixture(params=[0.128, 0.01, 4], ids=["live", "piped", "file"])
def preprocess(request):
    def preprocess_channels(*channels, rate_hz=RATE_HZ):
        samples, step = np.array(channels, np.float32), round(request.param * rate_hz)
        preprocessor, starts = Preprocessor(rate_hz, len(samples)), range(0, samples.shape[1], step)
        return np.concatenate(
            [
                preprocessor.feed(samples[:, start : start + step], last=start == starts[-1])
                for start in starts
            ]
        )

    return preprocess_channels


@pytest.fixture(scope="module")
def utterance(speech):
    return np.concatenate([make_silence(1), speech(MEMBER)])


@pytest.fixture(scope="module")
def clean_score(opened_roster, utterance):
    return opened_roster.identify_with_scores(utterance)[1][MEMBER]


def test_clean_speech_is_unchanged(preprocess, utterance):
    np.testing.assert_array_equal(preprocess(utterance), utterance)


@pytest.mark.parametrize("length", [1, 2047, 2048, 2049])
def test_no_sample_is_lost_at_the_end(preprocess, length):
    assert len(preprocess(make_silence(1)[:length])) == length


@pytest.mark.parametrize("rate_hz", [16_000, 44_100])
@pytest.mark.parametrize("offset", [-0.055, 0.002, 0.5])
def test_dc_offset_is_removed_from_quiet_speech(preprocess, utterance, offset, rate_hz):
    attenuated = soxr.resample(utterance / 30, RATE_HZ, rate_hz)
    clean = preprocess(attenuated, rate_hz=rate_hz)
    assert np.abs(preprocess(attenuated + offset, rate_hz=rate_hz) - clean).max() < clean.std() / 10


def test_drifting_dc_offset_is_tracked(preprocess, utterance):
    drift = 0.05 + 0.05 * np.exp(-np.arange(len(utterance)) / RATE_HZ / 2)
    assert np.abs(preprocess(utterance / 30 + drift) - utterance / 30).max() < 0.002


@pytest.mark.parametrize("faulty_index", [0, 1])
@pytest.mark.parametrize("fault", FAULTY_CHANNELS)
def test_speech_channel_is_selected_beside_any_faulty_channel(
    preprocess, opened_roster, utterance, clean_score, fault, faulty_index
):
    faulty = FAULTY_CHANNELS[fault](utterance, np.arange(len(utterance)) / RATE_HZ, np.random.default_rng(0))
    output = preprocess(*([utterance, faulty] if faulty_index else [faulty, utterance]))
    assert opened_roster.identify_with_scores(output)[1][MEMBER] == pytest.approx(clean_score, rel=0.1)


def test_non_finite_and_huge_outliers_do_not_change_other_samples(preprocess, utterance):
    corrupted, indices = utterance.copy(), [20_000, 30_000, 40_000]
    corrupted[indices] = np.nan, np.inf, 1e30
    output = preprocess(corrupted)
    assert np.isfinite(output).all()
    assert np.quantile(np.abs(output - utterance), 0.99) == 0
