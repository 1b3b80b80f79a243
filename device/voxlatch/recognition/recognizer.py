"""A background's models, ready to run, together with the speakers of one roster."""

from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any

import numpy as np

from voxlatch.features.framing import FrameAnalyzer
from voxlatch.features.vad import Speech
from voxlatch.models.background import FIXED_TEXTS, Background, SpeakerModel, TextType, Voiceprint
from voxlatch.models.embedding import load_embedder
from voxlatch.models.gmm_scorer import GmmScorer
from voxlatch.models.speech_detector import SpeechDetector
from voxlatch.numeric.arithmetic import FLOAT, Arithmetic, Array
from voxlatch.recognition.pipeline import GroupScorer
from voxlatch.roster.manifest import DEFAULT_STRANGER_RATE
from voxlatch.text.templates import TemplateScorer, WordTemplates

SHORTLIST_SIZE = 16  # the speakers of a larger roster whose templates are aligned by DTW


class Recognizer:
    """Has no speakers until `with_speakers` is called. It keeps no copy of an ONNX file."""

    def __init__(
        self,
        background: Background,
        stranger_rate: float = DEFAULT_STRANGER_RATE,
        arithmetic: Arithmetic = FLOAT,
    ) -> None:
        self.stranger_rate, self.arithmetic = stranger_rate, arithmetic
        self.calibrations = background.calibrations
        self.digit_check, self.phrase_check = background.digit_check, background.phrase_check
        self.analyzer = FrameAnalyzer(arithmetic=arithmetic)
        self.speech_detector = SpeechDetector(background.speech, arithmetic)
        self.embedder = load_embedder(background.embedder, arithmetic) if background.embedder else None
        self.gmm: GmmScorer[Any] = background.gmm.build_scorer(arithmetic)
        # Adaptation sums statistics over months, so it always works in floating point.
        self.float_gmm: GmmScorer[Any] = (
            self.gmm if arithmetic is FLOAT else background.gmm.build_scorer(FLOAT)
        )
        self.template_scorer = TemplateScorer(
            background.frame_encoder, background.phonetic_encoder, arithmetic
        )
        self.enrolled: dict[str, SpeakerModel] = {}
        self.set_speakers({})

    def with_speakers(
        self, enrolled: dict[str, SpeakerModel], adapted: dict[str, SpeakerModel] | None = None
    ) -> "Recognizer":
        """Return a recognizer that shares these models, for other speakers."""
        recognizer = copy(self)
        recognizer.enrolled = enrolled
        recognizer.set_speakers(adapted or enrolled)
        return recognizer

    def set_speakers(self, speakers: dict[str, SpeakerModel]) -> None:
        """Score against `speakers` from now on. Another thread may call this only with unchanged names."""
        self.speakers, self.names = speakers, list(speakers)
        self.roster_scorer = self.build_group("free", self.names) if speakers else None
        self.names_by_text = {text: list(self.get_voiceprints(text)) for text in FIXED_TEXTS}
        self._centers = {
            text: np.array([self.get_templates(name, text).center.decode_integers() for name in names])
            for text, names in self.names_by_text.items()
        }

    def build_group(self, text: TextType, names: Sequence[str]) -> GroupScorer:
        return GroupScorer(self, text, {name: self.speakers[name][text] for name in names})

    def get_voiceprints(self, text: TextType) -> dict[str, Voiceprint]:
        return {name: model[text] for name, model in self.speakers.items() if text in model}

    def get_templates(self, name: str, text: TextType) -> WordTemplates:
        templates = self.speakers[name][text].templates
        assert templates, "only free speech has no templates"
        return templates

    def score_segments(self, segments: Iterable[Speech]) -> Array:
        """Return each speaker's float LLR for all of `segments` as free speech, or zeros without speech."""
        if self.roster_scorer and (statistics := self.roster_scorer.sum_statistics(segments)):
            return self.arithmetic.to_float(self.roster_scorer.compute_llrs(statistics))
        return np.zeros(len(self.names), np.float32)

    def select_shortlist(self, speech: Speech, text: TextType) -> list[str]:
        """Return the speakers with templates for `text` whose mean point is nearest to that of `speech`."""
        if len(names := self.names_by_text[text]) <= SHORTLIST_SIZE:
            return names
        order = np.argsort(
            -(self._centers[text] @ self.template_scorer.compute_center(speech)), kind="stable"
        )
        return [names[index] for index in sorted(order[:SHORTLIST_SIZE])]
