"""DeLong's test of two AUROCs on the same independent cases, by midranks (Sun and Xu 2014)."""

import math

import numpy as np

from dxkit.core.arrays import Array


def delong(truth: Array, first: Array, second: Array) -> float | None:
    """The two-sided p-value, or None where the difference has no variance to test against."""
    if min(truth.sum(), (~truth).sum()) < 2:
        return None
    positives, negatives = (
        _beats(first[side], first[~side]) - _beats(second[side], second[~side])
        for side in (truth, ~truth)
    )
    variance = positives.var(ddof=1) / len(positives) + negatives.var(ddof=1) / len(negatives)
    if variance < 1e-20:
        return None
    return math.erfc(abs(positives.mean()) / math.sqrt(2 * variance))


def _beats(scores: Array, others: Array) -> Array:
    """The share of `others` that each score beats; a tie counts as half."""
    ranked = np.sort(others)
    return (ranked.searchsorted(scores) + ranked.searchsorted(scores, "right")) / (2 * len(others))
