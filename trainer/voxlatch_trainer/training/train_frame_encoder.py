"""Training the frame encoder of the word templates.

Its MLP must match the two frames of a positive pair among other speakers' frames of that phone, by the
InfoNCE loss (van den Oord et al., 2018).
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from scipy.linalg import eigh
from sklearn.linear_model import Ridge

from voxlatch.numeric.quantized import QuantizedArray
from voxlatch.text.frame_encoder import (
    FrameEncoderWeights,
    apply_linear_layer,
    compute_hidden_layer,
    squash_to_unit_ball,
)
from voxlatch_trainer.training.frame_pairs import FramePairSampler

WIDTHS = (320, 256, 96)
_LOGIT_SCALE = 16
_LEARNING_RATE, _WEIGHT_DECAY, _WARM_UP_STEPS = 3e-3, 0.05, 200
_DETAIL_BATCHES, _WHITENING_EXPONENT = 200, 0.4  # an exponent of 0.5 would whiten the LDA directions fully
_QUALITY_SEGMENT_COUNT, _RIDGE = 4000, 3
_CLEAN_QUALITY = 0.93  # the typical similarity of two clean versions of a frame


def fit_frame_encoder(
    sampler: FramePairSampler, step_count: int, rng: np.random.Generator
) -> FrameEncoderWeights:
    layers = fit_layers(sampler, step_count, rng)
    return FrameEncoderWeights(
        tuple(layers), fit_detail(sampler, rng), fit_quality_predictor(sampler, layers, rng)
    )


def fit_detail(sampler: FramePairSampler, rng: np.random.Generator) -> QuantizedArray:
    """Return an LDA layer: the directions of most total variance relative to that within positive pairs."""
    first, second = np.hstack([np.split(sampler.sample_batch(rng)[0], 2) for _ in range(_DETAIL_BATCHES)])
    within = np.cov((first - second).T) / 2 + 0.01 * np.eye(first.shape[1])
    variances, directions = eigh(np.cov(first.T), within)
    projection = directions[:, -WIDTHS[-1] :] / variances[-WIDTHS[-1] :] ** _WHITENING_EXPONENT
    return QuantizedArray.quantize(
        np.vstack([projection, -first.mean(axis=0) @ projection]), float(projection.std()) / 10
    )


def fit_quality_predictor(
    sampler: FramePairSampler, layers: Sequence[QuantizedArray], rng: np.random.Generator
) -> QuantizedArray:
    """Return a layer that predicts a segment's similarity to its clean version from the last hidden layer."""
    matrices, means, qualities = [layer.dequantize() for layer in layers], [], []
    for copies in sampler.sample_segments(_QUALITY_SEGMENT_COUNT, rng):
        activations = [compute_hidden_layer(matrices, inputs) for inputs in copies]
        clean, *noisy = (
            squash_to_unit_ball(apply_linear_layer(matrices[-1], values)) for values in activations
        )
        means += [values.mean(axis=0) for values in activations]
        qualities += [_CLEAN_QUALITY, *((clean * points).sum(axis=1).mean() for points in noisy)]
    ridge = Ridge(_RIDGE).fit(np.array(means, np.float64), qualities)
    return QuantizedArray.quantize(np.append(ridge.coef_, ridge.intercept_)[:, None])


def compute_info_nce_loss(outputs: torch.Tensor, is_false_negative: torch.Tensor) -> torch.Tensor:
    """Return the loss of `outputs`, which holds the first frames of the pairs and then the second.

    `is_false_negative` (pairs, pairs) marks the pairs that must not count as negatives of each other.
    """
    first, second = (outputs / (outputs.square().sum(dim=1, keepdim=True) + 1).sqrt()).chunk(2)
    similarities = (_LOGIT_SCALE * first @ second.T).masked_fill(is_false_negative, -100)
    return torch.nn.functional.cross_entropy(similarities, torch.arange(len(first)))


def fit_layers(sampler: FramePairSampler, step_count: int, rng: np.random.Generator) -> list[QuantizedArray]:
    """Train the MLP by AdamW for `step_count` steps, with a linear warm-up and a linear decay to zero."""
    torch.manual_seed(int(rng.integers(2**32)))
    torch.set_flush_denormal(True)  # a dead unit's moments decay into denormals, which are slow
    layers = [torch.nn.Linear(*size) for size in pairwise((sampler.sample_batch(rng)[0].shape[1], *WIDTHS))]
    network = torch.nn.Sequential(*(part for layer in layers for part in (layer, torch.nn.ReLU())))[:-1]
    optimizer = torch.optim.AdamW(
        network.parameters(), _LEARNING_RATE, (0.9, 0.99), weight_decay=_WEIGHT_DECAY
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min(step / _WARM_UP_STEPS, 1 - step / step_count)
    )
    for _ in range(step_count):
        inputs, is_false_negative = map(torch.from_numpy, sampler.sample_batch(rng))
        optimizer.zero_grad()
        torch.autograd.backward(compute_info_nce_loss(network(inputs), is_false_negative))
        optimizer.step()
        schedule.step()
    return [_quantize_layer(torch.vstack([layer.weight.T, layer.bias])) for layer in layers]


def _quantize_layer(layer: torch.Tensor) -> QuantizedArray:
    matrix = layer.detach().numpy()
    step = float(matrix.std()) / 8
    return QuantizedArray.quantize(matrix.clip(-126 * step, 126 * step), step)
