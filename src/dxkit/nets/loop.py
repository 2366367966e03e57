"""The training loop."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn


def train(
    network: nn.Module, next_loss: Callable[[], Tensor], steps: int, rate: float, decay: float
) -> None:
    """Take `steps` of AdamW on a cosine schedule. `next_loss` draws a batch and scores it."""
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=decay, fused=True)
    network.train()
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = rate * (1 + math.cos(math.pi * step / steps)) / 2
        optimiser.zero_grad()
        next_loss().backward()
        optimiser.step()
    network.eval()
