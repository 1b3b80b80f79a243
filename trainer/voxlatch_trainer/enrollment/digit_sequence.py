"""Splits a recording that counts from 0 to 9 three times into digits, and locates any counting error."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from voxlatch.adapters.audiofile import read_audio
from voxlatch.audio.prompts import BUNDLED_DIRECTORY
from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.errors import VoxlatchError
from voxlatch.features.framing import BLOCK_SAMPLES, FrameAnalyzer
from voxlatch.features.vad import find_speech
from voxlatch.numeric.arithmetic import FLOAT, Array
from voxlatch.numeric.quantized import QuantizedArray
from voxlatch.numeric.vectors import l2_normalize
from voxlatch.recognition.recognizer import Recognizer
from voxlatch.text.templates import TemplateScorer
from voxlatch_trainer.enrollment.quality import MIN_UTTERANCES, Clip, build_digit_clip, find_utterance_speech
from voxlatch_trainer.enrollment.segmentation import WordSegment, compute_depth_db, segment_words
from voxlatch_trainer.training.train_word_templates import build_utterance_templates
from voxlatch_trainer.training.word_similarity import compute_word_similarities

MAX_SEQUENCE_S = 180
_MAX_ROUNDS = 6
# On the scale of `_compute_similarities`. benchmarks/counting.py measures their error rates.
_UNRELIABLE_MARGIN = -0.05  # a word with a lower margin is not stored
_WRONG_WORD_MARGIN = -0.3  # a word with a lower margin rejects the recording
_MIN_COMPETITOR_SIMILARITY = 0.3  # used for a word that matches no other digit
_MIN_DIGIT_SEPARATION = 0.1  # similarity within two digits, minus similarity between them
_SAME_WORD_SIMILARITY = 0.4
_SHIFT_PENALTY = 1.0  # the total similarity that a second shift must gain
_MAX_NON_WORD_COUNT = 2
_MAX_NON_WORD_SIMILARITY = 0.6  # to any other word

_FRAME_COUNT, _DIMENSION_COUNT = 24, 64  # of a word's features
_FADE_DB = 30  # a frame this far below the word's peak has no weight
_ADVICE = "count from 0 to 9 three times, with a short pause after each digit, and say nothing else"
_MAX_REFERENCE_SPEAKERS, _MIN_ORDER_MARGIN = 4, 0.05


class CountFault(NamedTuple):
    description: str
    location: str = ""
    time_s: float | None = None  # within the round that is at fault, or None if no single one is


class CountError(VoxlatchError):
    """The rounds in the recording `source` do not each count from 0 to 9."""

    def __init__(self, source: str, faults: Sequence[CountFault]) -> None:
        problems = (", ".join(filter(None, [fault.location, fault.description])) for fault in faults)
        super().__init__(f"{source}: {', and '.join(problems)}; {_ADVICE}")
        self.faults = faults


def split_digit_sequence(source: str, samples: Samples, recognizer: Recognizer) -> list[Clip]:
    """Return a clip for each word of `samples`, or raise with the location of an error in `source`.

    The rounds are compared only with each other, so they may be in any language.
    """
    words = segment_words(samples, recognizer.analyzer, 10 * MIN_UTTERANCES)
    if not 20 < len(words) <= 10 * _MAX_ROUNDS:
        raise VoxlatchError(f"{source} has {len(words)} words with pauses between them; {_ADVICE}")
    similarities = _compute_similarities(words, recognizer)
    if faults := _find_sequence_error(words, similarities) or _find_substitution(words, similarities):
        if not (repaired := _drop_non_words(samples, recognizer)):
            raise CountError(source, faults)
        words, similarities = repaired
    durations_s = [find_utterance_speech(word.samples, recognizer.analyzer).duration_s for word in words]
    clips, margins = [], np.where(durations_s, _compute_margins(similarities), -np.inf)  # or else whispered
    for index, word in enumerate(words):
        location, digit = f"{source} at {word.start_s:.1f} s", index % 10
        if index // 10 == margins[digit::10].argmin() and margins[index] < _UNRELIABLE_MARGIN:
            warning = f"{location} is not clearly the digit {digit}; its other utterances are used"
            clips.append(
                Clip(location, word.samples, durations_s[index], digit, (warning,), is_unreliable=True)
            )
        else:
            clips.append(build_digit_clip(location, digit, word.samples, recognizer.analyzer))
    return clips


def _drop_non_words(samples: Samples, recognizer: Recognizer) -> tuple[list[WordSegment], Array] | None:
    """Return three correct rounds and their similarities, if dropping a tap or a breath leaves those."""
    word_count = 10 * MIN_UTTERANCES
    for surplus in range(1, _MAX_NON_WORD_COUNT + 1):
        candidates = segment_words(samples, recognizer.analyzer, word_count + surplus)
        if len(candidates) != word_count + surplus:
            continue
        max_similarities = np.nanmax(_compute_similarities(candidates, recognizer), axis=1)
        dropped_indices = np.argsort(max_similarities)[:surplus]
        words = [word for index, word in enumerate(candidates) if index not in dropped_indices]
        similarities = _compute_similarities(words, recognizer)
        if max_similarities[dropped_indices].max() < _MAX_NON_WORD_SIMILARITY and not (
            _find_sequence_error(words, similarities) or _find_substitution(words, similarities)
        ):
            return words, similarities
    return None


def detect_wrong_digit_order(name: str, recognizer: Recognizer) -> str | None:
    """Return the order in which `name` seems to have counted, or None if it is from 0 up to 9.

    The digit templates of other speakers and of the English prompts vote. Those in another language abstain.
    """
    if not (check := recognizer.phrase_check) or name not in recognizer.names_by_text["digits"]:
        return None
    other_names = [other for other in recognizer.names_by_text["digits"] if other != name]
    target_templates, *references = (
        recognizer.get_templates(speaker, "digits").phonetic
        for speaker in (name, *other_names[:_MAX_REFERENCE_SPEAKERS])
    )
    digits = np.arange(10)
    orders = {None: digits, "from 1": (digits + 1) % 10, "downwards": digits[::-1]}
    votes: list[str | None] = []
    for reference in [*references, _load_english_templates(recognizer.template_scorer, recognizer.analyzer)]:
        cosines = np.array([compute_word_similarities(word, reference) for word in target_templates])
        scores = {order: cosines[digits, spoken_digits].mean() for order, spoken_digits in orders.items()}
        second, best = sorted(scores, key=scores.__getitem__)[-2:]
        votes += [best] * bool(
            scores[best] > max(scores[second] + _MIN_ORDER_MARGIN, check.different_phrases.get_threshold(0.2))
        )
    return max(orders, key=votes.count)


@cache
def _load_english_templates(scorer: TemplateScorer, analyzer: FrameAnalyzer) -> Sequence[QuantizedArray]:
    return build_utterance_templates(
        scorer, [read_audio(BUNDLED_DIRECTORY / f"{digit}.opus") for digit in range(10)], analyzer
    ).phonetic


def _compute_similarities(words: Sequence[WordSegment], recognizer: Recognizer) -> Array:
    """Return the similarity of each pair of `words`, shaped (words, words), with NaN on the diagonal.

    It is the mean for the frame encoder and the phonetic encoder, which confuse different words.
    """
    features = _compute_word_features(words, recognizer), _resample_words([word.phonetic for word in words])
    return np.asarray(np.mean(list(map(_align_word_pairs, features)), axis=0))


def _align_word_pairs(features: Array) -> Array:
    """Return (words, words). The median pair scores 0, and the median word 1 with its nearest neighbor."""
    products = np.einsum("aid,bjd->ijab", features, features, optimize=True)
    totals = np.zeros((_FRAME_COUNT + 1, _FRAME_COUNT + 1, len(features), len(features)))
    for i, j in np.ndindex(_FRAME_COUNT, _FRAME_COUNT):  # an alignment with free gaps, of all pairs at once
        totals[i + 1, j + 1] = np.max(
            [totals[i, j] + products[i, j], totals[i, j + 1], totals[i + 1, j]], axis=0
        )
    similarities = totals[-1, -1]
    np.fill_diagonal(similarities, np.nan)
    median = np.nanmedian(similarities)
    return np.asarray((similarities - median) / (np.median(np.nanmax(similarities, axis=1)) - median + 1e-6))


def _compute_word_features(words: Sequence[WordSegment], recognizer: Recognizer) -> Array:
    """Return length-normalized frame embeddings of `words`, shaped (words, frames, dimensions).

    Whitening over the recording removes the speaker and the room. Quiet frames get less weight, since a hard
    cutoff would remove a syllable from one utterance that another keeps.
    """
    joined = np.concatenate([word.samples / np.abs(word.samples).max() for word in words])
    frames = recognizer.analyzer.analyze_recording(np.pad(joined, (0, BLOCK_SAMPLES)))
    ends = np.cumsum([len(word.samples) // recognizer.analyzer.hop_samples for word in words])
    depths_db = np.concatenate(
        [compute_depth_db(loudness) for loudness in np.split(frames.loudness, ends)[:-1]]
    )
    weights = np.clip(1 - depths_db / _FADE_DB, 0, 1)
    points = recognizer.template_scorer.encode(find_speech(frames, FLOAT)).points[: ends[-1]]
    points = points - np.average(points, axis=0, weights=weights)
    variances, axes = np.linalg.eigh(np.cov(points.T, aweights=weights**2))
    points = (
        l2_normalize(points @ (axes / np.sqrt(variances + variances.mean()))[:, -_DIMENSION_COUNT:])
        * weights[:, None]
    )
    return _resample_words(np.split(points, ends[:-1]))


def _resample_words(words: Sequence[Array]) -> Array:
    """Return each of `words` (frames, dimensions) with _FRAME_COUNT frames, and at unit norm."""
    features = np.array(
        [
            word.repeat(_FRAME_COUNT, axis=0).reshape(_FRAME_COUNT, len(word), -1).mean(axis=1)
            for word in words
        ]
    )
    return np.asarray(features / np.linalg.norm(features, axis=(1, 2), keepdims=True))


def _find_sequence_error(words: Sequence[WordSegment], similarities: Array) -> list[CountFault]:
    """Return where a word is missing or inserted."""
    word_count = len(words)
    period = max(range(7, 14), key=lambda lag: np.median(np.diagonal(similarities, lag)))
    if period != 10 and not word_count % period:
        return [CountFault(f"each time there are {period} words, not 10")]
    faults, total_shift = [], 0
    for index, shift in _find_shifts(similarities):
        if shift > 0 and index in (0, word_count):  # both give the same alignment
            faults.append(CountFault("the first 0 or the last 9 seems to be missing"))
        elif shift > 0:
            digit = (index + total_shift) % 10
            fault = _locate_fault(words, index, f"{digit} seems to be missing")
            # The word after a missing 9 belongs to the next round.
            faults.append(fault._replace(time_s=_get_middle_s(words[index - 1])) if digit else fault)
        elif shift < 0:
            problem = f"there are {-shift} words too many" if shift < -1 else "there is a word too many"
            faults.append(_locate_fault(words, index, problem))
        total_shift += shift
    return faults


def _find_substitution(words: Sequence[WordSegment], similarities: Array) -> list[CountFault]:
    """Return where the rounds do not have the same ten distinct words."""
    if (margins := _compute_margins(similarities)).min() < _WRONG_WORD_MARGIN:
        index = int(margins.argmin())
        return [_locate_fault(words, index, f"the word is not the {index % 10} of the other rounds")]
    digit_similarities = np.array(
        [[np.nanmean(similarities[first::10, second::10]) for second in range(10)] for first in range(10)]
    )
    for first, second in combinations(range(10), 2):
        within_digits = (digit_similarities[first, first] + digit_similarities[second, second]) / 2
        if digit_similarities[first, second] > within_digits - _MIN_DIGIT_SEPARATION:
            return [
                _locate_fault(words, second, f"{second} sounds the same as {first}")._replace(time_s=None)
            ]
    return []


def _compute_margins(similarities: Array) -> Array:
    """Return each word's mean similarity to its own digit minus that to the best other, shaped (words,)."""
    means = np.column_stack([np.nanmean(similarities[:, digit::10], axis=1) for digit in range(10)])
    is_target = np.arange(len(similarities))[:, None] % 10 == np.arange(10)
    return np.asarray(means[is_target] - np.where(is_target, _MIN_COMPETITOR_SIMILARITY, means).max(axis=1))


def _find_shifts(similarities: Array) -> list[tuple[int, int]]:
    """Return the one or two shifts that align the rounds best, each as (word index, offset in digits)."""
    positions, gains = np.arange(len(similarities)), np.nan_to_num(similarities - _SAME_WORD_SIMILARITY)
    missing_count = 10 * max(round(len(positions) / 10), MIN_UTTERANCES) - len(positions)

    def score_shifts(shifts: Sequence[tuple[int, int]]) -> float:
        digits = (positions + sum(shift * (positions >= index) for index, shift in shifts)) % 10
        return float(gains[digits[:, None] == digits].sum() / 2 - _SHIFT_PENALTY * len(shifts))

    boundaries = range(len(positions) + 1)
    single_shifts = [[(index, missing_count)] for index in boundaries]
    double_shifts = [
        [(index, shift), (later_index, missing_count - shift)]
        for (index, later_index), shift in product(combinations(boundaries, 2), (1, -1))
        if later_index - index > 2  # two closer shifts are a substitution
    ]
    return max([*single_shifts, *double_shifts], key=score_shifts)


def _locate_fault(words: Sequence[WordSegment], index: int, description: str) -> CountFault:
    word = words[min(index, len(words) - 1)]
    round_count = max(round(len(words) / 10), MIN_UTTERANCES)
    location = f"at {word.start_s:.1f} s, in round {min(index // 10 + 1, round_count)}"
    return CountFault(description, location, _get_middle_s(word))


def _get_middle_s(word: WordSegment) -> float:
    return word.start_s + len(word.samples) / RATE_HZ / 2
