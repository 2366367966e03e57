"""How well a set of predictions did: every metric with its interval, and model against model."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from dxkit import metrics
from dxkit.arrays import Array
from dxkit.cohort.schema import Schema
from dxkit.evaluation.bootstrap import NOT_ESTIMABLE, Estimate, estimate, resample
from dxkit.evaluation.curves import class_curves, risk_groups
from dxkit.evaluation.delong import delong
from dxkit.predictions import Predictions

LEAST_PATIENTS = 2
"""With fewer on either side, a class has no metrics and stays out of the averages."""
BY_CLASS = (
    "auroc",
    "auprc",
    "sensitivity",
    "specificity",
    "ppv",
    "npv",
    "calibration_slope",
    "calibration_intercept",
)
COMPARED = ("auroc_macro", "auroc_weighted", "auroc_micro", "log_loss", "accuracy", "top2_accuracy")
UNBOUNDED = ("log_loss", "brier", "ece", "calibration_slope", "calibration_intercept")


class Evaluation:
    """The evaluation of one set of cases. `summary` gives it as plain data."""

    def __init__(self, predictions: Predictions, schema: Schema, resamples: int, seed: int) -> None:
        self.predictions, self.schema = predictions, schema
        self.labels, self.probabilities = predictions.labels, predictions.probabilities
        self.predicted = self.probabilities.argmax(axis=1)
        self._resamples, self._seed = resamples, seed
        self.estimable = [
            n
            for n in range(len(schema.classes))
            if min(self.patients(self.labels == n), self.patients(self.labels != n))
            >= LEAST_PATIENTS
        ]
        self._bands = {n: risk_groups(self.probabilities[:, n]) for n in self.estimable}

    def patients(self, cases: Array | slice = slice(None)) -> int:
        """The number of independent patients among some cases."""
        return len(np.unique(self.predictions.groups[cases]))

    def resample(self, statistics: Any) -> dict[Any, Array]:
        """Statistics of case weights, on the resamples that every metric here shares."""
        return resample(statistics, self.predictions.groups, self._resamples, self._seed)

    def shares(self, pairs: Mapping[Any, tuple[Array, Array]]) -> dict[Any, Estimate]:
        """For each part and whole, the share with its interval."""
        draws = self.resample(lambda w: {k: metrics.share(*pair, w) for k, pair in pairs.items()})
        return {key: estimate(draws[key], self.patients(pair[1])) for key, pair in pairs.items()}

    def summary(self) -> dict[str, Any]:
        classes = self.schema.classes
        confusion = np.zeros((len(classes), len(classes)), int)
        np.add.at(confusion, (self.labels, self.predicted), 1)
        overall = [key for key in self._draws if isinstance(key, str)]
        return {
            "metrics": {key: self._estimate(key, self._draws[key]) for key in overall},
            "classes": {name: self._class_summary(n) for n, name in enumerate(classes)},
            "confusion": confusion.tolist(),
            "comparison": self._comparison(),
        }

    @cached_property
    def _draws(self) -> dict[Any, Array]:
        return self.resample(self._statistics)

    def _statistics(self, weights: Array) -> dict[Any, Array]:
        labels, probabilities = self.labels, self.probabilities
        draws: dict[Any, Array] = {}
        for n in self.estimable:
            truth, called, risks = labels == n, self.predicted == n, probabilities[:, n]
            values = (
                metrics.auroc(truth, risks, weights),
                metrics.auprc(truth, risks, weights),
                *(metrics.share(*p, weights) for p in metrics.two_by_two(truth, called).values()),
                *metrics.calibration_line(truth, risks, weights),
            )
            draws |= {(key, n): value for key, value in zip(BY_CLASS, values, strict=True)}
            for band, cases in enumerate(self._bands[n]):
                draws["observed", n, band] = metrics.share(truth, cases, weights)

        def each(key: str) -> Array:
            return np.array([draws[key, n] for n in self.estimable]).reshape(-1, weights.shape[1])

        return (
            draws
            | self.headline(probabilities, weights)
            | {
                "auprc_macro": _average(each("auprc")),
                "brier": metrics.brier(labels, probabilities, weights),
                "ece": metrics.ece(labels, probabilities, weights),
                "balanced_accuracy": _average(each("sensitivity")),
                "kappa": metrics.kappa(labels, self.predicted, weights),
            }
        )

    def headline(self, probabilities: Array, weights: Array) -> dict[str, Array]:
        """The metrics on which models are compared."""
        labels, classes = self.labels, np.arange(probabilities.shape[1])
        areas = np.array(
            [metrics.auroc(labels == n, probabilities[:, n], weights) for n in self.estimable]
        ).reshape(-1, weights.shape[1])
        sizes = (labels == classes[self.estimable, None]) @ weights
        pooled = (labels[:, None] == classes).ravel(), probabilities.ravel()
        return {
            "auroc_macro": _average(areas),
            "auroc_weighted": np.nansum(areas * sizes, axis=0) / sizes.sum(axis=0),
            "auroc_micro": metrics.auroc(*pooled, weights.repeat(len(classes), axis=0)),
            "log_loss": metrics.log_loss(labels, probabilities, weights),
            "accuracy": metrics.top_k(labels, probabilities, 1, weights),
            "top2_accuracy": metrics.top_k(labels, probabilities, 2, weights),
        }

    def _estimate(self, key: str, draws: Array, cases: Array | None = None) -> Estimate:
        if key in UNBOUNDED:
            return estimate(draws)
        if cases is not None:
            return estimate(draws, self.patients(cases))
        if key.endswith("accuracy") and key != "balanced_accuracy":
            return estimate(draws, self.patients())
        return estimate(
            draws, min([self.patients(self.labels == n) for n in self.estimable] or [0])
        )

    def _class_summary(self, n: int) -> dict[str, Any]:
        truth, called, risks = self.labels == n, self.predicted == n, self.probabilities[:, n]
        counts = {"cases": int(truth.sum()), "patients": self.patients(truth)}
        if n not in self.estimable:
            return counts | {"estimable": False} | dict.fromkeys(BY_CLASS, NOT_ESTIMABLE)
        fewer = min(truth, ~truth, key=self.patients)
        behind = dict(zip(BY_CLASS, (fewer, fewer, truth, ~truth, called, ~called), strict=False))
        reliability = [
            {
                "predicted": float(risks[cases].mean()),
                "observed": self._estimate("observed", self._draws["observed", n, band], cases),
                "cases": int(cases.sum()),
            }
            for band, cases in enumerate(self._bands[n])
        ]
        return {
            **counts,
            "estimable": True,
            **{key: self._estimate(key, self._draws[key, n], behind.get(key)) for key in BY_CLASS},
            "curves": class_curves(truth, risks) | {"calibration": reliability},
        }

    def _comparison(self) -> list[dict[str, Any]]:
        """Each model's scores, and how far above or below the delivered one's they are."""
        labels, (delivered, *others) = self.labels, self.predictions.models

        def statistics(weights: Array) -> dict[tuple[str, str], Array]:
            models = self.predictions.models
            return {
                (name, key): values
                for name in others
                for key, values in self.headline(models[name], weights).items()
            }

        draws = self.resample(statistics) | {(delivered, key): self._draws[key] for key in COMPARED}
        independent = self.patients() == len(labels)
        rows = []
        for name, p in self.predictions.models.items():
            row: dict[str, Any] = {"model": name}
            row |= {key: self._estimate(key, draws[name, key]) for key in COMPARED}
            if name != delivered:
                row["difference"] = {
                    key: estimate(draws[name, key] - draws[delivered, key]) for key in COMPARED
                }
                row["delong_p"] = {
                    self.schema.classes[n]: delong(labels == n, p[:, n], self.probabilities[:, n])
                    for n in self.schema.reported
                    if independent
                }
            rows.append(row)
        return rows


def _average(by_class: Array) -> Array:
    """The mean over classes: NaN if there are none, or if a resample lacks one."""
    return by_class.sum(axis=0) / len(by_class)
