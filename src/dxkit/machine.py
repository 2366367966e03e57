"""Where the work runs."""

import re
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TypeVar

from dxkit.errors import InputError
from dxkit.progress import track

T = TypeVar("T")
U = TypeVar("U")


class Machine:
    """The cores and the device that a run may use."""

    def __init__(self, jobs: int | None = None, device: str = "auto") -> None:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
            raise InputError(f"--device is auto, cpu, cuda, cuda:N or mps, not `{device}`.")
        if jobs is not None and jobs < 1 and jobs != -1:
            raise InputError(f"--jobs must be at least 1, not {jobs}.")
        self._jobs, self.device = jobs, device

    @property
    def jobs(self) -> int:
        """The number of cores: all that this process is allowed, unless fewer were asked for."""
        if self._jobs is None or self._jobs == -1:
            from joblib import cpu_count

            self._jobs = cpu_count()
        return self._jobs

    def map(self, work: Callable[[T], U], items: Sequence[T], title: str, unit: str) -> list[U]:
        """`work` of each item, in order. Each gets one thread, so `jobs` changes no result."""
        from joblib import Parallel, delayed
        from threadpoolctl import threadpool_limits

        with threadpool_limits(1), ExitStack() as stack:
            if torch := sys.modules.get("torch"):  # it keeps a count of its own
                stack.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(1)
            parallel = Parallel(self.jobs, prefer="threads", return_as="generator")
            results = parallel(delayed(work)(item) for item in items)
            return list(track(results, len(items), title, unit))
