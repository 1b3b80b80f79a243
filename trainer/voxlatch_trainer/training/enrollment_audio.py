"""One speaker's enrollment audio, as clean and augmented speech segments."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice

import numpy as np

from voxlatch.audio.samples import Samples
from voxlatch.features.framing import FrameAnalyzer
from voxlatch.features.vad import Speech, find_speech
from voxlatch.models.background import TextType
from voxlatch_trainer.data.augment import generate_doorways, split_into_chunks

_AUGMENTED_CHUNK_COUNT = 60  # six copies of half a minute

LabeledUtterance = tuple[int, Samples]
"""A digit, or 0 for any other text, and one utterance of it."""


def find_speech_segments(clips: list[Samples], analyzer: FrameAnalyzer) -> list[Speech]:
    """Return one segment for each of `clips` that holds speech."""
    segments = (
        find_speech(frames, analyzer.arithmetic)
        for samples in clips
        if len(frames := analyzer.analyze_recording(samples))
    )
    return [speech for speech in segments if speech.duration_s]


@dataclass(frozen=True)
class EnrollmentAudio:
    samples: Samples
    analyzer: FrameAnalyzer
    words: Sequence[LabeledUtterance] = ()  # if that is all that `samples` holds

    @classmethod
    def from_words(cls, words: Sequence[LabeledUtterance], analyzer: FrameAnalyzer) -> "EnrollmentAudio":
        """Concatenate `words` in shuffled order, so that each chunk has different ones, as answers do."""
        order = np.random.default_rng(0).permutation(len(words)).tolist()
        return cls(np.concatenate([words[index][1] for index in order]), analyzer, words)

    @cached_property
    def clean(self) -> list[Speech]:
        return find_speech_segments(split_into_chunks(self.samples), self.analyzer)

    @cached_property
    def _augmented(self) -> tuple[list[Speech], Iterator[Speech]]:
        """The augmented segments that were computed so far, and an iterator over the remaining ones."""
        return [], _iterate_augmented(self.samples, self.analyzer)

    def get_augmented(self, max_count: int | None = None) -> list[Speech]:
        """Return the first `max_count` segments in generated rooms and noise, or all of them.

        They are deterministic, and computed on first use.
        """
        computed, remaining = self._augmented
        computed += islice(remaining, None if max_count is None else max(max_count - len(computed), 0))
        return computed[:max_count]


def _iterate_augmented(samples: Samples, analyzer: FrameAnalyzer) -> Iterator[Speech]:
    rng, chunks = np.random.default_rng(0), split_into_chunks(samples)
    copies = chunks * int(np.clip(round(_AUGMENTED_CHUNK_COUNT / len(chunks)), 1, 6))
    for condition, chunk in zip(cycle(generate_doorways()), copies):
        yield from find_speech_segments([condition.apply(chunk, rng)], analyzer)


def group_audio_by_text(
    words: Mapping[TextType, Sequence[LabeledUtterance]], analyzer: FrameAnalyzer
) -> dict[TextType, EnrollmentAudio]:
    """Return the audio of each voiceprint. Without free speech, the digits and the phrase replace it."""
    audio: dict[TextType, EnrollmentAudio] = {
        text: EnrollmentAudio.from_words(utterances, analyzer)
        for text, utterances in words.items()
        if text != "free"
    }
    if "free" in words:
        audio["free"] = EnrollmentAudio(np.concatenate([samples for _, samples in words["free"]]), analyzer)
    else:
        all_words = [word for utterances in words.values() for word in utterances]
        audio["free"] = EnrollmentAudio.from_words(all_words, analyzer)
    return audio
