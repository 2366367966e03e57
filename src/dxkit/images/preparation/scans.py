"""CT volumes: as a whole scan, or slice by slice as Asakawa et al. 2021 did."""

from collections.abc import Iterator
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np
from PIL import Image

from dxkit.core.arrays import Array
from dxkit.images.preparation.item import Item, Items, Preparation, Setting
from dxkit.images.preparation.measures import NAMES, measure
from dxkit.images.preparation.viewing import Viewer, Window, read_scan
from dxkit.io.sources import Loaded

LUNG_HU: Window = (-1000, 400)
SOFT_TISSUE_HU: Window = (-160, 240)
OVERVIEW = 192


class _Volumetric(Preparation, frozen=True):
    volumes: ClassVar[bool] = True

    field_mm: float
    """The side of every item. The cohort shares it, so that physical size survives."""
    lungs: str
    windows: tuple[Window, Window]

    def __call__(self, source: Loaded, setting: Setting) -> Items:
        volume, mask = read_scan(source, self.lungs)
        flags = list(volume.flags)
        if mask is not None and not mask.any():
            mask, flags = None, [*flags, "has an empty mask, so all of it was used"]
        viewer = Viewer(volume, mask, self.field_mm, setting.size)
        thickness, spacing, _ = volume.spacing_mm.tolist()
        facts = {"slice thickness": thickness, "pixel size": spacing, "scanner": volume.scanner}
        whole = Viewer(volume, mask, self.field_mm, OVERVIEW)
        middle = (viewer.box[0].start + viewer.box[0].stop) // 2
        overview = Image.fromarray(whole.plane(0, middle, self.windows[0]))
        measures = measure(volume, mask, viewer.box) if self.measures else []
        return Items(
            self._items(viewer), overview, whole.outline(0, middle), facts, flags, measures
        )

    def _items(self, viewer: Viewer) -> Iterator[Item]:
        raise NotImplementedError


class Scan(_Volumetric, frozen=True, tag="scan"):
    """The whole scan, as slabs in three directions that together hold every voxel of the mask.

    A slab's channels are its middle slice in two windows, and its densest voxels under the mask.
    """

    measures: ClassVar[tuple[str, ...]] = NAMES

    slabs: tuple[int, int, int]

    def _items(self, viewer: Viewer) -> Iterator[Item]:
        for axis, (span, number) in enumerate(zip(viewer.box, self.slabs, strict=True)):
            edges = np.linspace(span.start, span.stop, number + 1)
            for low, high in pairwise(edges):
                middle = int((low + high) / 2)
                channels = [viewer.plane(axis, middle, window) for window in self.windows]
                slab = slice(min(int(low), middle), max(int(high), middle + 1))
                channels.append(viewer.projection(axis, slab, self.windows[0]))
                yield viewer.item(np.dstack(channels), channels[0], axis, middle)

    def join(self, vectors: Array) -> Array:
        """The mean shows what is widespread, and the maximum what one slab alone has."""
        if self.slabs == (1, 1, 1):
            return vectors.mean(axis=0, keepdims=True)
        return np.hstack([vectors.mean(axis=0), vectors.max(axis=0)])[None]

    def share_out(self, weights: Array, vectors: Array) -> Array:
        width = vectors.shape[1]
        shares = np.tile(weights[:width] / len(vectors), (len(vectors), 1))
        if len(weights) > width:
            shares[vectors.argmax(axis=0), np.arange(width)] += weights[width:]
        return shares


class Slices(_Volumetric, frozen=True, tag="slices"):
    """Every axial slice that the mask touches, blanked outside it."""

    form: Literal["masked", "normalised", "pseudo-colour"]

    def _items(self, viewer: Viewer) -> Iterator[Item]:
        for level in range(viewer.box[0].start, viewer.box[0].stop):
            if viewer.mask is not None and not viewer.mask[level].any():
                continue
            plain = pixels = viewer.plane(0, level, self.windows[0])
            outline = viewer.outline(0, level)
            inside = np.ones(plain.shape, bool) if outline is None else outline > 0
            if self.form != "masked" and inside.any():
                least, most = plain[inside].min(), plain[inside].max()
                pixels = ((plain - least) * (255 / max(most - least, 1e-6))).clip(0, 255)
            pixels = _jet(pixels) if self.form == "pseudo-colour" else pixels[..., None]
            pixels = np.broadcast_to(pixels * inside[..., None], (*plain.shape, 3))
            yield viewer.item(pixels, plain, 0, level)


def _jet(greys: Array) -> Array:
    """Blue through cyan and yellow to red."""
    peaks = np.array([3, 2, 1], np.float32)
    return 255 * (1.5 - abs(greys[..., None] * np.float32(4 / 255) - peaks)).clip(0, 1)
