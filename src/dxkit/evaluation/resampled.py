"""One model's metrics on a block of resamples."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dxkit.core import metrics
from dxkit.core.arrays import Array


@dataclass
class Resampled:
    """Each metric is an attribute, with a value for each resample. It is computed when read."""

    labels: Array
    probabilities: Array
    """Shape (cases, classes)."""
    weights: Array
    """Shape (cases, resamples)."""
    folds: Array | None
    """Where given, cases are ranked only within each."""
    classes: list[int]
    """Those with enough patients to be scored."""
    ranked_classes: list[int]
    """Those of them that share a fold with another class."""

    @cached_property
    def aurocs(self) -> dict[int, Array]:
        """Of each class against the rest."""
        return {
            n: metrics.auroc_within(
                self.labels == n, self.probabilities[:, n], self.weights, self.folds
            )
            for n in self.ranked_classes
        }

    @cached_property
    def auprcs(self) -> dict[int, Array]:
        labels, scores = self.labels, self.probabilities
        if self.folds is not None:
            scores = metrics.at_one_prevalence(labels, scores, self.folds)
        return {
            n: metrics.auprc(labels == n, scores[:, n], self.weights) for n in self.ranked_classes
        }

    @property
    def auroc_macro(self) -> Array:
        return self._average(list(self.aurocs.values()))

    @property
    def auroc_weighted(self) -> Array:
        areas = np.reshape(list(self.aurocs.values()), (-1, self.weights.shape[1]))
        sizes = (self.labels == np.array(self.ranked_classes, int)[:, None]) @ self.weights
        return np.nansum(areas * sizes, axis=0) / sizes.sum(axis=0)

    @property
    def auroc_micro(self) -> Array:
        n_classes = self.probabilities.shape[1]
        truth = (self.labels[:, None] == np.arange(n_classes)).ravel()
        folds = None if self.folds is None else self.folds.repeat(n_classes)
        weights = self.weights.repeat(n_classes, axis=0)
        return metrics.auroc_within(truth, self.probabilities.ravel(), weights, folds)

    @property
    def auprc_macro(self) -> Array:
        return self._average(list(self.auprcs.values()))

    @property
    def log_loss(self) -> Array:
        return metrics.log_loss(self.labels, self.probabilities, self.weights)

    @property
    def brier(self) -> Array:
        return metrics.brier(self.labels, self.probabilities, self.weights)

    @property
    def ece(self) -> Array:
        return metrics.ece(self.labels, self.probabilities, self.weights)

    @property
    def ece_noise(self) -> Array:
        """How far each resample's gaps between accuracy and confidence lie from the cohort's."""
        weights = np.column_stack([np.ones(len(self.labels)), self.weights])
        gaps = metrics.calibration_gaps(self.labels, self.probabilities, weights)
        return abs(gaps[:, 1:] - gaps[:, :1]).sum(axis=0)

    @property
    def accuracy(self) -> Array:
        return metrics.mean(metrics.in_top_k(self.labels, self.probabilities, 1), self.weights)

    @property
    def top2_accuracy(self) -> Array:
        return metrics.mean(metrics.in_top_k(self.labels, self.probabilities, 2), self.weights)

    @property
    def balanced_accuracy(self) -> Array:
        right = self.probabilities.argmax(axis=1) == self.labels
        return self._average(
            [metrics.share(right, self.labels == n, self.weights) for n in self.classes]
        )

    @property
    def kappa(self) -> Array:
        return metrics.kappa(self.labels, self.probabilities.argmax(axis=1), self.weights)

    def of_class(self, key: str, n: int) -> Array:
        """`auroc`, `auprc`, `calibration_slope` or `calibration_intercept`, against the rest."""
        truth, risks = self.labels == n, self.probabilities[:, n]
        if key == "calibration_slope":
            return metrics.calibration_slope(truth, risks, self.weights, self.folds)
        if key == "calibration_intercept":
            return metrics.calibration_intercept(truth, risks, self.weights)
        areas = self.aurocs if key == "auroc" else self.auprcs
        return areas.get(n, self._average([]))

    def _average(self, by_class: list[Array]) -> Array:
        """The mean over classes: NaN if there are none, or if a resample lacks one."""
        return np.mean(by_class, axis=0) if by_class else np.full(self.weights.shape[1], np.nan)
