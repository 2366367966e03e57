"""Embeddings that were made elsewhere: a file for each case, or one file for the table."""

import zipfile
from pathlib import Path

import numpy as np

from dxkit.core.arrays import Array
from dxkit.core.errors import InputError, Problems
from dxkit.io.files import checksum
from dxkit.io.sources import VECTOR_SUFFIXES, Source
from dxkit.io.table import Table, TableSource, read_table


def read_vector_files(
    sources: list[list[Source]], table: Table, column: str, rows: Array, problems: Problems
) -> Array:
    """A row for each case. A file of tokens, of shape (tokens, width), gives their mean."""
    vectors: dict[int, Array] = {}
    for case, own in enumerate(sources):
        with problems:
            arrays = [array for one in own for array in _arrays(one.files[0]).values()]
            if len(arrays) > 1:
                raise InputError(f"{table.at(rows[[case]], column)} points to several arrays.")
            if arrays:
                vectors[case] = arrays[0].reshape(-1, arrays[0].shape[-1]).mean(axis=0)
    widths = {len(vector) for vector in vectors.values()}
    result = np.full((len(rows), max(widths, default=1)), np.nan, np.float32)
    if len(widths) > 1:
        problems.add(f"{table.name}: column `{column}` has vectors of lengths {sorted(widths)}.")
    elif vectors:
        result[list(vectors)] = list(vectors.values())
    return result


def join_embeddings(table: Table, source: TableSource) -> None:
    """Add the vectors of a file that has a row for each of the table's, as `embed` writes it.

    A column of vectors replaces a column of images that has its name.
    """
    if isinstance(source, str | Path) and Path(source).suffix.lower() in VECTOR_SUFFIXES:
        name, vectors = Path(source).name, _arrays(Path(source))
        vectors = {key: array for key, array in vectors.items() if array.ndim == 2}
        table.joined[name] = checksum(Path(source))
    else:
        other = read_table(source)
        name, vectors = other.name, other.vectors
        table.joined[name] = other.checksum
        ours, theirs = table.find("patient"), other.find("patient")
        if ours and theirs and not np.array_equal(table.text(ours), other.text(theirs)):
            raise InputError(f"{name} does not list the patients of {table.name} in their order.")
    if not vectors or any(len(array) != len(table) for array in vectors.values()):
        raise InputError(f"{name} must hold a vector for each of the {len(table):,} rows.")
    for key, array in vectors.items():
        column = table.find(key) or key
        table.vectors[column] = array
        table.columns[column] = np.where(np.isnan(array[:, 0]), "", "vector").astype(object)


def _arrays(path: Path) -> dict[str, Array]:
    try:
        loaded = np.load(path, allow_pickle=False)
        arrays = {"embedding": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} cannot be read as NumPy arrays ({error}).") from None
    numeric = {k: v.astype(np.float32) for k, v in arrays.items() if v.dtype.kind == "f" and v.ndim}
    if not numeric or not all(v.size and np.isfinite(v).all() for v in numeric.values()):
        raise InputError(f"{path.name} holds no vector, or one with missing values.")
    return numeric
