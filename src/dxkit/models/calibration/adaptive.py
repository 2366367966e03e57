"""Weighing the six calibrators by how much each lowers the calibration error."""

import numpy as np

from dxkit.core import metrics
from dxkit.core.arrays import Array
from dxkit.core.splits import INNER_FOLDS, assign_folds
from dxkit.models.calibration.calibrators import CALIBRATORS
from dxkit.models.calibration.maps import Adaptive, Map, floored

LEAST_PATIENTS = 10


def fit_adaptive(probabilities: Array, labels: Array, groups: Array, seed: int) -> Adaptive:
    """Our reading of Ada-CCFNet: each weight is the calibrator's share of the reductions in ECE.

    A reduction is measured on patients that the calibrator was not fitted to, since binning
    scores almost 0 on its own cases. A calibrator that raises their log loss gets no weight:
    it can lower the ECE just by blurring every case towards the prevalence.
    """
    if len(set(groups.tolist())) < LEAST_PATIENTS:
        return Adaptive({name: Map([]) for name in CALIBRATORS}, dict.fromkeys(CALIBRATORS, 0.0))
    folds, whole = assign_folds(labels, groups, INNER_FOLDS, seed), np.ones((len(labels), 1))
    raw_error = metrics.ece(labels, probabilities, whole)[0]
    raw_loss = metrics.log_loss(labels, probabilities.clip(1e-12), whole)[0]
    maps, gains = {}, {}
    for name, kind in CALIBRATORS.items():
        held_out = np.empty_like(probabilities)
        for fold in np.unique(folds):
            fitted = kind().fit(probabilities[folds != fold], labels[folds != fold])
            held_out[folds == fold] = fitted.map_(probabilities[folds == fold])
        maps[name] = kind().fit(probabilities, labels).map_
        harmless = metrics.log_loss(labels, np.exp(floored(held_out)), whole)[0] <= raw_loss
        gains[name] = harmless * max(0.0, raw_error - metrics.ece(labels, held_out, whole)[0])
    total = sum(gains.values()) or 1
    return Adaptive(maps, {name: float(gain / total) for name, gain in gains.items()})
