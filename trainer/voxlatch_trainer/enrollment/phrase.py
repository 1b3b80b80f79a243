"""Finds the utterances of a phrase, and checks that they match each other and no enrolled phrase."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy  # its submodules load on first use, which takes seconds

from voxlatch.audio.samples import Samples
from voxlatch.errors import VoxlatchError
from voxlatch.features.vad import Speech
from voxlatch.numeric.arithmetic import Array
from voxlatch.recognition.endpointing import MIN_SPEECH_S
from voxlatch.recognition.recognizer import Recognizer
from voxlatch.text.phrase import CLAIM_RATE, MAX_PHRASE_S, PhraseCheck, compute_phrase_features
from voxlatch.text.templates import WordTemplates
from voxlatch_trainer.data.discovery import find_audio_files
from voxlatch_trainer.enrollment.quality import (
    MIN_UTTERANCES,
    Clip,
    find_utterance_speech,
    read_short_recording,
)
from voxlatch_trainer.enrollment.segmentation import PauseSegmenter
from voxlatch_trainer.training.train_word_templates import build_utterance_templates
from voxlatch_trainer.training.word_similarity import compute_word_similarities

MAX_PHRASE_UTTERANCES = 10
_MAX_RECORDING_S = 60
_MAX_LENGTH_RATIO = 1.45  # between an utterance and the median utterance
_FALSE_REJECT_RATE = 0.005  # the fraction of new phrases that may wrongly match an enrolled one


def read_phrase_clips(path: Path, recognizer: Recognizer) -> list[Clip]:
    """Read the phrase at `path`: one file for each utterance, or a single recording of them all."""
    paths = find_audio_files([path])
    if len(paths) > MAX_PHRASE_UTTERANCES:
        raise VoxlatchError(
            f"{path} has {len(paths)} recordings; give {MIN_UTTERANCES} to 5 utterances of the phrase"
        )
    recordings = [
        (str(audio_path), read_short_recording(audio_path, _MAX_RECORDING_S)) for audio_path in paths
    ]
    return validate_phrase_utterances(
        split_phrase_recording(*recordings[0], recognizer) if len(recordings) == 1 else recordings, recognizer
    )


def validate_phrase_utterances(
    utterances: Sequence[tuple[str, Samples]], recognizer: Recognizer
) -> list[Clip]:
    """Return a clip for each pair of source and samples, or raise if they are not one short phrase."""
    clips = [build_phrase_clip(source, samples, recognizer) for source, samples in utterances]
    if len({clip.samples.tobytes() for clip in clips}) < MIN_UTTERANCES:
        raise VoxlatchError(f"a phrase needs {MIN_UTTERANCES} to 5 different utterances; record more")
    if (outlier_index := find_outlier_utterance([clip.samples for clip in clips], recognizer)) is not None:
        raise VoxlatchError(
            f"{clips[outlier_index].source} is not the same words as the other utterances; record it again"
        )
    return clips


def build_phrase_clip(source: str, samples: Samples, recognizer: Recognizer) -> Clip:
    """Return the clip of one utterance of a phrase, or raise if it is too short or too long."""
    speech_s = find_utterance_speech(samples, recognizer.analyzer).duration_s
    if not MIN_SPEECH_S <= speech_s <= MAX_PHRASE_S - 1:
        raise VoxlatchError(
            f"{source} has {speech_s:.1f} s of speech; an utterance is two to four words, said once"
        )
    return Clip(source, samples, speech_s, phrase=True)


def find_outlier_utterance(utterances: Sequence[Samples], recognizer: Recognizer) -> int | None:
    """Return the index of an utterance that does not match most of the others as a phrase, or None."""
    templates = [
        build_utterance_templates(recognizer.template_scorer, [utterance], recognizer.analyzer)
        for utterance in utterances
    ]
    log_odds = np.array(
        [
            _compute_log_odds(find_utterance_speech(utterance, recognizer.analyzer), templates, recognizer)
            for utterance in utterances
        ]
    )
    log_odds = np.maximum(log_odds, log_odds.T)
    threshold = _get_phrase_check(recognizer).other_speech.get_threshold(CLAIM_RATE)
    count = len(utterances)
    off_diagonal = log_odds[~np.eye(count, dtype=bool)].reshape(count, -1)
    agreement = np.sort(off_diagonal)[:, (count - 1) // 2]  # at least half of the others reach it
    # If two phrases are said equally often, every utterance agrees with half of the others.
    cluster_count, _ = scipy.sparse.csgraph.connected_components(log_odds >= threshold)
    return None if agreement.min() >= threshold and cluster_count == 1 else int(agreement.argmin())


def find_confusable_phrases(name: str, utterances: Sequence[Samples], recognizer: Recognizer) -> list[str]:
    """Return the other speakers whose phrase matches that of `name`, or whom `utterances` would claim."""
    if not (other_names := [other for other in recognizer.names_by_text["phrase"] if other != name]):
        return []
    check = _get_phrase_check(recognizer)
    templates = [recognizer.get_templates(other, "phrase") for other in other_names]
    claim_log_odds = np.mean(
        [
            _compute_log_odds(find_utterance_speech(utterance, recognizer.analyzer), templates, recognizer)
            for utterance in utterances
        ],
        axis=0,
    )
    cosines = compute_word_similarities(
        recognizer.get_templates(name, "phrase").phonetic[0], [template.phonetic[0] for template in templates]
    )
    is_same_phrase = cosines >= check.different_phrases.get_threshold(_FALSE_REJECT_RATE / len(other_names))
    return [
        other_names[index]
        for index in np.flatnonzero(
            is_same_phrase | (claim_log_odds >= check.get_threshold(CLAIM_RATE, len(other_names)))
        )
    ]


def split_phrase_recording(
    source: str, samples: Samples, recognizer: Recognizer
) -> list[tuple[str, Samples]]:
    """Split `samples` at the longest pauses. The shorter pauses lie between the words of one utterance."""
    segmenter, location = PauseSegmenter(samples, recognizer.analyzer), ""
    longest_pauses_s = np.r_[np.sort(segmenter.lengths_s)[::-1], 0][
        MIN_UTTERANCES - 2 : MAX_PHRASE_UTTERANCES
    ]
    if len(longest_pauses_s) > 1:
        segments = segmenter.split_at_pauses(longest_pauses_s[np.diff(longest_pauses_s).argmin()])
        utterances = [segment.samples for segment in segments]
        if (outlier_index := find_outlier_utterance(utterances, recognizer)) is None and (
            outlier_index := _find_length_outlier(utterances)
        ) is None:
            return [(f"{source} at {segment.start_s:.1f} s", segment.samples) for segment in segments]
        location = f" (it differs at {segments[outlier_index].start_s:.1f} s)"
    raise VoxlatchError(
        f"{source} does not hold the same words {MIN_UTTERANCES} times or more{location}; "
        "record nothing but the phrase, with a second's pause after each utterance"
    )


def _find_length_outlier(utterances: Sequence[Samples]) -> int | None:
    """Return the index of an utterance as short as part of the phrase or as long as two, or None."""
    log_lengths = np.log([len(utterance) for utterance in utterances])
    deviations = np.abs(log_lengths - np.median(log_lengths))
    return int(deviations.argmax()) if deviations.max() > np.log(_MAX_LENGTH_RATIO) else None


def _compute_log_odds(speech: Speech, templates: Sequence[WordTemplates], recognizer: Recognizer) -> Array:
    """Return the log-odds that `speech` is the phrase of each of `templates`."""
    return _get_phrase_check(recognizer).compute_log_odds(
        compute_phrase_features(speech, templates, recognizer.template_scorer)[0]
    )


def _get_phrase_check(recognizer: Recognizer) -> PhraseCheck:
    if not recognizer.phrase_check:
        raise VoxlatchError(
            "this roster is of an earlier release, without phrase models; run `voxlatch rebuild` first"
        )
    return recognizer.phrase_check
