"""Weighing several sets of probabilities into one calibrated set.

Blending heads, calibrating the blend and fusing inputs are all this one model, fitted to
out-of-fold predictions. With prevalence π and sources p₁ … pₘ,

    log p = log π + Σ wᵢ (log pᵢ − log π) + offset + constant.

No weight is negative, so a case that every source ranks higher is ranked higher.
"""

import msgspec
import numpy as np

from dxkit.arrays import Array, log_softmax, prevalence

LEAST_SLOPE = 0.02
"""Scores that are useless or even backwards are flattened, but keep their order."""
EVENNESS = 10.0
"""Prior precision of each weight about the mean weight."""
SLOPE = 5.0
"""Prior precision of the sum of the weights about 1."""
OFFSET = 30.0
"""Prior precision of each offset about 0."""


class Blend(msgspec.Struct, frozen=True):
    log_prevalence: Array
    weights: Array
    offset: Array

    def __call__(self, sources: Array) -> Array:
        """Log probabilities (cases, classes), from those of shape (sources, cases, classes)."""
        evidence = np.tensordot(self.weights, sources - self.log_prevalence, 1)
        return log_softmax(self.log_prevalence + evidence + self.offset)


def fit_blend(sources: Array, labels: Array, evenness: float = EVENNESS) -> Blend:
    """The blend of least penalised log loss. With no cases it is the plain geometric mean."""
    from scipy.optimize import minimize

    n_sources, _, n_classes = sources.shape
    log_prevalence = np.log(prevalence(labels, n_classes))
    evidence, targets = sources - log_prevalence, np.eye(n_classes)[labels]

    def loss(parameters: Array) -> tuple[float, Array]:
        weights, offset = parameters[:n_sources], parameters[n_sources:]
        logs = Blend(log_prevalence, weights, offset)(sources)
        error, uneven, excess = np.exp(logs) - targets, weights - weights.mean(), weights.sum() - 1
        penalty = evenness * uneven @ uneven + SLOPE * excess**2 + OFFSET * offset @ offset
        slopes = np.tensordot(evidence, error, 2) + evenness * uneven + SLOPE * excess
        return penalty / 2 - (logs * targets).sum(), np.r_[slopes, error.sum(0) + OFFSET * offset]

    start = np.r_[np.full(n_sources, 1 / n_sources), np.zeros(n_classes)]
    bounds = [(0, None)] * n_sources + [(None, None)] * n_classes
    best = minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B").x
    weights = best[:n_sources]
    return Blend(
        log_prevalence, weights + max(0, LEAST_SLOPE - weights.sum()) / n_sources, best[n_sources:]
    )
