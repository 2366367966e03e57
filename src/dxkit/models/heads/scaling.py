"""Imputing and scaling, learned from training cases alone."""

from collections.abc import Sequence

import msgspec
import numpy as np

from dxkit.core.arrays import Array, blocks
from dxkit.models.heads.scorers import unit_backward

LIMIT = 5.0
"""Standard deviations past which a value has no further effect, so one typo cannot dominate."""
POWERS = np.linspace(-1, 2, 13)
NORMAL_RANGE = 3.3
"""Standard deviations between the 5th and 95th percentiles of a normal distribution."""
INDICATOR = 1.5
"""The step of a yes-or-no feature. Standardising one would blow up its rare answer."""


class Standardiser(msgspec.Struct, frozen=True, tag="standardiser"):
    """For vectors from an encoder."""

    mean: Array
    scale: Array

    @classmethod
    def fit(cls, values: Array) -> "Standardiser":
        mean = values.mean(axis=0)
        squares = sum(((block - mean) ** 2).sum(axis=0) for block in blocks(values))
        deviation = np.sqrt(squares / len(values))
        floor = 1e-3 * deviation.mean() + 1e-12  # a dead channel must not amplify rounding
        return cls(mean, 1 / np.maximum(deviation, floor))

    def deviations(self, values: Array) -> Array:
        scaled = values - self.mean
        scaled *= self.scale
        return scaled.clip(-LIMIT, LIMIT, out=scaled)

    def backward(self, values: Array, slopes: Array) -> Array:
        """The gradient for the values, from that for the scaled ones."""
        scaled = self.deviations(values)
        slopes = unit_backward(scaled, slopes) * np.sqrt(scaled.shape[1])
        return slopes * self.scale * (abs(scaled) < LIMIT)

    def __call__(self, values: Array) -> Array:
        scaled = self.deviations(values)
        # One length for every image, so that an odd one does not get extreme scores.
        squares = np.einsum("ij,ij->i", scaled, scaled)[:, None]
        scaled *= np.sqrt(scaled.shape[1] / np.maximum(squares, 1e-12))
        return scaled


class TableScaler(msgspec.Struct, frozen=True, tag="table"):
    """For measurements: indicators for categories, and numbers made roughly normal.

    Laboratory values are skewed, so each gets the Yeo-Johnson power that suits it. A missing
    value becomes the median, and an indicator records that it was missing.
    """

    source: Array
    """The feature behind each output column, apart from the indicators of missingness."""
    level: Array
    """The category that the column indicates, or -1 for a number."""
    low: Array
    high: Array
    """The extremes of the training data."""
    floor: Array
    ceiling: Array
    fill: Array
    unit: Array
    power: Array
    mean: Array
    scale: Array
    watched: Array
    """The features whose missingness gets an indicator."""
    missing_share: Array

    @classmethod
    def fit(cls, values: Array, n_levels: Sequence[int], by_range: bool = False) -> "TableScaler":
        """`n_levels` gives the number of categories of each feature, or 0 for a number.

        `by_range` follows Lee et al. 2022 instead: impute the mode, clip to the 5th and 95th
        percentiles, and scale by that range.
        """
        pairs = [(n, level) for n, k in enumerate(n_levels) for level in range(k) or [-1]]
        source, level = np.array(pairs).T
        x = _expand(values, source, level)
        finite = np.isfinite(x)
        low, high = np.where(finite, x, np.inf).min(0), np.where(finite, x, -np.inf).max(0)
        varies = low < high
        source, level, low, high = source[varies], level[varies], low[varies], high[varies]
        x = x[:, varies].clip(low, high)

        known = np.ma.masked_invalid(x)
        binary = ((x == low) | (x == high) | np.isnan(x)).all(axis=0)
        fill = np.where(binary, known.mean(axis=0), np.ma.median(known, axis=0))
        unit = np.ma.median(np.ma.masked_equal(abs(known), 0), axis=0).filled(1) / 10
        floor, ceiling = np.full_like(low, -np.inf), np.full_like(low, np.inf)
        if by_range:
            floor, ceiling = np.nanquantile(x, [0.05, 0.95], axis=0).reshape(2, -1)
            floor, ceiling = np.where(floor < ceiling, [floor, ceiling], [low, high])
            fill, power = np.array([_mode(column) for column in x.T]), np.ones_like(low)
            normal = x.clip(floor, ceiling) / unit
            spread = (ceiling - floor) / unit / NORMAL_RANGE
        else:
            power = np.where(binary, 1, _best_powers(x / unit))
            normal = _yeo_johnson(x / unit, power)
            spread = np.nanstd(normal, axis=0)
        scale = np.where(binary, INDICATOR * unit / (high - low), 1 / spread)

        missing = np.isnan(values)
        patterns = {missing[:, n].tobytes(): n for n in np.flatnonzero(missing.std(axis=0))}
        watched = np.array(sorted(patterns.values()), int)
        share, mean = missing[:, watched].mean(axis=0), np.nanmean(normal, axis=0)
        return cls(
            source, level, low, high, floor, ceiling, fill, unit, power, mean, scale, watched, share
        )

    def __call__(self, values: Array) -> Array:
        x = _expand(values, self.source, self.level)
        x = np.where(np.isinf(x), x.clip(self.low, self.high), x)
        x = np.where(np.isnan(x), self.fill, x).clip(self.floor, self.ceiling)
        normal = _yeo_johnson(x / self.unit, self.power)
        scaled = ((normal - self.mean) * self.scale).clip(-LIMIT, LIMIT)
        missing = INDICATOR * (np.isnan(values[:, self.watched]) - self.missing_share)
        return np.hstack([scaled, missing]).astype(np.float32)

    def far_out(self, values: Array) -> Array:
        """Which values lie so far from the training range as to suggest another unit."""
        x, span = values[:, self.source], self.high - self.low
        below = np.where(self.low > 0, self.low / 2, self.low - span / 2)
        far = np.zeros(values.shape, bool)
        number = self.level < 0
        outside = np.isfinite(x) & ((x < below) | (x > self.high + span / 2))
        far[:, self.source[number]] = outside[:, number]
        return far


def _expand(values: Array, source: Array, level: Array) -> Array:
    x = values[:, source]
    return np.where((level < 0) | np.isnan(x), x, x == level)


def _mode(column: Array) -> float:
    """The commonest value; of several, as when none repeats, the middle one."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    commonest = values[counts == counts.max()]
    return commonest[len(commonest) // 2]


def _yeo_johnson(x: Array, power: Array | float) -> Array:
    exponent = np.where(x >= 0, power, 2 - power)
    logs = np.log1p(abs(x))
    flat = exponent == 0
    return np.sign(x) * np.where(flat, logs, np.expm1(exponent * logs) / (exponent + flat))


def _best_powers(x: Array) -> Array:
    """The likeliest of `POWERS` for each column, all columns at once."""
    x = x[:: max(1, len(x) // 1000)]
    known = ~np.isnan(x)
    x, n = np.where(known, x, 0), np.maximum(known.sum(axis=0), 1)
    stretch = (np.sign(x) * np.log1p(abs(x))).sum(axis=0)
    likelihoods = []
    for power in POWERS:
        normal = _yeo_johnson(x, power)
        variance = ((normal - normal.sum(axis=0) / n) ** 2 * known).sum(axis=0) / n
        likelihoods.append((power - 1) * stretch - n / 2 * np.log(variance + 1e-300))
    return POWERS[np.argmax(likelihoods, axis=0)]


Scaler = Standardiser | TableScaler
