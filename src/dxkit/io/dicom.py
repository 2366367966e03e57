"""A DICOM radiograph as a viewer shows it."""

import io
from typing import Any

import numpy as np
import pydicom
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import get_frame
from pydicom.pixels.processing import (
    apply_color_lut,
    apply_modality_lut,
    apply_voi,
    apply_windowing,
)
from pydicom.pixels.utils import get_j2k_parameters, pixel_array

from dxkit.core.arrays import Array
from dxkit.core.errors import UnreadableImageError, reading
from dxkit.io.decoding import BURNT_IN, decode

# pydicom's own decoders for these are under the GPL, or are further packages.
CODECS = {
    uid.JPEGExtended12Bit: "jpeg8_decode",
    uid.JPEGLossless: "jpeg8_decode",
    uid.JPEGLosslessSV1: "jpeg8_decode",
    uid.JPEGLSLossless: "jpegls_decode",
    uid.JPEGLSNearLossless: "jpegls_decode",
}


def read_dicom(
    content: bytes, max_pixels: int, least: int = 0
) -> tuple[Array, dict[str, float | str]]:
    """The pixels, and facts about how they were made.

    Pixels are greys from 0 to 255 as float32, or colours as 8-bit RGB. With `least`, a
    compressed image may come at a lower resolution that has at least so many pixels a side.
    """
    with reading("a DICOM file"):
        dataset = pydicom.dcmread(io.BytesIO(content))
        if "PixelData" not in dataset:
            raise UnreadableImageError("is a DICOM file without an image, or is cut short")
        if int(dataset.get("NumberOfFrames") or 1) > 1:
            raise UnreadableImageError("has several frames, among files that are single images")
        if dataset.Rows * dataset.Columns > max_pixels:
            raise UnreadableImageError(f"has more than {max_pixels:,} pixels")
        if dataset.PhotometricInterpretation.startswith("MONOCHROME"):
            stored = _reduced(dataset, least) if least else None
            pixels = _greys(dataset, stored_values(dataset) if stored is None else stored)
        else:
            colours, bits = dataset.pixel_array, dataset.BitsStored
            if dataset.PhotometricInterpretation == "PALETTE COLOR":
                colours = apply_color_lut(colours, dataset)[..., :3]
                bits = 8 * colours.itemsize
            pixels = (colours >> max(0, bits - 8)).astype(np.uint8)
        facts = {"width": dataset.Columns, "height": dataset.Rows, "scanner": scanner(dataset)}
        return pixels, facts | {BURNT_IN: str(dataset.get("BurnedInAnnotation", ""))}


def scanner(dataset: Dataset) -> str:
    """How an image was made, which a model can learn in place of the disease."""
    names = ("Manufacturer", "ManufacturerModelName", "ViewPosition", "ConvolutionKernel")
    return "/".join(str(dataset.get(name) or "") for name in names)


def stored_values(dataset: Dataset, frame: int = 0) -> Array:
    codec = CODECS.get(dataset.file_meta.TransferSyntaxUID)
    if codec is None:
        return pixel_array(dataset, index=frame)
    import imagecodecs

    span = 1 << dataset.BitsStored
    values = getattr(imagecodecs, codec)(_frame(dataset, frame)).astype(np.int32) & (span - 1)
    return values - span * (values >= span // 2) if dataset.PixelRepresentation else values


def is_padding(dataset: Dataset, stored: Array) -> Array:
    if (first := dataset.get("PixelPaddingValue")) is None:
        return np.zeros(stored.shape, bool)
    ends = np.array([first, dataset.get("PixelPaddingRangeLimit", first)])
    if dataset.PixelRepresentation:  # some writers give a signed value as unsigned
        ends = ends.astype(np.int16)
    return (stored >= ends.min()) & (stored <= ends.max())


def _frame(dataset: Dataset, index: int) -> bytes:
    frames = int(dataset.get("NumberOfFrames") or 1)
    frame = get_frame(dataset.PixelData, index, number_of_frames=frames)
    if b"\xff\xd9" not in frame[-8:]:  # the JPEG decoder would fill the rest with grey
        raise UnreadableImageError("is cut short")
    return frame


def _reduced(dataset: Dataset, least: int) -> Array | None:
    """Stored values at a half, a quarter or an eighth of the size, where the codec has them.

    Not where averaging would change the greys: with padding, whose edge it blurs, or without a
    window, when the extreme values set the scale.
    """
    syntax = dataset.file_meta.TransferSyntaxUID
    halvings = min(3, int(np.log2(max(1, min(dataset.Rows, dataset.Columns) / least))))
    fixed = dataset.get("VOILUTSequence") or dataset.get("WindowWidth") or dataset.BitsStored == 8
    if not (halvings and fixed) or dataset.PixelRepresentation or "PixelPaddingValue" in dataset:
        return None
    if syntax == uid.JPEGBaseline8Bit:
        return np.asarray(decode(_frame(dataset, 0), least))
    if syntax not in uid.JPEG2000TransferSyntaxes:
        return None
    frame = _frame(dataset, 0)
    stream = get_j2k_parameters(frame)
    if stream["is_signed"] or stream["precision"] != dataset.BitsStored:
        return None
    image: Any = Image.open(io.BytesIO(frame), formats=["JPEG2000"])
    # The decoder rounds the reduced size up, and Pillow would round it to the nearest.
    image._size = tuple(-(-side >> halvings) << halvings for side in image.size)
    image.reduce = halvings
    try:
        image.load()
    except OSError:  # the file has fewer resolutions
        return None
    values = np.asarray(image)
    return values >> (8 * values.itemsize - dataset.BitsStored)


def _greys(dataset: Dataset, stored: Array) -> Array:
    """Rescale, then the lookup table or the first window, then any inversion: PS3.4, N.2."""
    least, most = int(stored.min()), int(stored.max())
    # Working on each level once is far quicker than working on each pixel.
    index: Array
    if most - least < 1 << 17:
        levels, index = np.arange(least, most + 1), stored.astype(np.int32) - least
    else:
        levels, index = np.unique(stored, return_inverse=True)
    padding = is_padding(dataset, levels)
    values = apply_modality_lut(levels, dataset).astype(float)

    if dataset.get("VOILUTSequence"):
        entries, start, bits = dataset.VOILUTSequence[0].LUTDescriptor
        within = values.round().clip(start, start + (entries or 65536) - 1).astype(int)
        shown = apply_voi(within, dataset) / (2**bits - 1)
    elif dataset.get("WindowCenter") is not None and dataset.get("WindowWidth"):
        with np.errstate(over="ignore"):  # the two ends reveal the range that pydicom maps to
            windowed = apply_windowing(np.r_[-np.inf, np.inf, values], dataset)
        shown = (windowed[2:] - windowed[0]) / (windowed[1] - windowed[0])
    elif dataset.BitsStored == 8 and not dataset.PixelRepresentation:
        shown = levels / 255
    else:
        used = values[(np.bincount(index.ravel(), minlength=len(levels)) > 0) & ~padding]
        shown = (values - used.min()) / (np.ptp(used) or 1)

    # A MONOCHROME1 image often says INVERSE too, which describes the same one inversion.
    inverse = dataset.get("PresentationLUTShape") == "INVERSE"
    if inverse or dataset.PhotometricInterpretation == "MONOCHROME1":
        shown = 1 - shown
    return np.where(padding, 0, 255 * shown.clip(0, 1)).astype(np.float32)[index]
