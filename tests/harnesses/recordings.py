"""Writes audio files in the formats that phones and programs use."""

import av
import numpy as np
import soxr

from voxlatch.audio.samples import RATE_HZ


def write_audio_file(
    path, samples, codec="pcm_s16le", rate_hz=RATE_HZ, container=None, dead_channel=False, **settings
):
    """Encode `samples`, which is mono or (channels, samples) at 16 kHz, and return `path`."""
    channels = np.atleast_2d(np.asarray([0 * samples, samples] if dead_channel else samples, np.float32))
    if rate_hz != RATE_HZ:
        channels = soxr.resample(channels.T, RATE_HZ, rate_hz).T
    layout = {1: "mono", 2: "stereo", 8: "7.1"}[len(channels)]
    frame = av.AudioFrame.from_ndarray(channels.T.reshape(1, -1).copy(), format="flt", layout=layout)
    frame.rate = rate_hz
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", format=container) as file:
        stream = file.add_stream(codec, rate_hz, layout=layout, **settings)
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return path
