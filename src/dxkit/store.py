"""The model file: a zip archive of one JSON document and the arrays that it names.

Nothing in it is code, and reading it runs none.
"""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from dxkit.arrays import Array
from dxkit.cohort.schema import Schema
from dxkit.encoders.embedder import Encoding
from dxkit.errors import InputError
from dxkit.insight.atlas import Atlas
from dxkit.io.files import staged
from dxkit.pipeline import Pipeline
from dxkit.recipe import Recipe

FORMAT = 1
DOCUMENT = "model.json"
MAX_BYTES = 2 << 30


class Stored(msgspec.Struct, frozen=True):
    """Everything in a model file. The field names, here and below, are the format."""

    dxkit: str
    recipe: Recipe
    schema: Schema
    patient: str | None
    encodings: dict[str, Encoding]
    pipeline: Pipeline
    background: Array
    atlases: dict[str, Atlas]
    format: int = FORMAT


class _Version(msgspec.Struct):
    format: int


def write_model(stored: Stored, path: Path) -> None:
    """Write the file whole or not at all. The same model gives the same bytes."""
    with staged(path) as partial, zipfile.ZipFile(partial, "w") as archive:

        def add(name: str, content: bytes) -> str:
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)
            return name

        def add_array(array: Any) -> str:
            buffer = io.BytesIO()
            np.save(buffer, array, allow_pickle=False)
            return add(f"arrays/{len(archive.filelist)}.npy", buffer.getvalue())

        add(DOCUMENT, msgspec.json.format(msgspec.json.encode(stored, enc_hook=add_array)))


def read_model(path: Path) -> Stored:
    """Read a model file of this or any earlier format."""
    if not path.is_file():
        raise InputError(f"There is no model file {path}.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.filelist) > MAX_BYTES:
                raise InputError(f"{path.name} unpacks to more than 2 GiB, the limit for a model.")
            document = archive.read(DOCUMENT)
            if (found := msgspec.json.decode(document, type=_Version).format) > FORMAT:
                raise InputError(f"{path.name} has format {found}. Upgrade dxkit to read it.")

            def read_array(_: type, name: str) -> Any:
                return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)

            return msgspec.json.decode(document, type=Stored, dec_hook=read_array)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, RuntimeError) as error:
        raise InputError(f"{path.name} is damaged, or is not a dxkit model ({error}).") from None
