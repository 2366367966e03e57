"""Weighing several sets of probabilities into one calibrated set.

Blending heads, calibrating the blend and fusing inputs are all this one model, fitted to
out-of-fold predictions. With prevalence π and sources p₁ … pₘ, for each class,

    log p = log π + Σ wᵢ (log pᵢ − log π) + offset + constant.

No weight is negative, so more evidence for a class never lowers its probability. Among three
or more classes each has its own weights: telling ill from healthy often wants another head than
telling two illnesses apart.
"""

import msgspec
import numpy as np

from dxkit.core.arrays import Array, log_softmax, prevalence
from dxkit.models.calibration.maps import Adaptive

LEAST_SLOPE = 0.02
"""Scores that are useless or even backwards are flattened, but keep their order."""
L2_BETWEEN_SOURCES = 10.0
"""Prior precision of each weight about the mean weight."""
L2_SLOPE = 5.0
"""Prior precision of the sum of the weights about 1."""
L2_BETWEEN_CLASSES = 30.0
"""Prior precision of a class's weight about the same source's mean over classes."""
L2_OFFSET = 0.5
"""Prior precision of each offset about 0. It is weak, to undo a head's class weights."""


class Blend(msgspec.Struct, frozen=True):
    log_prevalence: Array
    weights: Array
    """Shape (sources, classes), or (sources, 1) for two classes."""
    offset: Array
    calibrator: Adaptive | None = msgspec.field(default=None, name="then")

    def __call__(self, sources: Array) -> Array:
        """Log probabilities (cases, classes), from those of shape (sources, cases, classes)."""
        evidence = (self.weights[:, None] * (sources - self.log_prevalence)).sum(axis=0)
        logs = log_softmax(self.log_prevalence + evidence + self.offset)
        return self.calibrator(logs) if self.calibrator else logs


def fit_blend(
    sources: Array, labels: Array, l2_between_sources: float = L2_BETWEEN_SOURCES
) -> Blend:
    """The blend of least penalised log loss. With no cases it is the plain geometric mean."""
    from scipy.optimize import minimize

    n_sources, _, n_classes = sources.shape
    shape = (n_sources, n_classes if n_classes > 2 else 1)
    log_prevalence = np.log(prevalence(labels, n_classes))
    evidence, targets = sources - log_prevalence, np.eye(n_classes)[labels]

    def blend(parameters: Array) -> Blend:
        return Blend(log_prevalence, parameters[n_classes:].reshape(shape), parameters[:n_classes])

    def loss(parameters: Array) -> tuple[float, Array]:
        trial = blend(parameters)
        logs, shared, offset = trial(sources), trial.weights.mean(axis=1), trial.offset
        uneven, excess = shared - shared.mean(), shared.sum() - 1
        own, error = trial.weights - shared[:, None], np.exp(logs) - targets
        penalty = (
            l2_between_sources * uneven @ uneven
            + L2_SLOPE * excess**2
            + L2_BETWEEN_CLASSES * (own * own).sum()
        )
        slopes = np.einsum("snk,nk->sk", evidence, error).reshape(*shape, -1).sum(axis=2)
        of_sources = l2_between_sources * uneven + L2_SLOPE * excess
        slopes += of_sources[:, None] / shape[1] + L2_BETWEEN_CLASSES * own
        value = (penalty + L2_OFFSET * offset @ offset) / 2 - (logs * targets).sum()
        return float(value), np.r_[error.sum(axis=0) + L2_OFFSET * offset, slopes.ravel()]

    start = np.r_[np.zeros(n_classes), np.full(shape, 1 / n_sources).ravel()]
    bounds = [(None, None)] * n_classes + [(0, None)] * (len(start) - n_classes)
    best = blend(minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B").x)
    best.weights[:] += np.maximum(0, LEAST_SLOPE - best.weights.sum(axis=0)) / n_sources
    return best
