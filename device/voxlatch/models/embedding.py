"""Speaker embeddings, from the shipped encoder or from an ONNX network."""

from typing import Protocol

from voxlatch.features.framing import Frames
from voxlatch.features.vad import Speech, dilate_mask
from voxlatch.models.onnx_embedding import OnnxNetwork, load_shared_embedder
from voxlatch.models.speaker_encoder import EncoderWeights, SpeakerEncoder
from voxlatch.numeric.arithmetic import Arithmetic, Array

_MARGIN_FRAMES = 8  # around the speech, which hold weak consonants


class Embedder(Protocol):
    def embed_frames(self, frames: Frames) -> Array:
        """Return the unit embedding of at least one frame."""


def load_embedder(stored: EncoderWeights | OnnxNetwork, arithmetic: Arithmetic) -> Embedder:
    if isinstance(stored, EncoderWeights):
        return SpeakerEncoder(stored, arithmetic)
    return load_shared_embedder(stored, arithmetic)


def embed_speech(embedder: Embedder, speech: Speech) -> Array:
    """Return the unit embedding of `speech`, without its long pauses."""
    return embedder.embed_frames(speech.frames[dilate_mask(speech.speech_mask, _MARGIN_FRAMES)])
