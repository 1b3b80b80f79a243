"""Fits the thresholds of enrollment's speaker checks, and measures both kinds of error.

    python -m benchmarks.speaker_checks CORPUS [fit] [--like ROSTER]

`fit` prints the constants of enrollment/speaker_checks.py and similarity.py, from the even speakers of
digits/, phrases/, onemic/ and the children. The measurement takes the odd speakers, and door/.
"""

import argparse
import os
from functools import reduce
from itertools import pairwise
from operator import add
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from scripts.corpus import CHILDREN, list_learners
from voxlatch.audio.samples import RATE_HZ
from voxlatch.roster.manifest import read_manifest
from voxlatch.roster.model_store import read_background
from voxlatch_trainer.data.augment import Augmenter
from voxlatch_trainer.data.corpus import read_joined_audio
from voxlatch_trainer.enrollment.similarity import (
    compute_false_accept_rates,
    find_duplicate_voices,
    score_other_speakers,
)
from voxlatch_trainer.enrollment.speaker_checks import MIN_COUNT_LLR, MIN_LLR, SpeakerChecker
from voxlatch_trainer.shipped import load_shipped_background
from voxlatch_trainer.training.enroller import Enroller
from voxlatch_trainer.training.enrollment_audio import EnrollmentAudio

FALSE_REJECT_RATE = 0.01  # of one speaker's pairs of recordings
COUNT_MARGIN_LLR = 1  # all three counts of a recording are tested
SAME_VOICE_MARGIN = 100  # times rarer than the closest two of these few people, who are not kin
FILE_SAMPLES = 24 * RATE_HZ


def read_matching(directory, pattern="*", max_count=None):
    return read_joined_audio(sorted(directory.glob(pattern))[:max_count])


def read_digits_and_phrases(corpus, half, utterance_count=4):
    """Return each speaker's three counts of the digits, and `utterance_count` utterances of three phrases."""
    return {
        speaker.name: (
            read_matching(corpus / "digits" / speaker.name, "?_[012].*"),
            [read_matching(speaker, f"{phrase:02}_*", utterance_count) for phrase in (3, 7, 11)],
        )
        for speaker in sorted(corpus.glob("phrases/ar-*"))[half::2]
    }


def read_counts(corpus, half):
    """Return each speaker's first count from 0 to 9, and two further ones."""
    return {
        speaker.name: (
            read_matching(speaker, "?_0.*"),
            [read_matching(speaker, f"?_{index}.*") for index in (1, 2)],
        )
        for speaker in sorted(corpus.glob("digits/[am]*"))[half::2]
    }


def read_one_microphone(corpus, half):
    return read_halves(sorted(corpus.glob("onemic/*"))[half::2])


def read_children(corpus, half):
    return read_halves(
        [path for path in list_learners(corpus, held_out=True) if path.name in CHILDREN][half::2]
    )


def read_halves(directories):
    """Return the two halves of each speaker's speech."""
    halves = {speaker.name: np.array_split(read_matching(speaker), 2) for speaker in directories}
    return {name: (first, [second]) for name, (first, second) in halves.items()}


def read_other_days(corpus):
    """Return each speaker's enrollment, and twelve seconds of another chapter."""
    members = (
        speaker
        for speaker in sorted(corpus.glob("door/enroll/*"))
        if (corpus / "door/quiet" / speaker.name).is_dir()
    )
    return {
        speaker.name: (
            read_matching(speaker),
            [read_matching(corpus / "door/quiet" / speaker.name, max_count=4)],
        )
        for speaker in members
    }


def move_to_room(people):
    """Return the same recordings, all made in one room with noise at 15 dB."""
    rng = np.random.default_rng(0)
    condition = Augmenter().sample_doorway(rng, 15)
    return {
        name: (condition.apply(first, rng), [condition.apply(clip, rng) for clip in later])
        for name, (first, later) in people.items()
    }


def compare_recordings(checker, people):
    """Return the LLRs of each later recording against each first one: of the same speaker, and of others."""
    later = [
        (name, reduce(add, checker.summarize_chunks(clip)))
        for name, (_, rest) in people.items()
        for clip in rest
    ]
    names, statistics = zip(*later, strict=True)
    llrs = np.array(
        [
            checker.compute_llrs(reduce(add, checker.summarize_chunks(first)), statistics)
            for first, _ in people.values()
        ]
    )
    is_same = np.equal.outer(list(people), names)
    return llrs[is_same], llrs[~is_same]


def compare_members(enroller, people, few_words):
    """Return each person's LLRs against the other members, and those of a later recording against all."""
    analyzer = enroller.recognizer.analyzer
    audio = {
        name: [EnrollmentAudio(clip, analyzer, [(0, clip)] * few_words) for clip in (first, later[0])]
        for name, (first, later) in people.items()
    }
    recognizer = enroller.recognizer.with_speakers(
        {name: enroller.enroll_speaker({"free": pair[0]}) for name, pair in audio.items()}
    )
    return (
        [score_other_speakers(name, pair, recognizer) for name, pair in audio.items()],
        {name: score_other_speakers("", pair[1:], recognizer) for name, pair in audio.items()},
    )


def fit_thresholds(corpus, background):
    checker = SpeakerChecker(background)
    groups = [read_digits_and_phrases(corpus, 0), read_one_microphone(corpus, 0)]
    rng = np.random.default_rng(0)
    other_microphones = [
        {
            name: (first, [Augmenter().sample_microphone(rng).apply(clip, rng) for clip in later])
            for name, (first, later) in group.items()
        }
        for group in groups
    ]
    same = [
        compare_recordings(checker, group)[0]
        for group in (*groups, *map(move_to_room, groups), *other_microphones)
    ]
    print(f"MIN_LLR = {np.quantile(np.concatenate(same), FALSE_REJECT_RATE):.1f}")
    counts = read_counts(corpus, 0)
    same = np.concatenate([compare_recordings(checker, group)[0] for group in (counts, move_to_room(counts))])
    print(f"MIN_COUNT_LLR = {np.quantile(same, FALSE_REJECT_RATE) - COUNT_MARGIN_LLR:.1f}")
    enroller = Enroller(background)
    closest = min(
        min(compute_false_accept_rates(llrs, enroller.recognizer).values())
        for people, few_words in zip([*groups, read_children(corpus, 0)], (True, False, False), strict=True)
        for llrs in compare_members(enroller, people, few_words)[0]
    )
    print(f"SAME_VOICE_RATE = {closest / SAME_VOICE_MARGIN:.0e}")


def print_errors(label, false_rejects, false_accepts):
    false_rejects, false_accepts = (
        f"{sum(errors)} of {len(errors)}" for errors in (false_rejects, false_accepts)
    )
    print(f"{label:48} refused wrongly {false_rejects}, passed wrongly {false_accepts}", flush=True)


def measure_errors(corpus, background):
    checker, enroller = SpeakerChecker(background), Enroller(background)
    groups = {
        "phrase and digits": read_digits_and_phrases(corpus, 1),
        "one microphone": read_one_microphone(corpus, 1),
        "another day": read_other_days(corpus),
    }
    for label, people in (
        groups | {"phrase and digits, noisy room": move_to_room(groups["phrase and digits"])}
    ).items():
        same, different = compare_recordings(checker, people)
        print_errors(f"Two recordings: {label}", same < MIN_LLR, different >= MIN_LLR)
    counts = read_counts(corpus, 1)
    for label, people in {"Three counts": counts, "Three counts, noisy room": move_to_room(counts)}.items():
        rejections = [
            checker.count_checker.find_other_speaker([first, *later], MIN_COUNT_LLR) is not None
            for first, later in people.values()
        ]
        print_errors(label, rejections, compare_recordings(checker.count_checker, people)[1] >= MIN_COUNT_LLR)
    speakers = sorted(corpus.glob("digits/[am]*"))[1::2]
    groups["digits again"] = {
        speaker.name: (read_matching(speaker, "?_[012].*"), [read_matching(speaker, "?_[345].*")])
        for speaker in speakers
    }
    groups["children"] = read_children(corpus, 1)
    for label, people in groups.items():
        others, again = compare_members(enroller, people, few_words="digits" in label)
        print_errors(
            f"A second name: {label}",
            [bool(find_duplicate_voices(llrs, enroller.recognizer)) for llrs in others],
            [name not in find_duplicate_voices(llrs, enroller.recognizer) for name, llrs in again.items()],
        )
    files = [first[:FILE_SAMPLES] for first, _ in groups["another day"].values()]
    shared = [
        np.r_[first[: len(first) // 2], second[len(second) // 2 :]] for first, second in pairwise(files)
    ]
    print_errors(
        "Two speakers in a file",
        list(map(checker.has_two_speakers, files)),
        [not checker.has_two_speakers(clip) for clip in shared],
    )
    noisy = [first for first, _ in move_to_room(groups["another day"]).values()]
    print_errors("One speaker in a file, noisy room", list(map(checker.has_two_speakers, noisy)), [])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("job", nargs="?", choices=("fit", "measure"), default="measure")
    parser.add_argument("--like", type=Path, metavar="ROSTER", help="use this roster's background")
    options = parser.parse_args()
    like = options.like
    job = fit_thresholds if options.job == "fit" else measure_errors
    job(options.corpus, read_background(like, read_manifest(like)) if like else load_shipped_background())
