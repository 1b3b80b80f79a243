"""Decodes audio files of any format to mono samples at 16 kHz."""

import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np

from voxlatch.audio.pcm import EMPTY_SAMPLES
from voxlatch.audio.preprocess import MultichannelSamples, Preprocessor
from voxlatch.audio.riff import has_trailing_metadata
from voxlatch.audio.samples import Samples
from voxlatch.errors import VoxlatchError

log = logging.getLogger(__name__)

_BLOCK_S = 4
_MIN_RATE_HZ, _MAX_RATE_HZ = 4_000, 384_000
_DEMUXER_OPTIONS = {
    "protocol_whitelist": "none",  # a playlist posing as a recording must not open other files or the network
    "max_probe_packets": "1",  # probing a WAV for embedded codecs takes longer than recognition
}
# FFmpeg's sample formats, each with its dtype, zero level and full scale.
_SAMPLE_FORMATS = {
    "u8": ("u1", 2**7, 2**7),
    "s16": ("i2", 0, 2**15),
    "s32": ("i4", 0, 2**31),
    "s64": ("i8", 0, 2**63),
    "flt": ("f4", 0, 1),
    "dbl": ("f8", 0, 1),
}


def read_audio(path: str | os.PathLike[str]) -> Samples:
    """Return the whole recording at `path` as mono float32 samples at 16 kHz."""
    return np.concatenate([EMPTY_SAMPLES, *read_blocks(Path(path))])


def read_blocks(path: Path, warn: Callable[[str], object] = log.warning) -> Iterator[Samples]:
    """Yield the recording at `path` in blocks of a few seconds, so that memory use is bounded.

    A damaged file yields every packet that decodes, and `warn` is called with a description of the loss.
    """
    try:
        with path.open("rb") as file:
            if not file.peek(1):
                raise VoxlatchError(f"{path} is empty; record it again")
            # An interrupted recorder leaves a stale length in the WAV header.
            options = _DEMUXER_OPTIONS | {"ignore_length": "0" if has_trailing_metadata(file) else "1"}
            with av.open(file, "r", options=options) as container:
                if not container.streams.audio:
                    raise VoxlatchError(f"{path} has no audio stream; give a recording")
                frames = _decode_packets(container.demux(audio=0), lambda message: warn(f"{path} {message}"))
                # Concatenated recordings can change their sample rate or channels in mid-stream.
                for (rate_hz, layout, _), run in itertools.groupby(frames, _get_frame_format):
                    if not _MIN_RATE_HZ <= rate_hz <= _MAX_RATE_HZ:
                        raise VoxlatchError(f"{path} is sampled at {rate_hz} Hz; save it at 16 kHz or more")
                    yield from _preprocess_frames(run, rate_hz, layout.nb_channels)
    except av.FFmpegError as error:
        raise VoxlatchError(f"{path} is not a readable recording ({error.strerror}); save it again") from None
    except OSError as error:
        raise VoxlatchError(f"cannot read {path}: {error.strerror}") from None


def _decode_packets(packets: Iterator[Any], warn: Callable[[str], object]) -> Iterator[av.AudioFrame]:
    """Yield the frames of every packet that decodes. Raise the first error only if none does."""
    decoded_s, errors = 0.0, list[tuple[float, av.FFmpegError]]()
    while True:
        try:
            if (packet := next(packets, None)) is None:  # as it also is after an error in the container
                break
            frames = packet.decode()
        except av.FFmpegError as error:
            errors.append((decoded_s, error))
            continue
        for frame in frames:
            decoded_s += frame.samples / frame.rate
            yield frame
    if errors and not decoded_s:
        raise errors[0][1]
    if errors:
        warn(
            f"is damaged or cut short at {errors[0][0]:.1f} s; "
            f"{len(errors)} packet(s) are lost, and the {decoded_s:.1f} s that decode are used"
        )


def _get_frame_format(frame: av.AudioFrame) -> tuple[int, av.AudioLayout, str]:
    return frame.rate, frame.layout, frame.format.name


def _preprocess_frames(
    frames: Iterable[av.AudioFrame], rate_hz: int, channel_count: int
) -> Iterator[Samples]:
    """Yield preprocessed blocks of `frames`, which share one format and last only milliseconds each."""
    preprocessor, fifo = Preprocessor(rate_hz, channel_count), av.AudioFifo()
    for frame in frames:
        if fifo.samples >= _BLOCK_S * rate_hz:
            yield preprocessor.feed(_convert_to_float(fifo.read(), channel_count))
        frame.pts = None  # or a gap in the timestamps is an error
        fifo.write(frame)
    yield preprocessor.feed(_convert_to_float(fifo.read(), channel_count), last=True)


def _convert_to_float(frame: av.AudioFrame | None, channel_count: int) -> MultichannelSamples:
    """Return the samples of `frame` with shape (channel_count, samples), with full scale at 1."""
    if frame is None:
        return np.zeros((channel_count, 0), np.float32)
    dtype, zero, full_scale = _SAMPLE_FORMATS[frame.format.packed.name]
    planes: tuple[Any, ...] = frame.planes
    if frame.format.is_planar:
        raw = np.array([np.frombuffer(plane, dtype, frame.samples) for plane in planes])
    else:
        raw = np.frombuffer(planes[0], dtype, frame.samples * channel_count).reshape(-1, channel_count).T
    with np.errstate(all="ignore"):  # the preprocessor replaces non-finite values
        samples: MultichannelSamples = raw.astype(np.float32, order="C")
        samples -= zero
        samples *= 1 / full_scale
    return samples
