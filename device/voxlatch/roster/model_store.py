"""Reading a roster's model files, of any released format."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import msgspec

from voxlatch.models.background import Background, SpeakerModel, TextType
from voxlatch.numeric.arithmetic import FLOAT, Arithmetic
from voxlatch.roster import model_file
from voxlatch.roster.legacy import models as legacy
from voxlatch.roster.manifest import Manifest, Person, verify_model_file

ArithmeticName = Literal["float", "fixed"]

type AdaptationKeys = dict[tuple[str, TextType], str]
"""By name and text type, a digest of the models from which an adapted voiceprint derives."""


def get_arithmetic(name: ArithmeticName) -> Arithmetic:
    if name == "float":
        return FLOAT
    from voxlatch.numeric.fixed_point import FIXED

    return FIXED


def read_stored_background(roster_directory: Path, manifest: Manifest) -> Background | legacy.LegacyConverter:
    types_by_format: dict[int, Any] = {
        1: legacy.StoredBackground1,
        2: legacy.StoredBackground2,
        3: Background,
    }
    stored = model_file.read_versioned_model(
        verify_model_file(roster_directory, manifest.background, "the background model"), types_by_format
    )
    return stored if isinstance(stored, Background) else legacy.LegacyConverter(stored)


def read_background(roster_directory: Path, manifest: Manifest) -> Background:
    stored = read_stored_background(roster_directory, manifest)
    return stored if isinstance(stored, Background) else stored.convert_background()


def read_speakers(
    roster_directory: Path, manifest: Manifest, background: Background, people: Iterable[Person] | None = None
) -> tuple[dict[str, SpeakerModel], AdaptationKeys]:
    """Read the models of `people`, by default of everyone in `manifest`."""
    types_by_format: dict[int, Any] = {1: legacy.StoredVoice1, 2: legacy.StoredVoice2, 3: SpeakerModel}
    speakers, keys = {}, {}
    for person in manifest.people if people is None else people:
        if person.voice is None:
            continue
        model = model_file.read_versioned_model(
            verify_model_file(roster_directory, person.voice, f"the voice of {person.name}"), types_by_format
        )
        if "free" not in model:
            model = legacy.upgrade_voice_1(model, person.speech_s, background)
        is_legacy = isinstance(model["free"], legacy.StoredVoiceprint2)
        speakers[person.name] = legacy.convert_voice(model, background) if is_legacy else model
        for text_type, voiceprint in model.items():
            key_inputs = (
                manifest.background,
                person.adaptation_id,
                text_type,
                voiceprint.models if is_legacy else voiceprint,
            )
            keys[person.name, text_type] = hashlib.sha256(msgspec.msgpack.encode(key_inputs)).hexdigest()
    return speakers, keys
