"""CPU time of a whole visit, a phrase and one answer, by the roster's size.

    python benchmarks/visit.py CORPUS

The larger roster repeats the other speakers' voiceprints.
"""

import os
import sys
import time
from itertools import cycle, islice
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from voxlatch import Roster
from voxlatch_trainer.data.augment import Augmenter
from voxlatch_trainer.data.utterances import draw_prompt, read_word_corpus
from voxlatch_trainer.evaluation.challenge_protocol import ChallengeProtocol
from voxlatch_trainer.shipped import load_shipped_background

VISIT_COUNT = 5  # of each speaker


def time_visit_s(roster, phrase, prompt, answer):
    start_s, visit = time.process_time(), roster.visit()
    prompted = visit.greet(phrase).reason == "prompt"
    visit.answer(answer, "".join(map(str, prompt)))
    return time.process_time() - start_s if prompted else np.nan


def main(corpus):
    digits, phrases = (read_word_corpus(corpus / name) for name in ("digits", "phrases"))
    digits = {name: utterances for name, utterances in digits.items() if name in phrases}
    protocol = ChallengeProtocol(digits, phrases, Augmenter(), load_shipped_background(), 0.001)
    times_s = []
    rng = np.random.default_rng(0)
    for speaker in digits:
        small_roster = protocol.get_recognizer(speaker, False, False)
        others = cycle(model for name, model in small_roster.speakers.items() if name != speaker)
        large_roster = small_roster.with_speakers(
            {str(index): model for index, model in enumerate(islice(others, 999))}
            | {speaker: small_roster.speakers[speaker]}
        )
        for prompt in (draw_prompt(rng) for _ in range(VISIT_COUNT)):
            phrase = protocol.generate_phrase(speaker, speaker, None, rng)
            answer = protocol.build_generator(speaker, "digits", rng).generate_utterance(prompt)
            times_s.append(
                [
                    time_visit_s(Roster(None, recognizer), phrase, prompt, answer)
                    for recognizer in (small_roster, large_roster)
                ]
            )
    for speaker_count, durations_s in zip(
        (len(small_roster.names), len(large_roster.names)), np.transpose(times_s), strict=True
    ):
        prompted = f"{np.isfinite(durations_s).sum()} of {len(durations_s)} prompted"
        print(f"{speaker_count:>5} members: {1000 * np.nanmedian(durations_s):.1f} ms, {prompted}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
