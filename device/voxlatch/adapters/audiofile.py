"""An alias of `voxlatch.read_audio`, at the import path that earlier releases documented."""

from voxlatch.audio.files import read_audio

__all__ = ["read_audio"]
