"""The door's voice decisions, for any Python program. docs/reference/python-api.md has an example."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from voxlatch.audio.preprocess import Preprocessor
from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.errors import VoxlatchError
from voxlatch.features.vad import Block, iterate_speech_chunks
from voxlatch.recognition.challenge import Challenge, ChallengeResponse
from voxlatch.recognition.recognizer import Recognizer
from voxlatch.recognition.streaming import NO_SPEECH, Listener, Purpose, select_best_verdict
from voxlatch.recognition.verdict import Verdict
from voxlatch.roster.adaptation_store import AdaptationStore
from voxlatch.roster.manifest import Manifest, read_manifest
from voxlatch.roster.model_store import (
    AdaptationKeys,
    ArithmeticName,
    get_arithmetic,
    read_background,
    read_speakers,
)

Directory = str | os.PathLike[str]
Audio = str | os.PathLike[str] | NDArray[np.floating[Any]]
"""The path of a recording, or mono float samples at 16 kHz."""

_CHUNK_SAMPLES = 4 * RATE_HZ


@dataclass(frozen=True)
class Roster:
    """The enrolled speakers of one roster directory, and the models that recognize them."""

    manifest: Manifest
    recognizer: Recognizer
    adaptation_keys: AdaptationKeys = field(default_factory=dict)
    adaptation_store: AdaptationStore | None = None

    @classmethod
    def open(
        cls, folder: Directory, state: Directory | None = None, *, arithmetic: ArithmeticName = "float"
    ) -> Self:
        """Load the roster in the directory `folder`.

        `state` is a directory for adapted models. Without it, nothing is adapted.
        """
        manifest = read_manifest(Path(folder))
        background = read_background(Path(folder), manifest)
        speakers, keys = read_speakers(Path(folder), manifest, background)
        recognizer = Recognizer(background, manifest.stranger_rate, get_arithmetic(arithmetic))
        roster = cls(manifest, recognizer.with_speakers(speakers), keys)
        return roster.with_state(Path(state)) if state is not None else roster

    def with_state(self, state: Path) -> Self:
        """Use the adapted models in `state`, and erase those of people who are no longer on the roster."""
        enrolled = self.recognizer.enrolled
        store = AdaptationStore(state, self.adaptation_keys, enrolled)
        store.delete_stale_files()
        recognizer = self.recognizer.with_speakers(enrolled, store.load_speakers())
        return replace(self, recognizer=recognizer, adaptation_store=store)

    @property
    def names(self) -> list[str]:
        return list(self.recognizer.names)

    def identify(self, audio: Audio) -> Verdict:
        """Return the first acceptance in `audio`, on free speech or a phrase, or else the rejection."""
        return self._process_recording("identify", audio)

    def identify_with_scores(self, audio: Audio) -> tuple[Verdict, dict[str, float]]:
        """Also return each speaker's LLR for all of `audio` as free speech, or zero if it has no speech."""
        if not self.names:
            return self.identify(audio), {}
        recognizer, listener = self.recognizer, Listener(self.recognizer)
        best = NO_SPEECH

        def process_blocks(blocks: Iterable[Block]) -> Iterator[Block]:
            nonlocal best
            for block in blocks:
                if not best.accepted and (verdict := listener.process_block(block)):
                    best = select_best_verdict(best, verdict)
                yield block

        blocks = process_blocks(listener.vad.iterate_blocks(_read_chunks(audio)))
        scores = recognizer.score_segments(iterate_speech_chunks(blocks, recognizer.arithmetic))
        return listener.process_recording((), best), dict(zip(recognizer.names, scores.tolist(), strict=True))

    def visit(self) -> "Visit":
        """Start the dialogue of one person with a challenge door."""
        return Visit(self)

    def learn(self, verdict: Verdict, when: datetime, speaker: str | None = None) -> bool:
        """Adapt a voiceprint to the attempt behind `verdict`, made at `when`, and return whether it changed.

        `speaker` names someone who proved by another credential, such as a card, that the attempt was theirs.
        """
        if when.utcoffset() is None:
            raise VoxlatchError(f"{when} has no time zone; give one, such as datetime.now().astimezone()")
        name, attempt, recognizer = verdict.speaker or speaker, verdict.speech, self.recognizer
        if not (self.adaptation_store and name and attempt):
            return False
        if voiceprint := self.adaptation_store.adapt_to_attempt(recognizer, name, attempt, when.date()):
            model = recognizer.speakers[name] | {attempt.text: voiceprint}
            recognizer.set_speakers(recognizer.speakers | {name: model})
        return voiceprint is not None

    def _process_recording(self, purpose: Purpose, audio: Audio) -> Verdict:
        listener = Listener(self.recognizer, purpose)
        verdict = listener.process_recording(blocks := listener.vad.iterate_blocks(_read_chunks(audio)))
        if self.adaptation_store:
            listener.collect_utterance(blocks)
        return verdict


class Visit:
    """One person's dialogue with a challenge door. Skipping `greet` acts as the talk button."""

    def __init__(self, roster: Roster) -> None:
        self._roster, self._challenge = roster, Challenge(roster.recognizer)

    def greet(self, audio: Audio) -> Verdict:
        """Process a greeting. The reason is "prompt" if the door would start a new challenge."""
        verdict = self._roster._process_recording("greet", audio)
        if verdict.reason == "prompt":
            self._challenge = Challenge(self._roster.recognizer, verdict.resembles)
        return verdict

    def answer(self, audio: Audio, prompt: str) -> Verdict:
        """Score `audio` as the answer to the digits `prompt`.

        The reason is "again" if another round follows.
        """
        return ChallengeResponse(self._challenge, prompt).process_recording(_read_chunks(audio))


def _read_chunks(audio: Audio) -> Iterator[Samples]:
    """Return an iterator over the preprocessed samples of `audio`, a few seconds at a time."""
    if isinstance(audio, str | os.PathLike):
        from voxlatch.audio.files import read_blocks  # PyAV would add 25 MB to the daemon

        return read_blocks(Path(audio))
    samples = np.asarray(audio)
    if samples.ndim != 1 or samples.dtype.kind != "f":
        raise VoxlatchError(
            "audio must be a path or a one-dimensional float array at 16 kHz, "
            f"not {samples.dtype} of shape {samples.shape}"
        )
    preprocessor = Preprocessor(RATE_HZ, 1)
    return (
        preprocessor.feed(
            samples[None, start : start + _CHUNK_SAMPLES].astype(np.float32),
            last=start + _CHUNK_SAMPLES >= len(samples),
        )
        for start in range(0, len(samples), _CHUNK_SAMPLES)
    )
