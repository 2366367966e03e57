"""Logistic recalibration of a finished model to new cases (Steyerberg et al. 2004).

The new log probabilities are slope × the old ones + an offset for each class. Three updates are
fitted: none, the offsets alone, and both. Their mean by Akaike weights follows plain logistic
recalibration where the cases show a clear fault, and stays near no change where they do not.
"""

import numpy as np
from scipy.optimize import minimize

from dxkit.core.arrays import Array, log_softmax, softmax
from dxkit.models.calibration.blend import LEAST_SLOPE, Blend

PRIOR_PRECISION = 0.5
"""Of each parameter about no change. It keeps the slope finite if the classes are separated."""


def fit_update(probabilities: Array, labels: Array, patients: int) -> Blend:
    """The update for probabilities of shape (cases, classes). It keeps their order."""
    logs, n_classes = np.log(probabilities), probabilities.shape[1]
    centre, targets = logs.mean(axis=0), np.eye(n_classes)[labels]

    def log_likelihood(change: Array) -> tuple[float, Array]:
        """And its gradient. `change` holds the offsets, then the slope less 1."""
        updated = log_softmax(logs + change[-1] * (logs - centre) + change[:-1])
        errors = targets - np.exp(updated)
        return (updated * targets).sum(), np.r_[
            errors.sum(axis=0), (errors * (logs - centre)).sum()
        ]

    def loss(change: Array) -> tuple[float, Array]:
        value, gradient = log_likelihood(change)
        penalty = PRIOR_PRECISION * float(change @ change) / 2
        return penalty - value, PRIOR_PRECISION * change - gradient

    unchanged, offsets = np.zeros(n_classes + 1), [(None, None)] * n_classes
    updates = [unchanged] + [
        minimize(loss, unchanged, jac=True, bounds=[*offsets, slopes], method="L-BFGS-B").x
        for slopes in ((0, 0), (LEAST_SLOPE - 1, None))
    ]
    # A patient's cases say much the same, so the evidence is that of as many cases as patients.
    evidence = np.array([log_likelihood(update)[0] for update in updates]) * patients / len(labels)
    change = softmax(evidence - [0, n_classes - 1, n_classes]) @ updates
    return Blend(centre, np.array([[1 + change[-1]]]), change[:-1])
