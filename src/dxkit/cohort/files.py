"""Finding the pictures that a column names."""

import glob
import os
import unicodedata
from pathlib import Path

from dxkit.errors import Problems
from dxkit.io.numbers import is_missing
from dxkit.io.picture import DICOM_SUFFIXES, SUFFIXES
from dxkit.io.table import Table

UNREAD_SUFFIXES = (".nii", ".nii.gz", ".svs", ".ndpi", ".heic")


def looks_like_pictures(table: Table, column: str) -> bool:
    """Whether a column names files or folders, be they present or not."""
    cells = [cell for cell in table.text(column) if not is_missing(cell)]
    sample = cells[:: max(1, len(cells) // 50)]
    # A category can share its name with a folder, but then it repeats often.
    varied = len(set(cells)) > len(cells) / 4
    hits = sum(
        cell.lower().endswith(SUFFIXES + DICOM_SUFFIXES + UNREAD_SUFFIXES)
        or (varied and bool(_existing(table.folder, cell)))
        for cell in sample
    )
    return hits > len(sample) / 4


def find_pictures(
    table: Table, column: str, rows: list[int], problems: Problems
) -> list[list[Path]]:
    """The files of each row: none for an empty cell, several for a folder or a pattern."""
    cells = table.text(column)
    found: list[list[Path]] = []
    for row in rows:
        cell = cells[row]
        paths = [] if is_missing(cell) else _existing(table.folder, cell)
        several = len(paths) > 1
        if len(paths) == 1 and paths[0].is_dir():
            paths, several = list(paths[0].iterdir()), True
        fault = ""
        if cell.lower().endswith(UNREAD_SUFFIXES) or (several and _holds_dicom(paths)):
            fault = "which dxkit does not read. Give single DICOM, PNG, JPEG or TIFF images"
        elif several:
            paths = [p for p in paths if p.suffix.lower() in SUFFIXES and p.name[0] != "."]
        if not paths and not is_missing(cell):
            fault = "where there is no picture. Correct the path or empty the cell"
        if fault:
            problems.add(f"{table.at([row], column)} points to {cell}, {fault}.")
            paths = []
        found.append(sorted(paths))
    return found


def _holds_dicom(paths: list[Path]) -> bool:
    """Several DICOM files are the slices of a volume, which is not the mean of its pictures."""
    return any(path.suffix.lower() in DICOM_SUFFIXES for path in paths)


def _existing(folder: Path, cell: str) -> list[Path]:
    text = cell.replace("\\", "/")
    # macOS and other systems store accents in different Unicode forms.
    for form in (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)):
        if os.path.exists(folder / form):  # noqa: PTH110 (Path.exists raises on a long text)
            return [folder / form]
    if "*" in text or "?" in text:
        return [folder / match for match in glob.glob(text, root_dir=folder)]  # noqa: PTH207
    return []
