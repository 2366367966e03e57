"""Lung masks for chest CT, from density and shape alone."""

import numpy as np
from PIL import Image
from scipy import ndimage

from dxkit.core.arrays import Array
from dxkit.io.volume import Volume

WORKING_MM = 2.5
LUNG_HU, AIRWAY_HU = -400, -850
VESSEL_MM2 = 300
LEAST_ML = 150
TIGHT_MM, GENEROUS_MM = 4, 22
IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], [(1, 1), (0, 0), (0, 0)])


def find_lungs(volume: Volume, generous: bool) -> Array:
    """Where the lungs are, on the volume's grid. Empty if it shows none.

    The tight mask is aerated lung with its vessels. The generous one also bridges dents of a
    few centimetres and fills holes, which is where consolidation and the walls of cavities lie.
    """
    steps = np.maximum(1, np.round(WORKING_MM / volume.spacing_mm)).astype(int)
    small = np.array(volume.voxels[tuple(slice(s // 2, None, s) for s in steps)], np.float32)
    spacing = volume.spacing_mm * steps
    if min(small.shape) < 3:
        return np.zeros(volume.voxels.shape, bool)
    small = ndimage.gaussian_filter(small.clip(-1000, 1000), (0, 0.5, 0.5))
    air = _inner_air(small < LUNG_HU)
    lungs = _largest(air & ~_trachea(air & (small < AIRWAY_HU), spacing), spacing)
    if not lungs.any():
        return np.zeros(volume.voxels.shape, bool)
    mask = np.zeros_like(lungs)
    for side in _sides(lungs):  # apart, or the bridge would span the heart and the spine
        (box,) = ndimage.find_objects(side.view(np.uint8))
        mask[box] |= _closed(side[box], GENEROUS_MM if generous else TIGHT_MM, spacing)
    if generous:
        mask = ndimage.binary_dilation(mask, IN_PLANE)
    return _enlarged(_filled(mask, spacing), steps, volume.voxels.shape)


def _inner_air(air: Array) -> Array:
    """Air that the body encloses, judged slice by slice because the windpipe leads outside."""
    # Opening removes the thin shell of the table, whose hollow would otherwise count.
    tissue = ndimage.binary_opening(~air, IN_PLANE) | (~air & _trunk(~air))
    numbered = ndimage.label(~tissue, IN_PLANE)[0]
    # A tight field of view can cut a lung at the side, but not at a corner, the top or bottom.
    outside = np.zeros(numbered.max() + 1, bool)
    outside[numbered[:, [0, -1]]] = True
    return air & ~outside[numbered] & (numbered > 0)


def _trunk(tissue: Array) -> Array:
    """The neighbourhood of the largest thick mass of tissue."""
    numbered = ndimage.label(ndimage.binary_erosion(tissue, IN_PLANE))[0]
    largest = np.bincount(numbered.ravel(), minlength=2)[1:].argmax() + 1
    return ndimage.binary_dilation(numbered == largest, IN_PLANE, 3)


def _trachea(air: Array, spacing: Array) -> Array:
    """Follow the small, central patch of air down from the top until it joins the lungs."""
    numbered = ndimage.label(air, IN_PLANE)[0]
    areas = np.bincount(numbered.ravel()) * spacing[1] * spacing[2]
    found, previous = np.zeros_like(air), None
    middle = np.argwhere(air.any(axis=0))[:, 1].mean() if air.any() else 0
    for level in reversed(range(len(air))):
        plane = numbered[level]
        if previous is None:
            near = abs(np.arange(plane.shape[1]) - middle) * spacing[2] < 12
            ids = [n for n in np.unique(plane[:, near]) if n and 50 < areas[n] < 700]
            if not ids and level < len(air) / 2:
                break
        elif not (ids := [n for n in np.unique(plane[previous]) if n and areas[n] < 900]):
            break
        if ids:
            found[level] = np.isin(plane, ids)
            previous = ndimage.binary_dilation(found[level])
    return ndimage.binary_dilation(found, IN_PLANE, 2)


def _largest(air: Array, spacing: Array) -> Array:
    """The largest pocket of air, and the next if it is the other lung and not the bowel."""
    numbered = ndimage.label(air)[0]
    millilitres = np.bincount(numbered.ravel(), minlength=2) * spacing.prod() / 1000
    millilitres[0] = 0
    first, *others = np.argsort(-millilitres)[:3]
    if millilitres[first] < LEAST_ML:
        return np.zeros_like(air)
    lungs = numbered == first
    levels = lungs.any(axis=(1, 2))
    for other in others:
        if millilitres[other] > 0.08 * millilitres[first]:
            own = (numbered == other).sum(axis=(1, 2))
            if np.average(np.arange(len(own)), weights=own) > np.quantile(levels.nonzero(), 0.25):
                lungs |= numbered == other
    return lungs


def _sides(lungs: Array) -> list[Array]:
    """Right and left, parted where there is least lung near the middle."""
    profile = lungs.sum(axis=(0, 1))
    first, last = np.flatnonzero(profile)[[0, -1]]
    third = (last - first) // 3
    cut = first + third + profile[first + third : last - third + 1].argmin()
    right = np.arange(len(profile)) < cut
    return [side for side in (lungs & right, lungs & ~right) if side.any()]


def _closed(inside: Array, radius_mm: float, spacing: Array) -> Array:
    """Morphological closing with a ball, through distances, which cost the same at any radius."""
    margins = np.ceil(radius_mm / spacing).astype(int) + 1
    padded = np.pad(inside, margins[:, None])
    grown = ndimage.distance_transform_edt(~padded, spacing) <= radius_mm
    closed = ndimage.distance_transform_edt(grown, spacing) > radius_mm
    return inside | closed[tuple(slice(margin, -margin) for margin in margins)]


def _filled(mask: Array, spacing: Array) -> Array:
    """With vessels and what lung surrounds on all sides, but not the dome of the diaphragm."""
    outside = ~np.pad(mask, 1)
    flat = ndimage.label(outside, IN_PLANE)[0]
    enclosed = flat != flat[:, :1, :1]
    outside &= ~enclosed | (np.bincount(flat.ravel()) * spacing[1] * spacing[2] > VESSEL_MM2)[flat]
    solid = ndimage.label(outside)[0]
    return (solid != solid[0, 0, 0])[1:-1, 1:-1, 1:-1]


def _enlarged(mask: Array, steps: Array, shape: tuple[int, ...]) -> Array:
    """Back on the full grid, with smooth outlines in each slice."""
    full = np.zeros(shape, bool)
    size = (mask.shape[2] * int(steps[2]), mask.shape[1] * int(steps[1]))
    for level in np.flatnonzero(mask.any(axis=(1, 2))):
        plane = Image.fromarray(mask[level] * np.uint8(255)).resize(size, Image.Resampling.BILINEAR)
        inside = np.asarray(plane)[: shape[1], : shape[2]] > 127
        full[level * steps[0] : (level + 1) * steps[0], : len(inside), : inside.shape[1]] = inside
    return full
