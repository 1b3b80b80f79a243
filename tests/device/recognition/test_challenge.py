"""Verification of the answer to a prompt, on real speech."""

import tracemalloc

import numpy as np
import pytest

from tests.harnesses.trainer import run_voxlatch, run_voxlatch_json
from voxlatch import Roster, read_audio
from voxlatch.audio.samples import RATE_HZ
from voxlatch.errors import VoxlatchError
from voxlatch.features.framing import BLOCK_SAMPLES
from voxlatch.recognition.challenge import Challenge, ChallengeResponse
from voxlatch.roster import model_file
from voxlatch_trainer.data.augment import Augmenter
from voxlatch_trainer.data.utterances import (
    TAIL_SAMPLES,
    UtteranceGenerator,
    read_word_utterances,
    stretch_time,
)
from voxlatch_trainer.enrollment.recordings import encode_wav
from voxlatch_trainer.training.enrollment_audio import find_speech_segments

MEMBERS = ("ar-19", "ar-25")
WITHOUT_DIGITS = "1650"
PROMPT, DIGITS = "4071", [4, 0, 7, 1]
SHORT_GAPS_S = (0.05, 0.15)


@pytest.fixture(scope="module")
def recognizer(phrase_roster, opened_roster):
    """Two speakers with digits and no phrase, and one with only free speech."""
    enrolled = Roster.open(phrase_roster).recognizer.speakers
    speakers = {name: {text: enrolled[name][text] for text in ("digits", "free")} for name in MEMBERS}
    speakers[WITHOUT_DIGITS] = opened_roster.recognizer.speakers[WITHOUT_DIGITS]
    return opened_roster.recognizer.with_speakers(speakers)


@pytest.fixture(scope="module")
def utterances(corpus):
    names = (*MEMBERS, "ar-07", "ar-13")
    return {
        name: {digit: clips[3:] for digit, clips in read_word_utterances(corpus / "digits" / name).items()}
        for name in names
    }


@pytest.fixture
def generator(utterances):
    return UtteranceGenerator(utterances[MEMBERS[0]], np.random.default_rng(0))


@pytest.fixture
def correct_answer(generator):
    return generator.join_words(generator.sample_words(DIGITS), SHORT_GAPS_S)


def run_round(recognizer, samples, prompt=PROMPT, chunk_samples=4000, challenge=None):
    response = ChallengeResponse(challenge or Challenge(recognizer), prompt)
    for start in range(0, len(samples), chunk_samples):
        response.feed(samples[start : start + chunk_samples])
    return response.finish()


def make_zeros(duration_s):
    return np.zeros(round(duration_s * RATE_HZ), np.float32)


@pytest.mark.parametrize("name", MEMBERS)
@pytest.mark.parametrize("prompt", ["4071", "9235", "6688"])
def test_correct_answer_is_accepted_within_two_rounds(recognizer, utterances, name, prompt):
    generator = UtteranceGenerator(utterances[name], np.random.default_rng(0))
    challenge, verdict = Challenge(recognizer), None
    for _ in range(2):
        if not verdict or verdict.reason == "again":
            samples = generator.join_words(generator.sample_words(list(map(int, prompt))), SHORT_GAPS_S)
            verdict = run_round(recognizer, samples, prompt, challenge=challenge)
    assert (verdict.reason, verdict.speaker) == ("challenge", name)


@pytest.mark.parametrize(("length", "gaps_s"), [(0.7, (0, 0)), (1.3, (0.4, 0.6)), (1, (1.5, 1.5))])
def test_fast_and_slow_answers_are_accepted(recognizer, generator, length, gaps_s):
    samples = generator.join_words(
        [stretch_time(word, length) for word in generator.sample_words(DIGITS)], gaps_s
    )
    assert run_round(recognizer, samples, challenge=Challenge(recognizer, MEMBERS[0])).accepted


def test_filler_before_the_answer_is_tolerated(recognizer, generator):
    answers = [
        generator.join_words([generator.generate_filler(), *generator.sample_words(DIGITS)], SHORT_GAPS_S)
        for _ in range(6)
    ]
    reasons = [run_round(recognizer, samples).reason for samples in answers]
    assert set(reasons) <= {"challenge", "again"}
    assert reasons.count("challenge") >= 3


def test_loud_transient_and_long_pause_before_the_answer_are_tolerated(recognizer, generator, correct_answer):
    assert run_round(
        recognizer, np.concatenate([generator.generate_filler(), make_zeros(3), correct_answer / 30])
    ).accepted


def test_an_answer_needs_no_silence_around_it(recognizer, generator):
    assert run_round(recognizer, np.concatenate(generator.sample_words(DIGITS))).accepted


def test_correct_answer_is_accepted_within_600_ms(recognizer, correct_answer):
    response, end = ChallengeResponse(Challenge(recognizer), PROMPT), len(correct_answer) - TAIL_SAMPLES
    assert response.feed(correct_answer[:end]) is None
    assert response.feed(correct_answer[end : end + round(0.6 * RATE_HZ)]).accepted


def test_verdict_does_not_depend_on_the_chunk_size(recognizer, correct_answer):
    assert (
        len(
            {
                run_round(recognizer, correct_answer, chunk_samples=chunk_samples)
                for chunk_samples in (97, 2048, 10**6)
            }
        )
        == 1
    )


@pytest.mark.parametrize("answer", ["9235", "4081", "0471", "84071", "40371"])
def test_wrong_digits_are_rejected_and_the_speaker_is_identified(recognizer, generator, answer):
    verdict = run_round(
        recognizer, generator.join_words(generator.sample_words(list(map(int, answer))), SHORT_GAPS_S)
    )
    assert (verdict.reason, verdict.speaker, verdict.resembles) == ("wrong_digits", None, MEMBERS[0])


@pytest.mark.parametrize("answer", ["40711", "40712"])
def test_trailing_fifth_digit_is_not_accepted(recognizer, generator, answer):
    verdict = run_round(
        recognizer, generator.join_words(generator.sample_words(list(map(int, answer))), SHORT_GAPS_S)
    )
    assert verdict.reason in ("wrong_digits", "again")


@pytest.mark.parametrize("gap_s", [0, 0.3, 0.8])
@pytest.mark.parametrize("prompt", ["0123", "3456"])
def test_counting_in_a_loop_is_rejected(recognizer, generator, prompt, gap_s):
    samples = generator.join_words(generator.sample_words([*range(10)] * 2), (gap_s, gap_s))
    assert not run_round(recognizer, samples, prompt).accepted


def test_wrong_answer_is_final_even_if_the_correct_one_follows(recognizer, generator, correct_answer):
    wrong = generator.join_words(generator.sample_words([9, 2, 3, 5]), SHORT_GAPS_S)
    assert (
        ChallengeResponse(Challenge(recognizer), PROMPT)
        .feed(np.concatenate([wrong, make_zeros(3), correct_answer]))
        .reason
        == "wrong_digits"
    )


def test_time_reversed_digits_are_rejected(recognizer, generator):
    assert not run_round(
        recognizer,
        generator.join_words([word[::-1] for word in generator.sample_words(DIGITS)], SHORT_GAPS_S),
    ).accepted


@pytest.mark.parametrize("name", ["ar-07", "ar-13"])
def test_impostor_who_says_the_prompt_is_rejected(recognizer, utterances, name):
    generator = UtteranceGenerator(utterances[name], np.random.default_rng(0))
    answers = [generator.join_words(generator.sample_words(DIGITS), SHORT_GAPS_S) for _ in range(4)]
    answers += [
        generator.apply_condition(samples, Augmenter().sample_doorway(generator.rng)) for samples in answers
    ]
    assert {run_round(recognizer, samples).reason for samples in answers} <= {"stranger", "again"}
    for claim in (None, *MEMBERS):
        challenge = Challenge(recognizer, claim)
        assert not any(run_round(recognizer, samples, challenge=challenge).accepted for samples in answers)


def test_answer_split_between_two_speakers_is_rejected(recognizer, utterances, generator):
    other = UtteranceGenerator(utterances[MEMBERS[1]], generator.rng)
    samples = generator.join_words(
        [*generator.sample_words(DIGITS[:2]), *other.sample_words(DIGITS[2:])], SHORT_GAPS_S
    )
    assert not run_round(recognizer, samples).accepted


def test_speaker_without_enrolled_digits_gets_the_reason_no_digits(recognizer, corpus):
    verdict = run_round(recognizer, read_audio(min((corpus / "door/same" / WITHOUT_DIGITS).iterdir())))
    assert (verdict.reason, verdict.speaker, verdict.resembles) == ("no_digits", None, WITHOUT_DIGITS)


def test_silence_and_noise_are_rejected(recognizer, corpus):
    assert [run_round(recognizer, make_zeros(duration_s)).reason for duration_s in (0, 9)] == [
        "no_speech"
    ] * 2
    for path in sorted((corpus / "noise").glob("esc10*"))[::6]:
        assert not run_round(recognizer, read_audio(path)).accepted


def test_answer_ends_at_the_maximum_duration(recognizer, generator):
    assert (
        ChallengeResponse(Challenge(recognizer), PROMPT)
        .feed(np.concatenate(generator.sample_words([5, 8] * 15)))
        .reason
        == "wrong_digits"
    )


def test_the_stranger_rate_sets_the_threshold(recognizer, correct_answer):
    verdicts = [
        run_round(recognizer, correct_answer, challenge=Challenge(recognizer, MEMBERS[0], rate))
        for rate in (1e-3, 1e-12)
    ]
    assert [verdict.reason for verdict in verdicts] == ["challenge", "again"]


def test_rounds_accumulate_in_noise_and_end_after_three(recognizer, generator):
    rounds = []
    for _ in range(20):
        challenge = Challenge(recognizer, MEMBERS[0])
        condition = Augmenter().sample_doorway(generator.rng, 10)
        reasons = []
        while not reasons or reasons[-1] == "again":
            digits = generator.rng.integers(10, size=4).tolist()
            reasons.append(
                run_round(
                    recognizer,
                    generator.generate_utterance(digits, condition),
                    "".join(map(str, digits)),
                    challenge=challenge,
                ).reason
            )
        rounds.append((len(reasons), reasons[-1] == "challenge"))
    assert max(rounds)[0] <= 3
    assert any(count > 1 and accepted for count, accepted in rounds)
    assert sum(accepted for _, accepted in rounds) >= 10


def test_min_rounds_requires_that_many_correct_answers(recognizer, generator, correct_answer):
    challenge = Challenge(recognizer, MEMBERS[0], min_rounds=2)
    assert run_round(recognizer, correct_answer, challenge=challenge).reason == "again"
    assert run_round(recognizer, correct_answer, "9235", challenge=challenge).reason == "wrong_digits"
    challenge = Challenge(recognizer, MEMBERS[0], min_rounds=2)
    assert run_round(recognizer, correct_answer, challenge=challenge).reason == "again"
    assert run_round(
        recognizer, generator.generate_utterance([9, 2, 3, 5]), "9235", challenge=challenge
    ).accepted


def test_claim_of_a_removed_speaker_is_rejected(recognizer, correct_answer):
    assert not run_round(recognizer, correct_answer, challenge=Challenge(recognizer, "forgotten")).accepted


@pytest.mark.parametrize("stride", [4, pytest.param(1, marks=pytest.mark.release)])
@pytest.mark.parametrize("name", MEMBERS)
def test_three_digits_never_pass_a_prompt_of_four(recognizer, utterances, name, stride):
    generator = UtteranceGenerator(utterances[name], np.random.default_rng(0))
    for digit in range(MEMBERS.index(name) % stride, 10, stride):
        for answer, prompt in [([4, 8, digit], f"48{digit}{digit}"), ([digit, 5, 2], f"{digit}{digit}52")]:
            slow = generator.join_words([stretch_time(word, 1.3) for word in generator.sample_words(answer)])
            for samples in (
                generator.generate_utterance(answer),
                slow,
                generator.generate_utterance(answer, Augmenter().sample_doorway(generator.rng)),
            ):
                assert not run_round(
                    recognizer, samples, prompt, challenge=Challenge(recognizer, name)
                ).accepted


def test_empty_roster_rejects_every_answer(recognizer, correct_answer):
    assert run_round(recognizer.with_speakers({}), correct_answer).reason == "empty_roster"


def test_one_voice_under_two_names_is_ambiguous(recognizer, correct_answer):
    model = recognizer.speakers[MEMBERS[0]]
    twin_recognizer = recognizer.with_speakers({"one": model, "two": model})
    challenge = Challenge(twin_recognizer)
    assert [run_round(twin_recognizer, correct_answer, challenge=challenge).reason for _ in range(3)] == [
        "again",
        "again",
        "ambiguous",
    ]
    assert (
        run_round(twin_recognizer, correct_answer, challenge=Challenge(twin_recognizer, "two")).speaker
        == "two"
    )


def test_speaker_is_identified_among_1000_within_4_mb(recognizer, correct_answer):
    models = recognizer.speakers
    large_recognizer = recognizer.with_speakers(
        {str(index): models[MEMBERS[1]] for index in range(997)} | models
    )
    run_round(recognizer, correct_answer)  # loads the text encoders
    tracemalloc.start()
    verdict = run_round(large_recognizer, correct_answer, challenge=Challenge(large_recognizer, rate=0.1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert verdict.speaker == MEMBERS[0]
    assert peak < 4e6


def test_speaker_model_with_digits_is_under_64_kb(recognizer):
    assert max(len(model_file.encode_model(model)) for model in recognizer.speakers.values()) < 64_000


@pytest.mark.parametrize("prompt", ["", "123", "12345", "12a4", "١٢٣٤", "1234\n"])
def test_prompt_must_be_four_ascii_digits(recognizer, prompt):
    with pytest.raises(VoxlatchError, match="4 digits"):
        ChallengeResponse(Challenge(recognizer), prompt)


@pytest.mark.parametrize("arithmetic", ["float", "fixed"])
def test_identify_with_a_prompt_scores_each_file_as_an_answer(
    phrase_roster, generator, correct_answer, tmp_path, arithmetic
):
    files = tmp_path / "right.wav", tmp_path / "wrong.wav"
    for path, samples in zip(
        files,
        (correct_answer, generator.join_words(generator.sample_words([9, 2, 3, 5]), SHORT_GAPS_S)),
        strict=True,
    ):
        path.write_bytes(encode_wav(samples))
    lines = run_voxlatch_json(
        "identify", *files, "--roster", phrase_roster, "--prompt", PROMPT, "--arithmetic", arithmetic
    )
    assert [(line["accepted"], line["speaker"], line["reason"]) for line in lines] == [
        (True, MEMBERS[0], "challenge"),
        (False, None, "wrong_digits"),
    ]
    assert (
        "4 digits"
        in run_voxlatch(
            "identify", *files, "--roster", phrase_roster, "--prompt", "", expected_status=1
        ).stderr
    )


def test_the_speaker_models_run_once_and_before_the_block_that_decides(
    recognizer, correct_answer, monkeypatch
):
    response, call_counts, calls = ChallengeResponse(Challenge(recognizer), PROMPT), [], []
    embed_frames = recognizer.embedder.embed_frames
    monkeypatch.setattr(
        recognizer.embedder, "embed_frames", lambda frames: calls.append(1) or embed_frames(frames)
    )
    for start in range(0, len(correct_answer), BLOCK_SAMPLES):
        verdict = response.feed(correct_answer[start : start + BLOCK_SAMPLES])
        call_counts.append(len(calls))
        if verdict:
            break
    assert (verdict.reason, call_counts[-2:]) == ("challenge", [1, 1])


def test_a_summary_is_not_reused_for_digits_in_other_frames(recognizer, correct_answer):
    challenge, summaries = Challenge(recognizer, MEMBERS[0]), [None]
    for padding in [(0, 0), (0, BLOCK_SAMPLES), (RATE_HZ, 0)]:
        (speech,) = find_speech_segments([np.pad(correct_answer, padding)], recognizer.analyzer)
        alignment = challenge.align_answer(speech, DIGITS)
        summaries.append(challenge.summarize_answer(speech, DIGITS, alignment, summaries[-1]))
    assert summaries[1] is summaries[2] is not summaries[3]
