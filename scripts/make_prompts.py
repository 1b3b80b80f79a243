"""Make the door's bundled English messages with Flite's `slt` voice (Debian: flite).

Run from the repository's root: python -m scripts.make_prompts
"""

from scripts.flite import DIGITS, synthesize_to_file
from voxlatch.audio.prompts import BUNDLED_DIRECTORY

MESSAGES = {str(digit): word for digit, word in enumerate(DIGITS)} | {
    "welcome": "Welcome.",
    "again": "Sorry. Please try again.",
    "noisy": "Too noisy. Please come closer.",
    "once_more": "Once more.",
    "no_answer": "I heard no answer. Please start again.",
    "not_allowed": "Not at this door, or not at this hour.",
    "wait": "Please wait half a minute.",
    "later": "Please try again later.",
    "lockdown": "This door is locked down.",
    "speak": "Please speak now.",
    "wrong_code": "Wrong pin or card.",
    "code_first": "Use your pin or card first.",
    "or_code": "Or use your pin or card.",
    "recording": "This door is now recording.",
}


def main() -> None:
    for name, text in MESSAGES.items():
        synthesize_to_file(text, "slt", BUNDLED_DIRECTORY / f"{name}.opus")


if __name__ == "__main__":
    main()
