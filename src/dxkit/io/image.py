"""Reading an image as a viewer shows it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from dxkit.core.arrays import Array
from dxkit.core.errors import UnreadableImageError
from dxkit.io.decoding import FORMATS, MAX_PIXELS, STACK, decode
from dxkit.io.planes import is_deep_colour, read_planes
from dxkit.io.sources import is_dicom

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".jp2", ".gif", ".pgm")
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
DEEP_MODES = ("I", "I;16", "I;16B", "I;16L", "I;16N", "F")
REVISION = 2
"""1 decodes DICOM in full and reads 16-bit colour at 8 bits. A model keeps its revision."""
Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of an image's width and height."""
ALL: Box = (0, 0, 1, 1)


@dataclass
class Shown:
    """An image from 0 to 255: grey, perhaps with fractions, or RGB."""

    image: Image.Image
    facts: dict[str, float | str]
    """How it was made, such as its size in the file."""


def show(content: bytes, size: int = 0, white: float = 0, revision: int = REVISION) -> Shown:
    """Decode a file.

    Parameters
    ----------
    size
        The side that the image will be shrunk to, so that finer detail can be skipped.
    white
        The stored value that stands for white in images of more than 8 bits. A cohort
        shares one, so that differences in brightness between images survive.
    """
    if is_dicom(content):
        from dxkit.io.dicom import read_dicom

        pixels, facts = read_dicom(content, MAX_PIXELS, 3 * size // 2 if revision > 1 else 0)
        return Shown(Image.fromarray(pixels), facts)
    image = decode(content, 2 * size)
    facts = dict(zip(("width", "height"), image.info["stored_size"], strict=True))
    return Shown(_displayed(image, content, white, revision), facts)


def _displayed(image: Image.Image, content: bytes, white: float, revision: int) -> Image.Image:
    if image.mode in DEEP_MODES:
        stored = np.asarray(image, np.float32)
        if not 0 <= stored.min() <= stored.max() < np.inf:
            raise UnreadableImageError("has pixel values that are negative or not numbers")
        return Image.fromarray(stored * np.float32(255 / max(white, depth(stored))))
    if revision > 1 and image.format == "TIFF" and image.mode == "RGBA":
        fourth = np.asarray(image.getchannel("A"))
        if ((fourth > 0) & (fourth < 255)).mean() > 0.1:  # real transparency is mostly all or none
            raise UnreadableImageError(STACK)
    if revision > 1 and is_deep_colour(image, content):
        stored = np.moveaxis(read_planes(content)[0][:3], 0, 2).squeeze()
        return Image.fromarray((stored * (255 / max(white, depth(stored)))).round().astype("u1"))
    if image.has_transparency_data:
        black = Image.new("RGBA", image.size, "black")
        return Image.alpha_composite(black, image.convert("RGBA")).convert("RGB")
    return image if image.mode == "L" else image.convert("RGB")


def square(image: Image.Image, size: int, box: Box = ALL) -> Array:
    """Part of an image stretched to (size, size, 3), so that no edge is cut off."""
    region = tuple(np.multiply(box, image.size * 2).tolist())
    pixels = np.asarray(image.resize((size, size), Image.Resampling.BICUBIC, region), np.float32)
    return np.broadcast_to(np.atleast_3d(pixels.clip(0, 255)), (size, size, 3))


def white_level(path: Path) -> float:
    """The top of the range that an image of more than 8 bits uses, and 0 for any other."""
    try:
        with path.open("rb") as file:
            start = file.read(32)
            image = Image.open(file, formats=FORMATS)
            if image.mode in DEEP_MODES:
                return depth(np.asarray(decode(path.read_bytes())))
            deep = is_deep_colour(image, start)
        return depth(read_planes(path.read_bytes())[0][:3]) if deep else 0
    except Exception:
        return 0  # reading it will name the fault, together with all the others


def depth(stored: Array) -> float:
    """The highest value of the fewest bits that hold these."""
    return float(2 ** max(1, np.ceil(np.log2(max(float(stored.max()), 0) + 1))) - 1)
