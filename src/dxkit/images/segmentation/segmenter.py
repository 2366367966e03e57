"""A trained U-Net as plain data, and applying it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from dxkit.core.arrays import Array
from dxkit.core.errors import UnreadableImageError
from dxkit.images.encoders.weights import Learned
from dxkit.io.archive import read_archive
from dxkit.io.image import square

FORMAT = 1
STRIDE = 32
ANY_SIDE = -1
MAX_WORKING_PIXELS = 2048 * 2048
SPECK = 0.1
"""A piece this much smaller than a structure's largest is not counted, or not kept."""


class Structure(msgspec.Struct, frozen=True):
    """What the training masks of one structure were like."""

    least_share: float
    most_share: float
    most_pieces: int


class Segmenter(msgspec.Struct, frozen=True):
    """Everything in a segmenter file. The field names are the format."""

    architecture: str
    arguments: dict[str, Any]
    learned: Learned
    size: int
    """The square that an image is stretched to, for anatomy; 0 for scattered objects."""
    scale: float
    """For scattered objects, the factor by which an image is resized."""
    channel: int | None
    """The channel of a stain that it looks at; None for the image as a viewer shows it."""
    structures: list[Structure]
    kind: str = "segmenter"
    format: int = FORMAT

    @property
    def name(self) -> str:
        return "the segmenter"

    @property
    def identity(self) -> tuple[object, ...]:
        return self.learned.sha256, self.size, self.scale

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns that the network takes."""
        return (self.size or ANY_SIDE,) * 2

    def __call__(self, image: Image.Image, run: Callable[[list[Array], str], Array]) -> Array:
        """The structure at each pixel of the image, from 1, and 0 for none.

        `run` is the runtime that holds this segmenter's network.
        """
        if self.channel is not None and image.mode == "RGB":
            image = image.getchannel(min(self.channel, 2))
        pixels = working_pixels(image, self.size, self.scale)
        rows, columns = pixels.shape[:2]
        padding = [(0, -rows % STRIDE), (0, -columns % STRIDE), (0, 0)]
        scores = run([np.pad(pixels, padding, "edge")], "f32")[0, :, :rows, :columns]
        best, mask = np.zeros(image.size[::-1], np.float32), np.zeros(image.size[::-1], "u1")
        for number, plane in enumerate(scores[1:] - scores[0], 1):
            odds = np.asarray(Image.fromarray(plane).resize(image.size, Image.Resampling.BILINEAR))
            mask[odds > best], best = number, np.maximum(best, odds)
        return _without_specks(mask) if self.size else mask

    def doubts(self, mask: Array) -> list[str]:
        """How a mask is unlike any that the network was trained on."""
        found = []
        for number, usual in enumerate(self.structures, 1):
            name = f"structure {number}" if len(self.structures) > 1 else "the structure"
            share = float((mask == number).mean())
            if not share:
                found += [f"{name} is missing"] * bool(usual.least_share)
            elif not 0.7 * usual.least_share <= share <= 1.3 * usual.most_share:
                found.append(f"{name} covers {share:.0%} of the image")
            elif self.size and pieces(mask == number) > usual.most_pieces:
                found.append(f"{name} is in too many pieces")
        return [f"has an implausible mask: {', '.join(found)}"] if found else []


def read_segmenter(path: Path) -> Segmenter:
    return read_archive(path, Segmenter, "segmenter", FORMAT)


def working_pixels(image: Image.Image, size: int, scale: float) -> Array:
    """What the network sees: resized, and stretched so that exposure and background drop out."""
    if size:
        pixels = square(image, size)
    else:
        width, height = (max(1, round(side * scale)) for side in image.size)
        if width * height > MAX_WORKING_PIXELS:
            raise UnreadableImageError("is far larger than those the segmenter was trained on")
        pixels = np.atleast_3d(np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)))
    low, high = np.percentile(pixels[::2, ::2], [1, 99.9])
    stretched = ((pixels - low) * (255 / max(high - low, 1e-6))).clip(0, 255)
    return np.broadcast_to(stretched.astype(np.float32), (*pixels.shape[:2], 3))


def pieces(inside: Array) -> int:
    return int(_large_pieces(inside)[1].sum())


def _large_pieces(inside: Array) -> tuple[Array, Array]:
    """Each pixel's piece, and whether each piece is more than a speck."""
    from scipy import ndimage

    numbered = ndimage.label(inside)[0]
    sizes = np.bincount(numbered.ravel())
    sizes[0] = 0
    return numbered, sizes > SPECK * sizes.max()


def _without_specks(mask: Array) -> Array:
    for number in range(1, mask.max() + 1):
        numbered, large = _large_pieces(mask == number)
        mask[(numbered > 0) & ~large[numbered]] = 0
    return mask
