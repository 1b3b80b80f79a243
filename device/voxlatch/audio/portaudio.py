"""PortAudio devices, selected by name, because their indices vary between users and between boots."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import soxr

from voxlatch.audio.pcm import BLOCK_S, encode_pcm
from voxlatch.audio.preprocess import Preprocessor
from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.errors import VoxlatchError

if TYPE_CHECKING:
    from pyaudio import PyAudio

_FLOAT32, _INT16, _CONTINUE, _INPUT_OVERFLOW = 1, 8, 0, 2  # portaudio.h
_PLAYBACK_CHUNK_SAMPLES = RATE_HZ // 2  # per write; a whole message at 48 kHz in stereo would take megabytes
# Some speakerphones accept a lower rate for their loudspeaker and then play at 48 kHz regardless.
_RATES_HZ = (48_000, 44_100, 32_000, 24_000, 16_000)
_SCAN_LOCK = threading.Lock()

DeviceRole = Literal["microphone", "loudspeaker"]


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    rate_hz: int
    channels: int


@dataclass(slots=True)
class CaptureBlock:
    """Raw captured audio. The consumer converts it, so that the capture callback returns quickly."""

    data: bytes
    channels: int
    preprocessor: Preprocessor
    overflowed: bool

    def is_constant(self) -> bool:
        frame_bytes = 4 * self.channels
        return self.data[frame_bytes:] == self.data[:-frame_bytes]

    def decode_samples(self) -> Samples:
        """Return the preprocessed samples. Call this once for each block, in capture order."""
        return self.preprocessor.feed(np.frombuffer(self.data, np.float32).reshape(-1, self.channels).T)


def require_pyaudio() -> "type[PyAudio]":
    try:
        from pyaudio import PyAudio
    except ImportError:
        raise VoxlatchError(
            "PyAudio is missing; install python3-pyaudio, or voxlatch's extra `mic`"
        ) from None
    return PyAudio


@contextmanager
def open_portaudio() -> Iterator["PyAudio"]:
    """Initialize PortAudio, which scans for devices only then. Exiting closes every stream."""
    pyaudio_class = require_pyaudio()
    with _SCAN_LOCK, open(os.devnull, "w") as null:  # noqa: PTH123
        saved_stderr = os.dup(2)  # ALSA and JACK print dozens of harmless errors during the scan
        os.dup2(null.fileno(), 2)
        try:
            audio = pyaudio_class()
        finally:
            os.dup2(saved_stderr, 2)
            os.close(saved_stderr)
    try:
        yield audio
    finally:
        audio.terminate()


def find_device(audio: "PyAudio", role: DeviceRole, name: str | None, rate_hz: int | None = None) -> Device:
    """Return the device whose name equals or contains `name`, or the system default for None.

    Its sample rate is `rate_hz`, or else one that it supports in this `role`.
    """
    key = "maxInputChannels" if role == "microphone" else "maxOutputChannels"
    infos: list[Any] = [audio.get_device_info_by_index(index) for index in range(audio.get_device_count())]
    # A device with more than two channels is a microphone array, whose first channels are its best, or a
    # sound server. Asked for one channel, a server would mix a faulty channel into a good one.
    devices = [
        Device(info["index"], info["name"], round(info["defaultSampleRate"]), min(info[key], 2))
        for info in infos
        if info[key]
    ]
    if name is None:
        default = "defaultInputDevice" if role == "microphone" else "defaultOutputDevice"
        matches = [device for device in devices if device.index == audio.get_default_host_api_info()[default]]
    else:
        exact_matches = [device for device in devices if device.name == name]
        matches = exact_matches or [device for device in devices if name.casefold() in device.name.casefold()]
    if len(matches) != 1:
        problem = f"{len(matches) or 'no'} {role}s match {name!r}" if name else f"there is no default {role}"
        available = ", ".join(repr(device.name) for device in devices) or "none"
        raise VoxlatchError(f"{problem}; set [{role}] device to one that is plugged in and free: {available}")
    return replace(matches[0], rate_hz=rate_hz or _find_supported_rate_hz(audio, role, matches[0]))


def _find_supported_rate_hz(audio: "PyAudio", role: DeviceRole, device: Device) -> int:
    """Probe for a sample rate, since a device's default may be valid in only one direction."""
    direction = "input" if role == "microphone" else "output"
    stream_format = {
        f"{direction}_device": device.index,
        f"{direction}_channels": device.channels,
        f"{direction}_format": _INT16,
    }
    for rate_hz in _RATES_HZ:
        with suppress(ValueError):  # PyAudio's result for an unsupported format
            if audio.is_format_supported(rate_hz, **stream_format):
                return rate_hz
    return device.rate_hz


def start_capture(audio: "PyAudio", device: Device, on_block: Callable[[CaptureBlock], None]) -> None:
    """Call `on_block` from PortAudio's thread, until `audio` is closed."""
    rate_hz = device.rate_hz
    preprocessor = Preprocessor(rate_hz, device.channels)

    def handle_input(data: bytes | None, _count: int, _times: object, status: int) -> tuple[None, int]:
        on_block(CaptureBlock(data or b"", device.channels, preprocessor, bool(status & _INPUT_OVERFLOW)))
        return None, _CONTINUE

    try:
        audio.open(
            rate_hz,
            device.channels,
            _FLOAT32,  # PortAudio dithers 16-bit samples, which would hide a dead microphone
            input=True,
            input_device_index=device.index,
            frames_per_buffer=preprocessor.block_samples,
            stream_callback=handle_input,
        )
    except OSError as error:
        raise VoxlatchError(f"cannot open the microphone {device.name!r} at {rate_hz} Hz: {error}") from None


def play_audio(audio: "PyAudio", device: Device, samples: Samples) -> None:
    """Play `samples` on `device`, and return when playback has finished."""
    try:
        stream = audio.open(
            device.rate_hz,
            device.channels,
            _INT16,
            output=True,
            output_device_index=device.index,
            frames_per_buffer=round(BLOCK_S / 2 * device.rate_hz),
        )
        try:
            # Closing a stream discards its buffer, so trailing silence flushes the audio first.
            silence = np.zeros(round((stream.get_output_latency() + BLOCK_S) * RATE_HZ), np.float32)
            padded = np.concatenate([samples, silence])
            resampler = soxr.ResampleStream(RATE_HZ, device.rate_hz, 1)
            for start in range(0, len(padded), _PLAYBACK_CHUNK_SAMPLES):
                end = start + _PLAYBACK_CHUNK_SAMPLES
                resampled = resampler.resample_chunk(padded[start:end], last=end >= len(padded))
                stream.write(encode_pcm(np.repeat(resampled, device.channels)))
        finally:
            stream.close()
    except OSError as error:
        raise VoxlatchError(f"cannot play on the loudspeaker {device.name!r}: {error}") from None
