"""The frame encoder of the word templates.

It maps frames of one speaker and one phone to nearby points, in any acoustic condition.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from voxlatch.features.filterbank import build_dct_matrix, build_filter_bank, compute_mel_centers
from voxlatch.features.framing import FRAME_SAMPLES, Frames
from voxlatch.features.pitch import PITCHES_HZ
from voxlatch.features.vad import DB
from voxlatch.numeric.arithmetic import FLOAT, Arithmetic, Array
from voxlatch.numeric.quantized import QuantizedArray
from voxlatch.numeric.vectors import l2_normalize

BAND_COUNT = 64
# Frame offsets whose spectral envelope is appended to a frame's features.
CONTEXT_OFFSETS = np.array([-7, -4, -2, 2, 4, 7])
CONTEXT_FEATURE_COUNT = 24  # the leading feature columns, which describe that envelope
NORM_EPSILON = 1e-4  # added to a point's squared norm before it is normalized

_LOUD_DB = 12
_SILENT_DB = 38
_WEIGHT_DB = 15
_NETWORK_WEIGHT = 0.25  # of a similarity; the LDA contributes the rest
_NETWORK_EMPHASIS = 1.5  # in the speaker score
_BATCH_FRAMES = 128
_DYNAMIC_RANGE_DB = 50  # a floor below the strongest band, which hides what 8 kHz audio lacks
_BAND_FLOOR = 3e-3  # a floor, relative to the band's mean


class FrameEncoderWeights(msgspec.Struct, frozen=True):
    """Each layer is a matrix whose last row is the bias."""

    layers: tuple[QuantizedArray, ...]  # a multilayer perceptron (MLP)
    detail: QuantizedArray  # an LDA, which keeps the spectral fine structure that the MLP smooths
    quality: QuantizedArray = msgspec.field(name="clarity")  # from the last hidden layer


@dataclass(frozen=True)
class EncodedFrames:
    points: Array  # (frames, dimensions): no longer than one, and zero in silence
    quality: Array  # (frames,): the predicted similarity of each point to its clean version
    weights: Array  # (frames,): at most one, and higher for louder frames


def compute_depth_below_peak(loudness: Array) -> Array:
    """Return how far each frame's `loudness` is below the eighth highest, which ignores clicks."""
    return np.asarray(np.sort(loudness)[-min(8, len(loudness))] - loudness)


class FrameFeatureExtractor:
    """Cepstra and pitch, with mean normalization (CMN) so that a shared microphone adds little."""

    def __init__(self, arithmetic: Arithmetic = FLOAT) -> None:
        self._arithmetic = arithmetic
        self._bank = arithmetic.from_float(
            build_filter_bank(compute_mel_centers(BAND_COUNT, 80, 7400), FRAME_SAMPLES, "gaussian")
        )
        self._dct = arithmetic.from_float(
            build_dct_matrix(BAND_COUNT, BAND_COUNT) * np.minimum(0.1 + np.arange(BAND_COUNT) / 20, 1)
        )
        pitches = np.arange(len(PITCHES_HZ))[:, None]
        self._pitch_scale = arithmetic.from_float((pitches - 45) / 10)
        self._pitch_basis = arithmetic.from_float(
            6 * np.exp(-0.5 * ((pitches - np.linspace(5, 95, 12)) / 7) ** 2)
        )

    def extract_features(self, frames: Frames) -> Array:
        """Return the features of `frames`, with shape (frames, features)."""
        arithmetic, voicing = self._arithmetic, frames.voicing[:, None]
        unity, loud_depth, dynamic_range, band_floor = arithmetic.from_float(
            [1, _LOUD_DB * DB, _DYNAMIC_RANGE_DB * DB, np.log(_BAND_FLOOR)]
        )
        power = arithmetic.dot(frames.power, self._bank)
        is_loud = compute_depth_below_peak(frames.loudness) < loud_depth
        bands = self._log_add_exp(
            arithmetic.log(power),
            arithmetic.log(arithmetic.mean(power[is_loud]).max(keepdims=True)) - dynamic_range,
        )
        cepstra = arithmetic.dot(
            self._log_add_exp(bands - arithmetic.mean(bands[is_loud]), band_floor), self._dct
        )
        pitch, pitch_basis = (
            arithmetic.mul(voicing, table[frames.pitch]) for table in (self._pitch_scale, self._pitch_basis)
        )
        return np.hstack([4 * voicing - unity, pitch, cepstra, pitch_basis])

    def _log_add_exp(self, a: Array, b: Array) -> Array:
        """Return ln(exp(a) + exp(b))."""
        arithmetic = self._arithmetic
        return np.asarray(
            np.maximum(a, b) + arithmetic.log(arithmetic.from_float(1) + arithmetic.exp(-np.abs(a - b)))
        )


def stack_context(features: Array, indices: NDArray[np.intp]) -> Array:
    """Return the MLP's inputs for the frames at `indices` of `features` (frames, features)."""
    context = features[
        np.clip(indices[:, None] + CONTEXT_OFFSETS, 0, len(features) - 1), :CONTEXT_FEATURE_COUNT
    ]
    return np.concatenate([features[indices], context.reshape(len(indices), -1)], axis=1)


def compute_hidden_layer(layers: Sequence[Array], inputs: Array, arithmetic: Arithmetic = FLOAT) -> Array:
    """Return the activations of the last hidden layer for `inputs` (frames, inputs)."""
    for layer in layers[:-1]:
        inputs = np.maximum(apply_linear_layer(layer, inputs, arithmetic), 0)
    return inputs


def apply_linear_layer(layer: Array, values: Array, arithmetic: Arithmetic = FLOAT) -> Array:
    return np.asarray(arithmetic.dot(values, layer[:-1]) + layer[-1])


def squash_to_unit_ball(outputs: Array, arithmetic: Arithmetic = FLOAT) -> Array:
    """Scale each row of `outputs` to a length below one, and near one unless the row is short."""
    return l2_normalize(outputs, arithmetic, epsilon=1)


class FrameEncoder:
    def __init__(self, encoder: FrameEncoderWeights, arithmetic: Arithmetic = FLOAT) -> None:
        self._arithmetic = arithmetic
        self._extractor = FrameFeatureExtractor(arithmetic)
        *self._layers, self._lda_layer, self._quality_layer = (
            arithmetic.from_float(layer.dequantize())
            for layer in (*encoder.layers, encoder.detail, encoder.quality)
        )
        self._part_weights = arithmetic.from_float(np.sqrt([_NETWORK_WEIGHT, 1 - _NETWORK_WEIGHT]))
        ranks = np.arange(self._lda_layer.shape[1], 0, -1)  # the LDA's strongest direction is its last
        self._emphasis = arithmetic.from_float(
            np.r_[np.full(self._layers[-1].shape[1], _NETWORK_EMPHASIS), np.cbrt(ranks)]
        )

    def encode(self, frames: Frames) -> EncodedFrames:
        arithmetic = self._arithmetic
        features = self._extractor.extract_features(frames)
        depth = compute_depth_below_peak(frames.loudness)
        batches = np.array_split(np.arange(len(features)), len(features) // _BATCH_FRAMES + 1)
        points, quality = map(
            np.concatenate, zip(*(self._encode_batch(features, indices) for indices in batches), strict=True)
        )
        silent_depth, weight_decay = arithmetic.from_float([_SILENT_DB * DB, _WEIGHT_DB * DB])
        points[depth > silent_depth] = 0
        return EncodedFrames(
            points, quality, arithmetic.exp(-arithmetic.div(np.maximum(depth, 0), weight_decay))
        )

    def project_to_speaker_space(self, points: Array) -> Array:
        """Reweight `points` to attenuate the strongest LDA directions, which hold phone and pitch."""
        return l2_normalize(
            self._arithmetic.mul(points, self._emphasis), self._arithmetic, epsilon=NORM_EPSILON
        )

    def _encode_batch(self, features: Array, indices: NDArray[np.intp]) -> tuple[Array, Array]:
        """Return the points (frames, dimensions) and the quality (frames,) of the frames at `indices`."""
        arithmetic, inputs = self._arithmetic, stack_context(features, indices)
        hidden = compute_hidden_layer(self._layers, inputs, arithmetic)
        parts = (
            apply_linear_layer(self._layers[-1], hidden, arithmetic),
            apply_linear_layer(self._lda_layer, inputs, arithmetic),
        )
        points = [
            arithmetic.mul(squash_to_unit_ball(part, arithmetic), weight)
            for part, weight in zip(parts, self._part_weights, strict=True)
        ]
        return np.hstack(points), apply_linear_layer(self._quality_layer, hidden, arithmetic)[:, 0]
