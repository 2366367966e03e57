"""How typical a case is of a class."""

import msgspec
import numpy as np

from dxkit.core.arrays import Array

LEAST_CASES = 3
RANKS = np.linspace(0, 1, 51)


class Typicality(msgspec.Struct, frozen=True):
    """Compares a case's distance to a class's centre with that to the nearest other centre.

    Typicality is the share of the class's training cases that were worse placed by this
    measure. It is low between two classes, and low far from all of them.
    """

    classes: Array
    centres: Array
    precision: Array
    quantiles: Array

    @classmethod
    def fit(cls, x: Array, labels: Array) -> "Typicality | None":
        """None unless two classes have enough cases for a centre that is no single patient."""
        sizes = np.bincount(labels)
        classes = np.flatnonzero(sizes >= LEAST_CASES)
        if len(classes) < 2:
            return None
        member = labels == classes[:, None]
        centres = (member / sizes[classes, None]).astype(x.dtype) @ x
        squares = np.einsum("i,ij,ij->j", member.any(axis=0).astype(x.dtype), x, x)
        within = (squares - sizes[classes] @ centres**2) / member.sum()
        fitted = cls(classes, centres, 1 / (within + 0.05), np.zeros((len(classes), len(RANKS))))
        distances = fitted._distances(x)
        for n, size in enumerate(sizes[classes]):
            own = distances[member[n]]
            own[:, n] *= (size / (size - 1)) ** 2  # as if each case had not moved its own centre
            fitted.quantiles[n] = np.quantile(_remoteness(own, n), RANKS)
        return fitted

    def __call__(self, x: Array, classes: Array) -> Array:
        """From 0 to 1, of the class given for each case; NaN for a class that has no centre."""
        distances, result = self._distances(x.astype(float)), np.full(len(x), np.nan)
        for n, label in enumerate(self.classes):
            remoteness = _remoteness(distances[classes == label], n)
            result[classes == label] = 1 - np.interp(remoteness, self.quantiles[n], RANKS)
        return result

    def _distances(self, x: Array) -> Array:
        weighted = (self.centres * self.precision).astype(x.dtype)
        lengths = np.einsum("ij,ij,j->i", x, x, self.precision.astype(x.dtype))[:, None]
        return (lengths - 2 * x @ weighted.T + (weighted * self.centres).sum(axis=1)).clip(1e-6)


def _remoteness(distances: Array, own: int) -> Array:
    return distances[:, own] / (distances[:, own] + np.delete(distances, own, axis=1).min(axis=1))
