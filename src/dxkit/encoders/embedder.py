"""From picture files to one vector for each case, through the cache."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from dxkit.arrays import Array
from dxkit.encoders import cache
from dxkit.encoders.runtime import Runtime
from dxkit.encoders.weights import Encoder
from dxkit.errors import UnreadablePictureError
from dxkit.io.picture import read_picture, white_level
from dxkit.progress import track

AGREEMENT = 0.98
TRIAL_PICTURES = 24
T = TypeVar("T")
U = TypeVar("U")


class Encoding(msgspec.Struct, frozen=True):
    """How one column of pictures becomes vectors. A model keeps it for later predictions."""

    encoder: Encoder
    white: float
    precision: str
    agreement: float | None = None
    """Mean centred cosine of 16-bit vectors with f32 on the trial pictures, if that was tried."""


@dataclass
class Embedded:
    """What became of each case's pictures."""

    vectors: Array
    """The mean over a case's pictures; NaN for a case that has none."""
    digests: list[list[str]]
    faults: list[tuple[int, Path, str]] = field(default_factory=list)
    """The case, the file and what is wrong with it."""


@dataclass
class _Item:
    case: int
    path: Path
    digest: str = ""
    vector: Array | None = None
    fault: str = ""


def choose_encoding(
    files: list[list[Path]], encoder: Encoder, runtime: Runtime, try_fast: bool, jobs: int
) -> Encoding:
    """Settle the white level, and take 16-bit arithmetic if it is faithful on these pictures."""
    paths = [path for case in files for path in case]
    white = max(_overlapped(white_level, paths, jobs), default=0)
    exact = Encoding(encoder, white, "f32")
    fast = runtime.fast_precision
    if not try_fast or fast is None or len(paths) < 4 * TRIAL_PICTURES:
        return exact
    trial = [[path] for path in paths[:: len(paths) // TRIAL_PICTURES][:TRIAL_PICTURES]]
    truth, rounded = (
        embed(trial, Encoding(encoder, white, precision), runtime, jobs)
        for precision in ("f32", fast)
    )
    if truth.faults:
        return exact
    agreement = centred_cosine(truth.vectors, rounded.vectors)
    return Encoding(encoder, white, fast if agreement >= AGREEMENT else "f32", agreement)


def centred_cosine(truth: Array, other: Array) -> float:
    """Mean cosine once the shared mean, which would hide any damage, is taken away."""
    a, b = truth - truth.mean(axis=0), other - truth.mean(axis=0)
    lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return float(np.nan_to_num(np.mean((a * b).sum(axis=1) / np.maximum(lengths, 1e-12))))


def embed(files: list[list[Path]], encoding: Encoding, runtime: Runtime, jobs: int) -> Embedded:
    """Embed every case. Only a few batches of pixels are in memory at any time."""
    precision = encoding.precision if encoding.precision == runtime.fast_precision else "f32"
    encoder = encoding.encoder
    settings = (encoder.identity, encoding.white, precision)

    def work(store: cache.VectorCache, batch: list[_Item]) -> list[_Item]:
        pixels: dict[str, Array] = {}
        for item in batch:
            with _noting(item):
                content = item.path.read_bytes()
                item.digest = hashlib.sha256(content).hexdigest()
                item.vector = store.get(cache.key(item.digest, settings))
                if item.vector is None:
                    pixels[item.digest] = read_picture(content, encoder.size, encoding.white)
        if pixels:
            fresh = dict(zip(pixels, runtime(list(pixels.values()), precision), strict=True))
            store.put({cache.key(digest, settings): vector for digest, vector in fresh.items()})
            for item in batch:
                item.vector = fresh.get(item.digest, item.vector)
        return batch

    with closing(cache.VectorCache()) as store:
        return _gather(files, partial(work, store), runtime.batch, jobs, "Embedding")


def verify(files: list[list[Path]], jobs: int) -> Embedded:
    """Decode every picture, to find the faults and digests without running a network."""

    def work(batch: list[_Item]) -> list[_Item]:
        for item in batch:
            with _noting(item):
                content = item.path.read_bytes()
                item.digest = hashlib.sha256(content).hexdigest()
                read_picture(content, 32)
        return batch

    return _gather(files, work, 16, jobs, "Checking")


@contextmanager
def _noting(item: _Item) -> Iterator[None]:
    try:
        yield
    except UnreadablePictureError as error:
        item.fault = str(error)
    except OSError as error:
        item.fault = f"cannot be opened ({error.strerror})"


def _gather(
    files: list[list[Path]],
    work: Callable[[list[_Item]], list[_Item]],
    batch: int,
    jobs: int,
    title: str,
) -> Embedded:
    queue = [(case, path) for case, paths in enumerate(files) for path in paths]
    batches = (
        [_Item(*pair) for pair in queue[start : start + batch]]
        for start in range(0, len(queue), batch)
    )
    # Spare threads decode and write to the cache while the others keep the network busy.
    done = (item for items in _overlapped(work, batches, jobs + 2) for item in items)
    result = Embedded(np.zeros((len(files), 0), np.float32), [[] for _ in files])
    for item in track(done, len(queue), title, "pictures"):
        if item.fault:
            result.faults.append((item.case, item.path, item.fault))
            continue
        result.digests[item.case].append(item.digest)
        if item.vector is not None:
            if not result.vectors.size:
                result.vectors = np.zeros((len(files), len(item.vector)), np.float32)
            result.vectors[item.case] += item.vector / len(files[item.case])
    result.vectors[[not digests for digests in result.digests]] = np.nan
    return result


def _overlapped(work: Callable[[T], U], items: Iterable[T], threads: int) -> Iterator[U]:
    """`map` on threads, in order, which reads only a little ahead."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[U]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
