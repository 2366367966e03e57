"""Reading a picture as a viewer shows it."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from dxkit.arrays import Array
from dxkit.errors import UnreadablePictureError

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".jp2", ".gif", ".pgm")
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "JPEG2000", "GIF", "PPM")
DEEP_MODES = ("I", "I;16", "I;16B", "I;16L", "I;16N", "F")
MAX_PIXELS = 80_000_000


def read_picture(content: bytes, size: int, white: float = 0) -> Array:
    """Pixels of shape (size, size, 3), from 0 to 255, of the whole picture.

    Parameters
    ----------
    content
        The bytes of the file.
    size
        The picture is stretched to a square of this side, so that no edge is cut off.
    white
        The stored value that stands for white in pictures of more than 8 bits. A cohort
        shares one, so that differences in brightness between pictures survive.
    """
    picture = _shown(content, size, white)
    pixels = np.asarray(picture.resize((size, size), Image.Resampling.BICUBIC), np.float32)
    return np.broadcast_to(np.atleast_3d(pixels.clip(0, 255)), (size, size, 3))


def _shown(content: bytes, size: int, white: float) -> Image.Image:
    if content[128:132] == b"DICM":
        from dxkit.io.dicom import read_dicom

        return Image.fromarray(read_dicom(content, MAX_PIXELS))
    picture = _decode(io.BytesIO(content), size)
    if picture.mode in DEEP_MODES:
        stored = np.asarray(picture, np.float32)
        if not 0 <= stored.min() <= stored.max() < np.inf:
            raise UnreadablePictureError("has pixel values that are negative or not numbers")
        return Image.fromarray(stored * np.float32(255 / max(white, _depth(stored))))
    if picture.has_transparency_data:
        black = Image.new("RGBA", picture.size, "black")
        return Image.alpha_composite(black, picture.convert("RGBA")).convert("RGB")
    return picture if picture.mode == "L" else picture.convert("RGB")


def white_level(path: Path) -> float:
    """The top of the range that a picture of more than 8 bits uses, and 0 for any other."""
    try:
        with Image.open(path, formats=FORMATS) as picture:
            deep = picture.mode in DEEP_MODES
        return _depth(np.asarray(_decode(path, 0))) if deep else 0
    except Exception:
        return 0  # reading it will name the fault, together with all the others


def _depth(stored: Array) -> float:
    return float(2 ** max(1, np.ceil(np.log2(max(float(stored.max()), 0) + 1))) - 1)


def _decode(file: io.BytesIO | Path, size: int) -> Image.Image:
    try:
        picture: Image.Image = Image.open(file, formats=FORMATS)
        if picture.width * picture.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if picture.format in ("TIFF", "GIF") and getattr(picture, "n_frames", 1) > 1:
            raise UnreadablePictureError("has several pages or channels; save one to a file")
        if size:  # JPEG can skip detail that the resizing would discard anyway
            picture.draft(None, (2 * size, 2 * size))
        picture.load()
        ImageOps.exif_transpose(picture, in_place=True)
    except UnidentifiedImageError:
        raise UnreadablePictureError("is empty or is not a picture") from None
    except Image.DecompressionBombError:
        raise UnreadablePictureError(f"has more than {MAX_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise UnreadablePictureError(f"is damaged ({error})") from None
    return picture
