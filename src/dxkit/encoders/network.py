"""A timm network with its normalisation and pooling. Importing this loads torch."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from dxkit.encoders.weights import CONFIG, Encoder, is_resizable, locate
from dxkit.errors import InputError
from dxkit.io.telemetry import silence

GRID = 3
GRID_CHANNELS = 512
GRID_DEPTHS = 3
TRANSFORMER_DEPTHS = 4


class PooledNetwork(nn.Module):
    """Maps pixels of shape (pictures, size, size, 3), from 0 to 255, to vectors.

    Radiographs are unlike the photographs that these networks learned from, so the last
    layer, which is the most specialised, describes them worst. `depths` pooling joins:

    - the mean of every channel at several depths, for texture. Where blocks have
      squeeze-and-excitation, these are the wide activations that it averages anyway;
    - a 3 x 3 grid of the deeper narrow stages, for where things are.
    """

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        silence()
        import timm

        folder = locate(encoder)
        architecture = json.loads((folder / CONFIG).read_bytes())["architecture"]
        options = {"img_size": encoder.size} if is_resizable(architecture) else {}
        build = partial(timm.create_model, f"local-dir:{folder}", pretrained=True, **options)
        self.body: Any = build(num_classes=0)
        config = self.body.pretrained_cfg
        self.mean = nn.Buffer(255 * torch.tensor(config["mean"]).view(1, -1, 1, 1))
        self.std = nn.Buffer(255 * torch.tensor(config["std"]).view(1, -1, 1, 1))
        self.wide: list[Tensor] = []
        self.stages: Callable[[Tensor], list[Tensor]] | None = None
        if encoder.pooling == "depths":
            self.stages = self._tap(build, encoder.name)
        self.eval().requires_grad_(False)
        try:
            self(torch.zeros(1, encoder.size, encoder.size, 3))
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"The encoder `{encoder.name}` cannot take {encoder.size} pixels: {error}"
            ) from None

    def _tap(self, build: Callable[..., Any], name: str) -> Callable[[Tensor], list[Tensor]]:
        """A function that gives the output of each stage. timm has two ways to get them."""
        if not hasattr(self.body, "forward_intermediates"):
            try:
                self.body = build(features_only=True)
            except RuntimeError:
                raise InputError(f"The encoder `{name}` needs --pooling last.") from None
            return self.body.forward
        info, indices = self.body.feature_info, None
        if len({stage["reduction"] for stage in info}) == 1:  # a transformer: blocks, no stages
            steps = range(1, TRANSFORMER_DEPTHS + 1)
            indices = sorted({max(0, len(info) * n // TRANSFORMER_DEPTHS - 1) for n in steps})
        for module in self.body.modules():
            if type(module).__name__ == "SqueezeExcite":
                module.register_forward_pre_hook(self._keep_mean)
        return partial(self.body.forward_intermediates, indices=indices, intermediates_only=True)

    def _keep_mean(self, module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        self.wide.append(inputs[0].mean((2, 3)))

    def forward(self, pixels: Tensor) -> Tensor:
        batch = (pixels.permute(0, 3, 1, 2)[:, : self.mean.shape[1]] - self.mean) / self.std
        if self.stages is None:
            return self.body(batch)
        self.wide = []
        maps = self.stages(batch)
        means = self.wide or [stage.mean((2, 3)) for stage in maps]
        narrow = [stage for stage in maps if stage.shape[1] <= GRID_CHANNELS][-GRID_DEPTHS:]
        return torch.cat([*means, *(_grid(stage) for stage in narrow)], dim=1)


def _grid(stage: Tensor) -> Tensor:
    """Means over overlapping windows, as plain pooling, which every runtime does quickly."""
    stride = max(1, int(stage.shape[-1]) // GRID)
    window = max(1, int(stage.shape[-1]) - stride * (GRID - 1))
    return nn.functional.avg_pool2d(stage, window, stride).flatten(1)
