"""Adapted voiceprints in a door's state directory: one file each, with statistics and never audio.

A file is named by a digest of the models that it derives from, so no other enrollment or background uses it.
"""

import logging
import zlib
from collections import deque
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from voxlatch.errors import VoxlatchError
from voxlatch.models.background import SpeakerModel, TextType, Voiceprint
from voxlatch.paths import list_directory
from voxlatch.recognition.adaptation import (
    AdaptationState,
    accumulate_statistics,
    adapt_voiceprint,
    compute_adaptation_statistics,
    compute_weight,
)
from voxlatch.recognition.recognizer import Recognizer
from voxlatch.recognition.verdict import AttemptSpeech
from voxlatch.roster import model_file
from voxlatch.roster.atomic import write_atomically
from voxlatch.roster.legacy.adapted import StoredAdaptation2
from voxlatch.roster.model_store import AdaptationKeys

log = logging.getLogger(__name__)

DIRECTORY_NAME = "learnt"

type _StoredAdaptation = tuple[Voiceprint, AdaptationState]
"""A file's content. The adapted model is stored, so that a door need not recompute it at startup."""


class AdaptationStore:
    def __init__(
        self, state_directory: Path, keys: AdaptationKeys, enrolled: dict[str, SpeakerModel]
    ) -> None:
        self._directory, self._enrolled = state_directory / DIRECTORY_NAME, enrolled
        self.damaged_paths: deque[Path] = deque()  # unusable files, until the daemon pops and reports them
        self._paths = {key: self._directory / digest for key, digest in keys.items() if key[0] in enrolled}

    def load_speakers(self) -> dict[str, SpeakerModel]:
        """Return every speaker's model, with the adapted voiceprint wherever one is stored."""
        speakers = {name: dict(model) for name, model in self._enrolled.items()}
        for name, text_type in self._paths:
            speakers[name][text_type] = self._load(name, text_type)[0]
        return speakers

    def adapt_to_attempt(
        self, recognizer: Recognizer, name: str, attempt: AttemptSpeech, day: date
    ) -> Voiceprint | None:
        """Store and return the adapted voiceprint, or return None if `attempt` changes nothing."""
        if not (path := self._paths.get((name, attempt.text))):
            return None
        enrolled, (current, state) = self._enrolled[name][attempt.text], self._load(name, attempt.text)
        statistics = compute_adaptation_statistics(recognizer, attempt, enrolled, current)
        if not (statistics and (state := accumulate_statistics(state, statistics, day, enrolled))):
            return None
        adapted = adapt_voiceprint(recognizer, enrolled, state, statistics, compute_weight(state, enrolled))
        body = msgspec.msgpack.encode(
            (replace(adapted, gmm=None if adapted.embedding else adapted.gmm, templates=None), state)
        )
        try:
            self._directory.mkdir(0o700, parents=True, exist_ok=True)
            write_atomically(path, model_file.encode_model((zlib.crc32(body), body)))
        except OSError as error:
            raise VoxlatchError(
                f"cannot store an adapted model in {self._directory}: {error.strerror}"
            ) from None
        return adapted

    def delete_stale_files(self) -> None:
        """Erase the models, with their cohort entries, of anyone who has been forgotten or enrolled again."""
        try:
            for path in set(list_directory(self._directory)).difference(self._paths.values()):
                path.unlink(missing_ok=True)
        except OSError as error:
            log.error("cannot erase adapted models in %s: %s", self._directory, error.strerror)

    def _load(self, name: str, text_type: TextType) -> tuple[Voiceprint, AdaptationState | None]:
        """Return the adapted voiceprint and its state, or else the enrolled one and None.

        A damaged file is deleted, so that it is reported only once.
        """
        enrolled, path = self._enrolled[name][text_type], self._paths[name, text_type]
        try:
            adapted, state = _read_file(path)
        except (FileNotFoundError, NotADirectoryError):
            return enrolled, None
        except (OSError, VoxlatchError) as error:
            log.error("using the enrolled model instead of an adapted one: %s", error)
            self.damaged_paths.append(path)
            if isinstance(error, VoxlatchError):
                with suppress(OSError):
                    path.unlink()
            return enrolled, None
        gmm = enrolled.gmm and (adapted.gmm or enrolled.gmm)
        return replace(adapted, gmm=gmm, templates=enrolled.templates, noise=enrolled.noise), state


def find_damaged_models(state_directory: Path) -> list[Path]:
    """Return the adapted model files in `state_directory` that cannot be used. Nothing is modified."""
    damaged_paths = []
    for path in list_directory(state_directory / DIRECTORY_NAME, "[!.]*"):  # a dot marks a write in progress
        try:
            _read_file(path)
        except FileNotFoundError:
            continue
        except (OSError, VoxlatchError):
            damaged_paths.append(path)
    return damaged_paths


def _read_file(path: Path) -> _StoredAdaptation:
    """Raise `VoxlatchError` if the content of `path` is damaged."""
    types: dict[int, Any] = {2: StoredAdaptation2, 3: tuple[int, bytes]}
    try:
        stored = model_file.read_versioned_model(path, types)
        if isinstance(stored, StoredAdaptation2):
            return stored.convert()
        checksum, body = stored
        if zlib.crc32(body) != checksum:
            raise ValueError("checksum mismatch")
        return msgspec.msgpack.decode(body, type=tuple[Voiceprint, AdaptationState])
    except (ValueError, KeyError, zlib.error) as error:
        raise VoxlatchError(f"{path} is damaged: {error}") from None
