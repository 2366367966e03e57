"""Decoding a picture file with Pillow, within the limit on its size."""

import io

from PIL import Image, ImageOps, UnidentifiedImageError

from dxkit.core.errors import UnreadablePictureError

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "JPEG2000", "GIF", "PPM")
MAX_PIXELS = 80_000_000
BURNT_IN = "burnt-in text"
STACK = "has several pages or channels. Choose one with --channel, or save one to a file"


def decode(content: bytes, least: int = 0) -> Image.Image:
    """The picture, upright. A JPEG skips detail as long as `least` pixels a side remain.

    `info["stored_size"]` is the width and height in the file.
    """
    try:
        picture: Image.Image = Image.open(io.BytesIO(content), formats=FORMATS)
        if picture.width * picture.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if picture.format in ("TIFF", "GIF") and getattr(picture, "n_frames", 1) > 1:
            raise UnreadablePictureError(STACK)
        picture.info["stored_size"] = picture.size
        if least:
            picture.draft(None, (least, least))
        picture.load()
        ImageOps.exif_transpose(picture, in_place=True)
    except UnidentifiedImageError:
        raise UnreadablePictureError("is empty or is not a picture") from None
    except Image.DecompressionBombError:
        raise UnreadablePictureError(f"has more than {MAX_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError) as error:
        raise UnreadablePictureError(f"is damaged ({error})") from None
    return picture
