"""Extracts the speech from a recording, and checks it for clipping, noise and narrow bandwidth."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from voxlatch.audio.files import read_blocks
from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.errors import VoxlatchError
from voxlatch.features.framing import BLOCK_SAMPLES, FrameAnalyzer
from voxlatch.features.vad import DB, Speech, Vad, dilate_mask, find_speech, iterate_speech_chunks
from voxlatch.models.speech_detector import SpeechDetector
from voxlatch_trainer.data.discovery import find_audio_files

MAX_SPEECH_S = 120  # of one enrollment; more hardly improves accuracy
MAX_DIGIT_S = 5
MIN_UTTERANCES, MAX_UTTERANCES = 3, 20

_CHUNK_BLOCKS = 24
_MARGIN_S = 0.2  # of each pause is kept, for the noise estimate
_MAX_CLIPPED_FRACTION = 0.04  # of samples near the peak, which lossy codecs blur
_MIN_SNR_DB = 22
_NARROWBAND_DB = -33  # the power at 5 to 6 kHz, relative to that at 2 to 3 kHz


class _NoSpeechError(VoxlatchError):
    """A recording has a signal, but the speech detector accepts none of it."""


@dataclass(frozen=True)
class Clip:
    """One checked recording at 16 kHz: free speech, or one utterance of a digit or of the phrase."""

    source: str  # its name in messages
    samples: Samples
    speech_s: float
    digit: int | None = None
    warnings: tuple[str, ...] = ()
    phrase: bool = False
    is_unreliable: bool = False  # it may be another digit, so it is not stored


def build_free_speech_clip(
    source: str,
    blocks: Iterable[Samples],
    analyzer: FrameAnalyzer,
    detector: SpeechDetector,
    max_speech_s: float = MAX_SPEECH_S,
) -> Clip:
    """Return the speech in `blocks` with its pauses trimmed. Reading stops after `max_speech_s` of speech."""
    chunks: list[Speech] = []
    has_signal, speech_s, warnings = False, 0.0, []
    for speech in iterate_speech_chunks(
        Vad(analyzer).iterate_blocks(blocks), analyzer.arithmetic, _CHUNK_BLOCKS
    ):
        has_signal |= bool(np.abs(speech.frames.samples).max() > 1e-3)
        if speech_s >= max_speech_s:
            warnings.append(f"{source} is longer than needed; only its start is used")
            break
        if detector.is_speech(speech):
            chunks.append(speech)
            speech_s += speech.duration_s
    if not chunks and has_signal:
        raise _NoSpeechError(f"{source} is not used: it is too short, or has only noise and no clear speech")
    if not chunks:
        raise VoxlatchError(f"{source} is silent or too short; check the microphone and record it again")
    trimmed = np.concatenate([_trim_pauses(speech) for speech in chunks])
    return Clip(source, trimmed, speech_s, None, (*warnings, *_find_quality_problems(source, chunks)))


def read_short_recording(path: Path, max_duration_s: float) -> Samples:
    """Return the samples in `path`, or raise as soon as they exceed `max_duration_s`."""
    samples = np.zeros(0, np.float32)
    for block in read_blocks(path):
        if len(samples := np.concatenate([samples, block])) > max_duration_s * RATE_HZ:
            raise VoxlatchError(
                f"{path} is longer than {max_duration_s} s; it should hold only what was asked for"
            )
    return samples


def find_utterance_speech(samples: Samples, analyzer: FrameAnalyzer) -> Speech:
    return find_speech(analyzer.analyze_recording(np.pad(samples, BLOCK_SAMPLES)), analyzer.arithmetic)


def build_digit_clip(source: str, digit: int, samples: Samples, analyzer: FrameAnalyzer) -> Clip:
    if not (speech_s := find_utterance_speech(samples, analyzer).duration_s):
        raise VoxlatchError(f"{source} is silent or has no speech; record the digit {digit} again")
    return Clip(source, samples, speech_s, digit)


def read_free_speech_clips(
    paths: Iterable[Path], analyzer: FrameAnalyzer, detector: SpeechDetector
) -> list[Clip]:
    """Return a clip for each recording in `paths`, up to `MAX_SPEECH_S` in total.

    A short recording of speech can be classified as noise, so that is only a warning if another has speech.
    """
    clips: list[Clip] = []
    skip_warnings: list[str] = []
    decode_warnings: list[str] = []
    for path in find_audio_files(paths):
        if (remaining_s := MAX_SPEECH_S - sum(clip.speech_s for clip in clips)) <= 0:
            skip_warnings.append(f"there is more speech than needed; {path} and those after it are not used")
            break
        try:
            clips.append(
                build_free_speech_clip(
                    str(path), read_blocks(path, decode_warnings.append), analyzer, detector, remaining_s
                )
            )
        except _NoSpeechError as error:
            skip_warnings.append(str(error))
    if skip_warnings and not clips:
        raise VoxlatchError(skip_warnings[0])
    return [
        *clips[:-1],
        *(
            replace(last_clip, warnings=(*last_clip.warnings, *decode_warnings, *skip_warnings))
            for last_clip in clips[-1:]
        ),
    ]


def read_digit_clips(directory: Path, analyzer: FrameAnalyzer) -> list[Clip]:
    """Return a clip for each file in `directory`, which must be named <digit>_<take>."""
    paths = find_audio_files([directory])
    if len(paths) > 10 * MAX_UTTERANCES:
        raise VoxlatchError(
            f"{directory} has {len(paths)} recordings; give at most {MAX_UTTERANCES} utterances of each digit"
        )
    if misnamed_paths := [path for path in paths if not re.match(r"[0-9]_", path.name)]:
        raise VoxlatchError(
            f"cannot tell which digit {misnamed_paths[0]} holds; name it <digit>_<take>, such as 7_1.wav"
        )
    return [
        build_digit_clip(str(path), int(path.name[0]), read_short_recording(path, MAX_DIGIT_S), analyzer)
        for path in paths
    ]


def _trim_pauses(speech: Speech) -> Samples:
    return speech.frames.samples[
        dilate_mask(speech.speech_mask, round(_MARGIN_S / speech.frames.hop_s))
    ].ravel()


def _find_quality_problems(source: str, chunks: list[Speech]) -> list[str]:
    problems = []
    magnitudes = np.abs(np.concatenate([speech.frames.samples[speech.speech_mask] for speech in chunks]))
    if np.mean(magnitudes > 0.8 * np.quantile(magnitudes, 0.9999)) > _MAX_CLIPPED_FRACTION:
        problems.append(
            f"{source} is clipped; record it again with less gain, or further from the microphone"
        )
    noise_level, speech_level = np.percentile(
        np.concatenate([speech.frames.loudness for speech in chunks]), [3, 90]
    )
    if (snr_db := (speech_level - noise_level) / DB) < _MIN_SNR_DB:
        problems.append(f"{source} is noisy (SNR {snr_db:.0f} dB); record somewhere quieter")
    power = np.sum([speech.frames.power[speech.speech_mask].sum(axis=0) for speech in chunks], axis=0)
    power_by_khz = power[1:].reshape(8, -1).sum(axis=1)
    if power_by_khz[5] < power_by_khz[2] * 10 ** (_NARROWBAND_DB / 10):
        problems.append(
            f"{source} is telephone-band, so a door will reject this person far more often; "
            "record at 16 kHz or more, best through the door's own microphone"
        )
    return problems
