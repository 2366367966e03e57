"""Radiographs and other plain images: whole, or with the help of a mask."""

from typing import ClassVar, Literal

import numpy as np
from PIL import Image

from dxkit.core.arrays import Array
from dxkit.images.preparation.item import Item, Items, Preparation, Setting
from dxkit.io.image import ALL, Box, show, square
from dxkit.io.planes import fit_mask
from dxkit.io.sources import Loaded

MARGIN = 0.04


class Whole(Preparation, frozen=True, tag="whole"):
    """The image as a viewer shows it. A mask serves only the audits and the report."""

    exposure_varies: ClassVar[bool] = True

    revision: int = 1

    def __call__(self, source: Loaded, setting: Setting) -> Items:
        shown = show(source.files[0], setting.size, setting.white, self.revision)
        mask, flags = setting.mask_of(source, shown.image)
        item = Item(square(shown.image, setting.size), shown.image, ALL, mask)
        return Items([item], shown.image, mask, shown.facts, flags)


class Anatomy(Preparation, frozen=True, tag="anatomy"):
    """`crop` cuts the mask's surroundings out and equalises them by the greys under the mask.

    `channels` follows Ryan 2023: the image, the first structure alone and the second alone.
    """

    exposure_varies: ClassVar[bool] = True

    form: Literal["crop", "channels"]
    levels: tuple[int, ...] = ()

    def __call__(self, source: Loaded, setting: Setting) -> Items:
        shown, size = show(source.files[0], setting.size, setting.white), setting.size
        image = shown.image
        mask, flags = setting.mask_of(source, image, self.levels)
        box, structures = ALL, np.ones((size, size), np.uint8)
        if mask is None or not mask.any():
            flags = [*flags, "has no mask, so all of it was used"]
        else:
            box = around(mask) if self.form == "crop" else ALL
            structures = within(mask, box, size)
        pixels = square(image, size, box)
        if self.form == "crop":
            pixels = _equalised(pixels, structures > 0, image.mode == "RGB")
        else:
            kept: Array = np.dstack([np.ones_like(structures), structures == 1, structures > 1])
            pixels = pixels.mean(axis=2, keepdims=True) * kept
        return Items([Item(pixels, image, box, mask)], image, mask, shown.facts, flags)


def around(mask: Array) -> Box:
    rows, columns = (np.flatnonzero(mask.any(axis=axis))[[0, -1]] for axis in (1, 0))
    corners = np.column_stack([columns, rows]) + np.array([[0], [1]])
    grown = corners + MARGIN * np.ptp(corners, axis=0) * [[-1], [1]]
    left, top, right, bottom = (grown / mask.shape[::-1]).clip(0, 1).ravel().tolist()
    return left, top, right, bottom


def within(mask: Array, box: Box, size: int) -> Array:
    """The part of a mask that goes with `square`."""
    if box == ALL:
        return fit_mask(mask, (size, size))
    region = tuple(np.multiply(box, mask.shape[::-1] * 2).tolist())
    return np.asarray(Image.fromarray(mask).resize((size, size), Image.Resampling.NEAREST, region))


def _equalised(pixels: Array, inside: Array, coloured: bool) -> Array:
    planes = pixels if coloured else pixels[..., :1]
    counts = np.bincount(planes[inside].astype(int).ravel(), minlength=256)
    # A little of the plain scale keeps greys apart that do not occur under the mask.
    shares = counts / max(int(counts.sum()), 1) + 0.25 / 256
    curve = 255 * np.r_[0, shares.cumsum()] / shares.sum()
    return np.broadcast_to(np.interp(planes, np.arange(257), curve).astype("f4"), pixels.shape)
