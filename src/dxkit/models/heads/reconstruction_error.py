"""The out-of-distribution score: how unlike the training data a case is, whatever its class."""

import msgspec
import numpy as np

from dxkit.core.arrays import Array
from dxkit.models.heads.scaling import Scaler, Standardiser

AXES = 24
MOST_CASES = 400


class ReconstructionError(msgspec.Struct, frozen=True):
    """The mean square of what the training cases' principal components do not explain.

    A very ill chest lies far out along those axes. A leg lies off them.
    """

    axes: Array

    @classmethod
    def fit(cls, x: Array) -> "ReconstructionError":
        sample = x[:: -(-len(x) // MOST_CASES)]
        # Few enough that each is a mixture of many patients, and that something remains.
        kept = min(AXES, len(sample) // 10, x.shape[1] // 10)
        if not kept:
            return cls(x[:0].T.copy())
        spectrum, mixtures = np.linalg.eigh(sample @ sample.T)
        lengths = np.sqrt(spectrum[-kept:].clip(1e-6 * spectrum[-1]))
        return cls((sample.T @ (mixtures[:, -kept:] / lengths)).astype(np.float16))

    def __call__(self, scaler: Scaler, values: Array) -> Array:
        x = scaler.deviations(values) if isinstance(scaler, Standardiser) else scaler(values)
        explained = x @ self.axes.astype(np.float32)
        return (np.einsum("ij,ij->i", x, x) - (explained**2).sum(axis=1)) / x.shape[1]
