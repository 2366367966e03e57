"""The training loop, which serves heads, pre-training, fine-tuning and the U-Net."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

import torch
from torch import Tensor, nn

from dxkit.core.errors import count
from dxkit.core.progress import log, track
from dxkit.nn import processes

TIMED_STEPS = 4


class Training:
    """AdamW on a cosine schedule.

    Parameters
    ----------
    rates
        Parameters, each set with its highest learning rate. Frozen ones are passed over.
    warm_up
        The share of the steps over which the rate rises from zero.
    shared
        Whether the processes of `torchrun` each hold part of every batch.
    """

    def __init__(
        self,
        rates: Sequence[tuple[Iterable[nn.Parameter], float]],
        steps: int,
        decay: float,
        warm_up: float = 0,
        shared: bool = False,
    ) -> None:
        groups = [{"params": [p for p in ps if p.requires_grad], "peak": r} for ps, r in rates]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=decay, fused=True)
        self.learning = nn.ParameterList(
            p for g in self.optimiser.param_groups for p in g["params"]
        )
        self.steps, self.done = steps, 0
        self._rising, self._shared = max(1, warm_up * steps), shared

    def run(self, next_loss: Callable[[], Tensor]) -> Iterator[float]:
        """Take the remaining steps, yielding each loss. `next_loss` draws and scores a batch."""
        groups = self.optimiser.param_groups
        while self.done < self.steps:
            share = (1 + math.cos(math.pi * self.done / self.steps)) / 2
            for group in groups:
                group["lr"] = group["peak"] * share * min(1, (self.done + 1) / self._rising)
            self.optimiser.zero_grad()
            (loss := next_loss()).backward()
            if self._shared:
                processes.average_gradients(list(self.learning))
            self.optimiser.step()
            self.done += 1
            yield loss.item()

    def watched(self, next_loss: Callable[[], Tensor], title: str) -> Iterator[float]:
        """`run`, with a progress bar and, once the pace is known, an estimate of the time."""
        began = 0.0
        for n, loss in enumerate(
            track(self.run(next_loss), self.steps - self.done, title, "steps")
        ):
            began = began or time.monotonic()
            if n == TIMED_STEPS:
                minutes = (time.monotonic() - began) / n * (self.steps - self.done) / 60
                log.info("%s: up to %s to go.", title, count(math.ceil(minutes), "minute"))
            yield loss


def train(
    network: nn.Module, next_loss: Callable[[], Tensor], steps: int, rate: float, decay: float
) -> None:
    """Train a small network from start to end."""
    network.train()
    for _ in Training([(network.parameters(), rate)], steps, decay).run(next_loss):
        pass
    network.eval()
