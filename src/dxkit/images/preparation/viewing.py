"""Reading a scan with its mask, and looking at planes of it."""

from typing import Any

import numpy as np
from PIL import Image

from dxkit.core.arrays import Array
from dxkit.core.errors import UnreadableImageError
from dxkit.images.preparation.item import Item
from dxkit.io.sources import Loaded, is_dicom
from dxkit.io.volume import Volume, mask_on

Window = tuple[float, float]
MOST_ACROSS = 8192
VIEWS = ("axial", "coronal", "sagittal")


def read_scan(source: Loaded, lungs: str = "") -> tuple[Volume, Array | None]:
    """A volume and its mask, from a file or, if `lungs` is `tight` or `generous`, found."""
    volume = _read(source.files)
    if source.mask:
        try:
            mask = _read(source.mask)
        except UnreadableImageError as error:
            raise UnreadableImageError(f"has a mask that {error}") from None
        return volume, mask_on(volume, mask)
    if not lungs:
        return volume, None
    from dxkit.images.segmentation.lungs import find_lungs

    return volume, find_lungs(volume, lungs == "generous")


def _read(contents: list[bytes]) -> Volume:
    if len(contents) > 1 or is_dicom(contents[0]):
        from dxkit.io.series import read_series

        return read_series(contents)
    from dxkit.io.nifti import read_nifti

    return read_nifti(contents[0])


def extent(volume: Volume, mask: Array | None) -> tuple[slice, ...]:
    """The box around the mask, or the whole volume."""
    if mask is None or not mask.any():
        return tuple(slice(0, side) for side in volume.voxels.shape)
    flat: Any = mask.any(axis=0)
    spans: Any = mask.any(axis=(1, 2)), flat.any(axis=1), flat.any(axis=0)
    return tuple(slice(span.argmax(), len(span) - span[::-1].argmax()) for span in spans)


class Viewer:
    """Planes of a volume at one physical scale, centred on its mask, with the head up."""

    def __init__(
        self, volume: Volume, mask: Array | None, field_mm: float | None, size: int
    ) -> None:
        self.volume, self.mask, self.size = volume, mask, size
        self.box = extent(volume, mask)
        centre = np.array([(span.start + span.stop) / 2 for span in self.box])
        field_mm = field_mm or (volume.spacing_mm * volume.voxels.shape)[1:].max()
        half = field_mm / 2 / volume.spacing_mm
        if half.max() > MOST_ACROSS / 2:
            raise UnreadableImageError("has voxels far smaller than the others. Check their unit")
        self._corners = np.array([centre - half, centre + half])

    def plane(self, axis: int, level: int, window: Window) -> Array:
        return self._framed(
            _windowed(np.moveaxis(self.volume.voxels, axis, 0)[level], window), axis
        )

    def outline(self, axis: int, level: int) -> Array | None:
        if self.mask is None:
            return None
        inside = np.moveaxis(self.mask, axis, 0)[level] * np.uint8(255)
        return (self._framed(inside, axis) > 127).astype(np.uint8)

    def projection(self, axis: int, slab: slice, window: Window) -> Array:
        part = (slice(None),) * axis + (slab,)
        voxels = self.volume.voxels[part]
        if self.mask is not None:
            voxels = np.where(self.mask[part], voxels, np.float32(window[0]))
        return self._framed(_windowed(voxels.max(axis=axis), window), axis)

    def item(self, pixels: Array, backdrop: Array, axis: int, level: int) -> Item:
        title = f"{VIEWS[axis]} slice {level + 1} of {self.volume.voxels.shape[axis]}"
        return Item(pixels, Image.fromarray(backdrop), mask=self.outline(axis, level), title=title)

    def _framed(self, plane: Array, axis: int) -> Array:
        corners = np.delete(self._corners, axis, axis=1)[:, ::-1]
        whole = np.array([np.floor(corners[0]), np.ceil(corners[1])]).astype(int)
        cut = Image.fromarray(plane).crop(tuple(whole.ravel().tolist()))  # beyond it is black
        region = tuple((corners - whole[0]).ravel().tolist())
        framed = np.asarray(cut.resize((self.size,) * 2, Image.Resampling.BILINEAR, region))
        return framed[::-1] if axis else framed


def _windowed(values: Array, window: Window) -> Array:
    shown = np.subtract(values, window[0], dtype=np.float32, order="C")
    shown *= np.float32(255 / (window[1] - window[0]))
    return shown.clip(0, 255, out=shown)
