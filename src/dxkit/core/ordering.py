"""Results of parallel work in the order of its items, with only a few under way at a time."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

Future = TypeVar("Future")


def read_ahead(futures: Iterable[Future], ahead: int) -> Iterator[Future]:
    """Pass on futures that are submitted as they are drawn, each once `ahead` more have been.

    >>> list(read_ahead(range(5), 2))
    [0, 1, 2, 3, 4]
    """
    pending: deque[Future] = deque()
    for future in futures:
        pending.append(future)
        if len(pending) > ahead:
            yield pending.popleft()
    while pending:
        yield pending.popleft()
