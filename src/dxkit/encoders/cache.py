"""Work that is kept between runs: vectors, and networks converted for OpenVINO."""

import hashlib
import os
import sqlite3
import threading
from pathlib import Path

import msgspec
import numpy as np
import platformdirs

from dxkit.arrays import Array

VERSION = 1
"""Raise this whenever the same picture and settings come to give another vector."""


def folder() -> Path:
    """The cache folder, which only its user can open."""
    path = Path(os.environ.get("DXKIT_CACHE") or platformdirs.user_cache_path("dxkit"))
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def key(*parts: object) -> str:
    """A name for whatever is determined by these parts."""
    return hashlib.sha256(msgspec.json.encode([VERSION, *parts])).hexdigest()


class VectorCache:
    """Vectors by key. Threads and processes can share it, and a kill leaves it sound."""

    def __init__(self) -> None:
        path = folder() / "vectors.sqlite"
        path.touch(mode=0o600)
        self._lock = threading.Lock()
        self._db = sqlite3.connect(path, timeout=120, check_same_thread=False)
        self._db.execute("PRAGMA page_size = 16384")
        self._db.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB)")

    def get(self, name: str) -> Array | None:
        with self._lock:
            row = self._db.execute("SELECT vector FROM vectors WHERE key = ?", [name]).fetchone()
        return None if row is None else np.frombuffer(row[0], "<f4")

    def put(self, vectors: dict[str, Array]) -> None:
        rows = [(name, vector.astype("<f4").tobytes()) for name, vector in vectors.items()]
        with self._lock, self._db:
            self._db.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)

    def close(self) -> None:
        self._db.close()
