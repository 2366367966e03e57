"""The numbers behind each figure, for one class against the rest."""

from typing import Any

import numpy as np

from dxkit.arrays import Array

ROC_POINTS = 400
RISK_BINS = 20
THRESHOLDS = np.arange(1, 100) / 100


def class_curves(truth: Array, risks: Array) -> dict[str, Any]:
    """The ROC curve, the decision curve and the distribution of risk."""
    positives, negatives = np.sort(risks[truth]), np.sort(risks[~truth])

    def called(cuts: Array) -> list[Array]:
        """The true and false positives, when a risk at or above the cut is called positive."""
        return [len(side) - side.searchsorted(cuts) for side in (positives, negatives)]

    cuts = np.r_[np.inf, np.unique(risks)[::-1]]
    true, false = called(cuts[np.unique(np.linspace(0, len(cuts) - 1, ROC_POINTS).astype(int))])
    helped, harmed = called(THRESHOLDS)
    odds = THRESHOLDS / (1 - THRESHOLDS)
    curves = {
        "roc": {
            "false_positive_rate": false / len(negatives),
            "sensitivity": true / len(positives),
        },
        "decision": {
            "threshold": THRESHOLDS,
            "model": (helped - harmed * odds) / len(risks),
            "treat_all": (len(positives) - len(negatives) * odds) / len(risks),
        },
        "risk": {
            "with": np.histogram(positives, RISK_BINS, (0, 1))[0],
            "without": np.histogram(negatives, RISK_BINS, (0, 1))[0],
        },
    }
    return {
        name: {key: values.round(5).tolist() for key, values in curve.items()}
        for name, curve in curves.items()
    }


def risk_groups(risks: Array) -> list[Array]:
    """Masks of the cases in each band of risk, for the calibration plot.

    Bands are tenths of the scale, joined until each holds enough cases to say something.
    Bands of equal count would all lie near zero for a rare class.
    """
    least = min(max(10, len(risks) // 50), max(1, len(risks) // 2))
    tenth = np.minimum((risks * 10).astype(int), 9)
    groups: list[Array] = []
    for band in np.unique(tenth):
        if groups and groups[-1].sum() < least:
            groups[-1] |= tenth == band
        else:
            groups.append(tenth == band)
    if len(groups) > 1 and groups[-1].sum() < least / 2:
        last = groups.pop()
        groups[-1] |= last
    return groups
