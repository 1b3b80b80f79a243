"""Make the demo's synthetic clips with Flite's voices (Debian: flite).

Run from the repository's root: python -m scripts.make_demo_clips
"""

import shutil

import numpy as np

from scripts.flite import DIGITS, synthesize_speech, synthesize_to_file, write_opus
from voxlatch.audio.samples import RATE_HZ
from voxlatch_trainer.demo.story import CLIPS

ENROLLMENT_TEXT = """
Good morning. I am reading a few lines so that the door can learn how I sound. The workshop opens at eight,
and the kettle is usually on by a quarter past. Yesterday we measured the oak boards, sharpened the chisels
and swept the yard. A parcel of brass hinges should arrive on Thursday. Please switch off the lights and
close the windows when you leave. Who borrowed my yellow tape measure? I hope the weather stays dry, because
the roof still needs fixing.
"""
GREETING = "Hello, it is only me. Could you open the door, please? I have my hands full of shopping."
PHRASES = {"awb": "Copper kettle morning", "slt": "Seven yellow bicycles"}
DURATION_FACTORS = {1: 0.9, 2: 1.0, 3: 1.15}  # the duration factor of each utterance, by its index
ATTEMPT_DURATION_FACTOR = 1.07


def main() -> None:
    shutil.rmtree(CLIPS / "voices", ignore_errors=True)
    for voice in ("awb", "kal16", "slt"):
        synthesize_to_file(ENROLLMENT_TEXT, voice, CLIPS / "voices" / voice / "enrolment.opus")
    for voice in ("awb", "rms", "slt"):
        synthesize_to_file(GREETING, voice, CLIPS / "voices" / voice / "greeting.opus")
    for voice, phrase in PHRASES.items():
        utterances = [
            np.pad(synthesize_speech(phrase, voice, factor), (0, RATE_HZ // 2))
            for factor in DURATION_FACTORS.values()
        ]
        write_opus(np.concatenate(utterances), CLIPS / "voices" / voice / "phrase.opus")
        synthesize_to_file(
            phrase, voice, CLIPS / "voices" / voice / "says-phrase.opus", ATTEMPT_DURATION_FACTOR
        )
    synthesize_to_file(PHRASES["slt"], "rms", CLIPS / "voices/rms/says-phrase.opus")
    for digit, word in enumerate(DIGITS):
        for index, factor in DURATION_FACTORS.items():
            synthesize_to_file(word, "awb", CLIPS / f"voices/awb/digits/{digit}_{index}.opus", factor)
        synthesize_to_file(word, "awb", CLIPS / f"voices/awb/answers/{digit}.opus", ATTEMPT_DURATION_FACTOR)


if __name__ == "__main__":
    main()
