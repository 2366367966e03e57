"""A DICOM radiograph as a viewer shows it."""

import io

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.encaps import get_frame
from pydicom.pixels.processing import (
    apply_color_lut,
    apply_modality_lut,
    apply_voi,
    apply_windowing,
)

from dxkit.arrays import Array
from dxkit.errors import UnreadablePictureError

# pydicom's own decoders for these are under the GPL, or are further packages.
CODECS = {
    uid.JPEGExtended12Bit: "jpeg8_decode",
    uid.JPEGLossless: "jpeg8_decode",
    uid.JPEGLosslessSV1: "jpeg8_decode",
    uid.JPEGLSLossless: "jpegls_decode",
    uid.JPEGLSNearLossless: "jpegls_decode",
}


def read_dicom(content: bytes, max_pixels: int) -> Array:
    """Greys of shape (rows, columns) from 0 to 255 as float32, or colours as 8-bit RGB."""
    try:
        dataset = pydicom.dcmread(io.BytesIO(content))
        if "PixelData" not in dataset:
            raise UnreadablePictureError("is a DICOM file without an image, or is cut short")
        if int(dataset.get("NumberOfFrames") or 1) > 1:
            raise UnreadablePictureError("has several frames, and dxkit reads only single images")
        if dataset.Rows * dataset.Columns > max_pixels:
            raise UnreadablePictureError(f"has more than {max_pixels:,} pixels")
        if dataset.PhotometricInterpretation.startswith("MONOCHROME"):
            return _greys(dataset, _stored(dataset))
        colours, bits = dataset.pixel_array, dataset.BitsStored
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            colours = apply_color_lut(colours, dataset)[..., :3]
            bits = 8 * colours.itemsize
        return (colours >> max(0, bits - 8)).astype(np.uint8)
    except UnreadablePictureError:
        raise
    except Exception as error:  # pydicom and its decoders have no common error
        reason = " ".join(str(error).split())[:160]
        raise UnreadablePictureError(f"is a DICOM file that cannot be read ({reason})") from None


def _stored(dataset: Dataset) -> Array:
    codec = CODECS.get(dataset.file_meta.TransferSyntaxUID)
    if codec is None:
        return dataset.pixel_array
    import imagecodecs

    frame = get_frame(dataset.PixelData, 0, number_of_frames=1)
    if b"\xff\xd9" not in frame[-8:]:  # the JPEG decoder would fill the rest with grey
        raise UnreadablePictureError("is cut short")
    span = 1 << dataset.BitsStored
    values = getattr(imagecodecs, codec)(frame).astype(np.int32) & (span - 1)
    return values - span * (values >= span // 2) if dataset.PixelRepresentation else values


def _greys(dataset: Dataset, stored: Array) -> Array:
    """Rescale, then the lookup table or the first window, then any inversion: PS3.4, N.2."""
    least, most = int(stored.min()), int(stored.max())
    # Working on each level once is far quicker than working on each pixel.
    index: Array
    if most - least < 1 << 17:
        levels, index = np.arange(least, most + 1), stored.astype(np.int32) - least
    else:
        levels, index = np.unique(stored, return_inverse=True)
    padding = np.zeros(len(levels), bool)
    if (first := dataset.get("PixelPaddingValue")) is not None:
        low, high = sorted((first, dataset.get("PixelPaddingRangeLimit", first)))
        padding = (levels >= low) & (levels <= high)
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
