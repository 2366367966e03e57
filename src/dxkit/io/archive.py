"""Stored models, encoders and segmenters: a zip of one JSON document and the arrays it names.

Nothing in such a file is code, and reading it runs none.
"""

import hashlib
import io
import zipfile
import zlib
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from dxkit.core.errors import InputError
from dxkit.io.files import staged

T = TypeVar("T")
DOCUMENT = "model.json"
MAX_BYTES = 2 << 30
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    msgspec.DecodeError,
    KeyError,
    ValueError,
    EOFError,
    RuntimeError,
    MemoryError,
    OSError,
)


class _Header(msgspec.Struct):
    format: int
    kind: str = "model"


def write_archive(content: msgspec.Struct, path: Path) -> None:
    """Write the file whole or not at all. The same content gives the same bytes."""
    with staged(path) as partial, zipfile.ZipFile(partial, "w") as archive:

        def add(name: str, data: bytes) -> str:
            if name not in archive.NameToInfo:
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, 1)
            return name

        def add_array(array: Any) -> str:
            np.save(buffer := io.BytesIO(), array, allow_pickle=False)
            data = buffer.getvalue()
            return add(f"arrays/{hashlib.sha256(data).hexdigest()[:24]}.npy", data)

        add(DOCUMENT, msgspec.json.format(msgspec.json.encode(content, enc_hook=add_array)))


def read_archive(path: Path, layout: type[T], kind: str, newest: int) -> T:
    """Read a file of this kind, in the format `newest` or an earlier one."""
    if not path.is_file():
        raise InputError(f"There is no {kind} file {path}.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.filelist) > MAX_BYTES:
                raise InputError(f"{path.name} unpacks to more than 2 GiB, which is the limit.")
            document = archive.read(DOCUMENT)
            header = msgspec.json.decode(document, type=_Header)
            if header.kind != kind:
                raise InputError(f"{path.name} holds a dxkit {header.kind}, not the {kind}.")
            if header.format > newest:
                raise InputError(
                    f"{path.name} has format {header.format}. Upgrade dxkit to read it."
                )

            @cache
            def read_array(_: type, name: str) -> Any:
                return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)

            return msgspec.json.decode(document, type=layout, dec_hook=read_array)
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(f"{path.name} is damaged, or is not a dxkit {kind} ({error}).") from None
