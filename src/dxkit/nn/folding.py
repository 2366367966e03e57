"""Running a pre-trained network quickly where gradients are needed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

CACHED_PIXELS = 8 * 224 * 224
"""On a CPU a batch goes through in parts this large, whose activations stay in the cache."""


class FoldedNetwork(nn.Module):
    """The same function and gradients as `network` in evaluation mode, in a third of the time.

    Batch statistics stay as they were learned, which suits small cohorts and makes images
    independent of each other. So each batch norm can be folded into its convolution, and a
    batch can be split. From here on, `network` must be called through this object.

    Unless `precision` is `f32`, gradients are computed in bf16 on a GPU that has it. Vectors
    that need no gradient are always in f32, as those of later predictions will be.
    """

    def __init__(self, network: Any, size: int, device: torch.device, precision: str) -> None:
        super().__init__()
        self._bf16 = precision != "f32" and has_bf16(device)
        example = 255 * torch.rand(1, size, size, 3, generator=torch.Generator().manual_seed(0))
        self.network: Any = network.eval()
        self.device, self._cpu = torch.device("cpu"), True
        with torch.no_grad():
            expected, self._pairs = _find_pairs(network, example)
            for _, norm in self._pairs.values():
                norm.forward = getattr(norm, "act", nn.Identity()).forward
            # A convolution's output may also feed a shortcut, and then it cannot be folded.
            if not (self(example) - expected).norm() <= 1e-3 * expected.norm():
                for _, norm in self._pairs.values():
                    del norm.forward
                self._pairs = {}
        self.network.to(device=device, memory_format=torch.channels_last)
        self.device, self._cpu = device, device.type == "cpu"

    def forward(self, pixels: Tensor) -> Tensor:
        weights = {}
        for name, (convolution, norm) in self._pairs.items():
            scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
            shift = 0 if convolution.bias is None else convolution.bias
            weights[f"{name}.weight"] = convolution.weight * scale.view(-1, 1, 1, 1)
            weights[f"{name}.bias"] = norm.bias + scale * (shift - norm.running_mean)
        step = CACHED_PIXELS // pixels[0, ..., 0].numel() if self._cpu else len(pixels)
        half = self._bf16 and torch.is_grad_enabled()
        with torch.autocast(self.device.type if half else "cpu", torch.bfloat16, enabled=half):
            parts = pixels.to(self.device).split(max(1, step))
            return torch.cat([functional_call(self.network, weights, p).float() for p in parts])


def has_bf16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def _find_pairs(network: nn.Module, example: Tensor) -> tuple[Tensor, dict[str, tuple[Any, Any]]]:
    """The network's output, and each convolution whose own output goes into a batch norm."""
    names = {module: name for name, module in network.named_modules()}
    last: list[Any] = [None, None]
    pairs: dict[str, tuple[Any, Any]] = {}

    def note(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(module, nn.Conv2d):
            last[:] = module, output
        elif inputs[0] is last[1] and module.affine:
            pairs[names[last[0]]] = last[0], module

    watched = [module for module in names if isinstance(module, nn.Conv2d | nn.BatchNorm2d)]
    hooks = [module.register_forward_hook(note) for module in watched]
    output = network(example)
    for hook in hooks:
        hook.remove()
    return output, pairs


@contextmanager
def seeded(seed: int, threads: int) -> Iterator[None]:
    """Fix torch's random numbers and threads, and put both back afterwards."""
    before = torch.get_num_threads()
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        torch.set_num_threads(max(1, threads // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))
        try:
            yield
        finally:
            torch.set_num_threads(before)


def unfreeze(body: nn.Module, share: float) -> None:
    """Let the last `share` of the layers learn. No gradient is computed below them."""
    layers = [list(module.parameters(recurse=False)) for module in body.modules()]
    layers = [layer for layer in layers if layer]
    for layer in layers[round(len(layers) * (1 - share)) :]:
        for parameter in layer:
            parameter.requires_grad_(True)
