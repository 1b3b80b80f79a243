"""A trial of the door's dialogue with a voice that is not in the roster yet."""

import tempfile
from pathlib import Path
from typing import Literal

from voxlatch.api import Roster
from voxlatch.audio.samples import Samples
from voxlatch.recognition.challenge import generate_prompt
from voxlatch.roster.manifest import MODELS_DIRECTORY, get_model_path
from voxlatch.roster.model_store import read_speakers
from voxlatch_trainer.admin.transaction import RosterTransaction, read_roster
from voxlatch_trainer.enrollment.enroll import BatchEnrollment, ClipSource

RehearsalStep = Literal["phrase", "digits", "passed", "failed"]


class Rehearsal:
    """Enrolls `name` from `source` in a temporary copy of the roster, or raises as a real enrollment would.

    The roster is neither changed nor locked, so a rehearsal opens no door and delays no revocation.
    """

    def __init__(self, roster_directory: Path, name: str, source: ClipSource) -> None:
        stored = read_roster(roster_directory)
        with tempfile.TemporaryDirectory() as temporary_directory:
            directory = Path(temporary_directory)
            (directory / MODELS_DIRECTORY).mkdir()
            for digest in stored.manifest.models:
                get_model_path(directory, digest).symlink_to(
                    get_model_path(roster_directory.absolute(), digest)
                )
            transaction = RosterTransaction(directory, stored.manifest, stored.tables)
            enrollment = BatchEnrollment(transaction, replace_recordings=True)
            (outcome,) = enrollment.enroll_people([(name, source)])
            if outcome.error:
                raise outcome.error
            speakers, _ = read_speakers(directory, transaction.manifest, enrollment.background)
        self._name = outcome.name
        self._roster = Roster(transaction.manifest, enrollment.recognizer.with_speakers(speakers))
        self.restart_dialogue()

    def restart_dialogue(self) -> None:
        self._visit = self._roster.visit()
        self.step: RehearsalStep = "phrase"
        self.prompt = ""

    def process_utterance(self, samples: Samples) -> None:
        """Take `samples` as the phrase or as the answer to `prompt`, and advance `step` as a door would."""
        if self.step == "phrase":
            verdict = self._visit.greet(samples)
            needs_answer = verdict.reason == "prompt"
        else:
            verdict = self._visit.answer(samples, self.prompt)
            needs_answer = verdict.reason == "again"
        if needs_answer:
            self.step, self.prompt = "digits", generate_prompt()
        else:
            self.step = "passed" if verdict.speaker == self._name else "failed"
