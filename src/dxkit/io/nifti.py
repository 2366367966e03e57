"""Reading and writing NIfTI volumes."""

import io
from typing import Any

import nibabel
import numpy as np
from isal import igzip
from nibabel import orientations

from dxkit.core.arrays import Array
from dxkit.core.errors import UnreadableImageError, reading
from dxkit.io.volume import AIR_HU, Volume, oriented, require_size, rescaled

MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
MOST_EXTENSION_BYTES = 64 << 20
CHUNK = 1 << 22


def read_nifti(content: bytes) -> Volume:
    """Only as much is unpacked as the header promises, and that is checked first."""
    with reading("a NIfTI file"):
        stream: Any = io.BytesIO(content)
        stream = igzip.open(stream) if content[:2] == b"\x1f\x8b" else stream
        header = _header(stream)
        shape = header.get_data_shape()
        if len(shape) < 3 or min(shape) < 1 or np.prod(shape[3:]) != 1:
            raise UnreadableImageError(
                f"has the shape {shape}, and must be one volume of three axes"
            )
        require_size(shape)
        if header.get_data_dtype().kind not in "iuf":
            raise UnreadableImageError("holds colours or complex numbers")
        if header.get_data_offset() > MOST_EXTENSION_BYTES:
            raise UnreadableImageError("has a header of more than 64 MB")
        stored = np.empty(shape[2::-1], header.get_data_dtype())
        stream.read(max(header.get_data_offset(), header.single_vox_offset) - stream.tell())
        target = stored.reshape(-1).view(np.uint8).data
        parts = (target[start : start + CHUNK] for start in range(0, len(target), CHUNK))
        if sum(map(stream.readinto, parts)) < len(target):
            raise UnreadableImageError("is cut short")
        stream.read(1)  # at its end, gzip checks the checksum
        slope, intercept = header.get_slope_inter()
        values = rescaled(stored, slope or 1, intercept or 0)
        if values.dtype.kind == "f":
            values = np.nan_to_num(values.astype(np.float32, copy=False), False, AIR_HU)
        affine = header.get_best_affine()
        affine[:3] *= MM_PER_UNIT.get(header.get_xyzt_units()[0], 1)
        volume = oriented(values.T, affine)
        volume.stored_axes = "".join(nibabel.aff2axcodes(affine))
    if not (header["sform_code"] or header["qform_code"]):
        volume.flags.append("does not state its orientation")
    return volume


def _header(stream: Any) -> Any:
    start = stream.read(nibabel.Nifti1Header.sizeof_hdr)
    if start[4:7] == b"n+2":
        rest = stream.read(nibabel.Nifti2Header.sizeof_hdr - len(start))
        return nibabel.Nifti2Header(start + rest)
    if start[-4:-1] != b"n+1":
        raise UnreadableImageError("is empty or is not a NIfTI file")
    return nibabel.Nifti1Header(start)


def as_nifti(voxels: Array, like: Volume) -> bytes:
    """A .nii.gz file of voxels on a volume's grid, in the order of that volume's own file."""
    image = nibabel.Nifti1Image(voxels.T, like.affine[:, [2, 1, 0, 3]])
    if like.stored_axes:
        current = nibabel.io_orientation(image.affine)
        stored = orientations.axcodes2ornt(like.stored_axes)
        image = image.as_reoriented(orientations.ornt_transform(current, stored))
    image.header.set_xyzt_units("mm")
    return igzip.compress(image.to_bytes(), 1, mtime=0)
