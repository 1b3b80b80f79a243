"""The speaker encoder in PyTorch, and its conversion to and from the weights that a door runs."""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import nn
from torch.nn.functional import pad, relu

from voxlatch.models.speaker_encoder import DILATIONS, MEL_COUNT, MIN_VARIANCE, EncoderWeights
from voxlatch.numeric.quantized import QuantizedArray

EMBEDDING_SIZE = 192

_WIDTHS, _CHANNELS, _MERGED_CHANNELS, _ATTENTION_SIZE = (8, 16, 24, 32), 160, 512, 64
_WEIGHT_STEP = 1 / 48  # of a layer's deviation
_LOADED_WEIGHT_RMS = 0.08  # about what training from scratch reaches; it sets the size of relative updates


class NormalizedConv(nn.Module):
    """A convolution with batch normalization, on (batch, channels, time, frequency)."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: tuple[int, int] = (1, 1),
        stride: tuple[int, int] = (1, 1),
        dilation: int = 1,
    ) -> None:
        super().__init__()
        padding = dilation * (kernel[0] // 2), kernel[1] // 2
        self.conv = nn.Conv2d(in_channels, out_channels, kernel, stride, padding, (dilation, 1), bias=False)
        self.norm = nn.BatchNorm2d(out_channels)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if inputs.shape[3] > 1:
            return self.norm(self.conv(inputs))
        # Without a frequency axis, a matrix product is twice as fast on a CPU.
        frames, padding = inputs.permute(0, 2, 3, 1).flatten(1, 2), self.conv.padding[0]
        if padding:
            padded = pad(frames, (0, 0, padding, padding))
            frames = torch.cat([padded[:, tap * padding :][:, : frames.shape[1]] for tap in range(3)], 2)
        outputs = frames @ self.conv.weight.permute(0, 2, 3, 1).flatten(1).T
        return self.norm(outputs[:, :, None].permute(0, 3, 1, 2))


class EncoderNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = NormalizedConv(1, _WIDTHS[0], (3, 3), (2, 1))
        self.stages = nn.ModuleList(
            nn.ModuleDict(
                {
                    "down": NormalizedConv(in_width, width, (3, 3), (1, 2)),
                    "first": NormalizedConv(width, width, (3, 3)),
                    "second": NormalizedConv(width, width, (3, 3)),
                }
            )
            for in_width, width in pairwise(_WIDTHS)
        )
        local_size = _WIDTHS[-1] * MEL_COUNT // 2 ** len(self.stages)
        self.project = NormalizedConv(local_size, _CHANNELS)
        self.blocks = nn.ModuleList(
            nn.ModuleDict(
                {
                    "first": NormalizedConv(_CHANNELS, _CHANNELS, (3, 1), dilation=dilation),
                    "second": NormalizedConv(_CHANNELS, _CHANNELS),
                }
            )
            for dilation in DILATIONS
        )
        self.merge = NormalizedConv(local_size + _CHANNELS, _MERGED_CHANNELS)
        self.attention = nn.Sequential(
            nn.Linear(_MERGED_CHANNELS, _ATTENTION_SIZE),
            nn.Tanh(),
            nn.Linear(_ATTENTION_SIZE, _MERGED_CHANNELS),
        )
        self.head = NormalizedConv(2 * _MERGED_CHANNELS, EMBEDDING_SIZE)

    def forward(self, log_mel: torch.Tensor) -> torch.Tensor:
        """Map features (batch, frames, MEL_COUNT) to embeddings (batch, EMBEDDING_SIZE)."""
        maps = relu(self.stem(log_mel[:, None].contiguous(memory_format=torch.channels_last)))
        for stage in self.stages:
            maps = relu(stage["down"](maps))
            maps = relu(maps + stage["second"](relu(stage["first"](maps))))
        local = maps.permute(0, 2, 3, 1).flatten(2)[:, :, None].permute(0, 3, 1, 2)
        frames = relu(self.project(local))
        for block in self.blocks:
            frames = relu(frames + block["second"](relu(block["first"](frames))))
        merged = relu(self.merge(torch.cat([local, frames], 1))).permute(0, 2, 3, 1).flatten(1, 2)
        weighted = self.attention(merged).softmax(1) * merged
        mean = weighted.sum(1)
        deviation = ((weighted * merged).sum(1) - mean.square()).clamp_min(MIN_VARIANCE).sqrt()
        return self.head(torch.cat([mean, deviation], 1)[..., None, None]).flatten(1)


@torch.no_grad()
def export_weights(network: nn.Module) -> EncoderWeights:
    """Fold each batch normalization into its convolution, and quantize the result."""
    weights, biases = {}, {}
    for name, layer in _iterate_layers(network):
        if isinstance(layer, nn.Linear):
            weight, bias = layer.weight.T, layer.bias
        else:
            scale = layer.norm.weight / (layer.norm.running_var + layer.norm.eps).sqrt()
            weight = layer.conv.weight.permute(2, 3, 1, 0).flatten(0, 2) * scale
            bias = layer.norm.bias - layer.norm.running_mean * scale
        weights[name] = QuantizedArray.quantize_relative(weight.detach().cpu().numpy(), _WEIGHT_STEP)
        biases[name] = QuantizedArray.quantize(bias.detach().cpu().numpy())
    return EncoderWeights(weights, biases)


@torch.no_grad()
def load_weights(network: EncoderNetwork, stored: EncoderWeights, log_mel: torch.Tensor) -> None:
    """Make `network` compute what `stored` does, with batch statistics measured on the batch `log_mel`."""

    def restore_norm(layer: NormalizedConv, inputs: tuple[torch.Tensor]) -> None:
        outputs = layer.conv(*inputs)
        layer.norm.bias += layer.norm.weight * outputs.mean((0, 2, 3))
        layer.norm.weight *= outputs.std((0, 2, 3))

    hooks = []
    for name, layer in _iterate_layers(network):
        weight, bias = (torch.tensor(table[name].dequantize()) for table in (stored.weights, stored.biases))
        if isinstance(layer, nn.Linear):
            layer.weight.copy_(weight.T)
            layer.bias.copy_(bias)
            continue
        scale = weight.square().mean(0).sqrt().clamp_min(1e-6) / _LOADED_WEIGHT_RMS
        kernel = (weight / scale).view(*layer.conv.kernel_size, -1, len(bias))
        layer.conv.weight.copy_(kernel.permute(3, 2, 0, 1))
        layer.norm.weight.copy_(scale)
        layer.norm.bias.copy_(bias)
        hooks.append(layer.register_forward_pre_hook(restore_norm))
    network.train()(log_mel)
    for hook in hooks:
        hook.remove()


def _iterate_layers(network: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    return (item for item in network.named_modules() if isinstance(item[1], NormalizedConv | nn.Linear))
