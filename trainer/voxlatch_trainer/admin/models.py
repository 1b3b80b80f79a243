"""Changes how a roster recognizes speakers: its background model, its speaker models and its threshold."""

from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path

from msgspec.structs import replace

from voxlatch.errors import VoxlatchError
from voxlatch.models.background import Background
from voxlatch.paths import path_exists
from voxlatch.roster.manifest import MANIFEST_FILE, MAX_STRANGER_RATE, MIN_STRANGER_RATE, read_manifest
from voxlatch.roster.model_store import read_background
from voxlatch_trainer.admin.transaction import edit_roster
from voxlatch_trainer.data.augment import Augmenter
from voxlatch_trainer.enrollment.recordings import has_all_recordings
from voxlatch_trainer.enrollment.speaker_models import rebuild_speaker_models, reset_adaptation
from voxlatch_trainer.shipped import load_shipped_background

ProgressCallback = Callable[[str], None]
"""A function that is called with a description of each slow step before it starts."""


def create_roster(roster_directory: Path, on_progress: ProgressCallback, *, offline: bool = False) -> None:
    """Create an empty roster with the CAM++ network, or with the shipped encoder if `offline`."""
    if path_exists(roster_directory / MANIFEST_FILE):
        raise VoxlatchError(
            f"{roster_directory} is a roster already; "
            "`voxlatch background --embedder campplus` adds CAM++ to it"
        )
    background = load_shipped_background()
    if not offline:
        try:
            background = calibrate_network(background, "campplus", None, Augmenter(), on_progress)
        except VoxlatchError as error:
            raise VoxlatchError(
                str(error), command_hint="try again, or use --offline for the shipped encoder"
            ) from None
    install_background(roster_directory, background, on_progress)


def check_rebuildable(roster_directory: Path) -> None:
    """Raise if a roster exists and lacks recordings, before minutes are spent on a new background model."""
    if path_exists(roster_directory / MANIFEST_FILE) and not has_all_recordings(
        roster_directory, read_manifest(roster_directory).people
    ):
        raise VoxlatchError(
            f"{roster_directory} lacks recordings, so not everyone can be rebuilt; "
            "use the workstation's roster, or see whose with `voxlatch rebuild`"
        )


def read_base_background(roster_directory: Path) -> Background:
    """Return the background model to add a network to: the roster's own if it has an embedder."""
    if path_exists(roster_directory / MANIFEST_FILE):
        stored = read_background(roster_directory, read_manifest(roster_directory))
        if stored.embedder:
            return stored
    return load_shipped_background()


def calibrate_network(
    base: Background,
    network_name: str,
    speakers_directory: Path | None,
    augmenter: Augmenter,
    on_progress: ProgressCallback,
) -> Background:
    """Return `base` with the network added, calibrated on `speakers_directory` or on downloaded speech."""
    from voxlatch.models.onnx_embedding import OnnxEmbedder, import_onnxruntime

    import_onnxruntime()
    if not all(map(find_spec, ("huggingface_hub", "onnx", "pooch"))):
        raise VoxlatchError("a speaker network needs the neural extra: pip install '.[neural]'")
    from voxlatch_trainer.data.downloads import fetch_calibration_speech, fetch_network
    from voxlatch_trainer.training.train_onnx_embedding import add_network

    network = fetch_network(network_name).read_bytes()
    OnnxEmbedder(network, network_name)  # an invalid file fails before the speech is downloaded
    return add_network(
        base, network, speakers_directory or fetch_calibration_speech(), augmenter, on_progress
    )


def install_background(roster_directory: Path, background: Background, on_progress: ProgressCallback) -> None:
    """Rebuild every speaker model on `background`, creating the roster if it is missing."""
    with edit_roster(roster_directory, background.recipe, save_empty=True) as transaction:
        if transaction.manifest.people:
            on_progress(f"Rebuilding {len(transaction.manifest.people)} people")
        rebuild_speaker_models(transaction, background)


def rebuild_roster(roster_directory: Path, recipe: str | None = None) -> tuple[int, list[str]]:
    """Rebuild everyone, on the shipped model of `recipe` if given. Return their count and any notices."""
    with edit_roster(roster_directory) as transaction:
        notices = rebuild_speaker_models(transaction, load_shipped_background(recipe) if recipe else None)
    return len(transaction.manifest.people), notices


def discard_adaptation(roster_directory: Path, names: Iterable[str]) -> None:
    """Make every door discard the adapted models of `names` at the next push."""
    with edit_roster(roster_directory) as transaction:
        transaction.upsert_people(*(reset_adaptation(transaction.get_person(name)) for name in names))


def set_stranger_rate(roster_directory: Path, stranger_rate: float) -> None:
    """Set the false accept rate from which the doors derive their thresholds."""
    if not MIN_STRANGER_RATE <= stranger_rate <= MAX_STRANGER_RATE:
        raise VoxlatchError(
            f"--stranger-rate is a fraction from {MIN_STRANGER_RATE:f} to {MAX_STRANGER_RATE}, "
            f"not {stranger_rate:g}"
        )
    with edit_roster(roster_directory) as transaction:
        transaction.manifest = replace(transaction.manifest, stranger_rate=stranger_rate)
