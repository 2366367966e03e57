"""The patient bootstrap. A resample is a column of case weights, so all run at once."""

from collections.abc import Callable, Hashable, Mapping
from typing import TypedDict, TypeVar

import numpy as np

from dxkit.arrays import Array

Key = TypeVar("Key", bound=Hashable)
CELLS = 1_000_000
TAIL = 0.025


class Estimate(TypedDict):
    """A value and its 95% interval. None stands for not estimable."""

    value: float | None
    low: float | None
    high: float | None


NOT_ESTIMABLE = Estimate(value=None, low=None, high=None)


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


def estimate(draws: Array, patients: int = 0) -> Estimate:
    """The value in `draws[0]`, with a percentile interval from the rest.

    Parameters
    ----------
    patients
        For a share or an area, the number of patients behind it. When all of them agree, as
        under perfect separation, so does every resample; the interval is then the exact
        binomial one for that many patients.
    """
    value, rest = float(draws[0]), draws[1:][np.isfinite(draws[1:])]
    if not np.isfinite(value):
        return NOT_ESTIMABLE
    if len(rest) < len(draws) / 2:
        return Estimate(value=value, low=None, high=None)
    low, high = np.quantile(rest, [TAIL, 1 - TAIL])
    if patients and high - low < 1e-9:
        from scipy.special import betaincinv

        hits = min(max(value, 0), 1) * patients
        low = betaincinv(hits, patients - hits + 1, TAIL) if hits > 1e-9 else 0
        high = betaincinv(hits + 1, patients - hits, 1 - TAIL) if hits < patients - 1e-9 else 1
    return Estimate(value=value, low=float(min(low, value)), high=float(max(high, value)))
