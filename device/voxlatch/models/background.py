"""What a roster stores: the background, which holds the speaker-independent models, and voiceprints."""

from typing import Literal

import msgspec

from voxlatch.models.onnx_embedding import OnnxNetwork
from voxlatch.models.speaker_encoder import EncoderWeights
from voxlatch.models.speaker_gmm import SpeakerGmmBackground, SpeakerGmms
from voxlatch.models.speech_detector import SpeechDetectorModel
from voxlatch.models.supervector import Supervector, SupervectorBackground
from voxlatch.numeric.quantized import QuantizedArray
from voxlatch.scoring.calibration import Calibration
from voxlatch.text.digits import DigitCheck
from voxlatch.text.frame_encoder import FrameEncoderWeights
from voxlatch.text.phrase import PhraseCheck
from voxlatch.text.templates import WordTemplates

TextType = Literal["free", "digits", "phrase"]
"""What is said. Each type has its own voiceprints and its own calibration."""

FIXED_TEXTS: tuple[TextType, ...] = ("digits", "phrase")


class Background(msgspec.Struct, frozen=True):
    recipe: str
    speech: SpeechDetectorModel
    embedder: EncoderWeights | OnnxNetwork | None  # None in a roster of an earlier release
    gmm: SupervectorBackground | SpeakerGmmBackground
    frame_encoder: FrameEncoderWeights
    phonetic_encoder: EncoderWeights | None  # None in a roster of an earlier release
    calibrations: dict[TextType, Calibration]
    digit_check: DigitCheck
    phrase_check: PhraseCheck | None  # None in a roster of 0.1.0


class CohortEntry(msgspec.Struct, frozen=True):
    """The embedding of a speaker's latest attempt that a door used for adaptation."""

    embedding: QuantizedArray
    noise: float


class Voiceprint(msgspec.Struct, frozen=True):
    """The models of one speaker for one text type."""

    embedding: QuantizedArray | None
    gmm: Supervector | SpeakerGmms | None
    templates: WordTemplates | None
    duration_s: float  # of speech
    noise: float  # see `TemplateScorer.estimate_noise`
    few_words: bool  # such as the digits alone, which an impostor may say too
    pitch_hz: float = 150
    adapted_fraction: float = 0
    cohort_entry: CohortEntry | None = None


SpeakerModel = dict[TextType, Voiceprint]
"""Every speaker has a "free" voiceprint, made of their digits and phrase if they enrolled no free speech."""
