"""The size, shape and density of what a mask holds."""

import numpy as np

from dxkit.core.arrays import Array
from dxkit.io.volume import AIR_HU, Volume

MOST_SAMPLED = 200_000
NAMES = (
    "volume_ml",
    "longest_mm",
    "widest_in_plane_mm",
    "narrowest_in_plane_mm",
    "shortest_mm",
    "outline_roughness",
    "mean_hu",
    "deviation_hu",
    "p10_hu",
    "median_hu",
    "p90_hu",
    "solid_share",
    "calcified_share",
)


def measure(volume: Volume, mask: Array | None, box: tuple[slice, ...]) -> list[float]:
    """A value for each of `NAMES`, from the box around the mask."""
    if mask is None:
        return [np.nan] * len(NAMES)
    inside, spacing = mask[box], volume.spacing_mm
    voxels = np.count_nonzero(inside)
    areas = np.count_nonzero(inside, axis=(1, 2))
    widest = inside[areas.argmax()]
    edges = sum(np.diff(np.pad(widest, 1), axis=n).sum() * spacing[2 - n] for n in (0, 1))
    roughness = edges / np.sqrt(areas.max() * spacing[1] * spacing[2])
    step = int(np.ceil((voxels / MOST_SAMPLED) ** (1 / 3)))
    coarse = (slice(None, None, step),) * 3
    values = np.maximum(volume.voxels[box][coarse][inside[coarse]].astype(float), AIR_HU)
    lengths = _axes_mm(np.argwhere(inside[coarse]) * spacing * step)
    across = _axes_mm(np.argwhere(widest) * spacing[1:])
    size = [voxels * spacing.prod() / 1000, lengths[-1], across[1], across[0], lengths[0]]
    density = [values.mean(), values.std(), *np.percentile(values, [10, 50, 90])]
    shares = [(values > -300).mean(), (values > 200).mean()]
    return [float(value) for value in (*size, roughness, *density, *shares)]


def _axes_mm(points: Array) -> Array:
    """The lengths, shortest first, of an ellipse that is spread like these points."""
    centred = points - points.mean(axis=0)
    return 4 * np.sqrt(np.linalg.eigvalsh(centred.T @ centred / len(points)).clip(0))
