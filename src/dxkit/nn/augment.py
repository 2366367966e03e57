"""Random changes that leave a diagnosis as it is. Their amounts are drawn apart, from a seed."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from dxkit.core.arrays import Array

DEGREES = 8
LEAST_ZOOM, MOST_ZOOM = 0.95, 1.25
AMOUNTS = 8


def draw(random: np.random.Generator, images: int) -> Array:
    """For each image, how far each change goes, from -1 to 1."""
    return random.uniform(-1, 1, (images, AMOUNTS)).astype(np.float32)


def augmented(batch: Array, amounts: Array, exposure: bool, device: torch.device) -> Tensor:
    """A batch of 8 bits and one or three channels, changed, as the networks take it."""
    pixels = move(torch.from_numpy(batch).to(device).float(), amounts)
    return (expose(pixels, amounts) if exposure else pixels).expand(-1, -1, -1, 3)


def move(pixels: Tensor, amounts: Array) -> Tensor:
    """Turn a little, zoom, stretch and shift (images, rows, columns, channels).

    Nothing is mirrored: the heart is on the left.
    """
    turn, zoom, stretch, x, y = torch.as_tensor(amounts[:, :5], device=pixels.device).T
    angle = torch.deg2rad(DEGREES * turn)
    span = 1 / (LEAST_ZOOM + (MOST_ZOOM - LEAST_ZOOM) * (zoom + 1) / 2)
    wide, tall = span * (1 + 0.06 * stretch), span * (1 - 0.06 * stretch)
    slack = (1 - span).clamp(min=0.04)
    cos, sin = angle.cos(), angle.sin()
    affine = torch.stack([wide * cos, -tall * sin, slack * x, wide * sin, tall * cos, slack * y])
    planes = pixels.permute(0, 3, 1, 2)
    grid = affine_grid(affine.T.reshape(-1, 2, 3), list(planes.shape), align_corners=False)
    moved = grid_sample(planes, grid, padding_mode="border", align_corners=False)
    return moved.permute(0, 2, 3, 1)


def expose(pixels: Tensor, amounts: Array) -> Tensor:
    """Change gamma, contrast and brightness, as another machine would."""
    each = torch.as_tensor(amounts[:, 5:], device=pixels.device).T[..., None, None, None]
    gamma, contrast, brightness = each
    shown = (pixels / 255) ** (0.3 * gamma).exp()
    return 255 * ((shown - 0.5) * (1 + 0.2 * contrast) + 0.5 + 0.08 * brightness).clamp(0, 1)
