"""Shapes and textures for the synthetic images."""

import numpy as np
from scipy import ndimage

from dxkit.core.arrays import Array


def ellipse(shape: tuple[int, ...], centre: object, radii: object) -> Array:
    """The squared distance from a centre, which is 1 on the outline. The image spans −1 to 1."""
    axes = np.meshgrid(
        *(np.linspace(-1, 1, n, dtype="f4") for n in shape), indexing="ij", sparse=True
    )
    pairs = zip(
        axes, np.asarray(centre), np.broadcast_to(np.asarray(radii), len(shape)), strict=True
    )
    return np.asarray(sum(((axis - middle) / radius) ** 2 for axis, middle, radius in pairs))


def texture(random: np.random.Generator, shape: tuple[int, ...], grain: float) -> Array:
    """Smooth noise with deviation 1."""
    noise = ndimage.gaussian_filter(random.standard_normal(shape, np.float32), grain)
    return noise / noise.std()
