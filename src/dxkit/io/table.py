"""Reading a table from CSV, TSV, a workbook, Parquet or a DataFrame, and writing one."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from dxkit.core.arrays import Array
from dxkit.core.errors import InputError, listing, suggestion
from dxkit.io.files import checksum, staged
from dxkit.io.rows import (
    MAX_BYTES,
    WORKBOOKS,
    Rows,
    as_cell,
    delimited_rows,
    parquet_frame,
    require_size,
    sheet_rows,
)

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
    kinds: dict[str, str] = field(default_factory=dict)
    """For a DataFrame or Parquet, NumPy's letter for the type of each column."""
    label_sources: dict[str, str] = field(default_factory=dict)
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


def is_workbook(source: TableSource | None) -> bool:
    return isinstance(source, str | Path) and Path(source).suffix.lower() in WORKBOOKS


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
        table = _from_frame(parquet_frame(path), path.name, path.absolute().parent)
    else:
        table = _from_rows(
            sheet_rows(path, sheet) if is_workbook(path) else delimited_rows(path), path
        )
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


def _from_rows(rows: Rows, path: Path) -> Table:
    def filled(row: list[Any]) -> int:
        return len(row) - row.count("")

    rows = [(line, row) for line, row in rows if filled(row)]
    if len(rows) < 2:
        raise InputError(f"{path.name} has no rows of data below a header.")
    widest = max(filled(row) for _, row in rows[:100])
    start = next(n for n, (_, row) in enumerate(rows) if filled(row) > widest / 2)
    (header_line, header), body = rows[start], rows[start + 1 :]
    require_size(path.name, len(body), len(header))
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
    require_size(name, *frame.shape)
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
        else np.array([as_cell(v) for v in column.astype(object).where(column.notna(), "")], object)
        for _, column in frame.items()
    ]
    columns = _named(name, [str(column).strip() for column in frame.columns], cells)
    kinds = {" ".join(str(key).split()): _kind(column) for key, column in frame.items()}
    return Table(name, folder, columns, np.arange(len(frame)), vectors=vectors, kinds=kinds)


def _kind(column: Any) -> str:
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    return (column.cat.categories if categorical else column.dropna().infer_objects()).dtype.kind


def as_frame(cases: Mapping[str, Any] | pd.Series) -> pd.DataFrame:
    """One case as a value for each column, or several as a list for each."""
    if isinstance(cases, pd.Series):
        return pd.DataFrame([cases.to_dict()], index=[cases.name if cases.name is not None else 0])
    if not all(map(pd.api.types.is_list_like, cases.values())):
        return pd.DataFrame([dict(cases)])
    try:
        return pd.DataFrame(dict(cases))
    except ValueError:
        raise InputError("The lists of values must all have one length.") from None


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
