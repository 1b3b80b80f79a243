"""Training the phonetic encoder by distillation: from noisy speech, it predicts a teacher's clean output."""

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import pad, relu

from voxlatch.models.speaker_encoder import MEL_COUNT, EncoderWeights
from voxlatch.text.phonetic_encoder import DILATIONS, PHONETIC_SIZE, STRIDE
from voxlatch_trainer.training.encoder_batches import PhoneticBatchSampler
from voxlatch_trainer.training.encoder_network import NormalizedConv, export_weights
from voxlatch_trainer.training.training_loop import TrainingOptions, run_training

_CHANNELS = 160
_INITIAL_OUTPUT_DEVIATION = 0.04


class PhoneticNetwork(nn.Module):
    """`voxlatch.text.phonetic_encoder.PhoneticEncoder` in PyTorch."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = NormalizedConv(STRIDE * MEL_COUNT, _CHANNELS, (3, 1))
        self.blocks = nn.ModuleList(
            NormalizedConv(_CHANNELS, _CHANNELS, (3, 1), dilation=dilation) for dilation in DILATIONS
        )
        self.head = NormalizedConv(_CHANNELS, STRIDE * PHONETIC_SIZE)
        nn.init.constant_(self.head.norm.weight, _INITIAL_OUTPUT_DEVIATION)

    def forward(self, log_mel: torch.Tensor) -> torch.Tensor:
        """Map features (batch, frames, MEL_COUNT) to (batch, frames, PHONETIC_SIZE)."""
        batch_size, frame_count, _ = log_mel.shape
        stacked = pad(log_mel, (0, 0, 0, -frame_count % STRIDE)).view(batch_size, -1, 1, STRIDE * MEL_COUNT)
        hidden = relu(self.stem(stacked.permute(0, 3, 1, 2)))
        for block in self.blocks:
            hidden = hidden + relu(block(hidden))
        return self.head(hidden).permute(0, 2, 3, 1).reshape(batch_size, -1, PHONETIC_SIZE)[:, :frame_count]


def train_phonetic_encoder(
    sampler: PhoneticBatchSampler, options: TrainingOptions, checkpoint_path: Path
) -> EncoderWeights:
    """Minimize the squared error, so that an output is shorter where the network is less certain."""
    torch.manual_seed(0)
    features, _ = sampler.sample_batch(options.batch_size, np.random.default_rng(0))
    network = PhoneticNetwork().to(features.device)

    def compute_step_loss(step: int) -> torch.Tensor:
        features, targets = sampler.sample_batch(options.batch_size, np.random.default_rng(step))
        return (network(features) - targets).square().sum() / targets.square().sum()

    run_training(network, compute_step_loss, options, checkpoint_path)
    return export_weights(network)
