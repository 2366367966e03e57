"""Reading a table from CSV, TSV, a workbook, Parquet or a DataFrame, and writing one."""

import csv
import datetime
import hashlib
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from dxkit.arrays import Array
from dxkit.errors import InputError, count, listing, suggestion
from dxkit.io.files import checksum, staged

Rows = list[tuple[int, list[Any]]]

MAX_ROWS = 1_000_000
MAX_COLUMNS = 20_000
MAX_BYTES = 1 << 30
LARGE = 50 << 20
LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"}
SUMMARY_ROW = re.compile(r"((grand |sub)?totals?|sum|mean|average|median)\s*:?", re.I)
FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]*$|[+-]*$)")


@dataclass
class Table:
    """Cells as the file holds them: stripped text, or numbers where the format has them."""

    name: str
    folder: Path
    columns: dict[str, Array]
    lines: Array
    """The number by which the user finds each row: in a file, the spreadsheet's."""
    checksum: str = ""
    notes: list[str] = field(default_factory=list)
    lab_tests: set[str] = field(default_factory=set)
    """The columns that came from an export of lab results."""
    joined: dict[str, str] = field(default_factory=dict)
    """The name and checksum of each file whose content was added to this one's."""
    vectors: dict[str, Array] = field(default_factory=dict)
    """Columns whose cells are embeddings, as (rows, width). An empty cell is NaN throughout."""
    spent: dict[str, str] = field(default_factory=dict)
    """Columns that a label was derived from, which must not be inputs, each with its role."""

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, name: str) -> str | None:
        """The column of this name, in any case or spacing."""
        if name in self.columns:
            return name
        matches = [column for column in self.columns if plain(column) == plain(name)]
        return matches[0] if len(matches) == 1 else None

    def absent(self, name: str, role: str) -> str:
        """The message for a column that is needed and not there."""
        return f"{self.name} has no column `{name}` ({role}). {suggestion(name, self.columns)}"

    def text(self, column: str) -> Array:
        """A column as text; an empty cell is an empty string."""
        return np.array([as_text(cell) for cell in self.columns[column].tolist()], dtype=object)

    def at(self, rows: Sequence[int] | Array, column: str) -> str:
        """The start of a message about some cells."""
        word = "row" if len(rows) == 1 else "rows"
        return f"{self.name}, {word} {listing(self.lines[list(rows)])}: column `{column}`"


TableSource: TypeAlias = str | Path | pd.DataFrame | Table


def plain(text: str) -> str:
    """Text without the differences that a reader would not count: case, spacing, encoding."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def as_text(cell: Any) -> str:
    """One cell as a person would type it."""
    if isinstance(cell, float):
        return "" if np.isnan(cell) else str(int(cell)) if cell.is_integer() else repr(cell)
    return str(cell)


def read_table(source: TableSource, sheet: str | None = None) -> Table:
    """Read a table, passing over titles, empty rows, repeated headers and totals."""
    if isinstance(source, Table):
        copied = {key: copy(value) for key, value in vars(source).items()}
        return Table(**copied)
    if isinstance(source, pd.DataFrame):
        table = _from_frame(source, "the table", Path.cwd())
        cells = [column.tolist() for column in table.columns.values()]
        content = [repr((list(table.columns), cells)).encode(), *table.vectors.values()]
        table.checksum = hashlib.sha256(b"".join(map(bytes, content))).hexdigest()
        return table
    path = Path(source)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path.name} is larger than 1 GiB, the limit for a table.")
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        table = _from_frame(_parquet(path), path.name, path.absolute().parent)
    else:
        table = _from_rows(_sheet(path, sheet) if suffix in WORKBOOKS else _delimited(path), path)
    table.checksum = checksum(path)
    return table


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    with staged(path) as partial:
        partial.write_bytes(as_csv(frame))


def as_csv(frame: pd.DataFrame) -> bytes:
    """A CSV file in which no text can be taken for a spreadsheet formula."""

    def guard(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell

    safe = frame.apply(lambda column: column if column.dtype.kind in "fiub" else column.map(guard))
    return safe.rename(columns=guard).to_csv(index=False, lineterminator="\n").encode()


def _parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    try:
        about = parquet.read_metadata(path)
        groups = map(about.row_group, range(about.num_row_groups))
        if sum(group.total_byte_size for group in groups) > 2 * MAX_BYTES:
            raise ValueError("it unpacks to more than 2 GiB, which is the limit.")
        _require_size(path.name, about.num_rows, len(about.schema.to_arrow_schema()))
        return pd.read_parquet(path, dtype_backend="numpy_nullable")
    except InputError:
        raise
    except (ValueError, OSError) as error:
        raise InputError(f"{path.name} cannot be read as Parquet: {error}") from None


def _sheet(path: Path, name: str | None) -> Rows:
    from python_calamine import CalamineError, CalamineWorkbook

    if zipfile.is_zipfile(path):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.filelist) > MAX_BYTES:
                raise InputError(f"{path.name} unpacks to more than 1 GiB, the limit for a table.")
    try:
        with CalamineWorkbook.from_path(path) as book:
            if name is not None and name not in book.sheet_names:
                hint = suggestion(name, book.sheet_names)
                raise InputError(f"{path.name} has no sheet `{name}`. {hint}")
            names = [name] if name else book.sheet_names
            sheets = [book.get_sheet_by_name(one, load_merged_cells=True) for one in names]
    except CalamineError as error:
        raise InputError(f"{path.name} cannot be read as a workbook: {error}.") from None
    tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]
    if len(tables) > 1:
        raise InputError(
            f"{path.name} has tables on several sheets: {listing(s.name for s in tables)}. "
            "Name one with --sheet."
        )
    sheet = (tables or sorted(sheets, key=lambda sheet: -sheet.height))[0]
    _require_size(path.name, sheet.height, sheet.width)
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if left == right and top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:  # one value for several cases
                row[left] = rows[top][left]
    return [(line, [_cell(value) for value in row]) for line, row in enumerate(rows, 1)]


def _delimited(path: Path) -> Rows:
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f'{path.name} is not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.')

    def fit(delimiter: str) -> tuple[int, int]:
        """How many of the first rows agree on a width, which decimal commas rarely do."""
        rows = csv.reader(text[:200_000].splitlines()[:100], delimiter=delimiter)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(((rows, width) for width, rows in widths.items()), default=(0, 0))

    def records() -> Iterator[list[str]]:
        lines = (match[0] for match in LINE.finditer(text))
        return csv.reader(lines, delimiter=max(",;\t|", key=fit), skipinitialspace=True)

    try:
        if text.count("\n") > MAX_ROWS or len(text) > LARGE:  # count first, keeping nothing
            widths = Counter(len(row) for row in islice(records(), 2 * MAX_ROWS) if any(row))
            if widths.total() > MAX_ROWS + 100 or max(widths, default=0) > MAX_COLUMNS:
                _require_size(path.name, widths.total() - 1, max(widths))
        rows = [(line, [cell.strip() for cell in row]) for line, row in enumerate(records(), 1)]
    except csv.Error as error:
        raise InputError(f"{path.name} cannot be read as a table: {error}.") from None
    if text.count('"') % 2 and (open_quote := [n for n, row in rows if "\n" in "".join(row)]):
        raise InputError(f"{path.name}, row {open_quote[-1]}: a quotation mark is never closed.")
    return rows


def _cell(value: Any) -> str | float:
    if isinstance(value, float):
        return "" if np.isnan(value) else value
    if isinstance(value, datetime.date):
        return value.isoformat()
    return "" if value is None else str(value).strip()


def _from_rows(rows: Rows, path: Path) -> Table:
    def filled(row: list[Any]) -> int:
        return len(row) - row.count("")

    rows = [(line, row) for line, row in rows if filled(row)]
    if len(rows) < 2:
        raise InputError(f"{path.name} has no rows of data below a header.")
    widest = max(filled(row) for _, row in rows[:100])
    start = next(n for n, (_, row) in enumerate(rows) if filled(row) > widest / 2)
    (header_line, header), body = rows[start], rows[start + 1 :]
    _require_size(path.name, len(body), len(header))
    notes = [f"The header is on row {header_line}; what is above it is not read."] if start else []

    if repeats := [line for line, row in body if row == header]:
        notes.append(f"The header is repeated on row {listing(repeats)}, which is not read.")
        body = [(line, row) for line, row in body if row != header]
    while body and SUMMARY_ROW.fullmatch(str(next(cell for cell in body[-1][1] if cell != ""))):
        notes.append(f"Row {body.pop()[0]} is a summary of the rows above, and is not read.")
    width = len(header)
    if long := [line for line, row in body if filled(row[width:])]:
        raise InputError(
            f"{path.name}, row {listing(long)}: more cells than the header's {width}. "
            "Put quotation marks around text or numbers that contain the separator."
        )
    named = max(n for n, name in enumerate(header, 1) if name != "")
    if short := [line for line, row in body if len(row) < named and filled(row) > 1]:
        notes.append(f"Row {listing(short)} ends early; the remaining cells are read as empty.")

    cells = np.full((len(body), width), "", dtype=object)
    for target, (_, row) in zip(cells, body, strict=True):
        target[: len(row)] = row[:width]
    columns = _named(path.name, [as_text(name) for name in header], list(cells.T))
    return Table(
        path.name, path.absolute().parent, columns, np.array([n for n, _ in body]), notes=notes
    )


def _from_frame(frame: pd.DataFrame, name: str, folder: Path) -> Table:
    _require_size(name, *frame.shape)
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index()
    vectors = {}
    for key in frame.columns[frame.dtypes == "object"].unique():
        if (stacked := _stacked(frame[key], f"{name}: column `{key}`")) is not None:
            vectors[" ".join(str(key).split())] = stacked
            frame = frame.copy(deep=False)
            frame[key] = np.where(np.isnan(stacked[:, 0]), "", "vector")
    cells = [
        column.to_numpy(float, na_value=np.nan)
        if column.dtype.kind == "f"
        else np.array([_cell(v) for v in column.astype(object).where(column.notna(), "")], object)
        for _, column in frame.items()
    ]
    columns = _named(name, [str(column).strip() for column in frame.columns], cells)
    return Table(name, folder, columns, np.arange(len(frame)), vectors=vectors)


def _stacked(column: Any, where: str) -> Array | None:
    given = np.array([isinstance(cell, list | np.ndarray) for cell in column])
    if column.ndim > 1 or not given.any():
        return None
    try:
        values = np.stack([np.asarray(cell, np.float32) for cell in column[given]])
    except (ValueError, TypeError):
        raise InputError(
            f"{where} holds lists that are not numbers, or not of one length."
        ) from None
    if values.ndim != 2 or not values.size or not np.isfinite(values).all():
        raise InputError(f"{where} holds vectors that are empty, nested or have missing values.")
    stacked = np.full((len(column), values.shape[1]), np.nan, np.float32)
    stacked[given] = values
    return stacked


def _named(table: str, names: list[str], cells: list[Array]) -> dict[str, Array]:
    columns: dict[str, Array] = {}
    for position, (name, column) in enumerate(zip(names, cells, strict=True)):
        name = " ".join(name.split())
        if name in columns:
            raise InputError(f"{table} has two columns named `{name}`. Rename one.")
        if name or any(as_text(cell) for cell in column.tolist()):
            columns[name or f"Unnamed: {position}"] = column
    return columns


def _require_size(table: str, rows: int, columns: int) -> None:
    if not rows:
        raise InputError(f"{table} has no rows of data.")
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise InputError(
            f"{table} has {count(rows, 'row')} and {count(columns, 'column')}. "
            f"The limits are {MAX_ROWS:,} and {MAX_COLUMNS:,}."
        )
