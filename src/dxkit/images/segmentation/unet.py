"""A U-Net (Ronneberger et al. 2015) on a pre-trained backbone. Importing this loads torch."""

import re
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, interpolate, one_hot

from dxkit.core.errors import InputError
from dxkit.core.telemetry import silence
from dxkit.images.segmentation.segmenter import STRIDE, Segmenter

WIDTHS = {32: 64, 16: 64, 8: 48, 4: 24, 2: 16}
"""The decoder's channels at each stride."""


class UNet(nn.Module):
    """Maps pixels (images, rows, columns, 3) to scores (images, structures + 1, rows, columns).

    Anatomy needs context and little detail, so its decoder stops at a quarter of the
    resolution. Scattered objects need the opposite, so the deepest stage is left out.
    """

    def __init__(self, body: Any, structures: int, anatomy: bool) -> None:
        super().__init__()
        self.body = body
        self.mean = nn.Buffer(255 * torch.tensor(body.pretrained_cfg["mean"]).view(1, -1, 1, 1))
        self.std = nn.Buffer(255 * torch.tensor(body.pretrained_cfg["std"]).view(1, -1, 1, 1))
        with torch.no_grad():
            maps = self._stages(torch.zeros(1, 3, 2 * STRIDE, 2 * STRIDE), None)
        strides = [2 * STRIDE // stage.shape[-1] for stage in maps]
        wanted = (4, 8, 16, 32) if anatomy else (2, 4, 8, 16)
        self.taken = [n for n, stride in enumerate(strides) if stride in wanted]
        if len({strides[n] for n in self.taken}) < 3:
            raise InputError("A U-Net needs a convolutional timm encoder, such as a ResNet.")
        widths = [WIDTHS[strides[n]] for n in reversed(self.taken)]
        self.skips = nn.ModuleList(
            _block(maps[n].shape[1], width, 1)
            for n, width in zip(reversed(self.taken), widths, strict=True)
        )
        self.ups = nn.ModuleList(_block(deep + own, own, 3) for deep, own in pairwise(widths))
        # Objects get a score for each pixel, anatomy one for each cell of the finest map.
        self.cell = 1 if anatomy else strides[self.taken[0]]
        self.out = nn.Conv2d(widths[-1], (structures + 1) * self.cell**2, 3, padding=1)
        self.eval()

    @classmethod
    def stored(cls, segmenter: Segmenter) -> "UNet":
        silence()
        import timm

        # A name with a prefix, or some arguments, would make timm fetch or unpickle a file.
        known = segmenter.architecture.isidentifier() and timm.is_model(segmenter.architecture)
        if not known or re.search("pretrained|checkpoint|cache", str(segmenter.arguments)):
            raise InputError(f"The segmenter’s network `{segmenter.architecture}` is unknown.")
        body = timm.create_model(segmenter.architecture, **segmenter.arguments | {"num_classes": 0})
        network = cls(body, len(segmenter.structures), bool(segmenter.size))
        network.load_state_dict(segmenter.learned.state())
        return network.requires_grad_(False)

    def _stages(self, batch: Tensor, indices: list[int] | None) -> list[Tensor]:
        return self.body.eval().forward_intermediates(
            batch, indices=indices, stop_early=True, intermediates_only=True
        )

    def forward(self, pixels: Tensor) -> Tensor:
        return self.outputs(pixels)[0]

    def outputs(self, pixels: Tensor) -> tuple[Tensor]:
        maps = self._stages((pixels.permute(0, 3, 1, 2) - self.mean) / self.std, self.taken)
        x, *skips = (skip(stage) for skip, stage in zip(self.skips, reversed(maps), strict=True))
        for up, skip in zip(self.ups, skips, strict=True):
            x = up(torch.cat([interpolate(x, skip.shape[2:]), skip], dim=1))
        scores = self.out(x)
        if self.cell > 1:
            return (nn.functional.pixel_shuffle(scores, self.cell),)
        return (interpolate(scores, pixels.shape[1:3], mode="bilinear"),)


def _block(inputs: int, outputs: int, kernel: int) -> nn.Module:
    """No normalisation, whose statistics would differ between a patch and a whole image."""
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    return nn.Sequential(convolution, nn.LeakyReLU(0.1, inplace=True))


def segmentation_loss(scores: Tensor, structures: Tensor) -> Tensor:
    """Cross-entropy, plus Dice so that small structures count."""
    found = scores.softmax(dim=1)[:, 1:]
    truth = one_hot(structures, scores.shape[1]).permute(0, 3, 1, 2)[:, 1:]
    overlap, total = (found * truth).sum((2, 3)), (found + truth).sum((2, 3))
    return cross_entropy(scores, structures) + 1 - ((2 * overlap + 1) / (total + 1)).mean()
