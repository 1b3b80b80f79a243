"""The observed stranger rate on shared microphones, by roster size and condition, at a stated 0.001.

    python -m benchmarks.stranger_rate CORPUS [--like ROSTER] [--only PATTERN]

Each fold of the speakers uses the calibration that `make models` fitted without it. With --like, all use
that roster's, so leave out the speakers that it was calibrated on. Every answer is taken to be correct.
No microphone has 200 speakers, so that column counts pairs at the threshold of such a roster.
"""

import argparse
import os
import re
from collections import defaultdict
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from benchmarks.held_out import STRANGER_RATE, load_backgrounds
from scripts.corpus import CHILDREN, list_learners
from scripts.make_models import arrange_populations, collect_populations, collect_shipped_trials
from voxlatch_trainer.data.corpus import read_speech_by_speaker
from voxlatch_trainer.data.discovery import list_speaker_directories
from voxlatch_trainer.evaluation.trials import run_free_trials
from voxlatch_trainer.training.calibration_trials import add_cohort_entry, split_free_speech
from voxlatch_trainer.training.enroller import Enroller
from voxlatch_trainer.training.enrollment_audio import EnrollmentAudio

SIZES, LARGE_SIZE = (1, 4, 20), 200


def count_accepted(trials, calibration):
    """Return (accepted, tried) for each roster size, for pairs at LARGE_SIZE, and for members alone."""
    outcomes = [trials.decide_impostors(calibration, size, STRANGER_RATE) for size in SIZES]
    outcomes.append(trials.decide_impostors(calibration, 1, STRANGER_RATE / LARGE_SIZE))
    outcomes.append(trials.decide_members(calibration, 1, STRANGER_RATE)[0])
    return np.array([(outcome.sum(), outcome.size) for outcome in outcomes])


def print_row(label, counts):
    print(f"{label:<44}", *(f"{f'{accepted}/{tried}':>12}" for accepted, tried in counts), flush=True)


def get_condition_label(enrollment, attempts):
    if "cohort" in attempts:
        return "with a cohort"
    return {"quiet": "enrolled in quiet", "room": "enrolled in a room", "adapted": "adapted"}[enrollment]


def measure_populations(trials, backgrounds):
    for text, populations in trials.items():
        for population, groups in populations.items():
            totals = defaultdict(int)
            for background, speakers in backgrounds:
                for conditions, trial_set in (item for sets in groups for item in sets.items()):
                    held_out = trial_set.select(
                        np.ones(len(trial_set.members), bool), np.isin(trial_set.speakers, list(speakers))
                    )
                    totals[get_condition_label(*conditions)] += count_accepted(
                        held_out, background.calibrations[text]
                    )
            for condition, counts in totals.items():
                print_row(f"{text}, {population}, {condition}", counts)


def measure_mismatched_cohorts(corpus, backgrounds):
    """Measure speakers who differ from the cohort, against impostors who resemble them."""
    enroller = Enroller(backgrounds[0][0])
    microphone = read_speech_by_speaker(list_speaker_directories(corpus / "onemic"))
    learners = read_speech_by_speaker(list_learners(corpus, held_out=True))
    women = {name for name in microphone if name.startswith("f")}
    cases = {
        "a woman among men": (microphone, women),
        "a man among women": (microphone, microphone.keys() - women),
        "a child among adults": (learners, CHILDREN & learners.keys()),
    }
    for label, (speech, minority) in cases.items():
        audio, speakers = {name: split_free_speech(samples) for name, samples in speech.items()}, {}
        for name, speaker in audio.items():
            enrollment = EnrollmentAudio(speaker.enrollment[0][1], enroller.recognizer.analyzer)
            voiceprint = enroller.enroll_voiceprint(enrollment, "free")
            is_cohort = name not in minority
            speakers[name] = {
                "free": add_cohort_entry(enroller.recognizer, voiceprint, enrollment)
                if is_cohort
                else voiceprint
            }
        attempts = [
            (name, utterances[0].samples) for name in sorted(minority) for utterances in audio[name].attempts
        ]
        trials = run_free_trials(enroller.recognizer.with_speakers(speakers), attempts).select_speakers(
            minority
        )
        counts = sum(
            count_accepted(
                trials.select(np.ones(len(trials.members), bool), np.isin(trials.speakers, list(held_out))),
                background.calibrations["free"],
            )
            for background, held_out in backgrounds
        )
        print_row(label, counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--like", type=Path, metavar="ROSTER", help="use this roster's background")
    parser.add_argument(
        "--only", default="", help="a pattern for 'lopsided' and rows such as 'free children'"
    )
    arguments = parser.parse_args()
    corpus, backgrounds = arguments.corpus, load_backgrounds(arguments.corpus, arguments.like)
    populations = {
        text: {
            name: groups for name, groups in by_name.items() if re.search(arguments.only, f"{text} {name}")
        }
        for text, by_name in arrange_populations(corpus).items()
    }
    if arguments.like:
        background = backgrounds[0][0]
        features = {text: list(calibration.weights) for text, calibration in background.calibrations.items()}
        trials = collect_populations(corpus, f"like-{arguments.like.name}", background, populations, features)
    else:
        trials = collect_shipped_trials(corpus, populations)
    print(" " * 44, *(f"{label:>12}" for label in (*SIZES, f"{LARGE_SIZE}, pairs", "members")))
    measure_populations(trials, backgrounds)
    if re.search(arguments.only, "lopsided"):
        measure_mismatched_cohorts(corpus, backgrounds)


if __name__ == "__main__":
    main()
