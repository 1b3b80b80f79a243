"""Fits the text checks: the margins of a correct answer, and what counts as a member's phrase."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from voxlatch.audio.samples import Samples
from voxlatch.features.framing import BLOCK_SAMPLES
from voxlatch.features.vad import Speech, Vad
from voxlatch.numeric.arithmetic import FLOAT, Array
from voxlatch.numeric.quantized import QuantizedArray
from voxlatch.recognition.endpointing import AnswerEndpointer
from voxlatch.recognition.recognizer import Recognizer
from voxlatch.scoring.calibration import ImpostorQuantiles
from voxlatch.text.digits import EDITS, DigitAlignment, DigitCheck, Edit
from voxlatch.text.phrase import MAX_PHRASE_S, PhraseCheck, compute_phrase_features
from voxlatch.text.templates import TemplateScorer, WordTemplates
from voxlatch_trainer.data.augment import AcousticCondition, Augmenter
from voxlatch_trainer.data.utterances import (
    ENROLLMENT_UTTERANCE_COUNT,
    UtteranceGenerator,
    WordCorpus,
    draw_prompt,
    draw_wrong_answer,
)
from voxlatch_trainer.evaluation.trials import Floats, iterate_decision_points
from voxlatch_trainer.training.enrollment_audio import EnrollmentAudio
from voxlatch_trainer.training.impostor_quantiles import fit_quantiles, round_values
from voxlatch_trainer.training.train_word_templates import fit_word_templates
from voxlatch_trainer.training.word_similarity import compute_word_similarities

# The fraction of answers with one such edit that may pass. At most 2% of visits may, and an answer with a
# missing digit mostly gets further rounds, while the others mostly end the visit.
_PASS_RATES: dict[Edit, float] = {"missing": 0.004, "other": 0.008, "extra": 0.011}
# In quiet the voice seldom fails too, and a fifth digit also passes if it follows a long pause.
_QUIET_PASS_RATES: dict[Edit, float] = _PASS_RATES | {"other": 0.004, "extra": 0.004}
_QUIET_EXTRA_COUNT = 5  # further answers of that kind, since so low a rate needs hundreds
_IMPLAUSIBLE_RATE = 0.008  # of correct answers, for each edit
_MIN_RETRY_RATE = 0.05  # of wrong answers get another round, so that a correct one with a filler does too
_QUIET_AS_NOISY_RATE = 0.03

_ROOM_SNR_DB, _NOISY_SNR_DB = 20, 10
_ROOM_INTERVAL = 4  # one speaker in so many is enrolled and tried in one noisy room
_PHRASE_COUNT, _OTHER_PHRASE_COUNT = 4, 6  # of the speaker's own, and of others', scored for each greeting


type PhraseFeatureFunction = Callable[[Speech, Sequence[WordTemplates], TemplateScorer], tuple[Array, object]]


@dataclass(frozen=True)
class AnswerMargins:
    """The margins of an enrolled speaker's answer that is correct, or has one `edit`."""

    speaker: str
    is_quiet: bool
    quality: float
    edit: Edit | None
    margins: dict[Edit, float]


@dataclass(frozen=True)
class Greeting:
    """One utterance of `speaker`, scored against the phrase of `owner`."""

    speaker: str
    owner: str
    same_words: bool
    features: Floats  # (windows, features)


def collect_margins(
    recognizer: Recognizer, speakers: WordCorpus, augmenter: Augmenter
) -> list[AnswerMargins]:
    rng, rows = np.random.default_rng(0), []
    for index, (name, words) in enumerate(speakers.items()):
        room = _draw_room(index, augmenter, rng)
        templates = _enroll_templates(recognizer, [words[digit] for digit in range(10)], room, rng)
        generator = UtteranceGenerator(
            {digit: recordings[ENROLLMENT_UTTERANCE_COUNT:] for digit, recordings in words.items()}, rng
        )
        for edit in (None, "missing", *EDITS) * 2:  # a missing digit has the lowest pass rate
            conditions = _draw_conditions(room, augmenter, rng)
            for condition in conditions + [room] * (_QUIET_EXTRA_COUNT * (edit == "extra")):
                prompt, spoken = draw_wrong_answer(edit, rng) if edit else [draw_prompt(rng)] * 2
                endpointer = AnswerEndpointer(FLOAT)
                for block in Vad(recognizer.analyzer).feed(generator.generate_utterance(spoken, condition)):
                    endpointer.process_block(block)
                for window in endpointer.finish().windows:
                    alignment = DigitAlignment(window.speech, prompt, templates, recognizer.template_scorer)
                    margins = {kind: alignment.get_margin(kind) for kind in ([edit] if edit else EDITS)}
                    rows.append(AnswerMargins(name, condition is None, alignment.quality, edit, margins))
    return rows


def fit_digit_check(rows: Sequence[AnswerMargins]) -> DigitCheck:
    (min_quality,) = round_values(
        [np.quantile([row.quality for row in rows if row.is_quiet], _QUIET_AS_NOISY_RATE)]
    )

    def fit_margin(edit: Edit, is_noisy: bool) -> float:
        wrong = [
            row.margins[edit] for row in rows if row.edit == edit and (row.quality < min_quality) == is_noisy
        ]
        return round(float(np.quantile(wrong, 1 - (_PASS_RATES if is_noisy else _QUIET_PASS_RATES)[edit])), 4)

    quiet, noisy = ({edit: fit_margin(edit, is_noisy) for edit in EDITS} for is_noisy in (False, True))
    correct = [[row.margins[edit] for edit in EDITS] for row in rows if not row.edit]
    wrong = [
        np.quantile([row.margins[edit] for row in rows if row.edit == edit], 1 - _MIN_RETRY_RATE)
        for edit in EDITS
    ]
    plausible = round_values(np.minimum(np.quantile(correct, _IMPLAUSIBLE_RATE, axis=0), wrong))
    return DigitCheck(min_quality, quiet, noisy, dict(zip(EDITS, plausible, strict=True)))


def collect_greetings(
    recognizer: Recognizer,
    speakers: WordCorpus,
    digits: WordCorpus,
    augmenter: Augmenter,
    compute_features: PhraseFeatureFunction = compute_phrase_features,
) -> list[Greeting]:
    """`speakers` all say the same phrases. Their other phrases and any `digits` are other speech."""
    rng = np.random.default_rng(0)
    rooms = {name: _draw_room(index, augmenter, rng) for index, name in enumerate(speakers)}
    templates = {
        (name, phrase): _enroll_templates(recognizer, [words[phrase]], rooms[name], rng)
        for name, words in speakers.items()
        for phrase in rng.permutation(list(words))[:_PHRASE_COUNT].tolist()
    }
    greetings = []
    for name, words in speakers.items():
        own, others = ([key for key in templates if (key[0] == name) == is_own] for is_own in (True, False))
        generator = UtteranceGenerator(
            {phrase: recordings[ENROLLMENT_UTTERANCE_COUNT:] for phrase, recordings in words.items()}, rng
        )
        unused = [phrase for phrase in words if (name, phrase) not in templates]
        utterances = [(generator, [phrase]) for _, phrase in own]
        for length in (1, 2) if unused else ():
            utterances.append((generator, rng.choice(unused, length).tolist()))
        for length in (2, 4) if name in digits else ():
            utterances.append((UtteranceGenerator(digits[name], rng), rng.integers(10, size=length).tolist()))
        for source, word_indices in utterances:
            spoken = word_indices if source is generator else []
            for condition in _draw_conditions(rooms[name], augmenter, rng):
                keys = own + [others[index] for index in rng.permutation(len(others))[:_OTHER_PHRASE_COUNT]]
                rows = list(
                    _compute_window_features(
                        recognizer,
                        source.generate_utterance(word_indices, condition),
                        [templates[key] for key in keys],
                        compute_features,
                    )
                )
                greetings += [
                    Greeting(name, owner, phrase in spoken, np.array(rows)[:, index])
                    for index, (owner, phrase) in enumerate(keys if rows else ())
                ]
    return greetings


def fit_phrase_check(greetings: Sequence[Greeting]) -> PhraseCheck:
    """Separate a member's phrase from any other speech. A stranger who says the phrase is not counted."""
    greetings = [
        greeting for greeting in greetings if greeting.speaker == greeting.owner or not greeting.same_words
    ]
    same_words, is_own = np.array(
        [(greeting.same_words, greeting.speaker == greeting.owner) for greeting in greetings]
    ).T
    weights = np.eye(greetings[0].features.shape[1])[1]
    for _ in range(3):  # each utterance counts by its best window, which depends on the weights
        rows = np.array(
            [greeting.features[(greeting.features @ weights).argmax()] for greeting in greetings], np.float64
        )
        regression = LogisticRegression(alpha=0.003, solver="newton-cholesky").fit(rows, same_words)
        weights = regression.coef_[0] + np.eye(len(weights))[0] * regression.intercept_
    log_odds = np.array([(greeting.features @ weights).max() for greeting in greetings])
    speakers = np.array([greeting.speaker for greeting in greetings])
    own, other = (fit_quantiles(log_odds[mask], [speakers[mask]]) for mask in (~same_words & is_own, ~is_own))
    return PhraseCheck(round_values(weights), own, other)


def fit_different_phrases(templates: Mapping[tuple[str, int], QuantizedArray]) -> ImpostorQuantiles:
    """Return the quantiles of the similarity between `templates`, which are keyed by speaker and word."""
    keys, speakers, cosines = list(templates), [], []
    for index, (speaker, word) in enumerate(keys):
        if different := [templates[key] for key in keys[:index] if key[0] != speaker and key[1] != word]:
            cosines += compute_word_similarities(templates[speaker, word], different).tolist()
            speakers += [speaker] * len(different)
    return fit_quantiles(np.array(cosines), [speakers])


def _draw_room(
    speaker_index: int, augmenter: Augmenter, rng: np.random.Generator
) -> AcousticCondition | None:
    return (
        augmenter.sample_doorway(rng, _ROOM_SNR_DB)
        if speaker_index % _ROOM_INTERVAL == _ROOM_INTERVAL - 1
        else None
    )


def _draw_conditions(
    room: AcousticCondition | None, augmenter: Augmenter, rng: np.random.Generator
) -> list[AcousticCondition | None]:
    """Return the conditions of a speaker's attempts: the enrollment's own, and three doorways."""
    return [
        room,
        augmenter.sample_doorway(rng),
        *(augmenter.sample_doorway(rng, _NOISY_SNR_DB) for _ in range(2)),
    ]


def _enroll_templates(
    recognizer: Recognizer,
    words: Sequence[Sequence[Samples]],
    room: AcousticCondition | None,
    rng: np.random.Generator,
) -> WordTemplates:
    utterances = [
        (
            label,
            UtteranceGenerator({}, rng).apply_condition(np.pad(utterance, BLOCK_SAMPLES), room)
            if room
            else utterance,
        )
        for label, recordings in enumerate(words)
        for utterance in recordings[:ENROLLMENT_UTTERANCE_COUNT]
    ]
    return fit_word_templates(
        recognizer.template_scorer, EnrollmentAudio.from_words(utterances, recognizer.analyzer)
    )


def _compute_window_features(
    recognizer: Recognizer,
    samples: Samples,
    phrases: Sequence[WordTemplates],
    compute_features: PhraseFeatureFunction,
) -> Iterator[Array]:
    for _, point in iterate_decision_points(samples, recognizer):
        for window in point.windows:
            if window.speech.duration_s <= MAX_PHRASE_S:
                yield compute_features(window.speech, phrases, recognizer.template_scorer)[0]
