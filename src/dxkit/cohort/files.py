"""Finding the images that a column names."""

import glob
import os
import re
import unicodedata
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from dxkit.core.errors import InputError, Problems, count, ranges
from dxkit.io.image import DICOM_SUFFIXES, SUFFIXES
from dxkit.io.numbers import is_missing
from dxkit.io.sources import NIFTI_SUFFIXES, Source, is_dicom
from dxkit.io.table import Table

UNREAD_SUFFIXES = (".svs", ".ndpi", ".heic", ".nrrd", ".mha", ".mhd")
MAX_FILES = 20_000
MOST_APART = 3
"""More files than this with one fault share a message."""


def looks_like_images(table: Table, column: str) -> bool:
    """Whether a column names files or folders, be they present or not."""
    cells = [cell for cell in table.text(column) if not is_missing(cell)]
    sample = cells[:: max(1, len(cells) // 50)]
    # A category can share its name with a folder, but then it repeats often.
    varied = len(set(cells)) > len(cells) / 4
    hits = sum(
        cell.lower().endswith(SUFFIXES + DICOM_SUFFIXES + NIFTI_SUFFIXES + UNREAD_SUFFIXES)
        or (varied and bool(_existing(table.folder, cell)))
        for cell in sample
    )
    return hits > len(sample) / 4


def find_images(
    table: Table, column: str, rows: list[int], problems: Problems
) -> list[list[Source]]:
    """The sources of each row: none for an empty cell, and perhaps several for a folder."""
    cells = table.text(column)
    found: list[list[Source]] = []
    faults = []
    for row in rows:
        cell = cells[row]
        sources = [] if is_missing(cell) else _sources(_existing(table.folder, cell))
        fault = ""
        if cell.lower().endswith(UNREAD_SUFFIXES):
            fault = "which dxkit does not read. Give DICOM, NIfTI, PNG, JPEG or TIFF files"
        elif not sources and not is_missing(cell):
            fault = "where there is no image. Correct the path or empty the cell"
        if fault:
            faults.append((row, cell, f"{fault}."))
        found.append([] if fault else sources)
    report_files(faults, table, column, problems)
    return found


def report_files(
    faults: Sequence[tuple[int, str, str]], table: Table, column: str, problems: Problems
) -> None:
    """Add a problem for each file, or one for all that have a fault of the same kind.

    Each fault is a row, the file's name, and what completes "points to FILE, ...".
    """
    kinds: dict[str, list[tuple[int, str, str]]] = {}
    for fault in faults:  # a decoder's own words and any numbers differ from file to file
        kinds.setdefault(re.sub(r"\(.*\)|\d+", "", fault[2]), []).append(fault)
    for alike in kinds.values():
        if len(alike) <= MOST_APART:
            for row, name, text in alike:
                problems.add(f"{table.at([row], column)} points to {name}, {text}")
            continue
        lines, (_, name, text) = table.lines[[row for row, *_ in alike]], alike[0]
        problems.add(
            f"{table.name}, rows {ranges(lines.tolist())}: column `{column}` points to "
            f"{count(len(alike), 'file')} with one fault, such as {name}, {text}"
        )


def add_masks(
    images: list[list[Source]], table: Table, column: str, rows: list[int], problems: Problems
) -> None:
    """Pair each image with its mask. Those in two folders are paired in the order of names."""
    masks = find_images(table, column, rows, problems)
    unpaired = []
    for row, own, theirs in zip(rows, images, masks, strict=True):
        if len(own) == len(theirs):
            own[:] = [Source(a.files, b.files) for a, b in zip(own, theirs, strict=True)]
        elif own and theirs:
            unpaired.append((row, f"{count(len(theirs), 'mask')} for {count(len(own), 'image')}"))
    if unpaired:
        where = table.at([row for row, _ in unpaired], column)
        first = ", in the first," if len(unpaired) > 1 else ""
        problems.add(f"{where} has{first} {unpaired[0][1]}. Give one for each.")


def _sources(paths: list[Path]) -> list[Source]:
    """A file is itself. Of several, the DICOM slices make one volume and the others one each."""
    if len(paths) == 1 and not paths[0].is_dir():
        return [Source((paths[0],))]
    files = [file for path in paths for file in (path.iterdir() if path.is_dir() else [path])]
    files = sorted(file for file in files if file.name[0] != "." and file.name != "DICOMDIR")
    images = [file for file in files if file.name.lower().endswith(SUFFIXES + NIFTI_SUFFIXES)]
    others = sorted(set(files) - set(images))
    if not images:  # an export keeps its slices some folders down
        below = (file for folder in others for file in folder.rglob("[!.]*") if file.is_file())
        others += sorted(islice(below, MAX_FILES + 1))
    if len(others) > MAX_FILES:
        raise InputError(f"{paths[0]} holds more than {MAX_FILES:,} files, too many for a case.")
    dicoms = [path for path in others if path.suffix.lower() in DICOM_SUFFIXES or is_dicom(path)]
    if dicoms:
        from dxkit.io.series import has_image, is_section

        if any(map(is_section, dicoms)):
            return [Source(tuple(dicoms))]
        images += filter(has_image, dicoms)
    return [Source((file,)) for file in sorted(images)]


def _existing(folder: Path, cell: str) -> list[Path]:
    text = cell.replace("\\", "/")
    # macOS and other systems store accents in different Unicode forms.
    for form in (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)):
        if os.path.exists(folder / form):  # noqa: PTH110 (Path.exists raises on a long text)
            return [folder / form]
    if "*" in text or "?" in text:
        return [folder / match for match in glob.glob(text, root_dir=folder)]  # noqa: PTH207
    return []
