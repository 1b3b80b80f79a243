"""The shipped speaker encoder: a 2-D residual front end, a TDNN and attentive statistics pooling, in NumPy.

It takes the power spectra that the GMM uses too, and is written in the kernels of `Arithmetic`, so it also
runs on integers. `voxlatch_trainer.training.encoder_network` is the same network in PyTorch.
"""

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from voxlatch.features.filterbank import build_kaldi_bank
from voxlatch.features.framing import FRAME_SAMPLES, Frames
from voxlatch.numeric.arithmetic import Arithmetic, Array
from voxlatch.numeric.quantized import QuantizedArray
from voxlatch.numeric.vectors import l2_normalize

MEL_COUNT = 64
LOG_FLOOR = 1e-4  # relative to the segment's mean mel power, so that gain and digital silence have no effect
MIN_VARIANCE = 1e-4
STAGE_COUNT, DILATIONS = 3, (1, 2, 3)


class EncoderWeights(msgspec.Struct, frozen=True, tag="encoder"):
    """The layers by name, with batch normalization folded in.

    Each weight has shape (inputs, outputs). The inputs of a convolution are ordered by time, then frequency,
    then channel.
    """

    weights: dict[str, QuantizedArray]
    biases: dict[str, QuantizedArray]


def build_mel_matrix() -> NDArray[np.float64]:
    """Return triangular filters from 60 to 7,600 Hz, with shape (FRAME_SAMPLES // 2 + 1, MEL_COUNT)."""
    return build_kaldi_bank(MEL_COUNT, FRAME_SAMPLES, 60, 7600)


class LogMelNetwork:
    """The features and the layers that the speaker encoder and the phonetic encoder are built from."""

    def __init__(self, stored: EncoderWeights, arithmetic: Arithmetic) -> None:
        self._arithmetic = arithmetic
        self._mel_matrix = arithmetic.from_float(build_mel_matrix())
        # Column-major weights are what the integer matrix product reads without a copy.
        self._layers = {
            name: (
                np.asfortranarray(arithmetic.from_float(weight.dequantize())),
                arithmetic.from_float(stored.biases[name].dequantize()),
            )
            for name, weight in stored.weights.items()
        }

    def compute_log_mel(self, power: Array) -> Array:
        """Map power spectra (frames, bins) to mean-normalized log-mel features (frames, MEL_COUNT)."""
        arithmetic = self._arithmetic
        mel_power = arithmetic.dot(power, self._mel_matrix)
        mean_power = arithmetic.mean(arithmetic.mean(mel_power, 1))
        log_mel = arithmetic.log(mel_power + arithmetic.div(mean_power, arithmetic.from_float(1 / LOG_FLOOR)))
        return np.asarray(log_mel - arithmetic.mean(log_mel))

    def _apply_conv1d(self, name: str, frames: Array, dilation: int = 1) -> Array:
        """Apply a convolution with three taps to `frames` (time, channels), as one matrix product."""
        padded = np.pad(frames, ((dilation, dilation), (0, 0)))
        return self._apply_linear(
            name, np.hstack([padded[tap * dilation :][: len(frames)] for tap in range(3)])
        )

    def _apply_linear(self, name: str, inputs: Array) -> Array:
        weight, bias = self._layers[name]
        outputs = self._arithmetic.dot(inputs, weight)
        outputs += bias
        return outputs


class SpeakerEncoder(LogMelNetwork):
    def embed_frames(self, frames: Frames) -> Array:
        """Return the unit embedding of at least one frame."""
        return l2_normalize(self.apply_network(self.compute_log_mel(frames.power)), self._arithmetic)

    def apply_network(self, log_mel: Array) -> Array:
        """Map features (frames, MEL_COUNT) to an embedding that is not yet normalized."""
        maps = _relu(self._apply_conv2d("stem", log_mel[..., None], time_stride=2))
        for stage in range(STAGE_COUNT):
            maps = _relu(self._apply_conv2d(f"stages.{stage}.down", maps, frequency_stride=2))
            hidden = _relu(self._apply_conv2d(f"stages.{stage}.first", maps))
            maps = _relu(maps + self._apply_conv2d(f"stages.{stage}.second", hidden))
        local = maps.reshape(len(maps), -1)
        frames = _relu(self._apply_linear("project", local))
        for block, dilation in enumerate(DILATIONS):
            hidden = _relu(self._apply_conv1d(f"blocks.{block}.first", frames, dilation))
            frames = _relu(frames + self._apply_linear(f"blocks.{block}.second", hidden))
        merged = _relu(self._apply_linear("merge", np.hstack([local, frames])))
        return self._apply_linear("head", self._pool_statistics(merged))

    def _pool_statistics(self, frames: Array) -> Array:
        """Return each channel's attention-weighted mean and deviation (Okabe et al., 2018)."""
        arithmetic = self._arithmetic
        unity, min_variance = arithmetic.from_float([1, MIN_VARIANCE])
        hidden = self._apply_linear("attention.0", frames)
        decay = arithmetic.exp(-2 * np.abs(hidden))
        logits = self._apply_linear(
            "attention.2", np.sign(hidden) * arithmetic.div(unity - decay, unity + decay)
        )
        weights = arithmetic.exp(logits - logits.max(axis=0))
        weighted, total = arithmetic.mul(weights, frames), weights.sum(axis=0)
        mean = arithmetic.div(weighted.sum(axis=0), total)
        mean_square = arithmetic.div(arithmetic.mul(weighted, frames).sum(axis=0), total)
        variance = np.maximum(mean_square - arithmetic.mul(mean, mean), min_variance)
        return np.concatenate([mean, arithmetic.sqrt(variance)])

    def _apply_conv2d(self, name: str, maps: Array, time_stride: int = 1, frequency_stride: int = 1) -> Array:
        """Apply a 3-by-3 convolution to `maps` (time, frequency, channels), as one matrix product."""
        times, bands, channels = maps.shape
        padded = np.zeros((times + 2, bands + 2, channels), maps.dtype)
        padded[1:-1, 1:-1] = maps
        windows = sliding_window_view(padded.reshape(times + 2, -1), (3, 3 * channels))
        patches = windows[::time_stride, :: frequency_stride * channels]
        return self._apply_linear(name, patches.reshape(-1, 9 * channels)).reshape(*patches.shape[:2], -1)


def _relu(values: Array) -> Array:
    return np.asarray(np.maximum(values, 0, out=values))
