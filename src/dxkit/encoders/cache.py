"""Work that is kept between runs: what pictures were encoded to, and converted networks."""

import hashlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
import platformdirs

from dxkit.errors import InputError, count

VERSION = 2
"""Raise this whenever the same picture and settings come to give another record."""
DATABASE = "vectors.sqlite"
DEFAULT_GB = 10
NETWORK_SHARE = 0.25
DAY = 86_400


def folder() -> Path:
    """The cache folder. dxkit makes it such that only its user can open it."""
    path = Path(os.environ.get("DXKIT_CACHE") or platformdirs.user_cache_path("dxkit"))
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def limit() -> float:
    """The most bytes to keep."""
    text = os.environ.get("DXKIT_CACHE_GB", DEFAULT_GB)
    try:
        return float(text) * 1e9
    except ValueError:
        raise InputError(f"DXKIT_CACHE_GB must be a number, not `{text}`.") from None


def key(*parts: object) -> str:
    """A name for whatever is determined by these parts."""
    return hashlib.sha256(msgspec.json.encode([VERSION, *parts])).hexdigest()


def network_path(*parts: object) -> Path:
    return folder() / f"network-{key(*parts)[:32]}.xml"


class Records:
    """Bytes by key. Threads and processes can share it, and a kill leaves it sound."""

    def __init__(self) -> None:
        path = folder() / DATABASE
        path.touch(mode=0o600)
        self._lock, self._today = threading.Lock(), int(time.time() // DAY)
        self._db = sqlite3.connect(path, timeout=120, check_same_thread=False)
        with self._using() as db:
            db.execute("PRAGMA page_size = 16384")
            db.execute("PRAGMA auto_vacuum = FULL")
            db.execute("CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, day, record)")

    def get(self, name: str) -> bytes | None:
        with self._using() as db:
            row = db.execute("SELECT record, day FROM records WHERE key = ?", [name]).fetchone()
            if row and row[1] < self._today - 7:
                db.execute("UPDATE records SET day = ? WHERE key = ?", [self._today, name])
        return row and row[0]

    def put(self, records: dict[str, bytes]) -> None:
        rows = [(name, self._today, record) for name, record in records.items()]
        with self._using() as db:
            db.executemany("INSERT OR IGNORE INTO records VALUES (?, ?, ?)", rows)
            pages = "page_count - freelist_count"
            sizes = "pragma_page_count, pragma_freelist_count, pragma_page_size"
            used = db.execute(f"SELECT ({pages}) * page_size FROM {sizes}").fetchone()[0]
            if used > (room := (1 - NETWORK_SHARE) * limit()):
                kept = db.execute("SELECT count(*) FROM records").fetchone()[0]
                oldest = "SELECT rowid FROM records ORDER BY day, rowid LIMIT ?"
                surplus = int(kept * (1 - 0.9 * room / used)) + 1
                db.execute(f"DELETE FROM records WHERE rowid IN ({oldest})", [surplus])

    def __len__(self) -> int:
        with self._using() as db:
            return db.execute("SELECT count(*) FROM records").fetchone()[0]

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._db:
                yield self._db
        except sqlite3.Error as error:
            raise OSError(
                f"The cache in {folder()} cannot be used ({error}). `dxkit cache --clear` empties "
                "it, and DXKIT_CACHE names another folder."
            ) from None


def trim() -> None:
    """Remove the networks that were used longest ago, past their share of the limit."""
    total = 0
    for rank, path in enumerate(sorted(_networks(), key=lambda path: -path.stat().st_mtime)):
        total += path.with_suffix(".bin").stat().st_size
        if rank > 1 and total > NETWORK_SHARE * limit():  # a run may be using two
            path.unlink(missing_ok=True)
            path.with_suffix(".bin").unlink(missing_ok=True)


def _networks() -> list[Path]:
    return [path for path in folder().glob("network-*.xml") if path.with_suffix(".bin").exists()]


@dataclass
class Cache:
    """What the cache holds. Print it to read it."""

    folder: Path
    pictures: int
    networks: int
    size: int
    """In bytes."""

    def __str__(self) -> str:
        return (
            f"{self.folder} holds {count(self.pictures, 'encoded picture')} and "
            f"{count(self.networks, 'converted network')}: {self.size / 1e9:.2f} of at most "
            f"{limit() / 1e9:g} GB."
        )


def cache(*, clear: bool = False) -> Cache:
    """Say what the cache holds, after emptying it if `clear` is true."""

    def files() -> list[Path]:
        return [*folder().glob(f"{DATABASE}*"), *folder().glob("network-*.[xb][mi][ln]")]

    for path in files() if clear else ():
        path.unlink()
    with closing(Records()) as records:
        size = sum(path.stat().st_size for path in files())
        return Cache(folder(), len(records), len(_networks()), size)
