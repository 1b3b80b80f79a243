"""The interface of the two kinds of GMM: supervectors, and the papers' speaker GMMs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import Self

from voxlatch.features.vad import Speech
from voxlatch.numeric.arithmetic import Array


class GmmScorer[Model](ABC):
    """`Model` is the model of one speaker."""

    def with_speakers(self, models: Sequence[Model]) -> Self:
        """Return a scorer that shares this one's tables and scores against `models`."""
        scorer = copy(self)
        scorer._set_speakers(models)
        return scorer

    @abstractmethod
    def _set_speakers(self, models: Sequence[Model]) -> None: ...

    @abstractmethod
    def compute_statistics(self, speech: Speech) -> Array:
        """Return sufficient statistics of `speech`. Those of several segments add up."""

    @abstractmethod
    def compute_scores(self, statistics: Array) -> Array:
        """Return the scores, with shape (speakers,)."""

    def compute_adaptation_statistics(self, speech: Speech, model: Model) -> Array:
        """Return the additive statistics that `adapt_model` takes, of `speech` by the speaker of `model`."""
        return self.compute_statistics(speech)

    @abstractmethod
    def adapt_model(self, model: Model, statistics: Array, weight: float) -> Model:
        """Return `model` adapted to `statistics`, which count `weight` times as much as the enrollment."""
