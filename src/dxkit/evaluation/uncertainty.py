"""How the conformal sets of diagnoses and the threshold did."""

from typing import Any

import numpy as np

from dxkit.core.arrays import Array
from dxkit.evaluation.performance import Evaluation


def conformal(evaluation: Evaluation, sets: Array) -> dict[str, Any]:
    labels, everyone = evaluation.labels, np.ones(len(sets), bool)
    covered = sets[np.arange(len(labels)), labels]
    return {
        "coverage": evaluation.share(covered, everyone),
        "single": evaluation.share(sets.sum(axis=1) == 1, everyone),
        "mean_size": float(sets.sum(axis=1).mean()),
        "classes": {
            name: evaluation.share(covered, labels == n)
            for n, name in enumerate(evaluation.schema.classes)
        },
    }


def at_threshold(evaluation: Evaluation, called: Array | None) -> dict[str, Any]:
    """The rates at the threshold and its two-by-two counts, negatives first; or None for both."""
    if called is None:
        return {"threshold": None, "threshold_confusion": None}
    truth = evaluation.labels == evaluation.schema.positive_number
    counts = np.bincount(2 * truth + called, minlength=4).reshape(2, 2)
    return {"threshold": evaluation.rates(truth, called), "threshold_confusion": counts.tolist()}
