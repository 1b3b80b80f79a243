"""Audio as 16-bit PCM bytes, the format of sound cards and pipes."""

import math

import numpy as np

from voxlatch.audio.samples import RATE_HZ, Samples

BLOCK_S = 0.128  # equal to the VAD's block; in a quiet room, wake-ups cost more than analysis
BLOCK_SAMPLES = round(BLOCK_S * RATE_HZ)
EMPTY_SAMPLES: Samples = np.zeros(0, np.float32)


def decode_pcm(data: bytes) -> Samples:
    return np.frombuffer(data, "<i2", len(data) // 2).astype(np.float32) / np.float32(32768)


def encode_pcm(samples: Samples) -> bytes:
    return bytes(np.clip(np.rint(samples * 32768), -32768, 32767).astype("<i2").tobytes())


def compute_level_db(samples: Samples) -> float:
    """Return the RMS level of `samples` about their mean, in dBFS."""
    return round(20 * math.log10(max(float(samples.std()) if len(samples) else 0, 1e-6)), 1)
