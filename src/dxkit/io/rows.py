"""The cells of a text file, a workbook or a Parquet file, within the limits on size."""

import csv
import datetime
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dxkit.core.errors import InputError, count, listing, suggestion

Rows = list[tuple[int, list[Any]]]

MAX_ROWS = 1_000_000
MAX_COLUMNS = 20_000
MAX_BYTES = 1 << 30
LARGE = 50 << 20
LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
LIMITS = f"The limits are {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns."
WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"}


def parquet_frame(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    try:
        about = parquet.read_metadata(path)
        groups = map(about.row_group, range(about.num_row_groups))
        if sum(group.total_byte_size for group in groups) > 2 * MAX_BYTES:
            raise ValueError("it unpacks to more than 2 GiB, which is the limit.")
        require_size(path.name, about.num_rows, len(about.schema.to_arrow_schema()))
        return pd.read_parquet(path, dtype_backend="numpy_nullable")
    except InputError:
        raise
    except (ValueError, OSError) as error:
        raise InputError(f"{path.name} cannot be read as Parquet: {error}") from None


def sheet_rows(path: Path, name: str | None) -> Rows:
    from python_calamine import CalamineError, CalamineWorkbook

    if zipfile.is_zipfile(path):
        with suppress(zipfile.BadZipFile, NotImplementedError), zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.filelist) > MAX_BYTES:
                raise InputError(f"{path.name} unpacks to more than 1 GiB, the limit for a table.")
    merges = path.suffix.lower() != ".ods"  # calamine cannot tell them there
    try:
        with CalamineWorkbook.from_path(path) as book:
            if name is not None and name not in book.sheet_names:
                hint = suggestion(name, book.sheet_names)
                raise InputError(f"{path.name} has no sheet `{name}`. {hint}")
            names = [name] if name else book.sheet_names
            sheets = [book.get_sheet_by_name(one, load_merged_cells=merges) for one in names]
    except CalamineError as error:
        raise InputError(f"{path.name} cannot be read as a workbook: {error}.") from None
    tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]
    if len(tables) > 1:
        raise InputError(
            f"{path.name} has tables on several sheets: {listing(s.name for s in tables)}. "
            "Name one with --sheet."
        )
    if not sheets:
        raise InputError(f"{path.name} has no sheet.")
    sheet = (tables or sorted(sheets, key=lambda sheet: -sheet.height))[0]
    require_size(path.name, sheet.height, sheet.width)
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in (merges and sheet.merged_cell_ranges) or ():
        if left == right and top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:  # one value for several cases
                row[left] = rows[top][left]
    return [(line, [as_cell(value) for value in row]) for line, row in enumerate(rows, 1)]


def delimited_rows(path: Path) -> Rows:
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f'{path.name} is not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.')

    def fit(delimiter: str) -> tuple[int, int]:
        """How many of the first rows agree on a width, which decimal commas rarely do."""
        rows = csv.reader(text[:200_000].splitlines()[:100], delimiter=delimiter)
        try:
            widths = Counter(len(row) for row in rows if len(row) > 1)
        except csv.Error:  # under the wrong delimiter, a wide row is one overlong cell
            return 0, 0
        return max(((rows, width) for width, rows in widths.items()), default=(0, 0))

    def records() -> Iterator[list[str]]:
        lines = (match[0] for match in LINE.finditer(text))
        return csv.reader(lines, delimiter=max(",;\t|", key=fit), skipinitialspace=True)

    try:
        if text.count("\n") > MAX_ROWS or len(text) > LARGE:  # count first, keeping nothing
            widths = Counter(len(row) for row in islice(records(), MAX_ROWS + 200_000) if any(row))
            if widths.total() > MAX_ROWS + 100 or max(widths, default=0) > MAX_COLUMNS:
                raise InputError(f"{path.name} is too large. {LIMITS}")
        rows = [(line, [cell.strip() for cell in row]) for line, row in enumerate(records(), 1)]
    except csv.Error as error:
        raise InputError(f"{path.name} cannot be read as a table: {error}.") from None
    if text.count('"') % 2 and (open_quote := [n for n, row in rows if "\n" in "".join(row)]):
        raise InputError(f"{path.name}, row {open_quote[-1]}: a quotation mark is never closed.")
    return rows


def as_cell(value: Any) -> str | float:
    if isinstance(value, float):
        return "" if np.isnan(value) else value
    if isinstance(value, datetime.date):
        return value.isoformat()
    return "" if value is None else str(value).strip()


def require_size(table: str, rows: int, columns: int) -> None:
    if not rows:
        raise InputError(f"{table} has no rows of data.")
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise InputError(
            f"{table} has {count(rows, 'row')} and {count(columns, 'column')}. {LIMITS}"
        )
