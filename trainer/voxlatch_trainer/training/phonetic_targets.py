"""What the phonetic encoder learns to predict: the output of Whisper's encoder for clean speech.

Whisper is by Radford et al. (2022), under the MIT license. It is needed for training alone.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import WhisperFeatureExtractor, WhisperModel

from voxlatch.audio.samples import RATE_HZ
from voxlatch.numeric.vectors import l2_normalize
from voxlatch.text.phonetic_encoder import PHONETIC_SIZE
from voxlatch_trainer.training.encoder_batches import TARGET_HOP_SAMPLES

TEACHER_NAME = "openai/whisper-tiny"

_CHUNK_SAMPLES = 30 * RATE_HZ
_AUDIBLE_DB, _SILENT_DB = 25, 35  # below a speaker's loud frames; between them a target fades to zero


@torch.inference_mode()
def run_teacher(speech: NDArray[np.int16]) -> NDArray[np.float16]:
    """Return (frames, features) for `speech`, without the component that depends on the position."""
    encoder, extractor = WhisperModel.from_pretrained(TEACHER_NAME).encoder.eval(), WhisperFeatureExtractor()
    chunks = []
    for start in range(0, len(speech), _CHUNK_SAMPLES):
        samples = speech[start : start + _CHUNK_SAMPLES] / np.float32(65536)
        features = extractor(samples, sampling_rate=RATE_HZ, return_tensors="pt").input_features
        chunks.append(encoder(features).last_hidden_state[0].half().numpy())
    outputs = np.array(chunks)
    outputs -= outputs.mean(axis=0, dtype=np.float32)
    return outputs.reshape(-1, outputs.shape[2])[: len(speech) // TARGET_HOP_SAMPLES]


def compute_targets(speech: NDArray[np.int16], frame_counts: Sequence[int]) -> NDArray[np.float16]:
    """Return (frames, PHONETIC_SIZE): unit vectors for speech, and zeros for silence.

    `speech` holds the speakers one after another, each with the number of frames in `frame_counts`. The
    teacher's outputs lose each speaker's mean, and are then whitened in their principal directions.
    """
    splits = np.cumsum(frame_counts)[:-1]
    outputs = np.split(run_teacher(speech), splits)
    for rows in outputs:
        rows -= rows.mean(axis=0, dtype=np.float32)
    variances, directions = np.linalg.eigh(np.cov(np.concatenate([rows[::10] for rows in outputs]).T))
    projection = (directions[:, -PHONETIC_SIZE:] / np.sqrt(variances[-PHONETIC_SIZE:])).astype(np.float32)
    targets = []
    for rows, frames in zip(outputs, np.split(speech.reshape(-1, TARGET_HOP_SAMPLES), splits), strict=True):
        powers = np.convolve(np.square(frames, dtype=np.float32).mean(axis=1), np.ones(3), "same") + 1
        depths_db = 10 * np.log10(np.quantile(powers, 0.95) / powers)
        gains = np.interp(depths_db, (_AUDIBLE_DB, _SILENT_DB), (1, 0))
        targets.append((l2_normalize(rows @ projection) * gains[:, None]).astype(np.float16))
    return np.concatenate(targets)
