"""Masks and saliency, drawn on the image that they belong to."""

import base64
import io

import numpy as np
from PIL import Image, ImageColor

from dxkit.core.arrays import Array
from dxkit.io.image import Box
from dxkit.io.planes import fit_mask

SIDE = 320
MASK_COLOURS = ("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#d55e00")
SHOWN_SHARE = 0.2
"""Saliency colours the top fifth of the area."""


def with_mask(
    image: Image.Image, mask: Array | None, reference: Array | None = None
) -> Image.Image:
    """Each structure tinted and outlined, and a reference outlined in white."""
    pixels = _backdrop(image, SIDE)
    size = pixels.shape[1], pixels.shape[0]
    if mask is not None:
        fitted = fit_mask(mask, size)
        for number in np.unique(fitted[fitted > 0]):
            colour = np.array(ImageColor.getrgb(MASK_COLOURS[(number - 1) % len(MASK_COLOURS)]))
            pixels[fitted == number] += 0.18 * (colour - pixels[fitted == number])
            pixels[_edges(fitted == number)] = colour
    if reference is not None:
        pixels[_edges(fit_mask(reference, size))] = 255
    return Image.fromarray(pixels.astype(np.uint8))


def with_saliency(image: Image.Image, heat: Array, box: Box, side: int = SIDE) -> Image.Image:
    """The strongest regions of `heat`, which covers `box`, from red to yellow."""
    pixels = _backdrop(image, side)
    floor = np.quantile(heat, 1 - SHOWN_SHARE)
    strength = np.where(heat >= floor, 0.05 + (heat - floor) / (heat.max() - floor + 1e-30), 0)
    strength = placed(strength * (np.ptp(heat) > 0), box, (pixels.shape[1], pixels.shape[0]))
    level = strength.clip(0, 1)[..., None]
    colour = np.array([215, 40, 20]) + level * np.array([40, 190, 20])
    opacity = np.minimum(level * 20, 1) * (0.3 + 0.3 * level)
    return Image.fromarray((pixels + opacity * (colour - pixels)).astype(np.uint8))


def placed(heat: Array, box: Box, size: tuple[int, int]) -> Array:
    """A map of `box` on a whole image of this width and height, and 0 elsewhere."""
    left, top, right, bottom = np.round(np.multiply(box, size * 2)).astype(int).tolist()
    part = Image.fromarray(heat.astype(np.float32))
    whole = Image.new("F", size)
    shape = max(1, right - left), max(1, bottom - top)
    whole.paste(part.resize(shape, Image.Resampling.BILINEAR), (left, top))
    return np.asarray(whole)


def as_url(image: Image.Image) -> str:
    image.save(buffer := io.BytesIO(), "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _backdrop(image: Image.Image, side: int) -> Array:
    """RGB from 0 to 255. A dim stain is brightened, or nothing would be seen."""
    scale = side / max(image.size)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    pixels = np.atleast_3d(np.array(image.resize(size, Image.Resampling.BILINEAR), float))
    pixels *= 255 / max(np.percentile(pixels, 99.9), 1e-9)
    return np.broadcast_to(pixels.clip(0, 255), (*pixels.shape[:2], 3)).copy()


def _edges(mask: Array) -> Array:
    edges = np.zeros(mask.shape, bool)
    edges[1:] |= mask[1:] != mask[:-1]
    edges[:, 1:] |= mask[:, 1:] != mask[:, :-1]
    return edges
