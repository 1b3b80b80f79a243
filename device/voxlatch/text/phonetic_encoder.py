"""The phonetic encoder of the text checks: a small TDNN that describes what is said, whoever says it.

`voxlatch_trainer.training.train_phonetic_encoder` has the same network in PyTorch.
"""

import numpy as np

from voxlatch.features.framing import Frames
from voxlatch.models.speaker_encoder import MEL_COUNT, LogMelNetwork
from voxlatch.numeric.arithmetic import Array

PHONETIC_SIZE = 64
STRIDE = 2  # frames that make one step of the network
DILATIONS = (1, 2, 3, 1, 2, 1)


class PhoneticEncoder(LogMelNetwork):
    def encode(self, frames: Frames) -> Array:
        """Return (frames, PHONETIC_SIZE). A row is shorter in noise, and near zero without speech."""
        return self.apply_network(self.compute_log_mel(frames.power))

    def apply_network(self, log_mel: Array) -> Array:
        stacked = np.pad(log_mel, ((0, -len(log_mel) % STRIDE), (0, 0))).reshape(-1, STRIDE * MEL_COUNT)
        hidden = np.maximum(self._apply_conv1d("stem", stacked), 0)
        for block, dilation in enumerate(DILATIONS):
            hidden += np.maximum(self._apply_conv1d(f"blocks.{block}", hidden, dilation), 0)
        return self._apply_linear("head", hidden).reshape(-1, PHONETIC_SIZE)[: len(log_mel)]
