"""The patient bootstrap. A resample is a column of case weights, so all run at once."""

from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

import numpy as np

from dxkit.core.arrays import Array

Key = TypeVar("Key", bound=Hashable)
CELLS = 1_000_000


def resample(
    statistics: Callable[[Array], Mapping[Key, Array]], groups: Array, resamples: int, seed: int
) -> dict[Key, Array]:
    """Each statistic on the cases as they are, then on every resample of the groups.

    `statistics` takes weights of shape (cases, resamples) and gives one value for each column.
    The same seed gives the same resamples, so separate calls are paired.
    """
    _, member = np.unique(groups, return_inverse=True)
    n_groups, random = member.max() + 1, np.random.default_rng(seed)
    step = max(1, CELLS // len(groups))
    with np.errstate(all="ignore"):  # a resample without a class gives NaN, which is passed over
        parts = [statistics(np.ones((len(groups), 1)))]
        for start in range(0, resamples, step):
            size = min(step, resamples - start)
            draws = random.integers(n_groups, size=(size, n_groups)) * size
            draws += np.arange(size)[:, None]
            counts = np.bincount(draws.ravel(), minlength=size * n_groups).reshape(-1, size)
            parts.append(statistics(counts.astype(float)[member]))
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
