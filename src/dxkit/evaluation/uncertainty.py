"""How the sets of diagnoses, the threshold and the flag for strange cases did."""

from typing import Any

import numpy as np

from dxkit import metrics
from dxkit.arrays import Array
from dxkit.evaluation.performance import Evaluation


def conformal(evaluation: Evaluation, sets: Array) -> dict[str, Any]:
    labels, everyone = evaluation.labels, np.ones(len(sets), bool)
    covered = sets[np.arange(len(labels)), labels]
    classes = {name: labels == n for n, name in enumerate(evaluation.schema.classes)}
    found = evaluation.shares(
        {("all", "coverage"): (covered, everyone), ("all", "single"): (sets.sum(1) == 1, everyone)}
        | {("class", name): (covered, cases) for name, cases in classes.items()}
    )
    return {
        "coverage": found["all", "coverage"],
        "single": found["all", "single"],
        "mean_size": float(sets.sum(axis=1).mean()),
        "classes": {name: found["class", name] for name in classes},
    }


def at_threshold(evaluation: Evaluation, calls: Array) -> dict[str, Any]:
    truth = evaluation.labels == evaluation.schema.positive_number
    return evaluation.shares(metrics.two_by_two(truth, calls))
