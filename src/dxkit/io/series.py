"""A volume from DICOM slices, or from one enhanced multi-frame file."""

import io
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.pixels.processing import apply_modality_lut

from dxkit.core.arrays import Array
from dxkit.core.errors import UnreadableImageError, count, listing, reading
from dxkit.io.dicom import is_padding, scanner, stored_values
from dxkit.io.volume import AIR_HU, Volume, oriented, require_size, rescaled

SECTIONAL = ("CT", "MR", "PT")
SAME_POSITION_MM = 0.01
UNEVEN = 0.1
"""The share by which steps between slices may differ before they count as a gap."""
LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])


@dataclass
class _Slice:
    dataset: Dataset
    frame: int

    def tag(self, group: str, name: str) -> Any:
        """From the frame's functional group, else from the shared one, else from the file."""
        own = self.dataset.get("PerFrameFunctionalGroupsSequence") or []
        shared = self.dataset.get("SharedFunctionalGroupsSequence") or []
        for groups in (*own[self.frame : self.frame + 1], *shared):
            if groups.get(group) and name in groups[group][0]:
                return groups[group][0].get(name)
        return self.dataset.get(name)

    @property
    def position(self) -> Any:
        return self.tag("PlanePositionSequence", "ImagePositionPatient")

    @property
    def orientation(self) -> Any:
        return self.tag("PlaneOrientationSequence", "ImageOrientationPatient")

    def hounsfield(self) -> Array:
        stored = stored_values(self.dataset, self.frame)
        group = "PixelValueTransformationSequence"
        if self.dataset.get("ModalityLUTSequence"):
            values = apply_modality_lut(stored, self.dataset)
        else:
            slope, intercept = (self.tag(group, f"Rescale{n}") for n in ("Slope", "Intercept"))
            values = rescaled(stored, float(slope or 1), float(intercept or 0))
        return np.where(is_padding(self.dataset, stored), np.float32(AIR_HU), values)


def has_frames(path: Path) -> bool:
    return int(_header(path).get("NumberOfFrames") or 1) > 1


def is_section(path: Path) -> bool:
    """Whether a DICOM file is a slice of a scan, rather than an image in its own right."""
    header = _header(path)
    return header.get("Modality") in SECTIONAL or "ImagePositionPatient" in header


def has_image(path: Path) -> bool:
    """False for a DICOMDIR, a report and the like. A damaged file is left for the reader."""
    header = _header(path)
    return "Rows" in header or not len(header)


def _header(path: Path) -> Dataset:
    try:
        return pydicom.dcmread(path, stop_before_pixels=True)
    except Exception:
        return Dataset()  # reading it will name the fault, together with all the others


def read_series(contents: Sequence[bytes]) -> Volume:
    """The one series among these files. Localisers, reports and structure sets are passed over."""
    with reading("a DICOM series"):
        slices = _one_series([pydicom.dcmread(io.BytesIO(content)) for content in contents])
        first = slices[0].dataset
        along_row, down = np.reshape(slices[0].orientation, (2, 3)).astype(float)
        positions = np.array([one.position for one in slices], float)
        depths = positions @ np.cross(along_row, down)
        order = np.argsort(depths)
        steps = np.diff(depths[order])
        if repeats := int((steps < SAME_POSITION_MM).sum()):
            raise UnreadableImageError(
                f"has {count(repeats, 'slice')} at the position of another, so holds more than "
                "one pass. Export one"
            )
        usual = np.sort(steps)[(len(steps) - 1) // 2]
        gaps = int((abs(steps / usual - 1) > UNEVEN).sum())
        planes = round(steps.sum() / usual) + 1 if gaps else len(slices)
        require_size((max(planes, len(slices)), first.Rows, first.Columns))
        voxels = np.empty((len(slices), first.Rows, first.Columns), np.float32)
        for plane, n in zip(voxels, order, strict=True):
            plane[:] = slices[n].hounsfield()
        if gaps:
            voxels = _evenly(voxels, depths[order], planes)

        spacing = slices[0].tag("PixelMeasuresSequence", "PixelSpacing")
        if not spacing:
            raise UnreadableImageError("does not state its pixel spacing")
        start, end = positions[order[[0, -1]]]
        axes = [(end - start) / (planes - 1), down * spacing[0], along_row * spacing[1], start]
        volume = oriented(voxels, LPS_TO_RAS @ np.vstack([np.transpose(axes), [0, 0, 0, 1]]))
    volume.scanner = scanner(first)
    if gaps:
        volume.flags.append("has a gap or uneven steps between slices, filled by interpolation")
    return volume


def _one_series(datasets: list[Dataset]) -> list[_Slice]:
    series: dict[str, list[_Slice]] = defaultdict(list)
    for one in _slices(datasets):
        series[one.dataset.get("SeriesInstanceUID", "")].append(one)
    stacks = [stack for stack in map(_parallel, series.values()) if len(stack) > 1]
    if not stacks:
        raise UnreadableImageError("holds no series of two or more slices with their positions")
    if len(stacks) > 1:
        names = [
            f"{stack[0].dataset.get('SeriesDescription') or 'unnamed'} ({len(stack)} slices)"
            for stack in stacks
        ]
        raise UnreadableImageError(
            f"holds several series: {listing(sorted(names))}. Give the folder of one"
        )
    return stacks[0]


def _slices(datasets: list[Dataset]) -> Iterator[_Slice]:
    seen = set()
    for dataset in datasets:
        kind = dataset.file_meta.get("MediaStorageSOPClassUID")
        if "PixelData" not in dataset:
            if kind is None or "Image Storage" in kind.name:
                raise UnreadableImageError("has a slice that is cut short")
            continue
        other = dataset.get("Modality") in ("RTDOSE", "SEG", "RTIMAGE")
        if other or "LOCALIZER" in (dataset.get("ImageType") or ()):
            continue
        for frame in range(int(dataset.get("NumberOfFrames") or 1)):
            one = _Slice(dataset, frame)
            identity = (dataset.get("SOPInstanceUID") or id(dataset), frame, str(one.position))
            if one.position and one.orientation and identity not in seen:
                seen.add(identity)  # a file that was copied twice is one slice
                yield one


def _parallel(slices: list[_Slice]) -> list[_Slice]:
    """A series without the overview image that some scanners put into it."""
    planes = [
        (*np.array(one.orientation, float).round(2), one.dataset.Rows, one.dataset.Columns)
        for one in slices
    ]
    commonest, members = Counter(planes).most_common(1)[0]
    if len(slices) - members > 1 < members:
        raise UnreadableImageError("has slices of several directions or sizes in one series")
    return [one for one, plane in zip(slices, planes, strict=True) if plane == commonest]


def _evenly(voxels: Array, depths: Array, planes: int) -> Array:
    places = np.interp(np.linspace(depths[0], depths[-1], planes), depths, np.arange(len(depths)))
    even = np.empty((planes, *voxels.shape[1:]), np.float32)
    for plane, place in zip(even, places, strict=True):
        below = min(int(place), len(voxels) - 2)
        plane[:] = voxels[below] + (place - below) * (voxels[below + 1] - voxels[below])
    return even
