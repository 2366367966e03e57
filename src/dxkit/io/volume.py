"""A scan in Hounsfield units and one orientation, whatever file it came from."""

from dataclasses import dataclass, field

import numpy as np

from dxkit.core.arrays import Array
from dxkit.core.errors import UnreadableImageError

AIR_HU = -1024
"""Anything lower is padding."""
MAX_VOXELS = 400_000_000
SAME_PLACE = 1e-2
"""The difference between two grids, in voxels, that rounding in a header explains."""
LEAST_OVERLAP = 0.9


@dataclass
class Volume:
    voxels: Array
    """Axes run towards the head, the back and the patient's left: a stack of axial slices."""
    affine: Array
    """From those three indices to millimetres, right, anterior and superior."""
    scanner: str = ""
    stored_axes: str = ""
    """The directions of a NIfTI file's own axes, such as `RAS`."""
    flags: list[str] = field(default_factory=list)

    @property
    def spacing_mm(self) -> Array:
        # Rounded, because NIfTI holds the geometry in 32 bits and DICOM as text.
        return np.linalg.norm(self.affine[:3, :3], axis=0).round(4)


def oriented(voxels: Array, affine: Array) -> Volume:
    """The volume with its axes swapped and flipped into place. Nothing is interpolated."""
    from nibabel import orientations

    if not np.isfinite(affine).all() or abs(np.linalg.det(affine)) < 1e-12:
        raise UnreadableImageError("has a voxel size of zero, or no valid geometry")
    change = orientations.ornt_transform(
        orientations.io_orientation(affine), orientations.axcodes2ornt("SPL")
    )
    moved = affine @ orientations.inv_ornt_aff(change, voxels.shape)
    return Volume(orientations.apply_orientation(voxels, change), moved)


def require_size(shape: tuple[int, ...]) -> None:
    if np.prod(shape, dtype=float) > MAX_VOXELS:
        raise UnreadableImageError(f"has more than {MAX_VOXELS:,} voxels")


def rescaled(stored: Array, slope: float, intercept: float) -> Array:
    """Stored values as real ones, without a copy where they are that already."""
    if (slope, intercept) == (1, 0):
        return stored
    values = stored.astype(np.float32)
    values *= np.float32(slope)
    values += np.float32(intercept)
    return values


def mask_on(scan: Volume, mask: Volume) -> Array:
    """Where a mask is set, on the scan's grid. A mask that lies elsewhere is refused."""
    inside = mask.voxels > 0.5
    to_mask = np.linalg.solve(mask.affine, scan.affine)
    if inside.shape == scan.voxels.shape and np.allclose(to_mask, np.eye(4), atol=SAME_PLACE):
        return inside
    from scipy import ndimage

    step = max(1, round((inside.size / 1e6) ** (1 / 3)))
    points = np.argwhere(inside[::step, ::step, ::step]) * step
    points = points if len(points) else np.argwhere(inside)
    to_scan = np.linalg.inv(to_mask)
    places = points @ to_scan[:3, :3].T + to_scan[:3, 3]
    within = ((places >= -1) & (places <= scan.voxels.shape)).all(axis=1)
    if len(points) and within.mean() < LEAST_OVERLAP:
        raise UnreadableImageError("has a mask that lies outside it, so is of another scan")
    return ndimage.affine_transform(
        inside.view(np.uint8),
        to_mask,
        output_shape=scan.voxels.shape,
        order=0,
        mode="grid-constant",
    ).view(bool)
