"""A speaker's word templates, from a few utterances of each word."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np

from voxlatch.audio.samples import Samples
from voxlatch.features.framing import BLOCK_SAMPLES, FRAME_SAMPLES, FrameAnalyzer, Frames
from voxlatch.features.vad import DB, find_speech
from voxlatch.numeric.arithmetic import FLOAT, Array
from voxlatch.numeric.vectors import l2_normalize
from voxlatch.text.dtw import GAP, Indices, align_frames, build_state_chain
from voxlatch.text.frame_encoder import EncodedFrames, compute_depth_below_peak
from voxlatch.text.templates import TemplateScorer, WordTemplates
from voxlatch_trainer.data.augment import Augmenter, generate_doorways
from voxlatch_trainer.training.enrollment_audio import EnrollmentAudio

_HOP_SAMPLES = FRAME_SAMPLES // 2
_AUDIBLE_DB, _ALWAYS_AUDIBLE_DB = 32, 15  # below the peak
_ABOVE_NOISE_DB = 6
_FRAMES_PER_STATE = 1.6
_MIN_STATES, _MAX_DIGIT_STATES, _MAX_PHRASE_STATES = 6, 40, 120
_QUIET_COPY_COUNT, _NOISY_COPY_COUNT = 3, 6
_DIGITS_PER_SEQUENCE = 5
_MAX_GAP_FRAMES = 16
_MAX_PAUSE_FRAMES = 4  # within a phrase; DTW can repeat a state freely, but skip few
_GAIN_DEVIATION_DB = 3
_ITERATION_COUNT = 3

TrimmedUtterance = tuple[Samples, Indices]
"""An utterance trimmed to a whole number of frames, and the indices of the word's frames."""

AugmentedSequence = tuple[Frames, dict[int, Indices]]
"""The frames of some joined utterances, and the indices of each word's frames, by utterance index."""


def fit_word_templates(scorer: TemplateScorer, audio: EnrollmentAudio) -> WordTemplates:
    """Return the templates of all ten digits, or of one phrase. The result is deterministic."""
    analyzer, rng = audio.analyzer, np.random.default_rng(0)
    labels = np.array([label for label, _ in audio.words])
    trimmed = [_trim_utterance(samples, analyzer) for _, samples in audio.words]
    has_digits = bool(labels.any())
    sequence_count = len(trimmed) // (_DIGITS_PER_SEQUENCE if has_digits else 1)
    copies = [
        list(_augment_sequences(trimmed, sequence_count, analyzer, rng, noisy=index >= _QUIET_COPY_COUNT))
        for index in range(_QUIET_COPY_COUNT + _NOISY_COPY_COUNT)
    ]
    points = _average_copies(copies, lambda frames: scorer.encoder.encode(frames).points)
    phonetic = _average_copies(copies[:_QUIET_COPY_COUNT], scorer.encode_phonetic)
    max_states = _MAX_DIGIT_STATES if has_digits else _MAX_PHRASE_STATES
    words = [
        _fit_template(
            [points[index] for index in indices], [phonetic[index] for index in indices], max_states
        )
        for indices in (np.flatnonzero(labels == label).tolist() for label in np.unique(labels))
    ]
    frames = analyzer.analyze_recording(np.concatenate([samples for samples, _ in trimmed]))
    return _pack_templates(words, scorer.encoder.encode(frames))


def build_utterance_templates(
    scorer: TemplateScorer, clips: Sequence[Samples], analyzer: FrameAnalyzer
) -> WordTemplates:
    """Return one word for each of `clips`, which are encoded together and without augmentation."""
    utterances = [_trim_utterance(samples, analyzer) for samples in clips]
    joined = np.pad(np.concatenate([utterance for utterance, _ in utterances]), (0, BLOCK_SAMPLES))
    frames = analyzer.analyze_recording(joined)
    encoded, phonetic = scorer.encoder.encode(frames), scorer.encode_phonetic(frames)
    words = [
        _fit_template([encoded.points[indices]], [phonetic[indices]], _MAX_PHRASE_STATES)
        for indices in _join_indices(utterances)
    ]
    return _pack_templates(words, encoded)


def _pack_templates(words: Sequence[tuple[Array, Array]], encoded: EncodedFrames) -> WordTemplates:
    points, phonetic = zip(*words, strict=True)
    return WordTemplates.from_states(
        points, phonetic, float(np.average(encoded.quality, weights=encoded.weights))
    )


def _join_indices(utterances: Sequence[TrimmedUtterance]) -> list[Indices]:
    """Return the indices of each word's frames in the concatenation of `utterances`."""
    starts = np.cumsum([0, *(len(samples) // _HOP_SAMPLES for samples, _ in utterances)])
    return [start + indices for start, (_, indices) in zip(starts, utterances, strict=False)]


def _trim_utterance(samples: Samples, analyzer: FrameAnalyzer) -> TrimmedUtterance:
    frames = analyzer.analyze_recording(np.pad(samples, BLOCK_SAMPLES))
    depth_db, margin = compute_depth_below_peak(frames.loudness) / DB, analyzer.block_frames
    noise_db = depth_db[margin:-margin].max(initial=0)
    audible = depth_db < np.clip(noise_db - _ABOVE_NOISE_DB, _ALWAYS_AUDIBLE_DB, _AUDIBLE_DB)
    indices = np.flatnonzero(audible & find_speech(frames, FLOAT).speech_mask)
    indices = indices if len(indices) else np.flatnonzero(audible)
    word_indices = np.unique(np.minimum(indices[:, None] + np.arange(_MAX_PAUSE_FRAMES + 1), indices[-1]))
    start = max(int(indices[0]) - 3, 0)
    return frames.samples[start : indices[-1] + 6].ravel(), word_indices - start


def _augment_sequences(
    utterances: Sequence[TrimmedUtterance],
    sequence_count: int,
    analyzer: FrameAnalyzer,
    rng: np.random.Generator,
    *,
    noisy: bool,
) -> Iterator[AugmentedSequence]:
    """Join `utterances` into `sequence_count` random sequences, and yield each in a random condition."""
    doorways = generate_doorways()
    for indices in np.array_split(rng.permutation(len(utterances)), sequence_count):
        parts = [
            (
                np.pad(samples, (0, _HOP_SAMPLES * int(rng.integers(_MAX_GAP_FRAMES))))
                * np.float32(10 ** (rng.normal(0, _GAIN_DEVIATION_DB) / 20)),
                word_indices,
            )
            for samples, word_indices in (utterances[index] for index in indices.tolist())
        ]
        condition = doorways[rng.integers(len(doorways))] if noisy else Augmenter().sample_microphone(rng)
        joined = np.pad(np.concatenate([samples for samples, _ in parts]), (0, BLOCK_SAMPLES))
        frames = analyzer.analyze_recording(condition.apply(joined, rng))
        yield frames, dict(zip(indices.tolist(), _join_indices(parts), strict=True))


def _average_copies(
    copies: Sequence[Sequence[AugmentedSequence]], encode: Callable[[Frames], Array]
) -> dict[int, Array]:
    """Return each utterance's encoded frames, averaged over `copies`."""
    versions = defaultdict(list)
    for frames, indices_by_utterance in chain(*copies):
        encoded = encode(frames)
        for utterance_index, indices in indices_by_utterance.items():
            versions[utterance_index].append(encoded[indices])
    return {index: np.mean(arrays, axis=0) for index, arrays in versions.items()}


def _fit_template(points: Sequence[Array], phonetic: Sequence[Array], max_states: int) -> tuple[Array, Array]:
    """Return each state's mean of `points` and of `phonetic`, which hold the frames of a word's utterances.

    It alternates between aligning the points by DTW and averaging them.
    """
    median_index = int(np.argsort(list(map(len, points)), kind="stable")[len(points) // 2])
    state_count = int(np.clip(round(len(points[median_index]) / _FRAMES_PER_STATE), _MIN_STATES, max_states))
    utterances = [np.hstack(pair) for pair in zip(points, phonetic, strict=True)]
    template = np.mean(np.split(utterances[median_index].repeat(state_count, axis=0), state_count), axis=1)
    size = points[0].shape[1]
    for _ in range(_ITERATION_COUNT):
        sums = template / 10  # for a state that every utterance skips
        counts = np.full(state_count, 1 / 10, np.float32)
        for utterance in utterances:
            (states,) = align_frames(
                utterance[:, :size] @ template[:, :size].T,
                [build_state_chain([np.arange(state_count)])],
                FLOAT,
            )
            np.add.at(sums, states[states != GAP], utterance[states != GAP])
            np.add.at(counts, states[states != GAP], 1)
        template = np.hstack([l2_normalize(sums[:, :size]), sums[:, size:] / counts[:, None]])
    return template[:, :size], template[:, size:]
