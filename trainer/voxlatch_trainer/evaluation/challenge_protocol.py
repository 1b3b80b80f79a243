"""The challenge protocol: enroll each speaker's first utterances, and run challenges with the rest."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any, Literal

import numpy as np

from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.features.framing import BLOCK_SAMPLES
from voxlatch.models.background import Background, SpeakerModel, TextType
from voxlatch.recognition.challenge import MAX_ROUNDS, Challenge, ChallengeResponse
from voxlatch.recognition.recognizer import Recognizer
from voxlatch.recognition.streaming import Listener, Purpose
from voxlatch.recognition.verdict import Verdict
from voxlatch.text.digits import Edit
from voxlatch_trainer.data.augment import AcousticCondition, Augmenter, choose_random
from voxlatch_trainer.data.utterances import (
    ENROLLMENT_UTTERANCE_COUNT,
    TAIL_SAMPLES,
    UtteranceGenerator,
    WordCorpus,
    draw_prompt,
    draw_wrong_answer,
    stretch_time,
)
from voxlatch_trainer.evaluation.metrics import count_mostly_rejected, estimate_rate
from voxlatch_trainer.parallel import parallel_map
from voxlatch_trainer.training.enroller import Enroller
from voxlatch_trainer.training.enrollment_audio import LabeledUtterance, group_audio_by_text

MAX_ROSTER_SIZE = 15
SNR_DB, SHARED_SNR_DB = 10, 20

AnswerSampler = Callable[[UtteranceGenerator], tuple[list[int], list[Samples]]]
"""Returns a random prompt, and the words of an answer to it."""


def _build_correct_sampler(
    transform: Callable[[Samples], Samples] = np.asarray, *, with_filler: bool = False
) -> AnswerSampler:
    def sample_answer(generator: UtteranceGenerator) -> tuple[list[int], list[Samples]]:
        prompt = draw_prompt(generator.rng)
        return prompt, [generator.generate_filler()] * with_filler + list(
            map(transform, generator.sample_words(prompt))
        )

    return sample_answer


def _build_edit_sampler(edit: Edit) -> AnswerSampler:
    def sample_answer(generator: UtteranceGenerator) -> tuple[list[int], list[Samples]]:
        prompt, answer = draw_wrong_answer(edit, generator.rng)
        return prompt, generator.sample_words(answer)

    return sample_answer


def _sample_other_prompt(generator: UtteranceGenerator) -> tuple[list[int], list[Samples]]:
    while (prompt := draw_prompt(generator.rng)) == (answer := draw_prompt(generator.rng)):
        pass
    return prompt, generator.sample_words(answer)


@dataclass(frozen=True)
class Scenario:
    """The conditions and the behavior of one type of visit."""

    # "phrase": the phrase is spoken. "recording": it is replayed, and always recognized. "button": there is
    # no claim. "alone": the phrase is the only check, at a door without a lock. "talk": other words, and no
    # answer.
    start: Literal["phrase", "recording", "button", "alone", "talk"]
    sample_answer: AnswerSampler = _build_correct_sampler()  # noqa: RUF009
    gaps_s: tuple[float, float] = (0, 0.25)
    is_impostor: bool = False  # the speaker is not enrolled, and uses an enrolled speaker's phrase
    noisy: bool = False  # each visit in another room, with noise at SNR_DB
    in_one_room: bool = False  # every visit in one room, with noise at SHARED_SNR_DB
    enrolled_in_room: bool = False
    count_factor: int = 1  # multiplies the number of visits, where acceptance is rare


GENUINE_SCENARIOS = {
    "phrase_and_digits": Scenario("phrase"),
    "phrase_and_digits_noisy": Scenario("phrase", noisy=True),
    "no_phrase": Scenario("button"),
    "no_phrase_noisy": Scenario("button", noisy=True),
    "phrase_alone": Scenario("alone"),
    "phrase_alone_noisy": Scenario("alone", noisy=True),
    "one_room": Scenario("recording", in_one_room=True),
    "one_room_enrolled_there": Scenario("recording", in_one_room=True, enrolled_in_room=True),
    "fast": Scenario("recording", _build_correct_sampler(lambda word: stretch_time(word, 0.7)), (0, 0)),
    "slow": Scenario("recording", _build_correct_sampler(lambda word: stretch_time(word, 1.3)), (0.3, 0.8)),
    "um": Scenario("recording", _build_correct_sampler(with_filler=True)),
}
ATTACK_SCENARIOS = {
    "stranger": Scenario("recording", is_impostor=True, count_factor=6),
    "stranger_noisy": Scenario("recording", is_impostor=True, noisy=True, count_factor=3),
    "stranger_one_room": Scenario(
        "recording", is_impostor=True, in_one_room=True, enrolled_in_room=True, count_factor=3
    ),
    "stranger_no_phrase": Scenario("button", is_impostor=True, count_factor=3),
    "stranger_phrase_alone": Scenario("alone", is_impostor=True, count_factor=6),
    "another_prompt": Scenario("recording", _sample_other_prompt, count_factor=2),
    "another_prompt_noisy": Scenario("recording", _sample_other_prompt, noisy=True, count_factor=2),
    "one_missing": Scenario("recording", _build_edit_sampler("missing")),
    "one_missing_noisy": Scenario("recording", _build_edit_sampler("missing"), noisy=True),
    "one_wrong": Scenario("recording", _build_edit_sampler("other")),
    "one_wrong_noisy": Scenario("recording", _build_edit_sampler("other"), noisy=True),
    "one_extra": Scenario("recording", _build_edit_sampler("extra")),
    "one_extra_noisy": Scenario("recording", _build_edit_sampler("extra"), noisy=True),
    "backwards": Scenario("recording", _build_correct_sampler(lambda word: word[::-1]), count_factor=2),
    "other_talk_prompts": Scenario("talk", count_factor=4),
}


@dataclass(frozen=True)
class ChallengeOutcome:
    speaker: str
    accepted_name: str | None  # or, for the start "talk", the name that was claimed
    rounds: int = 1
    wait_s: float = np.nan  # from the end of the last word to the verdict, computing included


class ChallengeProtocol:
    """Tests each speaker on a roster of up to MAX_ROSTER_SIZE of their language, with distinct phrases."""

    def __init__(
        self,
        digits: WordCorpus,
        phrases: WordCorpus,
        augmenter: Augmenter,
        background: Background,
        stranger_rate: float,
    ) -> None:
        self._digits, self._augmenter = digits, augmenter
        self._phrases = {name: phrases[name] for name in digits if name in phrases}
        self.phrase_by_speaker = {
            name: list(recordings)[index % len(recordings)]
            for index, (name, recordings) in enumerate(self._phrases.items())
        }
        self._shared_room = self.sample_condition(SHARED_SNR_DB, np.random.default_rng(0))
        self._empty_recognizer = Recognizer(background, stranger_rate)
        self._enroller = Enroller(background)
        self.get_speaker_models = cache(self._enroll_speakers)
        self.get_recognizer = cache(self._build_recognizer)

    def recalibrate(self, background: Background) -> None:
        """Keep the enrolled voiceprints, and use the calibration of `background` from now on."""
        self._empty_recognizer = Recognizer(background, self._empty_recognizer.stranger_rate)
        self.get_recognizer.cache_clear()

    def run_scenario(self, name: str, count: int, speakers: Sequence[str]) -> list[ChallengeOutcome]:
        """Run `count` or more visits of the scenario `name` by each of `speakers` with its recordings."""
        scenario = (GENUINE_SCENARIOS | ATTACK_SCENARIOS)[name]
        self.get_speaker_models(scenario.enrolled_in_room)
        visits = [
            (speaker, np.random.default_rng([*f"{name} {speaker}".encode(), visit_index]))
            for speaker in speakers
            if speaker in self._phrases or scenario.start in ("recording", "button")
            for visit_index in range(count * scenario.count_factor)
        ]
        return parallel_map(lambda visit: self._run_visit(scenario, *visit), visits, name)

    def build_generator(self, speaker: str, text: TextType, rng: np.random.Generator) -> UtteranceGenerator:
        utterances = (self._digits if text == "digits" else self._phrases)[speaker]
        return UtteranceGenerator(
            {word: recordings[ENROLLMENT_UTTERANCE_COUNT:] for word, recordings in utterances.items()}, rng
        )

    def generate_phrase(
        self, target: str, speaker: str, condition: AcousticCondition | None, rng: np.random.Generator
    ) -> Samples:
        return self.build_generator(speaker, "phrase", rng).generate_utterance(
            [self.phrase_by_speaker[target]], condition
        )

    def sample_condition(self, snr_db: float, rng: np.random.Generator) -> AcousticCondition:
        """Return a condition at `snr_db`, from measured rooms and noises if there are any."""
        rooms, noises = self._augmenter.rooms, self._augmenter.noises
        condition = Augmenter().sample_doorway(rng, snr_db)
        condition = replace(condition, impulse_response=choose_random(rooms, rng)) if rooms else condition
        return replace(condition, noise=choose_random(noises, rng)) if noises else condition

    def _run_visit(self, scenario: Scenario, speaker: str, rng: np.random.Generator) -> ChallengeOutcome:
        recognizer = self.get_recognizer(speaker, scenario.is_impostor, scenario.enrolled_in_room)
        condition = (
            self.sample_condition(SNR_DB, rng)
            if scenario.noisy
            else self._shared_room
            if scenario.in_one_room
            else None
        )
        target = str(rng.choice(recognizer.names)) if scenario.is_impostor else speaker
        if scenario.start == "talk":
            return ChallengeOutcome(speaker, self._run_other_speech(recognizer, speaker, rng))
        claim = None if scenario.start == "button" else target
        if scenario.start in ("phrase", "alone"):
            samples = self.generate_phrase(target, speaker, condition, rng)
            verdict = _process_greeting(
                recognizer, "identify" if scenario.start == "alone" else "greet", samples
            )
            if verdict.reason != "prompt":
                return ChallengeOutcome(speaker, verdict.speaker)
            claim = verdict.resembles
        challenge, generator = Challenge(recognizer, claim), self.build_generator(speaker, "digits", rng)
        for round_count in range(1, MAX_ROUNDS + 1):
            prompt, words = scenario.sample_answer(generator)
            verdict, wait_s = _time_answer(
                challenge,
                prompt,
                generator.apply_condition(generator.join_words(words, scenario.gaps_s), condition),
            )
            if verdict.reason != "again":
                return ChallengeOutcome(speaker, verdict.speaker, round_count, wait_s)
        raise AssertionError("the last round never has the reason 'again'")

    def _run_other_speech(self, recognizer: Recognizer, speaker: str, rng: np.random.Generator) -> str | None:
        """Return whom one to four digits or unenrolled phrases claim, in quiet or in noise, or None."""
        condition = self.sample_condition(SNR_DB, rng) if rng.random() < 0.5 else None
        unused = [
            word
            for word in self._phrases[speaker]
            if word not in map(self.phrase_by_speaker.get, recognizer.names)
        ]
        text: TextType = "phrase" if unused and rng.random() < 0.5 else "digits"
        words = rng.choice(unused if text == "phrase" else range(10), rng.integers(1, 5)).tolist()
        verdict = _process_greeting(
            recognizer, "greet", self.build_generator(speaker, text, rng).generate_utterance(words, condition)
        )
        return (verdict.resembles or speaker) if verdict.reason == "prompt" else None

    def _build_recognizer(self, speaker: str, is_impostor: bool, enrolled_in_room: bool) -> Recognizer:
        names = [name for name in self._digits if _get_language(name) == _get_language(speaker)]
        names = names if len(names) > 1 else list(self._digits)
        index, names_by_phrase = names.index(speaker), dict[object, str]()
        for name in (names[index:] + names[:index])[is_impostor:]:
            names_by_phrase.setdefault(self.phrase_by_speaker.get(name, name), name)
        models = self.get_speaker_models(enrolled_in_room)
        return self._empty_recognizer.with_speakers(
            {name: models[name] for name in list(names_by_phrase.values())[:MAX_ROSTER_SIZE]}
        )

    def _enroll_speakers(self, in_one_room: bool) -> dict[str, SpeakerModel]:
        def enroll_speaker(name: str) -> SpeakerModel:
            generator = UtteranceGenerator({}, np.random.default_rng(list(name.encode())))

            def label_utterances(words: Mapping[int, Sequence[Samples]]) -> list[LabeledUtterance]:
                return [
                    (
                        word,
                        generator.apply_condition(np.pad(utterance, BLOCK_SAMPLES), self._shared_room)
                        if in_one_room
                        else utterance,
                    )
                    for word, recordings in words.items()
                    for utterance in recordings[:ENROLLMENT_UTTERANCE_COUNT]
                ]

            words: dict[TextType, list[LabeledUtterance]] = {"digits": label_utterances(self._digits[name])}
            if name in self._phrases:
                words["phrase"] = label_utterances({0: self._phrases[name][self.phrase_by_speaker[name]]})
            return self._enroller.enroll_speaker(group_audio_by_text(words, self._empty_recognizer.analyzer))

        return dict(
            zip(self._digits, parallel_map(enroll_speaker, list(self._digits), "Enrolling"), strict=True)
        )


def summarize_outcomes(name: str, outcomes: Sequence[ChallengeOutcome]) -> dict[str, Any]:
    """Return the acceptance rate and, for a genuine scenario, its first-round rate and median latency."""
    speakers = np.array([outcome.speaker for outcome in outcomes])
    if name in ATTACK_SCENARIOS:
        return asdict(
            estimate_rate(np.array([outcome.accepted_name is not None for outcome in outcomes]), speakers)
        )
    accepted = np.array([outcome.accepted_name == outcome.speaker for outcome in outcomes])
    latencies_s = [
        outcome.wait_s for outcome in outcomes if outcome.accepted_name and not np.isnan(outcome.wait_s)
    ]
    return asdict(estimate_rate(accepted, speakers)) | {
        "first_round": round(
            100 * float(np.mean(accepted & [outcome.rounds == 1 for outcome in outcomes])), 1
        ),
        "misnamed": sum(outcome.accepted_name not in (None, outcome.speaker) for outcome in outcomes),
        "mostly_refused": count_mostly_rejected(accepted, speakers),
        "median_wait_s": round(float(np.median(latencies_s)), 2) if latencies_s else None,
    }


def _get_language(speaker: str) -> str:
    return speaker.rpartition("-")[0]


def _process_greeting(recognizer: Recognizer, purpose: Purpose, samples: Samples) -> Verdict:
    listener = Listener(recognizer, purpose)
    return listener.process_recording(listener.vad.feed(samples))


def _time_answer(challenge: Challenge, prompt: Sequence[int], samples: Samples) -> tuple[Verdict, float]:
    """Return the verdict on the answer `samples`, and its latency in seconds after the last word."""
    response, end = ChallengeResponse(challenge, "".join(map(str, prompt))), len(samples) - TAIL_SAMPLES
    start = 0
    for stop in range(end - end % BLOCK_SAMPLES, len(samples) + 1, BLOCK_SAMPLES):
        start_s = time.thread_time()
        if verdict := response.feed(samples[start:stop]):
            return verdict, (stop - end) / RATE_HZ + time.thread_time() - start_s
        start = stop
    return response.process_recording([samples[start:]]), TAIL_SAMPLES / RATE_HZ
