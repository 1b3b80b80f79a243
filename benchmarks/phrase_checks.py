"""The error rates of the two checks on a new member's phrase.

    python -m benchmarks.phrase_checks CORPUS

It uses the Arabic speakers' even phrases, since the similarity threshold was fitted on the odd ones.
"""

import argparse
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np

from voxlatch_trainer.data.utterances import read_word_corpus
from voxlatch_trainer.enrollment.phrase import find_confusable_phrases, find_outlier_utterance
from voxlatch_trainer.shipped import load_shipped_background
from voxlatch_trainer.training.enroller import Enroller
from voxlatch_trainer.training.enrollment_audio import EnrollmentAudio

PHRASES = (0, 2, 4, 6, 8, 10)
UTTERANCE_COUNT = 4


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    speakers = read_word_corpus(parser.parse_args().corpus / "phrases", "ar-")
    enroller, models, outcomes = Enroller(load_shipped_background()), {}, defaultdict(list)
    for name, phrase in product(speakers, PHRASES):
        labeled = [(0, samples) for samples in speakers[name][phrase][:UTTERANCE_COUNT]]
        audio = EnrollmentAudio.from_words(labeled, enroller.recognizer.analyzer)
        voiceprint = enroller.enroll_voiceprint(audio, "phrase")
        models[name, phrase] = {"free": voiceprint, "phrase": voiceprint}
    for index, (name, phrase) in enumerate(models):
        utterances = speakers[name][phrase][:UTTERANCE_COUNT]
        other_phrases = [other for other in PHRASES if other != phrase]
        mixed = [*utterances[1:], speakers[name][other_phrases[index % len(other_phrases)]][0]]
        for label, clips in (("Four equal utterances", utterances), ("One of four differs", mixed)):
            outcomes[label].append(find_outlier_utterance(clips, enroller.recognizer) is not None)
        twin, *others = np.roll([other for other in speakers if other != name], index).tolist()
        roster = {
            other: models[other, other_phrases[row % len(other_phrases)]] for row, other in enumerate(others)
        }
        roster |= {twin: models[twin, phrase], name: models[name, phrase]}
        confusable_names = find_confusable_phrases(
            name, utterances, enroller.recognizer.with_speakers(roster)
        )
        outcomes["Another member has the phrase"].append(twin in confusable_names)
        outcomes["The other 18 members have other phrases"].append(bool(set(confusable_names) - {twin}))
    for label, rejections in outcomes.items():
        print(f"{label:<42} {sum(rejections)}/{len(rejections)} rejected")


if __name__ == "__main__":
    main()
