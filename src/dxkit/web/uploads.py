"""A request as a table. Files get names of our own, so no path in a request is ever opened."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Base64Bytes, BaseModel, Field

from dxkit.cohort.schema import Schema
from dxkit.core.errors import InputError, Problems
from dxkit.images.encoders import cache
from dxkit.io.files import scratch
from dxkit.io.numbers import is_missing
from dxkit.io.table import Table, read_table

MOST_FILES = 5000


class File(BaseModel):
    name: str = Field(description="Its ending says what kind of file it is")
    content: Base64Bytes = Field(description="The bytes, in base64")


class Case(BaseModel):
    values: dict[str, float | str | list[float] | None] = Field(
        {}, description="By column. One that is left out is missing"
    )
    files: dict[str, list[File]] = Field({}, description="By column of images or masks")
    decimal: Literal["point", "comma"] | None = None


class Batch(BaseModel):
    table: File
    files: list[File] = Field([], description="The images that the table names, by file name")
    sheet: str | None = None
    decimal: Literal["point", "comma"] | None = None


def file_columns(schema: Schema) -> list[str]:
    return [*schema.images, *schema.masks.values(), *schema.vectors]


@contextmanager
def case_table(case: Case, schema: Schema, known: list[str]) -> Iterator[Table]:
    """A table of one row. `known` are all the columns that the model or its rules read."""
    paths = file_columns(schema)
    unknown = [name for name in case.values if name not in known and name not in schema.vectors]
    if unknown := unknown + [name for name in case.files if name not in paths]:
        raise InputError(f"The model takes no such value or upload as `{unknown[0]}`.")
    cells: dict[str, object] = {name: case.values.get(name) for name in known}
    if any(isinstance(cell, list) for cell in cells.values()):
        raise InputError("Only an input of embeddings takes a list.")
    with _folder(bool(case.files)) as folder:
        for number, name in enumerate(paths):
            vector, files = case.values.get(name), case.files.get(name, [])
            saved = _save(files, folder / str(number))
            cells[name] = "" if not saved else str(saved[0] if len(saved) == 1 else saved[0].parent)
            if isinstance(vector, list):
                cells[name] = vector
        table = read_table(pd.DataFrame({name: pd.Series([cell]) for name, cell in cells.items()}))
        table.name, table.lines = "The form", table.lines + 1
        yield table


@contextmanager
def batch_table(batch: Batch, schema: Schema) -> Iterator[Table]:
    with _folder(True) as folder:
        (path,) = _save([batch.table], folder / "table")
        table, problems = read_table(path, batch.sheet), Problems()
        names = [_last_part(file.name) for file in batch.files]
        saved = dict(zip(names, _save(batch.files, folder / "files"), strict=True))
        named: set[str] = set()
        for column in filter(None, map(table.find, file_columns(schema))):
            if column in table.vectors:
                continue
            cells = ["" if is_missing(cell) else cell for cell in table.text(column)]
            ends = [_last_part(cell) for cell in cells]
            named |= set(cells)
            if len(saved) < len(names) or len(set(map(_last_part, named))) < len(named):
                raise InputError("Different files have the same name. Use `dxkit predict`.")
            if absent := [row for row, end in enumerate(ends) if cells[row] and end not in saved]:
                problems.add(f"{table.at(absent, column)} names a file that was not uploaded.")
            table.columns[column] = np.array([str(saved.get(end, "")) for end in ends], object)
        problems.raise_any()
        yield table


@contextmanager
def _folder(needed: bool) -> Iterator[Path]:
    """A private folder that is gone when the request has been answered."""
    if not needed:
        yield Path()
        return
    with scratch(cache.working_folder()) as folder:
        try:
            yield folder.absolute()
        except InputError as error:
            raise InputError(
                *(re.sub(r"\S*\b\d{5}-", "", text) for text in error.problems)
            ) from None


def _save(files: list[File], folder: Path) -> list[Path]:
    if len(files) > MOST_FILES:
        raise InputError(f"A request may have at most {MOST_FILES:,} files.")
    paths = []
    # By name, which is how images and masks are paired.
    ranks = np.argsort(np.argsort([file.name for file in files], kind="stable"))
    for rank, file in zip(ranks, files, strict=True):
        folder.mkdir(exist_ok=True)
        paths.append(folder / f"{rank:05}-{re.sub(r'[^A-Za-z0-9._-]', '_', file.name)[-80:]}")
        paths[-1].write_bytes(file.content)
    return paths


def _last_part(path: str) -> str:
    return PureWindowsPath(path).name
