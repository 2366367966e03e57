"""Fluorescence fields, as glomeruli whose brightness is measured from the background."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from dxkit.core.arrays import Array
from dxkit.core.errors import UnreadableImageError
from dxkit.images.preparation.item import Item, Items, Preparation, Setting
from dxkit.io.image import square
from dxkit.io.planes import read_planes
from dxkit.io.sources import Loaded

LEAST_SHARE = 0.1
"""An object this much smaller than the field's largest is a speck."""
MOST_OBJECTS = 64
HALO = 3


class Stain(Preparation, frozen=True, tag="stain"):
    """Each object of the mask is an item: less the field's mean background, the rest blanked.

    Nothing is scaled by a field's own brightness, which is diagnostic. Without masks the whole
    field is the item, and its lower quartile is the background.
    """

    channel: int
    masked: bool

    def __call__(self, source: Loaded, setting: Setting) -> Items:
        field = read_field(source.files[0], self.channel) * np.float32(255 / setting.white)
        image = Image.fromarray(field)
        mask, flags = setting.mask_of(source, image)
        facts: dict[str, float | str] = {"width": image.width, "height": image.height}
        if not self.masked:
            pixels = square(Image.fromarray(field - np.quantile(field, 0.25)), setting.size)
            return Items([Item(pixels, image)], image, None, facts)
        if mask is None or not mask.any():
            return Items([], image, mask, facts, ["has nothing in its mask, and was not used"])
        return Items(_objects(field, image, mask, setting.size), image, mask, facts, flags)


def read_field(content: bytes, channel: int) -> Array:
    planes = read_planes(content)[0]
    if len(planes) > 1 and channel >= len(planes):
        raise UnreadableImageError(f"has {len(planes)} channels, so no channel {channel + 1}")
    return planes[channel if len(planes) > 1 else 0].astype(np.float32)


def _objects(field: Array, image: Image.Image, mask: Array, size: int) -> Iterator[Item]:
    from scipy import ndimage

    outside = ~ndimage.binary_dilation(mask, iterations=HALO)
    background = field[outside].mean(dtype=float) if outside.any() else field.min()
    numbered = ndimage.label(mask)[0]
    areas, boxes = np.bincount(numbered.ravel())[1:], ndimage.find_objects(numbered)
    largest = np.argsort(-areas, kind="stable")[:MOST_OBJECTS]
    for rank, n in enumerate(largest[areas[largest] >= LEAST_SHARE * areas.max()], 1):
        rows, columns = boxes[n]
        own = (field[rows, columns] - np.float32(background)) * (numbered[rows, columns] == n + 1)
        gaps = round(1.1 * max(own.shape)) - np.array(own.shape)
        before, after = gaps // 2, gaps - gaps // 2
        centred = Image.fromarray(np.pad(own.clip(0), np.column_stack([before, after])))
        left, right = (columns.start - before[1], columns.stop + after[1]) / np.r_[image.width]
        top, bottom = (rows.start - before[0], rows.stop + after[0]) / np.r_[image.height]
        box = left, top, right, bottom
        yield Item(square(centred, size), image, box, mask, f"object {rank}")
