"""Converting backgrounds and speaker models of formats 1 and 2 to the current types.

They have no embedding that the current calibration covers, so a door scores them with only their GMMs and
word templates. Their stored thresholds accepted too many impostors on a shared microphone, and
`calibrations.model` replaces them. `frame-encoder-1.model` produced the digit templates of format 1, and must
never change.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from voxlatch.models.background import Background, SpeakerModel, TextType, Voiceprint
from voxlatch.models.speaker_gmm import SpeakerGmmBackground, SpeakerGmms
from voxlatch.models.speech_detector import SpeechDetectorModel
from voxlatch.models.supervector import Supervector, SupervectorBackground
from voxlatch.numeric.quantized import QuantizedArray
from voxlatch.roster import model_file
from voxlatch.scoring.calibration import Calibration, ImpostorQuantiles
from voxlatch.text.digits import DigitCheck
from voxlatch.text.frame_encoder import FrameEncoderWeights
from voxlatch.text.phrase import PhraseCheck
from voxlatch.text.templates import WordTemplates, pack_center

CALIBRATIONS_PATH = Path(__file__).with_name("calibrations.model")

_FRAME_ENCODER_1_PATH = Path(__file__).with_name("frame-encoder-1.model")
_DIGITS_1_DURATION_S = 15  # format 1 did not store it
# A GMM alone scores impostors higher after a longer enrollment than those of the calibration.
_RATE_MARGIN = 4
UNKNOWN_NOISE = 2  # these formats did not measure echo, so every enrollment counts as noisy


class _Network(msgspec.Struct, tag="embeddings"):
    """A speaker network, which is not used."""


class _Templates(msgspec.Struct, tag="templates"):
    encoder: FrameEncoderWeights


class StoredBackground1(msgspec.Struct):
    recipe: str
    speech: SpeechDetectorModel
    engines: tuple[SupervectorBackground | SpeakerGmmBackground | _Network, ...]


class StoredBackground2(msgspec.Struct):
    recipe: str
    speech: SpeechDetectorModel
    engines: dict[str, SupervectorBackground | SpeakerGmmBackground | _Network | _Templates]


class StoredVoiceprint2(msgspec.Struct):
    models: dict[str, msgspec.Raw]  # by engine name: gmm, own, templates or network
    seconds: float
    few_words: bool
    learnt: float = 0


type StoredBackground = StoredBackground1 | StoredBackground2
StoredVoice1 = dict[str, QuantizedArray]
StoredVoice2 = dict[TextType, StoredVoiceprint2]


class LegacyCalibrations(msgspec.Struct, frozen=True):
    # By the digest of a GMM that was shipped. For a GMM that its owner trained, by the name of its recipe.
    by_gmm: dict[str, dict[TextType, Calibration]]
    templates_only: dict[int, dict[TextType, Calibration]]  # by format
    digit_checks: dict[int, DigitCheck]  # by format
    phrase_check: PhraseCheck  # format 1 has no phrases


@dataclass(frozen=True)
class LegacyConverter:
    """Converts the files of one roster."""

    stored: StoredBackground

    @property
    def format(self) -> int:
        return 1 if isinstance(self.stored, StoredBackground1) else 2

    @property
    def gmm(self) -> SupervectorBackground | SpeakerGmmBackground:
        """The GMM that scored free speech."""
        engines = self.stored.engines
        gmm = engines[0] if isinstance(engines, tuple) else engines.get("own") or engines["gmm"]
        assert isinstance(gmm, SupervectorBackground | SpeakerGmmBackground)
        return gmm

    @property
    def gmm_digest(self) -> str:
        return compute_gmm_digest(self.gmm)

    @property
    def has_network(self) -> bool:
        engines = self.stored.engines
        return any(
            isinstance(engine, _Network)
            for engine in (engines if isinstance(engines, tuple) else engines.values())
        )

    @property
    def frame_encoder(self) -> FrameEncoderWeights:
        if isinstance(self.stored, StoredBackground1):
            return msgspec.msgpack.decode(_FRAME_ENCODER_1_PATH.read_bytes(), type=FrameEncoderWeights)
        templates = self.stored.engines["templates"]
        assert isinstance(templates, _Templates)
        return templates.encoder

    def convert_background(self) -> Background:
        stored, replacements = self.stored, model_file.read_model(CALIBRATIONS_PATH, LegacyCalibrations)
        calibrations = replacements.by_gmm.get(self.gmm_digest) or replacements.by_gmm[stored.recipe]
        calibrations = calibrations | {"free": _add_margin(calibrations["free"])}
        return Background(
            stored.recipe,
            stored.speech,
            None,
            self.gmm,
            self.frame_encoder,
            None,
            replacements.templates_only[self.format] | calibrations,
            replacements.digit_checks[self.format],
            replacements.phrase_check if self.format == 2 else None,
        )


def _add_margin(calibration: Calibration) -> Calibration:
    quantiles = calibration.quantiles
    scores = [quantiles.get_threshold(0.1**index / _RATE_MARGIN) for index in range(len(quantiles.scores))]
    return msgspec.structs.replace(calibration, quantiles=ImpostorQuantiles(tuple(scores)))


def compute_gmm_digest(gmm: SupervectorBackground | SpeakerGmmBackground) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(gmm)).hexdigest()


def convert_voice(stored: StoredVoice2, background: Background) -> SpeakerModel:
    return {
        text_type: convert_voiceprint(voiceprint, background.calibrations[text_type])
        for text_type, voiceprint in stored.items()
    }


def convert_voiceprint(stored: StoredVoiceprint2, calibration: Calibration) -> Voiceprint:
    models, gmm, templates = stored.models, None, None
    if "gmm" in calibration.weights:
        gmm = msgspec.msgpack.decode(models.get("own") or models["gmm"], type=Supervector | SpeakerGmms)
    if "templates" in models:
        templates = msgspec.msgpack.decode(models["templates"], type=WordTemplates)
    return Voiceprint(
        None, gmm, templates, stored.seconds, UNKNOWN_NOISE, stored.few_words, adapted_fraction=stored.learnt
    )


def upgrade_voice_1(stored: StoredVoice1, duration_s: float, background: Background) -> StoredVoice2:
    """Return a format 1 voice exactly as 0.2.0 loaded it, since its digest names the adapted models."""
    digits = _select_prefix(stored, "digits/")
    few_words = bool(digits) and all(stored[key] == array for key, array in digits.items())
    is_shipped = "gmm" in background.calibrations["digits"].weights
    models = {"gmm" if is_shipped else "own": _build_gmm_1(stored)}
    if "embedding" in stored:
        models["network"] = {"type": "embedding", "direction": stored["embedding"], "childlike": 0}
    voice: StoredVoice2 = {"free": _build_voiceprint_1(models, duration_s, few_words)}
    if words := [
        array for digit in range(10) for array in _select_prefix(stored, f"digit {digit} by ").values()
    ]:
        center = pack_center([word.dequantize() for word in words])
        models = {
            "templates": WordTemplates(tuple(words), float(stored["digit clarity"].dequantize()), center)
        }
        models |= {"gmm": _build_gmm_1(digits)} if is_shipped else {}
        voice["digits"] = _build_voiceprint_1(models, _DIGITS_1_DURATION_S, True)
    return voice


def _build_voiceprint_1(models: dict[str, Any], duration_s: float, few_words: bool) -> StoredVoiceprint2:
    encoded = {name: msgspec.Raw(msgspec.msgpack.encode(model)) for name, model in models.items()}
    return StoredVoiceprint2(encoded, max(duration_s, 1), few_words)


def _build_gmm_1(stored: StoredVoice1) -> Any:
    if "offsets" in stored:
        return {"type": "supervector", "offsets": stored["offsets"], "breadth": 0}
    return SpeakerGmms(
        tuple(filter(None, (_select_prefix(stored, f"personal{index}.") for index in range(2))))
    )


def _select_prefix(stored: StoredVoice1, prefix: str) -> StoredVoice1:
    return {key.removeprefix(prefix): array for key, array in stored.items() if key.startswith(prefix)}
