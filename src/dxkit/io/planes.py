"""Images as their stored numbers, for stains and masks, where the numbers are the meaning."""

import io

import numpy as np
from PIL import Image

from dxkit.core.arrays import Array
from dxkit.core.errors import UnreadableImageError, reading
from dxkit.io.decoding import MAX_PIXELS, decode

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MOST_STRUCTURES = 32


def read_planes(content: bytes) -> tuple[Array, bool]:
    """Values of shape (channels, rows, columns), and whether the channels are plain colours.

    A TIFF's fourth channel is a stain, never transparency. A focus stack gives its maximum.
    """
    if content[:4] in TIFF_MAGIC:
        return _tiff(content)
    image = decode(content)
    if is_deep_colour(image, content):
        import imagecodecs

        with reading("a PNG file"):
            stored = imagecodecs.png_decode(content)
        return np.moveaxis(stored[..., : 3 if stored.shape[2] > 2 else 1], 2, 0), True
    if image.mode in ("P", "1") or len(image.getbands()) > 1:
        image = image.convert("RGB")
    return np.moveaxis(np.atleast_3d(np.asarray(image)), 2, 0), True


def is_deep_colour(image: Image.Image, content: bytes) -> bool:
    """Whether Pillow would keep only the upper 8 of an image's 16 bits."""
    if len(image.getbands()) == 1:
        return False
    if image.format == "TIFF":
        return 16 in vars(image)["tag_v2"].get(258, ())
    return image.format == "PNG" and content[24] == 16


def _tiff(content: bytes) -> tuple[Array, bool]:
    import tifffile

    with reading("a TIFF file"), tifffile.TiffFile(io.BytesIO(content)) as tiff:
        series, page = tiff.series[0], tiff.pages.first
        if series.size > 4 * MAX_PIXELS or page.imagewidth * page.imagelength > MAX_PIXELS:
            raise UnreadableImageError(f"has more than {MAX_PIXELS:,} pixels")
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and series.ndim == 2:
            if tiff.is_imagej:  # its colour table only tints the display
                return series.asarray()[None], True
            return np.moveaxis(np.asarray(decode(content).convert("RGB")), 2, 0), True
        stored, axes = series.asarray(), series.axes
        if "Z" in axes and "C" in axes:
            stored, axes = stored.max(axis=axes.index("Z")), axes.replace("Z", "")
        if stored.ndim > 3:
            raise UnreadableImageError(f"has the axes {axes}, and must be one field")
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and stored.dtype.kind == "u":
            stored = 2**page.bitspersample - 1 - stored
        planes = np.moveaxis(stored, [axes.index("Y"), axes.index("X")], [-2, -1])
        planes = planes.reshape(-1, *planes.shape[-2:])
        if not np.isfinite(planes).all():
            raise UnreadableImageError("has pixel values that are not numbers")
        return planes, len(planes) == 1 or (len(planes) == 3 and "S" in axes)


def read_mask(content: bytes) -> Array:
    """A number for each pixel: 0 for the background, else the value or colour it is marked in."""
    try:
        image = decode(content)
    except UnreadableImageError as error:
        raise UnreadableImageError(f"has a mask that {error}") from None
    if image.mode in ("P", "1") or len(image.getbands()) == 1:
        codes = np.asarray(image).round().astype(np.int32)
    else:
        red, green, blue, alpha = np.moveaxis(np.asarray(image.convert("RGBA"), np.int32), 2, 0)
        grey = (red == green).all() and (red == blue).all()
        codes = red if grey or image.format == "JPEG" else red << 16 | green << 8 | blue
        if image.format == "JPEG":
            codes = np.maximum(codes, np.maximum(green, blue))
        codes = codes * (alpha > 0) if codes.any() or alpha.all() else alpha
    marked = codes[codes > 0]
    if image.format == "JPEG" or len(np.unique(marked)) > MOST_STRUCTURES:
        # Greys at the edges are blur if most of the mask is white; else they number its objects.
        blurred = image.format == "JPEG" or np.median(marked) >= 0.9 * marked.max()
        return 255 * (codes > (codes.max() / 2 if blurred else 0)).astype(np.int32)
    return codes


def find_levels(masks: list[Array]) -> tuple[int, ...]:
    """The value of each structure; none if the masks only tell objects from the background."""
    each = [set(np.unique(mask).tolist()) - {0} for mask in masks]
    levels = set().union(*each)
    single = all(len(values) <= 1 for values in each) and levels <= {1, 255, 65535}
    return () if single or not 1 < len(levels) <= MOST_STRUCTURES else tuple(sorted(levels))


def as_structures(codes: Array, levels: tuple[int, ...]) -> Array:
    """Structures numbered from 1, in the order of `levels`."""
    if not levels:
        return (codes > 0).astype(np.uint8)
    structures = np.zeros(codes.shape, np.uint8)
    for number, level in enumerate(levels, 1):
        structures[codes == level] = number
    if (unknown := codes[(codes > 0) & (structures == 0)]).size:
        raise UnreadableImageError(
            f"has a mask with the value {unknown[0]}, where the others have {levels}"
        )
    return structures


def fit_mask(mask: Array, size: tuple[int, int]) -> Array:
    """A mask at another width and height."""
    return np.asarray(Image.fromarray(mask).resize(size, Image.Resampling.NEAREST))
