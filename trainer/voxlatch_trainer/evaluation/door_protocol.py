"""The door protocol: enroll a roster, then test it with target and impostor attempts in each condition."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from voxlatch.api import Roster
from voxlatch.audio.files import read_audio
from voxlatch.audio.samples import Samples
from voxlatch.errors import VoxlatchError
from voxlatch.features.vad import Vad, iterate_speech_chunks
from voxlatch.numeric.arithmetic import FLOAT
from voxlatch.recognition.recognizer import Recognizer
from voxlatch.roster.manifest import get_model_path, read_manifest, verify_model_file
from voxlatch.roster.names import normalize_name
from voxlatch_trainer.admin.transaction import edit_roster
from voxlatch_trainer.data.discovery import find_audio_files, list_speaker_directories
from voxlatch_trainer.enrollment.enroll import BatchEnrollment, ClipSource, build_file_source
from voxlatch_trainer.evaluation.metrics import ScoredAttempts, count_mostly_rejected, estimate_rate
from voxlatch_trainer.evaluation.trials import Floats, TrialSet, run_free_trials
from voxlatch_trainer.parallel import parallel_map
from voxlatch_trainer.shipped import DEFAULT_RECIPE

ENROLLMENT_DIRECTORY = "enroll"

Attempt = tuple[str, Samples]
"""The speaker, and their free speech."""

_NO_SPEECH_SCORE = -100.0


def create_roster_like(directory: Path, sources: Sequence[tuple[str, ClipSource]], like: Path | None) -> None:
    """Create a roster with the background and stranger rate of the roster `like`, or the shipped ones."""
    with edit_roster(directory, DEFAULT_RECIPE) as transaction:
        if like:
            transaction.manifest = replace(read_manifest(like), people=())
            for digest in transaction.manifest.models:
                shutil.copy(verify_model_file(like, digest, "a model"), get_model_path(directory, digest))
        for outcome in BatchEnrollment(transaction, force=True).enroll_people(sources):
            if outcome.error:
                raise VoxlatchError(f"cannot enroll {outcome.name}: {outcome.error}")


def enroll_temporary_roster(sources: Sequence[tuple[str, ClipSource]], like: Path | None = None) -> Roster:
    with tempfile.TemporaryDirectory() as directory:
        create_roster_like(Path(directory), sources, like)
        return Roster.open(directory)


def list_enrollment_sources(directory: Path) -> list[tuple[str, ClipSource]]:
    if len(speakers := list_speaker_directories(directory / ENROLLMENT_DIRECTORY)) < 2:
        raise VoxlatchError(f"{directory / ENROLLMENT_DIRECTORY} needs at least two people")
    return [(speaker.name, build_file_source([speaker])) for speaker in speakers]


def iterate_clip_paths(directory: Path) -> Iterator[tuple[str, list[tuple[str, list[Path]]]]]:
    """Yield each condition in `directory` with the speaker and the files of each attempt.

    Clips `…a` and `…b` are also paired, as the condition `<name>_long`.
    """
    for condition in list_speaker_directories(directory):
        if condition.name == ENROLLMENT_DIRECTORY:
            continue
        paths = {
            path: normalize_name(speaker_directory.name)
            for speaker_directory in list_speaker_directories(condition)
            for path in find_audio_files([speaker_directory])
        }
        yield condition.name, [(speaker, [path]) for path, speaker in paths.items()]
        pairs = [(path, path.with_stem(path.stem[:-1] + "b")) for path in paths if path.stem.endswith("a")]
        if long_attempts := [(paths[first], [first, second]) for first, second in pairs if second in paths]:
            yield f"{condition.name}_long", long_attempts


def iterate_conditions(directory: Path) -> Iterator[tuple[str, list[Attempt]]]:
    read_cached = cache(read_audio)

    def read_attempt(attempt: tuple[str, list[Path]]) -> Attempt:
        speaker, paths = attempt
        return speaker, np.concatenate(list(map(read_cached, paths)))

    for name, attempts in iterate_clip_paths(directory):
        yield name, parallel_map(read_attempt, attempts, f"Reading {name}")
        if name.endswith("_long"):
            read_cached.cache_clear()


def list_session_ids(directory: Path, condition: str) -> list[str]:
    """Return each attempt's file name up to the last hyphen, which in LibriSpeech is the chapter."""
    return [paths[0].stem.rpartition("-")[0] for _, paths in dict(iterate_clip_paths(directory))[condition]]


def score_attempts(attempts: Sequence[Attempt], recognizer: Recognizer) -> ScoredAttempts:
    """Score each attempt as a whole."""
    group = recognizer.build_group("free", recognizer.names)

    def score_attempt(attempt: Attempt) -> Floats:
        statistics = group.sum_statistics(
            iterate_speech_chunks(Vad(recognizer.analyzer).feed(attempt[1]), FLOAT)
        )
        return group.compute_llrs(statistics) if statistics else np.full(len(group.names), _NO_SPEECH_SCORE)

    target_indices = np.array(
        [group.names.index(name) if name in group.names else -1 for name, _ in attempts]
    )
    return ScoredAttempts.from_pairwise_scores(
        group.names, target_indices, np.array(parallel_map(score_attempt, attempts, "Scoring"))
    )


@dataclass(frozen=True)
class ConditionResult:
    recognizer: Recognizer
    scored: ScoredAttempts
    trials: TrialSet

    @classmethod
    def from_attempts(
        cls, name: str, attempts: Sequence[Attempt], recognizer: Recognizer
    ) -> "ConditionResult":
        if not any(speaker in recognizer.names for speaker, _ in attempts):
            raise VoxlatchError(
                f"{name} has no clips of enrolled speakers; "
                f"name its subdirectories like those of {ENROLLMENT_DIRECTORY}"
            )
        return cls(recognizer, score_attempts(attempts, recognizer), run_free_trials(recognizer, attempts))

    def summarize_metrics(self) -> dict[str, Any]:
        """Return the threshold-free metrics, and the error rates at the roster's own threshold."""
        operating_point = (
            self.recognizer.calibrations["free"],
            len(self.scored.names),
            self.recognizer.stranger_rate,
        )
        is_accepted, times_s = self.trials.decide_members(*operating_point)
        speakers = self.trials.speakers
        target_speakers = speakers[self.trials.is_target.any(axis=1)]
        median_wait_s = float(np.median(np.where(is_accepted, times_s, 1e9)))  # a rejection waits forever
        return {
            "clips": len(speakers),
            **self.scored.summarize_metrics(),
            "missed": asdict(estimate_rate(~is_accepted, target_speakers)),
            "mostly_refused": count_mostly_rejected(is_accepted, target_speakers),
            "strangers": asdict(estimate_rate(self.trials.decide_impostors(*operating_point), speakers)),
            "median_wait_s": round(median_wait_s, 2) if median_wait_s < 1e6 else None,
        }
