"""The models that come with voxlatch, and the background that each door recipe makes of them."""

from pathlib import Path

from voxlatch.errors import VoxlatchError
from voxlatch.models.background import Background, TextType
from voxlatch.models.speaker_encoder import EncoderWeights
from voxlatch.models.speaker_gmm import SpeakerGmmBackground
from voxlatch.models.speech_detector import SpeechDetectorModel
from voxlatch.models.supervector import SupervectorBackground
from voxlatch.roster import model_file
from voxlatch.scoring.calibration import Calibration
from voxlatch.text.digits import DigitCheck
from voxlatch.text.frame_encoder import FrameEncoderWeights
from voxlatch.text.phrase import PhraseCheck

DEFAULT_RECIPE = "gmm"
DOOR_RECIPES = (DEFAULT_RECIPE, "fused", "pca-ggmm")


def get_shipped_path(name: str) -> Path:
    return Path(__file__).with_name("backgrounds") / f"{name}.model"


def check_recipe(recipe: str) -> None:
    if recipe not in DOOR_RECIPES:
        raise VoxlatchError(
            f"no recipe called {recipe!r} runs at a door; choose one of {', '.join(DOOR_RECIPES)}"
        )


def load_shipped_background(recipe: str = DEFAULT_RECIPE) -> Background:
    check_recipe(recipe)
    calibrations = model_file.read_model(
        get_shipped_path("calibrations"), dict[str, dict[TextType, Calibration]]
    )
    gmm_path = get_shipped_path(recipe)
    return Background(
        recipe,
        model_file.read_model(get_shipped_path("speech"), SpeechDetectorModel),
        model_file.read_model(get_shipped_path("speaker-encoder"), EncoderWeights),
        model_file.read_model(gmm_path, SupervectorBackground)
        if recipe == DEFAULT_RECIPE
        else model_file.read_model(gmm_path, SpeakerGmmBackground),
        model_file.read_model(get_shipped_path("frame-encoder"), FrameEncoderWeights),
        model_file.read_model(get_shipped_path("phonetic-encoder"), EncoderWeights),
        calibrations[recipe],
        *model_file.read_model(get_shipped_path("text-checks"), tuple[DigitCheck, PhraseCheck]),
    )
