"""The trials that a calibration is fitted to: speakers of one microphone, scored against each other.

Each speaker is enrolled as recorded, enrolled in a noisy room, and adapted to that room. Each then makes
attempts as recorded, in that room, and in a new doorway every time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import product

import numpy as np
from msgspec.structs import replace as replace_fields

from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.features.framing import BLOCK_SAMPLES, FrameAnalyzer
from voxlatch.models.background import TextType, Voiceprint
from voxlatch.numeric.arithmetic import FLOAT
from voxlatch.recognition.adaptation import (
    MAX_WEIGHT,
    accumulate_statistics,
    adapt_voiceprint,
    summarize_speech,
)
from voxlatch.recognition.challenge import MAX_ROUNDS
from voxlatch.recognition.pipeline import GroupScorer
from voxlatch.recognition.recognizer import Recognizer
from voxlatch.scoring.score_norm import MIN_COHORT_SIZE, CohortScores
from voxlatch.text.phrase import PHRASE_WORDS
from voxlatch_trainer.data.augment import AcousticCondition, Augmenter
from voxlatch_trainer.data.utterances import ENROLLMENT_UTTERANCE_COUNT, UtteranceGenerator, draw_prompt
from voxlatch_trainer.evaluation.trials import TrialSet, Utterance, run_trials
from voxlatch_trainer.parallel import parallel_map
from voxlatch_trainer.training.enroller import Enroller
from voxlatch_trainer.training.enrollment_audio import EnrollmentAudio, LabeledUtterance

TrialSets = dict[tuple[str, str], TrialSet]
"""By the conditions of enrollment and of the attempts."""

ROOM_SNRS_DB = (15, 30)

_ATTEMPT_SAMPLES = 8 * RATE_HZ  # the longest that a door scores
_COHORT_DRAW_COUNT = 3


@dataclass(frozen=True)
class SpeakerAudio:
    enrollment: Sequence[LabeledUtterance]
    attempts: Sequence[Sequence[Utterance]]
    few_words: bool = True


def split_free_speech(samples: Samples) -> SpeakerAudio:
    """Enroll on the first half, or all but the last 16 s. In the rest, an attempt starts every 4 s."""
    split = max(len(samples) // 2, len(samples) - 2 * _ATTEMPT_SAMPLES)
    starts = range(split, max(len(samples) - _ATTEMPT_SAMPLES // 4, split + 1), _ATTEMPT_SAMPLES // 2)
    attempts = [[Utterance(samples[start : start + _ATTEMPT_SAMPLES])] for start in starts]
    return SpeakerAudio([(0, samples[:split])], attempts, few_words=False)


def join_digits(
    repetitions: Mapping[int, Sequence[Samples]], text: TextType, attempt_count: int, rng: np.random.Generator
) -> SpeakerAudio:
    """Enroll on the first `repetitions` of each digit. Attempts are answers, or digits as free speech."""
    generator = UtteranceGenerator(
        {digit: recordings[ENROLLMENT_UTTERANCE_COUNT:] for digit, recordings in repetitions.items()}, rng
    )
    attempts = []
    for _ in range(attempt_count):
        prompts = [draw_prompt(rng) for _ in range(MAX_ROUNDS)]
        as_free_speech = [
            Utterance(generator.generate_utterance(np.ravel(prompts).tolist())[:_ATTEMPT_SAMPLES])
        ]
        attempts.append(
            as_free_speech
            if text == "free"
            else [Utterance(generator.generate_utterance(prompt), prompt) for prompt in prompts]
        )
    return SpeakerAudio(
        [
            (digit, samples)
            for digit in repetitions
            for samples in repetitions[digit][:ENROLLMENT_UTTERANCE_COUNT]
        ],
        attempts,
    )


def split_phrase(repetitions: Sequence[Samples]) -> SpeakerAudio:
    attempts = [
        [Utterance(np.pad(samples, 2 * BLOCK_SAMPLES), PHRASE_WORDS)]
        for samples in repetitions[ENROLLMENT_UTTERANCE_COUNT:]
    ]
    return SpeakerAudio([(0, samples) for samples in repetitions[:ENROLLMENT_UTTERANCE_COUNT]], attempts)


def join_digit_phrase(repetitions: Mapping[int, Sequence[Samples]], digits: Sequence[int]) -> SpeakerAudio:
    """Build a phrase from the same `digits` in every repetition."""
    rows = zip(*(repetitions[digit][: ENROLLMENT_UTTERANCE_COUNT + 2] for digit in digits), strict=False)
    return split_phrase([np.concatenate(row) for row in rows])


def split_into_rounds(samples: Samples, round_s: float, round_count: int) -> SpeakerAudio:
    """Enroll on the first half. Chunks of the rest stand in for prompted words, without templates."""
    first, rest = np.array_split(samples, 2)
    chunks = [
        Utterance(chunk, PHRASE_WORDS) for chunk in np.array_split(rest, round(len(rest) / round_s / RATE_HZ))
    ]
    return SpeakerAudio(
        [(0, first)],
        [chunks[start : start + round_count] for start in range(0, len(chunks), round_count)][:2],
    )


def collect_quiet_trials(
    enroller: Enroller, text: TextType, speakers: Mapping[str, SpeakerAudio]
) -> TrialSet:
    """Return the trials with all audio as recorded."""
    recognizer = enroller.recognizer
    with_templates = "template" in recognizer.calibrations[text].weights

    def enroll_speaker(speaker: SpeakerAudio) -> Voiceprint | None:
        audio = _build_enrollment_audio(speaker, speaker.enrollment, recognizer.analyzer)
        return enroller.enroll_voiceprint(audio, text, with_templates=with_templates) if audio.clean else None

    enrolled = parallel_map(enroll_speaker, list(speakers.values()), "Enrolling")
    voiceprints = {
        name: voiceprint for name, voiceprint in zip(speakers, enrolled, strict=True) if voiceprint
    }
    attempts = [(name, utterances) for name, speaker in speakers.items() for utterances in speaker.attempts]
    return run_trials(recognizer, GroupScorer(recognizer, text, voiceprints), attempts)


def collect_trials(
    enroller: Enroller,
    text: TextType,
    speakers: Mapping[str, SpeakerAudio],
    augmenter: Augmenter,
    rng: np.random.Generator,
    room_snr_db: float = ROOM_SNRS_DB[0],
) -> TrialSets:
    """Return a trial set for each pair of conditions and, if the calibration has a cohort, more with one."""
    recognizer, room = enroller.recognizer, augmenter.sample_doorway(rng, room_snr_db)
    jobs = list(zip(speakers.values(), rng.spawn(len(speakers)), strict=True))
    variants = parallel_map(lambda job: _enroll_variants(enroller, text, room, *job), jobs, "Enrolling")
    enrolled = {name: variant for name, variant in zip(speakers, variants, strict=True) if variant}
    voiceprints = {
        f"{name} {enrollment_condition}": by_condition[enrollment_condition]
        for enrollment_condition in ("quiet", "room", "adapted")
        for name, by_condition in enrolled.items()
    }
    group = GroupScorer(
        recognizer,
        text,
        {name: replace_fields(voiceprint, cohort_entry=None) for name, voiceprint in voiceprints.items()},
    )
    generator, trial_sets = UtteranceGenerator({}, rng), {}
    for attempt_condition in ("quiet", "room", "doorway"):
        attempts = []
        for name, audio in speakers.items():
            for utterances in audio.attempts:
                acoustics = room if attempt_condition == "room" else None
                if attempt_condition == "doorway":
                    acoustics = augmenter.sample_doorway(rng)
                augmented = [
                    Utterance(generator.apply_condition(samples, acoustics), words)
                    for samples, words in utterances
                ]
                attempts.append((name, augmented))
        trials = run_trials(recognizer, group, attempts)
        for enrollment_condition in ("quiet", "room", "adapted"):
            selected = trials.select(
                np.char.endswith(trials.members, enrollment_condition), np.ones(len(attempts), bool)
            )
            trial_sets[enrollment_condition, attempt_condition] = replace(
                selected, members=np.array(list(enrolled))
            )
    if "cohort" in group.calibration.weights:
        for (enrollment_condition, attempt_condition), draw_index in product(
            list(trial_sets), range(_COHORT_DRAW_COUNT)
        ):
            candidates = {
                name: by_condition["quiet" if attempt_condition == "quiet" else "room"]
                for name, by_condition in enrolled.items()
            }
            size = MIN_COHORT_SIZE + 1 + draw_index * MIN_COHORT_SIZE // 2
            cohort = {name: candidates[name] for name in rng.permutation(list(candidates))[:size].tolist()}
            targets = {name: by_condition[enrollment_condition] for name, by_condition in enrolled.items()}
            trial_sets[enrollment_condition, f"{attempt_condition}, cohort {draw_index}"] = add_cohort(
                trial_sets[enrollment_condition, attempt_condition], targets, cohort
            )
    return trial_sets


def add_cohort(
    trials: TrialSet, voiceprints: dict[str, Voiceprint], cohort: dict[str, Voiceprint]
) -> TrialSet:
    """Return the trials at a door with this `cohort`, without the attempts of its speakers."""
    embeddings = FLOAT.from_float(
        [voiceprint.embedding.dequantize() for voiceprint in voiceprints.values() if voiceprint.embedding]
    )
    scores = CohortScores(voiceprints, embeddings, cohort, FLOAT)
    offsets, has_cohort = np.array([scores.compute_offsets(noise) for noise in trials.noises]).swapaxes(0, 1)
    trials = replace(trials, features={**trials.features, "cohort": offsets, "has_cohort": has_cohort})
    return trials.select(np.ones(len(trials.members), bool), ~np.isin(trials.speakers, list(cohort)))


def add_cohort_entry(recognizer: Recognizer, voiceprint: Voiceprint, audio: EnrollmentAudio) -> Voiceprint:
    """Return `voiceprint` as if a door had accepted the first 3 s of `audio`."""
    attempt = summarize_speech(recognizer, audio.clean[:1], voiceprint)
    return replace_fields(voiceprint, cohort_entry=attempt.build_cohort_entry())


def _build_enrollment_audio(
    speaker: SpeakerAudio, words: Sequence[LabeledUtterance], analyzer: FrameAnalyzer
) -> EnrollmentAudio:
    return (
        EnrollmentAudio.from_words(words, analyzer)
        if speaker.few_words
        else EnrollmentAudio(words[0][1], analyzer)
    )


def _enroll_variants(
    enroller: Enroller,
    text: TextType,
    room: AcousticCondition,
    speaker: SpeakerAudio,
    rng: np.random.Generator,
) -> dict[str, Voiceprint]:
    """Return the voiceprints by condition, or none if the audio holds no speech."""
    recognizer, generator = enroller.recognizer, UtteranceGenerator({}, rng)
    in_room = [
        (word, generator.apply_condition(np.pad(samples, BLOCK_SAMPLES), room))
        for word, samples in speaker.enrollment
    ]
    audio = {
        condition: _build_enrollment_audio(speaker, words, recognizer.analyzer)
        for condition, words in (("quiet", speaker.enrollment), ("room", in_room))
    }
    if not all(enrollment.clean for enrollment in audio.values()):
        return {}
    variants, with_templates = {}, "template" in recognizer.calibrations[text].weights
    for condition, enrollment in audio.items():
        variants[condition] = enroller.enroll_voiceprint(enrollment, text, with_templates=with_templates)
        if "cohort" in recognizer.calibrations[text].weights:
            variants[condition] = add_cohort_entry(recognizer, variants[condition], enrollment)
    enrolled = variants["quiet"]
    statistics = summarize_speech(recognizer, audio["room"].clean[:4], enrolled)
    state = accumulate_statistics(None, statistics, date.min, replace_fields(enrolled, duration_s=np.inf))
    assert state
    return variants | {"adapted": adapt_voiceprint(recognizer, enrolled, state, statistics, MAX_WEIGHT)}
