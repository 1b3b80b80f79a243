"""Takes an enrollment from its first utterance, through the trial, into the roster."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from werkzeug.exceptions import TooManyRequests

from voxlatch.audio.pcm import decode_pcm, encode_pcm
from voxlatch.audio.samples import Samples
from voxlatch.recognition.recognizer import Recognizer
from voxlatch_trainer.console.roster_cache import RosterCache
from voxlatch_trainer.console.store import enrollments
from voxlatch_trainer.console.store.enrollments import Enrollment
from voxlatch_trainer.enrollment import guided
from voxlatch_trainer.enrollment.enroll import ClipSource, EnrollmentOutcome
from voxlatch_trainer.enrollment.guided import MEMO_NUMBER, UTTERANCE_COUNTS, FixedText, UtteranceError
from voxlatch_trainer.enrollment.rehearsal import Rehearsal
from voxlatch_trainer.enrollment.workflow import EnrollmentOptions, prepare_enrollment, reenroll_member

MAX_CONCURRENT_REQUESTS = 4  # the server's other threads stay free for a block or a lockdown
_MAX_REHEARSALS = 4  # each holds every speaker model


class EnrollmentRecorder:
    def __init__(self, roster_directory: Path, roster: RosterCache) -> None:
        self._directory, self._roster = roster_directory, roster
        self._recognizers: dict[str, Recognizer] = {}  # by the digest of the background model
        self._rehearsals: dict[str, Rehearsal] = {}  # by enrollment id, oldest first
        self._busy_ids: set[str] = set()
        self._lock = threading.Lock()

    @contextmanager
    def lock_enrollment(self, enrollment: Enrollment) -> Iterator[None]:
        """Admit one request at a time for `enrollment`, and refuse at once if the server is busy."""
        with self._lock:
            if enrollment.id in self._busy_ids or len(self._busy_ids) >= MAX_CONCURRENT_REQUESTS:
                raise TooManyRequests("Another recording is being checked. Try again in a moment.")
            self._busy_ids.add(enrollment.id)
        try:
            yield
        finally:
            self._busy_ids.discard(enrollment.id)

    def add_utterance(self, enrollment: Enrollment, text: FixedText, number: int, samples: Samples) -> None:
        """Check and store `samples`. If the complete `text` is inconsistent, drop the outliers, and raise."""
        recognizer, utterances = self._get_recognizer(), self._read_utterances(enrollment, text)
        guided.check_utterance(text, number, samples := decode_pcm(encode_pcm(samples)), recognizer)
        is_replacement = MEMO_NUMBER in (number, *utterances)
        utterances = ({} if is_replacement else utterances) | {number: samples}
        try:
            if len(utterances) == UTTERANCE_COUNTS[text]:
                guided.build_clips(text, utterances, recognizer)
        except UtteranceError as error:
            retained_numbers = utterances.keys() - set(error.numbers)
            self.write_utterances(enrollment, text, {other: utterances[other] for other in retained_numbers})
            raise
        self.write_utterances(enrollment, text, utterances)

    def write_utterances(
        self, enrollment: Enrollment, text: FixedText, utterances: guided.Utterances
    ) -> None:
        pcm_by_number = {number: encode_pcm(samples) for number, samples in utterances.items()}
        enrollments.write_utterances(self._directory, enrollment.id, text, pcm_by_number)
        self.discard_rehearsal(enrollment)

    def find_rehearsal(self, enrollment: Enrollment) -> Rehearsal | None:
        return self._rehearsals.get(enrollment.id)

    def discard_rehearsal(self, enrollment: Enrollment) -> None:
        with self._lock:
            self._rehearsals.pop(enrollment.id, None)

    def run_trial(self, enrollment: Enrollment, name: str, samples: Samples) -> None:
        """Take `samples` as the next utterance of the trial, or as the first of a new one."""
        if (rehearsal := self.find_rehearsal(enrollment)) is None:
            rehearsal = Rehearsal(self._directory, name, self._build_source(enrollment))
            with self._lock:
                self._rehearsals = dict(
                    [*self._rehearsals.items(), (enrollment.id, rehearsal)][-_MAX_REHEARSALS:]
                )
        if rehearsal.step in ("passed", "failed"):
            rehearsal.restart_dialogue()
        rehearsal.process_utterance(samples)
        if rehearsal.step == "passed":
            enrollments.mark_trial_passed(self._directory, enrollment.id)

    def save_voice(self, enrollment: Enrollment) -> EnrollmentOutcome:
        """Put the voice into the roster, where it opens doors, and delete `enrollment`."""
        outcome = reenroll_member(self._directory, enrollment.member_id, self._build_source(enrollment))
        if outcome.error:
            raise outcome.error
        enrollments.delete_enrollment(self._directory, enrollment, "confirmed their enrollment")
        self.discard_rehearsal(enrollment)
        return outcome

    def _build_source(self, enrollment: Enrollment) -> ClipSource:
        """The source reads the store under the roster's lock, so it fails after a concurrent block."""
        return lambda recognizer: [
            clip
            for text in UTTERANCE_COUNTS
            for clip in guided.build_clips(text, self._read_utterances(enrollment, text), recognizer)
        ]

    def _read_utterances(self, enrollment: Enrollment, text: FixedText) -> dict[int, Samples]:
        pcm_by_number = enrollments.read_utterances(self._directory, enrollment.id, text)
        return {number: decode_pcm(pcm) for number, pcm in pcm_by_number.items()}

    def _get_recognizer(self) -> Recognizer:
        digest = self._roster.get_snapshot().manifest.background
        if (recognizer := self._recognizers.get(digest)) is None:
            recognizer, _ = prepare_enrollment(self._directory, "", EnrollmentOptions())
            self._recognizers = {digest: recognizer}
        return recognizer
