"""Training the speaker encoder with additive angular margin softmax (Deng et al., 2019)."""

import math
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from voxlatch.models.speaker_encoder import EncoderWeights
from voxlatch.paths import path_exists
from voxlatch_trainer.training.encoder_batches import BatchSampler
from voxlatch_trainer.training.encoder_network import (
    EMBEDDING_SIZE,
    EncoderNetwork,
    export_weights,
    load_weights,
)
from voxlatch_trainer.training.training_loop import TrainingOptions, run_training

_LOGIT_SCALE, _MARGIN = 30, 0.2
_MARGIN_RAMP_FRACTION = 0.3  # of the steps
_CENTROID_STEP_FRACTION = 1 / 6  # forward passes that initialize the class centroids from given weights


def train_speaker_encoder(
    sampler: BatchSampler, options: TrainingOptions, checkpoint_path: Path, initial: EncoderWeights | None
) -> EncoderWeights:
    """Resume from `checkpoint_path` if it exists. Otherwise start from `initial`, or from random weights."""
    torch.manual_seed(0)
    features, _ = sampler.sample_batch(4 * options.batch_size, np.random.default_rng(0))
    network = EncoderNetwork().to(features.device, memory_format=torch.channels_last)
    centroids = torch.nn.Parameter(
        0.05 * torch.randn(sampler.class_count, EMBEDDING_SIZE, device=features.device)
    )
    if initial and not path_exists(checkpoint_path):
        load_weights(network, initial, features)
        _initialize_centroids(centroids, network, sampler, options)

    def compute_step_loss(step: int) -> torch.Tensor:
        features, labels = sampler.sample_batch(options.batch_size, np.random.default_rng(step))
        margin = _MARGIN * min(step / options.step_count / _MARGIN_RAMP_FRACTION, 1)
        return _compute_loss(network(features), centroids, labels, margin)

    run_training(network, compute_step_loss, options, checkpoint_path, [centroids])
    return export_weights(network)


@torch.no_grad()
def _initialize_centroids(
    centroids: torch.Tensor, network: EncoderNetwork, sampler: BatchSampler, options: TrainingOptions
) -> None:
    """Point each centroid at its class's embeddings. Random centroids would undo the initial weights."""
    centroids *= 0.01
    for step in range(math.ceil(_CENTROID_STEP_FRACTION * options.step_count)):
        features, labels = sampler.sample_batch(options.batch_size, np.random.default_rng([1, step]))
        centroids.index_add_(0, labels, functional.normalize(network(features)))
    centroids.copy_(0.5 * functional.normalize(centroids))


def _compute_loss(
    embeddings: torch.Tensor, centroids: torch.Tensor, labels: torch.Tensor, margin: float
) -> torch.Tensor:
    cosines = functional.normalize(embeddings) @ functional.normalize(centroids).T
    angles = cosines.gather(1, labels[:, None]).clamp(-0.999, 0.999).acos()
    logits = _LOGIT_SCALE * cosines.scatter(1, labels[:, None], (angles + margin).cos())
    return functional.cross_entropy(logits, labels)
