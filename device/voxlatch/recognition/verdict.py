"""What the door concludes from a greeting, an answer or an attempt in free speech."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from voxlatch.features.vad import Block, Speech
from voxlatch.models.background import TextType

Reason = Literal[
    "voice",  # accepted on free speech
    "phrase",  # accepted on the speaker's phrase
    "challenge",  # accepted on the prompted digits
    "prompt",  # a challenge door would now give digits
    "again",  # it would give other digits
    "stranger",
    "ambiguous",  # the best two speakers are within the margin
    "no_phrase",  # free speech, where a phrase is required
    "too_short",
    "no_speech",
    "empty_roster",
    "wrong_digits",
    "no_digits",  # a speaker who has not enrolled the digits
    "expired",  # an answer after the visit's end
]

NAMING_RATE = 0.05  # the false accept rate for naming the speaker in a rejection, which unlocks nothing


@dataclass(frozen=True)
class AttemptSpeech:
    """The speech behind a verdict, for adaptation. It is never stored."""

    text: TextType
    words: Sequence[tuple[Speech, Sequence[int]]] = ()  # a phrase, or the correct answers
    free_speech_blocks: Sequence[Block] = ()  # of free speech: it grows until the speaker pauses


@dataclass(frozen=True)
class Verdict:
    reason: Reason
    speaker: str | None = None  # set only if accepted
    score: float = 0.0  # a natural-log likelihood ratio
    resembles: str | None = None  # whose phrase was said, or whose voiceprint a rejected attempt is close to
    noisy: bool = False  # whether the SNR was low, whoever spoke
    speech: AttemptSpeech | None = field(default=None, compare=False, repr=False)

    @property
    def accepted(self) -> bool:
        return self.speaker is not None

    @property
    def by_phrase(self) -> bool:
        """Whether an enrolled phrase was said, by any speaker."""
        return self.speech is not None and self.speech.text == "phrase"
