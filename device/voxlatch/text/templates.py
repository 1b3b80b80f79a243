"""A speaker's words as templates, matched by DTW.

A word is the sequence of points that the frame encoder gives for it. The template score is the mean
similarity of the frames to the states that they are aligned with, in the directions that tell voices apart.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Self

import msgspec
import numpy as np

from voxlatch.features.framing import Frames
from voxlatch.features.vad import Speech
from voxlatch.models.speaker_encoder import EncoderWeights
from voxlatch.numeric.arithmetic import Arithmetic, Array
from voxlatch.numeric.quantized import QuantizedArray
from voxlatch.numeric.vectors import l2_normalize
from voxlatch.text.dtw import GAP, Indices, build_aligner, build_state_chain
from voxlatch.text.frame_encoder import NORM_EPSILON, EncodedFrames, FrameEncoder, FrameEncoderWeights
from voxlatch.text.phonetic_encoder import PhoneticEncoder

_QUANTIZATION_STEP = 1 / 32  # about three bits a number; over a whole answer the rounding errors cancel
_CLEAN_QUALITY, _QUALITY_SPAN = 0.96, 0.2
_PHONETIC_EPSILON = 0.02  # added to a squared norm, which is about 0.25 for clear speech


class WordTemplates(msgspec.Struct, frozen=True, tag="words", omit_defaults=True):
    """One speaker's ten digits, or their one phrase."""

    words: tuple[QuantizedArray, ...]  # each (states, dimensions)
    quality: float = msgspec.field(name="clarity")  # of the enrollment audio
    center: QuantizedArray = msgspec.field(name="centre")  # the direction of the mean state, for a shortlist
    phonetic: tuple[QuantizedArray, ...] = ()  # the same states by the phonetic encoder; none before format 3

    @classmethod
    def from_states(cls, words: Sequence[Array], phonetic: Sequence[Array], quality: float) -> Self:
        def quantize_words(arrays: Sequence[Array]) -> tuple[QuantizedArray, ...]:
            return tuple(
                QuantizedArray.quantize(states, _QUANTIZATION_STEP) for states in arrays if states.size
            )

        return cls(quantize_words(words), round(quality, 4), pack_center(words), quantize_words(phonetic))


def pack_center(words: Sequence[Array]) -> QuantizedArray:
    center = np.concatenate(words).mean(axis=0)
    return QuantizedArray.quantize(center / np.linalg.norm(center), 1 / 120)


class TemplateScorer:
    def __init__(
        self, encoder: FrameEncoderWeights, phonetic_encoder: EncoderWeights | None, arithmetic: Arithmetic
    ) -> None:
        self._stored_encoder, self._stored_phonetic_encoder = encoder, phonetic_encoder
        self.arithmetic = arithmetic
        # The search, the score and the text check all encode the same frames.
        self._encode_frames = lru_cache(1)(lambda frames: self.encoder.encode(frames))
        self.encode_phonetic = lru_cache(1)(self._encode_phonetic)

    @cached_property
    def encoder(self) -> FrameEncoder:
        return FrameEncoder(self._stored_encoder, self.arithmetic)

    @cached_property
    def _phonetic_encoder(self) -> PhoneticEncoder | None:
        stored = self._stored_phonetic_encoder
        return PhoneticEncoder(stored, self.arithmetic) if stored else None

    def encode(self, speech: Speech) -> EncodedFrames:
        return self._encode_frames(speech.frames)

    def _encode_phonetic(self, frames: Frames) -> Array:
        """Return (frames, dimensions), with no dimensions for a roster of an earlier release."""
        return self._phonetic_encoder.encode(frames) if self._phonetic_encoder else frames.power[:, :0]

    def compute_center(self, speech: Speech) -> Array:
        """Return the weighted sum of the points, with shape (dimensions,)."""
        encoded = self.encode(speech)
        return self.arithmetic.dot(encoded.weights, encoded.points)

    def estimate_noise(self, speech: Speech) -> Array:
        """Return the level of noise and echo, from 0 for clean speech to about 1 in a room at 10 dB."""
        arithmetic, encoded = self.arithmetic, self.encode(speech)
        weights = encoded.weights * speech.speech_mask
        clean, span = arithmetic.from_float([_CLEAN_QUALITY, _QUALITY_SPAN])
        quality = arithmetic.div(
            arithmetic.dot(weights, encoded.quality), weights.sum() + arithmetic.from_float(1e-3)
        )
        return arithmetic.div(np.clip(clean - quality, 0, 2 * span), span)

    def unpack_states(self, words: Sequence[QuantizedArray]) -> tuple[Array, list[Indices]]:
        """Return the states of all `words` (states, dimensions), and the indices of each word's states."""
        ends = np.cumsum([word.shape[0] for word in words]).tolist()
        states = self.arithmetic.from_float(np.concatenate([word.dequantize() for word in words]))
        return states, [np.arange(*span) for span in pairwise([0, *ends])]

    def compute_similarities(self, speech: Speech, states: Array) -> Array:
        """Return similarities with shape (frames, states)."""
        return self.arithmetic.dot(self.encode(speech).points, states.T)

    def compute_centered_similarities(self, speech: Speech, speakers: Sequence[Array]) -> Array:
        """Return (frames, states of all `speakers`), without the mean points, which hold voice and noise."""
        arithmetic, encoded = self.arithmetic, self.encode(speech)
        center = arithmetic.div(self.compute_center(speech), encoded.weights.sum())
        points = l2_normalize(encoded.points - center, arithmetic, epsilon=NORM_EPSILON)
        points *= encoded.points.any(axis=1, keepdims=True)
        centered_states = np.concatenate([states - arithmetic.mean(states) for states in speakers])
        return arithmetic.dot(points, l2_normalize(centered_states, arithmetic, epsilon=NORM_EPSILON).T)

    def compute_phonetic_similarities(self, speech: Speech, words: Sequence[QuantizedArray]) -> Array:
        """Return (frames, states of all `words`): cosines, which tend to zero without speech."""
        frames, states = (
            l2_normalize(rows, self.arithmetic, epsilon=_PHONETIC_EPSILON)
            for rows in (self.encode_phonetic(speech.frames), self.unpack_states(words)[0])
        )
        return self.arithmetic.dot(frames, states.T)

    def compute_statistics(
        self, speech: Speech, words: Sequence[int], speakers: Sequence[WordTemplates]
    ) -> Array:
        """Return (speakers, 2): the sums of similarity and of weight, over the frames aligned to `words`."""
        arithmetic = self.arithmetic
        encoded = self.encode(speech)
        project = self.encoder.project_to_speaker_space
        sequences = [[templates.words[word] for word in words] for templates in speakers]
        paths, points = self._align_sequences(speech, sequences), project(encoded.points)
        similarities = np.array(
            [
                arithmetic.mul(points, project(self.unpack_states(sequence)[0])[path]).sum(axis=1)
                for sequence, path in zip(sequences, paths, strict=True)
            ]
        )
        quality = np.maximum(encoded.quality, 0)
        weights = arithmetic.mul(encoded.weights, arithmetic.mul(quality, quality)) * (paths != GAP)
        return np.column_stack([arithmetic.mul(weights, similarities).sum(axis=1), weights.sum(axis=1)])

    def compute_scores(self, statistics: Array) -> Array:
        similarity_sums, weight_sums = statistics.T
        return self.arithmetic.div(similarity_sums, weight_sums + self.arithmetic.from_float(1e-3))

    def _align_sequences(self, speech: Speech, sequences: Sequence[Sequence[QuantizedArray]]) -> Indices:
        """Return (speakers, frames): each frame's index among the states of that speaker's sequence."""
        states, spans = self.unpack_states([word for sequence in sequences for word in sequence])
        aligner = build_aligner(self.compute_similarities(speech, states), self.arithmetic)
        del states  # a megabyte
        word_count = len(sequences[0])
        chains = [
            build_state_chain(spans[start : start + word_count]) for start in range(0, len(spans), word_count)
        ]
        paths = aligner.find_best_paths(chains)
        return np.where(paths == GAP, GAP, paths - [span[:1] for span in spans[::word_count]])
