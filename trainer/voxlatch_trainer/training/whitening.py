"""Partial whitening of the speaker encoder's output, folded into its last layer.

It attenuates the few directions that many voices share, such as sex and age. Children then score against each
other about as adults do, so one threshold serves both.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from voxlatch.features.vad import Speech
from voxlatch.models.speaker_encoder import EncoderWeights, SpeakerEncoder
from voxlatch.numeric.arithmetic import FLOAT
from voxlatch.numeric.quantized import QuantizedArray

_EXPONENT = 0.35  # 0.5 would whiten fully
_SHRINKAGE = 0.3  # of the mean variance
_WEIGHT_STEP = 1 / 48  # of the layer's deviation


def whiten_output(stored: EncoderWeights, segments: Sequence[Speech]) -> EncoderWeights:
    encoder = SpeakerEncoder(stored, FLOAT)
    outputs = np.array(
        [encoder.apply_network(encoder.compute_log_mel(speech.frames.power)) for speech in segments]
    )
    variances, directions = np.linalg.eigh(np.cov(outputs.T))
    projection = directions * (variances / variances.mean() + _SHRINKAGE) ** -_EXPONENT @ directions.T
    weight = stored.weights["head"].dequantize()
    bias = stored.biases["head"].dequantize() - outputs.mean(axis=0)
    return replace(
        stored,
        weights=stored.weights
        | {"head": QuantizedArray.quantize_relative(weight @ projection, _WEIGHT_STEP)},
        biases=stored.biases | {"head": QuantizedArray.quantize(bias @ projection)},
    )
