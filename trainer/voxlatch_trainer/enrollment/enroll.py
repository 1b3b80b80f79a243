"""Enrolls a batch of people. An error in one person's recordings does not stop the others."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from voxlatch.audio.samples import Samples
from voxlatch.errors import VoxlatchError
from voxlatch.models.background import FIXED_TEXTS
from voxlatch.paths import is_directory
from voxlatch.recognition.recognizer import Recognizer
from voxlatch.roster.manifest import Person, Recording
from voxlatch.roster.model_store import read_background, read_speakers
from voxlatch.roster.names import get_name_key, normalize_name
from voxlatch_trainer.admin.transaction import RosterTransaction
from voxlatch_trainer.data.discovery import find_audio_files
from voxlatch_trainer.enrollment.digit_sequence import (
    MAX_SEQUENCE_S,
    detect_wrong_digit_order,
    split_digit_sequence,
)
from voxlatch_trainer.enrollment.phrase import read_phrase_clips, validate_phrase_utterances
from voxlatch_trainer.enrollment.quality import (
    MAX_UTTERANCES,
    MIN_UTTERANCES,
    Clip,
    build_free_speech_clip,
    read_digit_clips,
    read_free_speech_clips,
    read_short_recording,
)
from voxlatch_trainer.enrollment.recordings import (
    encode_wav,
    has_all_recordings,
    load_enrollment_audio,
    read_recording,
    write_recording,
)
from voxlatch_trainer.enrollment.similarity import SimilarityReport, build_similarity_report
from voxlatch_trainer.enrollment.speaker_checks import MIN_COUNT_LLR, SpeakerChecker
from voxlatch_trainer.enrollment.speaker_models import SpeakerModelBuilder, reset_adaptation
from voxlatch_trainer.parallel import parallel_map

MIN_SPEECH_S = 3
ADVISED_SPEECH_S = 15
MAX_STORED_SPEECH_S = 600

ClipSource = Callable[[Recognizer], list[Clip]]
"""A function that reads and checks one person's recordings with the roster's recognizer."""


def build_file_source(
    audio: Sequence[Path], digits: Path | None = None, phrase: Path | None = None
) -> ClipSource:
    """Return the source for the free speech in `audio` and for the recordings in `digits` and `phrase`."""
    return lambda recognizer: [
        *read_free_speech_clips(audio, recognizer.analyzer, recognizer.speech_detector),
        *(_read_digits(digits, recognizer) if digits else []),
        *(read_phrase_clips(phrase, recognizer) if phrase else []),
    ]


def _read_digits(path: Path, recognizer: Recognizer) -> list[Clip]:
    """Read one file for each utterance, or split a single recording that counts from 0 to 9."""
    first_path, *other_paths = find_audio_files([path])
    if other_paths:
        return read_digit_clips(path, recognizer.analyzer)
    return split_digit_sequence(str(first_path), read_short_recording(first_path, MAX_SEQUENCE_S), recognizer)


def build_directory_source(person_directory: Path) -> ClipSource:
    """Return the source for one person's directory.

    An entry named `digits` or `phrase` has that text type, and all other recordings are free speech.
    """

    def read_clips(recognizer: Recognizer) -> list[Clip]:
        if not is_directory(person_directory):
            raise VoxlatchError(
                f"{person_directory} is not in a person's directory; "
                f"move it into {person_directory.with_suffix('')}, or remove it"
            )
        audio_paths = find_audio_files([person_directory])
        top_level_paths = {
            path: person_directory / path.relative_to(person_directory).parts[0] for path in audio_paths
        }
        paths_by_text = {
            text: {
                top_level_path
                for top_level_path in top_level_paths.values()
                if top_level_path.stem.casefold() == text
            }
            for text in FIXED_TEXTS
        }
        for text, paths in paths_by_text.items():
            if len(paths) > 1:
                raise VoxlatchError(f"{' and '.join(sorted(map(str, paths)))} are both the {text}; keep one")
        free_speech_paths = [
            path for path in audio_paths if top_level_paths[path].stem.casefold() not in FIXED_TEXTS
        ]
        return build_file_source(
            free_speech_paths, *(min(paths_by_text[text], default=None) for text in FIXED_TEXTS)
        )(recognizer)

    return read_clips


def build_live_source(
    free_speech: Samples | None, digit_clips: Sequence[Clip], phrase_utterances: Sequence[Samples]
) -> ClipSource:
    """Return the source for audio that is already in memory, as samples at 16 kHz."""
    named_utterances = [
        (f"utterance {number} of the phrase", samples) for number, samples in enumerate(phrase_utterances, 1)
    ]
    return lambda recognizer: [
        *(
            []
            if free_speech is None
            else [
                build_free_speech_clip(
                    "the recording", [free_speech], recognizer.analyzer, recognizer.speech_detector
                )
            ]
        ),
        *digit_clips,
        *(validate_phrase_utterances(named_utterances, recognizer) if named_utterances else []),
    ]


class ConflictError(VoxlatchError):
    """A voice or a phrase is too like that of `other_name`, which fills the braces in `template`."""

    def __init__(self, template: str, other_name: str, *, command_hint: str = "") -> None:
        super().__init__(template.format(other_name), command_hint=command_hint)
        self.anonymous_problem = template.format("someone else")


@dataclass
class EnrollmentOutcome:
    """The result for one name: either the enrolled `person` or an `error`."""

    name: str
    person: Person | None = None
    error: VoxlatchError | None = None
    warnings: list[str] = field(default_factory=list)


class BatchEnrollment:
    """Enrolls people within `transaction`.

    `replace_recordings` discards their previous recordings. `force` skips the checks of speaker identity and
    digit order.
    """

    def __init__(
        self, transaction: RosterTransaction, *, replace_recordings: bool = False, force: bool = False
    ) -> None:
        self._transaction, self._replace_recordings, self._force = transaction, replace_recordings, force
        self.background = read_background(transaction.directory, transaction.manifest)
        self._model_builder = SpeakerModelBuilder(transaction.directory, self.background)
        self.recognizer = self._model_builder.enroller.recognizer
        self._checker = SpeakerChecker(self.background, self._model_builder.enroller)
        self._enrolled_people = transaction.people

    def enroll_people(self, sources: Sequence[tuple[str, ClipSource]]) -> list[EnrollmentOutcome]:
        """Enroll each pair of name and source, and return one outcome for each distinct name."""
        sources_by_name_key: dict[str, list[tuple[str, ClipSource]]] = {}
        for name, source in sources:
            sources_by_name_key.setdefault(get_name_key(name), []).append((name, source))
        outcomes = parallel_map(self._try_enrollment, list(sources_by_name_key.values()), "Enrolling")
        self._check_similarity([outcome for outcome in outcomes if outcome.person])
        self._transaction.upsert_people(*(outcome.person for outcome in outcomes if outcome.person))
        return outcomes

    def _try_enrollment(self, sources: list[tuple[str, ClipSource]]) -> EnrollmentOutcome:
        name = sources[0][0]
        try:
            name = normalize_name(name)
            clips = [clip for _, source in sources for clip in source(self.recognizer)]
            person = self._build_person(name, clips)
        except VoxlatchError as error:
            return EnrollmentOutcome(name, error=error)
        warnings = [warning for clip in clips for warning in clip.warnings]
        if person.speech_s < ADVISED_SPEECH_S and not person.phrase:
            warnings.append(f"{person.speech_s:.0f} s of speech will often be rejected; add 30 s more")
        return EnrollmentOutcome(person.name, person, warnings=warnings)

    def _build_person(self, name: str, clips: list[Clip]) -> Person:
        enrolled_person = self._enrolled_people.get(get_name_key(name))
        extended_person = (
            enrolled_person
            if enrolled_person and enrolled_person.voice and not self._replace_recordings
            else None
        )
        if extended_person and not has_all_recordings(self._transaction.directory, [extended_person]):
            raise VoxlatchError(
                f"{self._transaction.directory} lacks the recordings of {extended_person.name}, "
                "as a door's copy does, so none can be added; "
                "use the workstation's roster, or --replace to enroll them again"
            )
        if not (extended_person and extended_person.digits):
            _check_digit_utterances(clips)
        clips = [clip for clip in clips if not clip.is_unreliable]
        if not self._force:
            self._check_single_speaker(clips, extended_person)
        new_recordings = [
            Recording(
                write_recording(self._transaction.directory, encode_wav(clip.samples)),
                round(clip.speech_s, 1),
                clip.digit,
                clip.phrase,
            )
            for clip in clips
        ]
        has_new_phrase = any(clip.phrase for clip in clips)  # a person has one phrase
        previous_recordings = extended_person.recordings if extended_person else ()
        recordings = tuple(
            dict.fromkeys(
                [
                    *(
                        recording
                        for recording in previous_recordings
                        if not (recording.phrase and has_new_phrase)
                    ),
                    *new_recordings,
                ]
            )
        )
        if extended_person and recordings == extended_person.recordings:
            return extended_person
        digit_counts = Counter(recording.digit for recording in recordings if recording.digit is not None)
        free_speech = [recording for recording in recordings if recording.text == "free"]
        has_phrase = any(recording.phrase for recording in recordings)
        speech_s = round(sum(recording.speech_s for recording in free_speech or recordings), 1)
        _check_speech_amount(speech_s, digit_counts, has_phrase)
        person = Person(
            enrolled_person.name if enrolled_person else name,
            "",
            speech_s,
            bool(digit_counts),
            (),
            recordings,
            has_phrase,
        )
        person = (
            replace(person, adaptation_id=extended_person.adaptation_id)
            if extended_person
            else reset_adaptation(person)
        )
        return self._model_builder.build_model(
            replace(person, pin=enrolled_person.pin, card=enrolled_person.card) if enrolled_person else person
        )

    def _check_single_speaker(self, clips: list[Clip], enrolled_person: Person | None) -> None:
        """Raise unless `clips`, and the stored recordings of `enrolled_person`, are all of one speaker."""
        advice, hint = "record the person alone", "use --force if it is one speaker"
        for clip in clips:
            if self._checker.has_two_speakers(clip.samples):
                raise VoxlatchError(
                    f"{clip.source} seems to hold two voices, and both could open the door; {advice}",
                    command_hint=hint,
                )
        clips_by_digit = ([clip for clip in clips if clip.digit == digit] for digit in range(10))
        rounds = [list(filter(None, round_clips)) for round_clips in zip_longest(*clips_by_digit)]
        round_samples = [np.concatenate([clip.samples for clip in round_clips]) for round_clips in rounds]
        outlier_index = self._checker.count_checker.find_other_speaker(round_samples, MIN_COUNT_LLR)
        if outlier_index is not None:
            raise VoxlatchError(
                f"the digits from {rounds[outlier_index][0].source} on do not sound like the first ten; "
                f"{advice}",
                command_hint=hint,
            )
        parts_by_label: dict[str, list[Samples]] = {}
        for clip in clips:
            label = "the phrase" if clip.phrase else clip.source if clip.digit is None else "the digits"
            parts_by_label.setdefault(label, []).append(clip.samples)
        labels = sorted(parts_by_label, key=lambda label: -sum(map(len, parts_by_label[label])))
        recordings = [np.concatenate(parts_by_label[label]) for label in labels]
        if enrolled_person:
            stored_parts = [
                read_recording(self._transaction.directory, enrolled_person, recording)
                for recording in enrolled_person.recordings
            ]
            labels.insert(0, f"the {enrolled_person.name} who is enrolled")
            recordings.insert(0, np.concatenate(stored_parts))
        if (outlier_index := self._checker.find_other_speaker(recordings)) is not None:
            raise VoxlatchError(
                f"the voice in {labels[outlier_index]} does not sound like {labels[0]}",
                command_hint="give another person another name, or use --force if it is one person",
            )

    def _build_recognizer(self, people: Iterable[Person]) -> Recognizer:
        return self.recognizer.with_speakers(
            read_speakers(self._transaction.directory, self._transaction.manifest, self.background, people)[0]
        )

    def _check_similarity(self, outcomes: list[EnrollmentOutcome]) -> None:
        """Fail each outcome that duplicates an enrolled voice or phrase, and record similar voices."""
        changed = {
            get_name_key(outcome.name): outcome
            for outcome in outcomes
            if outcome.person != self._enrolled_people.get(get_name_key(outcome.name))
        }
        if not changed:
            return
        people = self._enrolled_people | {
            key: outcome.person for key, outcome in changed.items() if outcome.person
        }
        recognizer = self._build_recognizer(people.values())

        def build_report(name_key: str) -> SimilarityReport:
            audio = load_enrollment_audio(self._transaction.directory, people[name_key], recognizer.analyzer)
            return build_similarity_report(people[name_key].name, audio, recognizer)

        reports = parallel_map(build_report, list(changed), "Comparing")
        enrolled_names = {person.name for person in self._enrolled_people.values()}
        for outcome, report in zip(changed.values(), reports, strict=True):
            if error := self._find_conflict(outcome.name, report, enrolled_names, recognizer):
                outcome.person, outcome.error = None, error
            else:
                enrolled_names.add(outcome.name)
        for outcome, report in zip(changed.values(), reports, strict=True):
            similar_names = tuple(name for name in report.similar_voices if name in enrolled_names)
            if outcome.person and similar_names:
                outcome.person = replace(outcome.person, similar_names=similar_names)
                outcome.warnings.append(
                    f"sounds like {', '.join(similar_names)}; the door rejects an ambiguous attempt"
                )

    def _find_conflict(
        self, name: str, report: SimilarityReport, enrolled_names: set[str], recognizer: Recognizer
    ) -> VoxlatchError | None:
        """Return why `name` cannot be enrolled beside `enrolled_names`, or None."""
        duplicate_names = [other for other in report.duplicate_voices if other in enrolled_names]
        if duplicate_names and not self._force:
            return ConflictError(
                "this voice is already enrolled as {}, and the door would reject both",
                duplicate_names[0],
                command_hint="enroll under that name, or use --force if they are two people",
            )
        if confusable_names := [other for other in report.confusable_phrases if other in enrolled_names]:
            return ConflictError(
                "the door could take this phrase for that of {}; choose other words", confusable_names[0]
            )
        if not self._force and (order := detect_wrong_digit_order(name, recognizer)):
            return VoxlatchError(
                f"the digits seem to be counted {order}; count from 0 up to 9",
                command_hint="use --force if they are in that order",
            )
        return None


def _check_digit_utterances(clips: list[Clip]) -> None:
    distinct_utterances = {(clip.digit, clip.samples.tobytes()) for clip in clips if clip.digit is not None}
    counts = Counter(digit for digit, _ in distinct_utterances)
    if counts and (lacking_digits := [str(digit) for digit in range(10) if counts[digit] < MIN_UTTERANCES]):
        raise VoxlatchError(
            f"each digit needs {MIN_UTTERANCES} different utterances; "
            f"record more of {', '.join(lacking_digits)}"
        )


def _check_speech_amount(speech_s: float, digit_counts: Counter[int], has_phrase: bool) -> None:
    if speech_s < MIN_SPEECH_S and not has_phrase:
        raise VoxlatchError(f"too short: {speech_s:.1f} s of speech; record 30 s of free speech")
    if speech_s > MAX_STORED_SPEECH_S or max(digit_counts.values(), default=0) > MAX_UTTERANCES:
        raise VoxlatchError(
            f"the limit is {MAX_STORED_SPEECH_S} s of speech and {MAX_UTTERANCES} utterances "
            "of each digit; use --replace"
        )
