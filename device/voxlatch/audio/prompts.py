"""The audio that the door plays: digits, short messages and tones, in English or from a directory."""

from collections.abc import Iterable
from pathlib import Path
from string import digits as DIGITS
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from voxlatch.audio.decoder import decode_files
from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.door.spoken_feedback import SpokenMessage
from voxlatch.errors import VoxlatchError
from voxlatch.paths import list_directory

BUNDLED_DIRECTORY = Path(__file__).parent / "english"
MAX_DIGIT_S, MAX_LINE_S = 1.5, 5
_MAX_FILE_S = 10
_PEAK = 0.7
_SILENCE_FRACTION = 0.02  # of a file's peak; quieter samples at either end are trimmed
_FALLING, _RISING, _BEEP = ((330, 0.2), (220, 0.3)), ((660, 0.15), (880, 0.15)), ((1320, 0.1),)
_FALLBACK_TONES: dict[SpokenMessage, tuple[tuple[float, float], ...]] = {
    "welcome": (),
    "once_more": (),
    "or_code": (),
    "speak": _BEEP,
}


class PromptAudio:
    """The clips of one language. `directory` must hold the ten digits.

    A missing message is replaced by a tone, never by another language.
    """

    def __init__(self, directory: Path | None = None) -> None:
        directory = directory or BUNDLED_DIRECTORY
        candidates = {stem: _find_clip_file(directory, stem) for stem in (*DIGITS, *get_args(SpokenMessage))}
        # The recording notice must be spoken, so it has no fallback tone.
        candidates["recording"] = candidates["recording"] or BUNDLED_DIRECTORY / "recording.opus"
        self.missing_clips = [stem for stem, path in candidates.items() if not path]
        paths = {stem: path for stem, path in candidates.items() if path}
        stems, parts = list(paths), dict.fromkeys(paths, np.zeros(0, np.float16))  # half the memory
        for index, block in decode_files(list(paths.values())):
            stem = stems[index]
            parts[stem] = np.concatenate([parts[stem], block], dtype=np.float16)
            if len(parts[stem]) > _MAX_FILE_S * RATE_HZ:
                raise VoxlatchError(f"{paths[stem]} is longer than {_MAX_FILE_S} s; shorten it")
        self._clips = {stem: _trim_clip(parts.pop(stem), path) for stem, path in paths.items()}

    def render_prompt(self, digits: str) -> Samples:
        """Return the spoken `digits` and a final beep, which keeps their echo out of the answer."""
        spoken = [part for digit in digits for part in (self._clips[digit], _generate_silence(0.2))]
        return np.concatenate(
            [_generate_silence(0.1), *spoken, _generate_silence(0.1), *_generate_tones(_BEEP)]
        )

    def render_messages(self, messages: Iterable[SpokenMessage]) -> Samples:
        """Return the clips or fallback tones of `messages`, concatenated."""
        parts = [_generate_silence(0)]
        for message in messages:
            if message == "recording":
                parts += _generate_tones(_RISING)
            if message in self._clips:
                parts += [_generate_silence(0.2), self._clips[message].astype(np.float32)]
            else:
                parts += _generate_tones(_FALLBACK_TONES.get(message, _FALLING))
        return np.concatenate(parts)


def _find_clip_file(directory: Path, stem: str) -> Path | None:
    paths = list_directory(directory, f"{stem}.*")
    if len(paths) > 1 or (stem.isdigit() and not paths):
        raise VoxlatchError(f"{directory} needs one recording named like {stem}.wav, and has {len(paths)}")
    return paths[0] if paths else None


def _trim_clip(clip: NDArray[np.float16], path: Path) -> NDArray[np.float16]:
    """Return `clip` without leading and trailing silence, normalized to _PEAK."""
    if (peak := float(np.abs(clip).max(initial=0))) < 1e-3:
        raise VoxlatchError(f"{path} is silent; record it again")
    audible_indices = np.flatnonzero(np.abs(clip) > _SILENCE_FRACTION * peak)
    max_duration_s = MAX_DIGIT_S if path.stem.isdigit() else MAX_LINE_S
    if audible_indices[-1] - audible_indices[0] >= max_duration_s * RATE_HZ:
        raise VoxlatchError(f"the audio in {path} lasts over {max_duration_s} s; shorten it")
    return clip[audible_indices[0] : audible_indices[-1] + 1] * np.float16(_PEAK / peak)


def _generate_silence(duration_s: float) -> Samples:
    return np.zeros(round(duration_s * RATE_HZ), np.float32)


def _generate_tones(notes: Iterable[tuple[float, float]]) -> list[Samples]:
    return [_generate_tone(pitch_hz, duration_s) for pitch_hz, duration_s in notes]


def _generate_tone(pitch_hz: float, duration_s: float) -> Samples:
    time_s = np.arange(round(duration_s * RATE_HZ)) / RATE_HZ
    fade = np.minimum(1, np.minimum(time_s, duration_s - time_s) / 0.01)
    return np.asarray(0.3 * fade * np.sin(2 * np.pi * pitch_hz * time_s), np.float32)
