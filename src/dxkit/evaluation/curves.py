"""The numbers behind each figure, for one class against the rest."""

from typing import Any

import numpy as np

from dxkit.core import metrics
from dxkit.core.arrays import Array

ROC_POINTS = 400
RISK_BINS = 20
THRESHOLDS = np.arange(1, 100) / 100


def class_curves(truth: Array, risks: Array, folds: Array | None = None) -> dict[str, Any]:
    """The ROC curve, the decision curve and the distribution of risk."""
    false, true = _roc(truth, risks) if folds is None else _roc_within_folds(truth, risks, folds)
    shown = np.unique(np.linspace(0, len(true) - 1, ROC_POINTS).astype(int))
    helped, harmed = _called(truth, risks, THRESHOLDS)
    odds = THRESHOLDS / (1 - THRESHOLDS)
    curves = {
        "roc": {"false_positive_rate": false[shown], "sensitivity": true[shown]},
        "decision": {
            "threshold": THRESHOLDS,
            "model": (helped - harmed * odds) / len(risks),
            "treat_all": (truth.sum() - (~truth).sum() * odds) / len(risks),
        },
        "risk": {
            "with": np.histogram(risks[truth], RISK_BINS, (0, 1))[0],
            "without": np.histogram(risks[~truth], RISK_BINS, (0, 1))[0],
        },
    }
    return {
        name: {key: values.round(5).tolist() for key, values in curve.items()}
        for name, curve in curves.items()
    }


def _called(truth: Array, risks: Array, cuts: Array) -> list[Array]:
    """The true and false positives, when a risk at or above the cut is called positive."""
    sides = np.sort(risks[truth]), np.sort(risks[~truth])
    return [len(side) - side.searchsorted(cuts) for side in sides]


def _roc(truth: Array, risks: Array) -> tuple[Array, Array]:
    true, false = _called(truth, risks, np.r_[np.inf, np.unique(risks)[::-1]])
    return false / (~truth).sum(), true / truth.sum()


def _roc_within_folds(truth: Array, risks: Array, folds: Array) -> tuple[Array, Array]:
    """The folds' mean sensitivity at each specificity, whose area is the within-fold AUROC."""
    rates, parts = np.linspace(0, 1, ROC_POINTS - 1), metrics.mixed_folds(truth, folds)
    curves = [np.interp(rates, *_roc(truth[cases], risks[cases])) for cases in parts]
    weights = [metrics.fold_weight(truth[cases], np.ones(len(cases))) for cases in parts]
    return np.r_[0, rates], np.r_[0, np.average(curves, axis=0, weights=weights)]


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
