"""Which cases must stay on one side of every split."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from dxkit.core.arrays import Array

CHANCE = 1e-3
MOST_COPIES = 5


def link(patients: Array, fingerprints: Iterable[Sequence[Iterable[Hashable]]]) -> Array:
    """A group number for each case, which joins patients whose cases share a fingerprint.

    Each item of `fingerprints` gives, for every case, the values that identify its content.
    """
    sets = DisjointSet(patients.tolist())
    for kind in fingerprints:
        owner: dict[Hashable, int] = {}
        for patient, values in zip(patients.tolist(), kind, strict=True):
            for value in values:
                sets.merge(patient, owner.setdefault(value, patient))
    return pd.factorize(np.array([sets[patient] for patient in patients.tolist()]))[0]


def in_both(fingerprints: Sequence[Iterable[Hashable]], size: int) -> list[int]:
    """Of the cases after the first `size`, those that share a fingerprint with one of these."""
    known = {fingerprint for case in fingerprints[:size] for fingerprint in case}
    return [n for n, case in enumerate(fingerprints[size:]) if known.intersection(case)]


def row_fingerprints(values: Array) -> list[list[bytes]]:
    """A fingerprint for each row whose values are too particular to recur by chance."""
    surprise = np.zeros(len(values))
    for column in values.T:
        _, position, counts = np.unique(column, return_inverse=True, return_counts=True)
        surprise -= np.where(np.isnan(column), 0, np.log(counts[position] / len(values)))
    rows = [row.tobytes() for row in np.where(np.isnan(values), np.nan, values)]
    same = pd.factorize(np.array(rows, object))[0]
    telling = (surprise > np.log(len(values) / CHANCE)) & (np.bincount(same)[same] <= MOST_COPIES)
    return [[row] if tells else [] for row, tells in zip(rows, telling, strict=True)]
