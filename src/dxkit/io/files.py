"""Writing files so that an interruption leaves either the old state or the new one."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dxkit.errors import InputError, listing


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A path to write a file or a folder at, which becomes `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with scratch(target.parent) as folder:
        yield folder / target.name
        (folder / target.name).replace(target)


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """A hidden folder that is removed afterwards, on the same disk as `parent`."""
    folder = Path(tempfile.mkdtemp(prefix=".dxkit-partial-", dir=parent))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def require_writable(target: Path) -> None:
    """Refuse, before any long work, a place where nothing can be created."""
    parent = next(folder for folder in target.absolute().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Cannot write {target}: {parent} is not a folder that you can write in.")


def require_unused(folder: Path, names: Sequence[str], overwrite: bool) -> None:
    """Refuse a folder in which these files would replace others, unless that was asked for."""
    require_writable(folder / names[0])
    if not overwrite and (taken := [name for name in names if (folder / name).exists()]):
        raise InputError(
            f"{folder} already holds {listing(taken)}. Name another folder, or add --overwrite."
        )


def require_output(target: Path, *sources: object) -> None:
    """Refuse an output file that cannot be written, or that is one of the inputs."""
    require_writable(target)
    if target.is_dir():
        raise InputError(f"--out {target} is a folder. Name a file.")
    paths = [Path(source) for source in sources if isinstance(source, str | Path)]
    if target.exists() and any(path.exists() and target.samefile(path) for path in paths):
        raise InputError(f"--out {target} would overwrite an input. Name another file.")


def checksum(path: Path) -> str:
    """The SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
