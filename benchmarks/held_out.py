"""The challenge, on speakers whom the calibration never saw.

    python -m benchmarks.held_out CORPUS [--like ROSTER] [--source ar|mn] [--visits 5] [--only PATTERN]

`make models` leaves five backgrounds in build/, each calibrated without one fold of the speakers of digits/,
phrases/ and onemic/. Each fold is tested on the background that left it out, and the counts are pooled.
"""

import argparse
import os
import re
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from scripts.corpus import FOLD_COUNT, build_augmenter, list_fold
from voxlatch.audio.samples import RATE_HZ
from voxlatch.daemon.audio_router import AudioRouter
from voxlatch.door.events import Timestamp
from voxlatch.door.policy import Policy
from voxlatch.door.state_machine import Door, PersistentDoorState
from voxlatch.models.background import Background
from voxlatch.recognition.streaming import Listener
from voxlatch.roster import model_file
from voxlatch.roster.manifest import read_manifest
from voxlatch.roster.model_store import read_background
from voxlatch.roster.rules import parse_rules
from voxlatch_trainer.commands.evaluate_challenge import format_summary
from voxlatch_trainer.data.augment import Augmenter
from voxlatch_trainer.data.corpus import read_audio_clips
from voxlatch_trainer.data.utterances import draw_prompt, read_word_corpus
from voxlatch_trainer.evaluation.challenge_protocol import (
    ATTACK_SCENARIOS,
    GENUINE_SCENARIOS,
    MAX_ROSTER_SIZE,
    ChallengeProtocol,
    summarize_outcomes,
)

STRANGER_RATE = 0.001


def load_backgrounds(corpus, like):
    """Return each background, with the speakers to test on it."""
    folds = [list_fold(corpus, fold) for fold in range(FOLD_COUNT)]
    if like:
        return [(read_background(like, read_manifest(like)), set().union(*folds))]
    return [
        (model_file.read_model(Path(f"build/without-fold-{fold}.model"), Background), speakers)
        for fold, speakers in enumerate(folds)
    ]


def count_logged_in_queue(protocol, speaker, rng):
    """Count the speakers logged when a whole roster says its phrases half a second apart."""
    recognizer = protocol.get_recognizer(speaker, False, False)
    phrases = [
        protocol.build_generator(name, "phrase", rng).sample_words([protocol.phrase_by_speaker[name]])[0]
        for name in recognizer.names
    ]
    listener = Listener(recognizer)
    verdicts = (
        listener.feed(protocol.build_generator(speaker, "phrase", rng).join_words(phrases, (0.5, 0.5)))
        + listener.finish()
    )
    return len({verdict.speaker for verdict in verdicts} - {None})


def simulate_impostor_hour(protocol, speaker, rng):
    """Return whether an impostor who replays phrases is accepted within an hour, and the attempt count."""
    recognizer, clock = protocol.get_recognizer(speaker, True, False), [0.0]

    def get_timestamp():
        return Timestamp(clock[0], datetime.fromtimestamp(1.8e9 + clock[0], UTC), True)

    def feed_audio(samples):
        for start in range(0, len(samples), 2048):
            clock[0] += 2048 / RATE_HZ
            router.process_audio(samples[start : start + 2048])
            door.tick(get_timestamp(), is_speech_active=router.is_speech_active)

    door = Door(
        Policy("front", "challenge"),
        lambda: "".join(map(str, draw_prompt(rng))),
        get_timestamp(),
        PersistentDoorState(),
    )
    rules = "\n".join(f'people."{name}" = {{doors = "any", hours = "any"}}' for name in recognizer.names)
    door.rules, router = (
        parse_rules(rules, Path("people.toml"), recognizer.names),
        AudioRouter(door, get_timestamp, recognizer),
    )
    order, attempt_count = rng.permutation(recognizer.names), 0
    while clock[0] < 3600 and not any(
        getattr(output, "event_type", "") == "granted" for output in door.output
    ):
        member = order[attempt_count % len(order)]
        feed_audio(protocol.generate_phrase(member, member, None, rng))
        attempt_count += 1
        while door.phase != "idle":
            door.handle_prompt_finished(get_timestamp())
            feed_audio(
                np.pad(
                    protocol.build_generator(speaker, "digits", rng).generate_utterance(
                        list(map(int, door.digits))
                    ),
                    (0, 2 * RATE_HZ),
                )
            )
        clock[0] += door.throttle.get_remaining_s(clock[0])
    return clock[0] < 3600, attempt_count


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--visits", type=int, default=5, help="of each kind, by each speaker")
    parser.add_argument("--hours", type=int, default=1, help="for each stranger")
    parser.add_argument("--only", default="", help="a pattern for queue, hour and the kinds of visit")
    parser.add_argument("--like", type=Path, metavar="ROSTER", help="use this roster's background")
    parser.add_argument("--source", default="ar", help="the prefix of the speakers in digits/")
    parser.add_argument(
        "--doorway", action="store_true", help="generated rooms and the noises of test-noise/"
    )
    options = parser.parse_args()
    corpus, backgrounds = options.corpus, load_backgrounds(options.corpus, options.like)
    augmenter = build_augmenter(corpus, 1)
    if options.doorway:
        augmenter = Augmenter((), read_audio_clips(corpus / "test-noise"))
    digits, phrases = (
        read_word_corpus(corpus / name, f"{options.source}-") for name in ("digits", "phrases")
    )
    protocol = ChallengeProtocol(digits, phrases, augmenter, backgrounds[0][0], STRANGER_RATE)
    outcomes, hours, queues = defaultdict(list), [], []
    for background, held_out in backgrounds:
        protocol.recalibrate(background)
        speakers = [name for name in digits if name in held_out]
        for name in filter(re.compile(options.only).search, GENUINE_SCENARIOS | ATTACK_SCENARIOS):
            outcomes[name] += protocol.run_scenario(name, options.visits, speakers)
        for seed, speaker in enumerate(
            speakers * options.hours if re.search(options.only, "hour") and phrases else ()
        ):
            hours.append(simulate_impostor_hour(protocol, speaker, np.random.default_rng(seed)))
        for seed, speaker in enumerate(speakers if re.search(options.only, "queue") and phrases else ()):
            queues.append(count_logged_in_queue(protocol, speaker, np.random.default_rng(seed)))
    summaries = {
        key: {name: summarize_outcomes(name, outcomes[name]) for name in scenarios if outcomes[name]}
        for key, scenarios in (("right", GENUINE_SCENARIOS), ("wrong", ATTACK_SCENARIOS))
    }
    counts = {
        "people": len(digits),
        "rooms": len(augmenter.rooms),
        "noises": len(augmenter.noises),
    }
    print(format_summary(counts | summaries | {"stranger_rate": STRANGER_RATE}))
    if queues:
        print(
            f"\nA queue of {MAX_ROSTER_SIZE} phrases: {np.mean(queues):.1f} are logged, "
            f"over {len(queues)} queues"
        )
    if hours:
        print(
            f"\n{sum(accepted for accepted, _ in hours)} of {len(hours)} hours ended with a stranger in;",
            end=" ",
        )
        print(f"the median hour had {np.median([attempt_count for _, attempt_count in hours]):.0f} turns")


if __name__ == "__main__":
    main()
