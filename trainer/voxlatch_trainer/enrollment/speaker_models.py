"""Builds speaker model files from the recordings that a roster stores."""

import secrets
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from voxlatch.models.background import Background
from voxlatch.roster import model_file
from voxlatch.roster.legacy.models import LegacyConverter
from voxlatch.roster.manifest import Person, get_model_path, write_model
from voxlatch.roster.model_store import read_background, read_stored_background
from voxlatch_trainer.admin.transaction import RosterTransaction
from voxlatch_trainer.enrollment.recordings import has_all_recordings, load_enrollment_audio
from voxlatch_trainer.parallel import parallel_map
from voxlatch_trainer.shipped import load_shipped_background
from voxlatch_trainer.training.enroller import Enroller


class SpeakerModelBuilder:
    def __init__(self, roster_directory: Path, background: Background) -> None:
        self._roster_directory, self.enroller = roster_directory, Enroller(background)

    def build_model(self, person: Person) -> Person:
        """Write a speaker model from the recordings of `person`, and return `person` with its digest."""
        if person.voice is None:
            return person
        model = self.enroller.enroll_speaker(
            load_enrollment_audio(self._roster_directory, person, self.enroller.recognizer.analyzer)
        )
        return replace(person, voice=write_model(self._roster_directory, model_file.encode_model(model)))


def rebuild_people(transaction: RosterTransaction, people: Iterable[Person]) -> list[Person]:
    """Return `people` with speaker models built on the current background model of `transaction`."""
    directory = transaction.directory
    builder = SpeakerModelBuilder(directory, read_background(directory, transaction.manifest))
    return [builder.build_model(person) for person in people]


def reset_adaptation(person: Person) -> Person:
    """Return `person` with a new `adaptation_id`, which makes doors discard their adapted models."""
    return replace(person, adaptation_id=secrets.token_hex(8))


def upgrade_models(transaction: RosterTransaction) -> list[str]:
    """Rebuild a roster of an earlier release if it has all its recordings, and return notices of that."""
    if model_file.read_format(get_model_path(transaction.directory, transaction.manifest.background)) not in (
        1,
        2,
    ):
        return []
    if not has_all_recordings(transaction.directory, transaction.manifest.people):
        return [
            "This roster is of an earlier release and lacks recordings, so it keeps its less accurate models."
        ]
    return rebuild_speaker_models(transaction)


def rebuild_speaker_models(transaction: RosterTransaction, background: Background | None = None) -> list[str]:
    """Rebuild every speaker model, on `background` if it is given, and return notices of any upgrade."""
    notices = []
    stored = background or read_stored_background(transaction.directory, transaction.manifest)
    if isinstance(stored, LegacyConverter):
        message = "Rebuilt the voices of this roster from its recordings, on the models of this release."
        if stored.has_network:
            message += (
                " Its speaker network needs a new calibration: run `voxlatch background --embedder` again."
            )
        notices.append(message)
        stored = load_shipped_background(stored.stored.recipe)
    transaction.manifest = transaction.manifest.with_background(
        write_model(transaction.directory, model_file.encode_model(stored))
    )
    transaction.upsert_people(
        *parallel_map(
            SpeakerModelBuilder(transaction.directory, stored).build_model,
            transaction.manifest.people,
            "Rebuilding voices",
        )
    )
    return notices
