"""Running work on a Dask cluster that the user names."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import cloudpickle
from distributed import Client, KilledWorker

from dxkit import __version__
from dxkit.errors import InputError

T = TypeVar("T")
U = TypeVar("U")
CONNECT_SECONDS = 15


def spread(address: str, work: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """`work` of each item, in order. The scheduler runs again whatever a dead worker held."""
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--cluster {address}: no Dask scheduler answers ({error}).") from None
    with client:
        # A task and not scattered data, which would be lost with the worker that holds it.
        shared = client.submit(_unpack, cloudpickle.dumps(work), __version__, pure=False)
        ahead = 4 * max(sum(client.nthreads().values()), 4)
        pending: deque[Any] = deque()
        try:
            for item in items:
                pending.append(client.submit(_call, shared, _Opaque(item), pure=False))
                if len(pending) > ahead:
                    yield pending.popleft().result().value
            while pending:
                yield pending.popleft().result().value
        except KilledWorker as error:
            raise OSError(f"Workers died on the same task, perhaps of memory: {error}") from None


class _Opaque:
    """Keeps Dask from reading a list or a tuple as more tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _unpack(work: bytes, version: str) -> _Opaque:
    if version != __version__:
        raise InputError(f"A worker has dxkit {__version__}, and this machine has {version}.")
    return _Opaque(cloudpickle.loads(work))


def _call(work: _Opaque, item: _Opaque) -> _Opaque:
    return _Opaque(work.value(item.value))
