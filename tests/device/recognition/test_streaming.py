import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harnesses.daemon import make_silence
from tests.harnesses.trainer import MEMBERS
from voxlatch import read_audio
from voxlatch.audio.samples import RATE_HZ
from voxlatch.recognition.streaming import Listener
from voxlatch_trainer.data.nonspeech import generate_machine_noise, generate_music

MEMBER, IMPOSTOR = MEMBERS[0], "2035"
STRIDES = [3, pytest.param(1, marks=pytest.mark.release)]


def collect_verdicts(recognizer, *chunks):
    listener = Listener(recognizer)
    return [verdict for chunk in chunks for verdict in listener.feed(chunk)] + listener.finish()


def summarize_verdicts(recognizer, *chunks):
    return [(verdict.reason, verdict.speaker) for verdict in collect_verdicts(recognizer, *chunks)]


def test_each_attempt_gets_one_verdict(recognizer, speech):
    samples = [speech(MEMBER), make_silence(2), speech(IMPOSTOR), make_silence(2), speech(MEMBER)]
    assert summarize_verdicts(recognizer, *samples) == [
        ("voice", MEMBER),
        ("stranger", None),
        ("voice", MEMBER),
    ]


@pytest.fixture(scope="module")
def two_attempts(recognizer, speech):
    """The audio of two attempts, and their verdicts when it arrives as one chunk."""
    samples = np.concatenate([speech(IMPOSTOR), make_silence(2), speech(MEMBER)])
    return samples, collect_verdicts(recognizer, samples)


@settings(max_examples=8)
@given(st.lists(st.integers(0, 14 * RATE_HZ), min_size=1, max_size=40))
def test_any_chunking_gives_the_same_verdicts_and_scores(recognizer, two_attempts, split_indices):
    samples, expected = two_attempts
    assert len(expected) == 2
    assert collect_verdicts(recognizer, *np.split(samples, sorted(split_indices))) == expected


def test_speaker_is_accepted_before_the_utterance_ends(recognizer, speech):
    assert [verdict.speaker for verdict in Listener(recognizer).feed(speech(MEMBER)[: 3 * RATE_HZ])] == [
        MEMBER
    ]


def test_continuous_impostor_speech_is_rejected_every_eight_seconds(recognizer, speech):
    assert (
        summarize_verdicts(recognizer, np.tile(speech(IMPOSTOR), 4)[: 23 * RATE_HZ])
        == [("stranger", None)] * 3
    )


@pytest.mark.parametrize("gain", [0.01, 1.5])
def test_verdict_does_not_depend_on_gain(recognizer, speech, gain):
    assert summarize_verdicts(recognizer, speech(MEMBER) * np.float32(gain)) == [("voice", MEMBER)]


def test_speech_is_found_in_steady_noise(recognizer, speech):
    samples = np.concatenate([np.zeros(3 * RATE_HZ), speech(IMPOSTOR), np.zeros(3 * RATE_HZ)])
    noise = np.random.default_rng(0).normal(0, speech(IMPOSTOR).std() / 3, len(samples))
    assert summarize_verdicts(recognizer, (samples + noise).astype(np.float32)) == [("stranger", None)]


def test_silence_white_noise_and_impulses_give_no_verdict(recognizer):
    impulse = np.random.default_rng(0).normal(0, 0.5, RATE_HZ) * np.exp(-np.arange(RATE_HZ) / 1500)
    samples = [
        np.zeros(RATE_HZ, np.float32),
        make_silence(3),
        impulse.astype(np.float32),
        make_silence(3),
        300 * make_silence(3),
    ]
    assert collect_verdicts(recognizer, *samples) == []


@pytest.mark.parametrize("stride", STRIDES)
def test_non_speech_is_never_accepted_and_rarely_counts_as_an_attempt(recognizer, corpus, stride):
    rng = np.random.default_rng(12345)
    clips = [
        generate(rng, 5) for generate in (generate_machine_noise, generate_music) for _ in range(25 // stride)
    ]
    clips += [read_audio(path) for path in sorted((corpus / "noise").iterdir())[::stride]]
    verdicts = [verdict for samples in clips for verdict in collect_verdicts(recognizer, samples)]
    assert not any(verdict.accepted for verdict in verdicts)
    assert sum(verdict.reason != "too_short" for verdict in verdicts) <= len(clips) // 10


@pytest.mark.parametrize("stride", STRIDES)
def test_clipped_impostor_speech_is_rejected(recognizer, corpus, stride):
    paths = [path for path in sorted(corpus.glob("door/same/*/*a.opus")) if path.parent.name not in MEMBERS]
    clips = [read_audio(path) for path in paths[::stride]]
    verdicts = [
        verdict for clip in clips for verdict in collect_verdicts(recognizer, np.clip(40 * clip, -1, 1))
    ]
    assert len(verdicts) > len(clips) / 2
    assert not any(verdict.accepted for verdict in verdicts)


def test_empty_roster_rejects_every_attempt(recognizer, speech):
    assert summarize_verdicts(recognizer.with_speakers({}), speech(MEMBER)) == [("empty_roster", None)]


def test_roster_of_one_accepts_its_speaker_and_rejects_an_impostor(recognizer, speech):
    single_recognizer = recognizer.with_speakers({MEMBER: recognizer.speakers[MEMBER]})
    assert summarize_verdicts(single_recognizer, speech(MEMBER), make_silence(2), speech(IMPOSTOR)) == [
        ("voice", MEMBER),
        ("stranger", None),
    ]


def test_two_speakers_within_the_margin_are_ambiguous(recognizer, speech):
    models = recognizer.speakers
    assert summarize_verdicts(
        recognizer.with_speakers(models | {"twin": models[MEMBER]}), speech(MEMBER)
    ) == [("ambiguous", None)]


@pytest.mark.parametrize("gap_s", [0.3, 0.5, 0.7])
def test_consecutive_speakers_are_each_reported_and_accepted_at_most_once(recognizer, speech, gap_s):
    samples = [part for name in MEMBERS[:4] for part in (speech(name), make_silence(gap_s))]
    verdicts = collect_verdicts(recognizer, *samples)
    assert {verdict.speaker or verdict.resembles for verdict in verdicts} - {None} == set(MEMBERS[:4])
    accepted_names = [verdict.speaker for verdict in verdicts if verdict.accepted]
    assert accepted_names == [name for name in MEMBERS[:4] if name in accepted_names]
    assert len(accepted_names) >= 2  # free speech misses some, as it does when they come alone


def test_rejection_sets_resembles_only_for_a_near_miss(recognizer, speech):
    rejections = []
    for name in (MEMBER, IMPOSTOR):
        listener = Listener(recognizer)
        listener.rate = 1e-12
        rejections.append(listener.process_recording(listener.vad.feed(speech(name)[: 3 * RATE_HZ])))
    assert [(verdict.reason, verdict.resembles) for verdict in rejections] == [
        ("stranger", MEMBER),
        ("stranger", None),
    ]


def test_claim_is_scored_against_that_speaker_alone(recognizer, speech):
    for claim, speaker in ((MEMBER, MEMBER), (MEMBERS[1], None), ("forgotten", None)):
        listener = Listener(recognizer)
        listener.claim = claim
        assert listener.process_recording(listener.vad.feed(speech(MEMBER))).speaker == speaker


def test_noisy_flag_is_set_at_a_low_snr(recognizer, speech):
    samples = speech(MEMBERS[1])
    white_noise = np.random.default_rng(0).normal(0, samples.std() / 2, len(samples)).astype(np.float32)
    verdict_lists = [collect_verdicts(recognizer, samples + noise) for noise in (0, white_noise)]
    assert [verdict.noisy for (verdict,) in verdict_lists] == [False, True]


def test_speaker_is_accepted_directly_after_an_impostor(recognizer, speech):
    samples = speech(IMPOSTOR)[: 4 * RATE_HZ], make_silence(0.4), speech(MEMBERS[2]), make_silence(2)
    assert ("voice", MEMBERS[2]) in summarize_verdicts(recognizer, *samples)
