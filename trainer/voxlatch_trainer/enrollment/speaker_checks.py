"""Checks that all the audio given for a person is of one speaker."""

from collections.abc import Sequence
from functools import cached_property, reduce
from operator import add

import numpy as np

from voxlatch.audio.samples import Samples
from voxlatch.models.background import Background
from voxlatch.models.onnx_embedding import OnnxNetwork
from voxlatch.numeric.vectors import l2_normalize
from voxlatch.recognition.pipeline import GroupScorer, SufficientStatistics
from voxlatch_trainer.data.augment import split_into_chunks
from voxlatch_trainer.shipped import DEFAULT_RECIPE, load_shipped_background
from voxlatch_trainer.training.enroller import Enroller
from voxlatch_trainer.training.enrollment_audio import find_speech_segments

# benchmarks/speaker_checks.py fits both.
MIN_LLR = -0.4  # between two recordings of one speaker
MIN_COUNT_LLR = 4.3  # between two counts from 0 to 9, which share their words and their session

_MIN_SPEECH_S = 1.5  # less speech is not scored
_MIN_CLUSTER_SIZE = 3  # chunks of about 3 s


class SpeakerChecker:
    """Uses the models of `background` if it has the default recipe and an embedder, or else the shipped ones.

    `enroller` is an existing enroller for `background`, which saves loading its models again.
    """

    def __init__(self, background: Background, enroller: Enroller | None = None) -> None:
        is_usable = background.embedder and background.recipe == DEFAULT_RECIPE
        self._enroller = (
            (enroller or Enroller(background)) if is_usable else Enroller(load_shipped_background())
        )
        self._has_network = isinstance(background.embedder, OnnxNetwork)

    @cached_property
    def count_checker(self) -> "SpeakerChecker":
        """The checker for MIN_COUNT_LLR, which a network's LLR misses for some speakers in noise."""
        return SpeakerChecker(load_shipped_background()) if self._has_network else self

    def find_other_speaker(self, recordings: Sequence[Samples], min_llr: float = MIN_LLR) -> int | None:
        """Return the index of a recording whose speaker is not that of the first, or None.

        Matching recordings are pooled with the first, in order of their LLR.
        """
        if len(recordings) < 2:
            return None
        chunks = dict(enumerate(map(self.summarize_chunks, recordings)))
        remaining = {index: reduce(add, parts) for index, parts in chunks.items() if parts}
        reference = remaining.pop(min(remaining))
        while remaining:
            remainder = reduce(add, remaining.values())
            llrs = self.compute_llrs(reference, [*remaining.values(), remainder])
            best_index = list(remaining)[int(np.argmax(llrs[:-1]))]
            # A short recording gives weak evidence, so it also passes if the pooled remainder does.
            if remainder.duration_s >= _MIN_SPEECH_S and max(llrs) < min_llr:
                return best_index
            reference += remaining.pop(best_index)
        return None

    def has_two_speakers(self, recording: Samples) -> bool:
        return self.compute_split_llr(recording) < MIN_LLR

    def compute_split_llr(self, recording: Samples) -> float:
        """Split the chunks into two clusters by their first principal component, and compare the clusters."""
        if (
            len(split_into_chunks(recording)) < 2 * _MIN_CLUSTER_SIZE
            or len(chunks := self.summarize_chunks(recording)) < 2
        ):
            return np.inf
        embeddings = l2_normalize(np.array([chunk.by_model["embedding"] for chunk in chunks]))
        components = np.linalg.svd(embeddings - embeddings.mean(axis=0), full_matrices=False).U[:, 0]
        clusters = [
            [chunks[index] for index in np.flatnonzero(mask)] for mask in (components < 0, components >= 0)
        ]
        smaller, larger = sorted(clusters, key=len)
        if len(smaller) < _MIN_CLUSTER_SIZE:
            return np.inf
        return self.compute_llrs(reduce(add, larger), [reduce(add, smaller)])[0]

    def summarize_chunks(self, recording: Samples) -> list[SufficientStatistics]:
        return list(
            map(
                self._enroller.summarize_speech,
                find_speech_segments(split_into_chunks(recording), self._enroller.recognizer.analyzer),
            )
        )

    def compute_llrs(
        self, reference: SufficientStatistics, others: Sequence[SufficientStatistics]
    ) -> list[float]:
        group = GroupScorer(
            self._enroller.recognizer, "free", {"": self._enroller.build_voiceprint(reference)}
        )
        return [float(group.compute_llrs(statistics)[0]) for statistics in others]
