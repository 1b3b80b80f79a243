"""Whole enrollments, each one transaction: create or upgrade the roster, assign groups, and enroll."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path

from voxlatch.errors import VoxlatchError
from voxlatch.recognition.recognizer import Recognizer
from voxlatch.roster.names import get_name_key
from voxlatch_trainer.admin.forgotten import find_forgotten_names, undo_reenrollments
from voxlatch_trainer.admin.transaction import RosterTransaction, edit_roster
from voxlatch_trainer.data.discovery import list_speaker_directories, list_top_level_recordings
from voxlatch_trainer.enrollment.enroll import (
    BatchEnrollment,
    ClipSource,
    EnrollmentOutcome,
    build_directory_source,
)
from voxlatch_trainer.enrollment.speaker_models import upgrade_models
from voxlatch_trainer.shipped import DEFAULT_RECIPE


@dataclass(frozen=True)
class EnrollmentOptions:
    groups: Sequence[str] = ()  # for people who are not enrolled yet
    recipe: str | None = None  # for a new roster; an existing one must already use it
    bring_back: Sequence[str] = ()  # names of forgotten people who are enrolled again on purpose
    replace_recordings: bool = False
    force: bool = False


@dataclass(frozen=True)
class EnrollmentReport:
    outcomes: list[EnrollmentOutcome]
    notices: list[str]  # about the roster as a whole
    skipped_names: list[str] = field(default_factory=list)  # of forgotten people


def prepare_enrollment(
    roster_directory: Path, name: str, options: EnrollmentOptions
) -> tuple[Recognizer, list[str]]:
    """Return the recognizer that checks live recordings of `name`, and notices.

    It raises for a roster or `options` that would fail, before the person has recorded anything.
    """
    with _begin_enrollment(roster_directory, [name], options) as (_, enrollment, notices):
        return enrollment.recognizer, notices


def enroll_person(
    roster_directory: Path, name: str, source: ClipSource, options: EnrollmentOptions
) -> EnrollmentReport:
    """Enroll `name` from `source`, or add to their recordings. A forgotten name only causes a warning."""
    with _begin_enrollment(roster_directory, [name], options) as (transaction, enrollment, notices):
        was_forgotten = find_forgotten_names(transaction.manifest, [name], _get_exempt_keys(options))
        (outcome,) = enrollment.enroll_people([(name, source)])
    if was_forgotten:
        outcome.warnings.append("someone of this name was forgotten earlier")
    return EnrollmentReport([outcome], notices)


def reenroll_member(roster_directory: Path, member_id: str, source: ClipSource) -> EnrollmentOutcome:
    """Replace the voice of the person `member_id` from `source`. It adds nobody, and changes no rule."""
    options = EnrollmentOptions(replace_recordings=True)
    with _begin_enrollment(roster_directory, [], options) as (transaction, enrollment, _):
        assert transaction.manifest.history
        names = [
            name for name, other_id in transaction.manifest.history.members.items() if other_id == member_id
        ]
        if not names:
            raise VoxlatchError("this person has been forgotten, so their recordings are not enrolled")
        (outcome,) = enrollment.enroll_people([(names[0], source)])
    return outcome


def enroll_directory(
    roster_directory: Path, people_directory: Path, options: EnrollmentOptions
) -> EnrollmentReport:
    """Enroll each subdirectory of `people_directory` under its name, and skip forgotten people."""
    paths = [*list_speaker_directories(people_directory), *list_top_level_recordings(people_directory)]
    names, exempt_keys = [path.name for path in paths], _get_exempt_keys(options)
    with _begin_enrollment(roster_directory, names, options) as (transaction, enrollment, notices):
        forgotten_names = find_forgotten_names(transaction.manifest, names, exempt_keys)
        original = replace(transaction, tables=deepcopy(transaction.tables))
        outcomes = enrollment.enroll_people(
            [(path.name, build_directory_source(path)) for path in paths if path.name not in forgotten_names]
        )
        reverted_names = undo_reenrollments(transaction, original, exempt_keys)
    outcomes = [outcome for outcome in outcomes if outcome.name not in reverted_names]
    return EnrollmentReport(outcomes, notices, forgotten_names + reverted_names)


@contextmanager
def _begin_enrollment(
    roster_directory: Path, names: Iterable[str], options: EnrollmentOptions
) -> Iterator[tuple[RosterTransaction, BatchEnrollment, list[str]]]:
    with edit_roster(roster_directory, options.recipe or DEFAULT_RECIPE) as transaction:
        notices = upgrade_models(transaction)
        transaction.set_initial_groups(options.groups)
        people = transaction.people
        if options.groups and (enrolled_names := [name for name in names if get_name_key(name) in people]):
            notices.append(
                f"warning: --group is for newcomers; `voxlatch access` changes {', '.join(enrolled_names)}"
            )
        enrollment = BatchEnrollment(
            transaction, replace_recordings=options.replace_recordings, force=options.force
        )
        if options.recipe and options.recipe != enrollment.background.recipe:
            raise VoxlatchError(
                f"{roster_directory} uses the recipe {enrollment.background.recipe}; see `voxlatch rebuild`"
            )
        yield transaction, enrollment, notices


def _get_exempt_keys(options: EnrollmentOptions) -> set[str]:
    return set(map(get_name_key, options.bring_back))
