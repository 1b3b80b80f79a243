"""The optimization loop of the two neural encoders. An interrupted run resumes from its checkpoint."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from voxlatch.paths import path_exists

_CHECKPOINT_INTERVAL_STEPS = 100


@dataclass(frozen=True)
class TrainingOptions:
    step_count: int
    batch_size: int
    learning_rate: float
    weight_decay: float


def run_training(
    network: torch.nn.Module,
    compute_loss: Callable[[int], torch.Tensor],
    options: TrainingOptions,
    checkpoint_path: Path,
    extra_parameters: Sequence[torch.Tensor] = (),
) -> None:
    """Minimize `compute_loss(step)` over the parameters of `network`, and over `extra_parameters`."""
    torch.set_flush_denormal(True)
    kernels = [parameter for parameter in network.parameters() if parameter.ndim > 1]
    vectors = [parameter for parameter in network.parameters() if parameter.ndim == 1]
    optimizers = [
        torch.optim.AdamW([*extra_parameters, *vectors], betas=(0.9, 0.98), weight_decay=0, fused=True),
        _Muon(kernels, options.weight_decay),
    ]
    stateful, first_step = [network, *optimizers], 0
    if path_exists(checkpoint_path):
        first_step, extra_values, states = torch.load(checkpoint_path, map_location=kernels[0].device)
        for parameter, values in zip(extra_parameters, extra_values, strict=True):
            parameter.data = values
        for part, state in zip(stateful, states, strict=True):
            part.load_state_dict(state)
    losses = []
    for step in range(first_step + 1, options.step_count + 1):
        progress, loss = step / options.step_count, compute_loss(step)
        loss.backward()
        torch.nn.utils.clip_grad_norm_([*extra_parameters, *network.parameters()], 5)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = options.learning_rate * min(
                progress / 0.02, 1, (1.001 - progress) / 0.7
            )
            optimizer.step()
            optimizer.zero_grad()
        losses.append(loss.item())
        if step % _CHECKPOINT_INTERVAL_STEPS == 0 or step == options.step_count:
            partial_path = checkpoint_path.with_suffix(".partial")
            torch.save(
                (
                    step,
                    [parameter.data for parameter in extra_parameters],
                    [part.state_dict() for part in stateful],
                ),
                partial_path,
            )
            partial_path.replace(checkpoint_path)
            print(f"step {step}: loss {np.mean(losses[-_CHECKPOINT_INTERVAL_STEPS:]):.3f}", flush=True)


class _Muon(torch.optim.Optimizer):
    """Momentum with orthogonalized updates (Jordan et al., 2024).

    `torch.optim.Muon` rejects convolution kernels, and works in bfloat16, which is slow on a CPU.
    """

    def __init__(self, kernels: list[torch.Tensor], weight_decay: float) -> None:
        super().__init__(kernels, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        for kernel in group["params"]:
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
            update = kernel.grad.lerp(momentum.lerp_(kernel.grad, 0.05), 0.95).flatten(1)
            is_tall = update.shape[0] > update.shape[1]
            matrix = (update.T if is_tall else update) / update.norm().clamp_min(1e-9)
            for _ in range(5):  # Newton-Schulz iterations
                gram = matrix @ matrix.T
                matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
            kernel.mul_(1 - group["lr"] * group["weight_decay"])
            step_size = 0.2 * group["lr"] * max(update.shape) ** 0.5
            kernel.sub_((matrix.T if is_tall else matrix).reshape(kernel.shape), alpha=step_size)
