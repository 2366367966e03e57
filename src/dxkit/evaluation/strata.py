"""Performance in parts of a cohort, and against other labels than the one that was learned."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dxkit import metrics
from dxkit.arrays import Array
from dxkit.cohort.labelled import Cohort
from dxkit.cohort.side import is_about_acquisition, side_columns
from dxkit.evaluation.against_rules import against_calls
from dxkit.evaluation.bootstrap import NOT_ESTIMABLE, estimate
from dxkit.evaluation.performance import LEAST_PATIENTS, Evaluation
from dxkit.heads.task import Amounts
from dxkit.rules.language import UNKNOWN

MOST_SUBGROUPS = 20
LEAST_CASES = 5
"""Fewer in a row of the report would be those patients' own results."""


def subgroups_of(cohort: Cohort, name: str) -> dict[str, Array]:
    """The cases of each level of a column; numbers are cut into thirds."""
    if not cohort.cases.table.find(name):
        return {}
    (feature,), (values,) = side_columns([cohort], [name])
    column, known = values[:, 0], values[np.isfinite(values)]
    if feature.levels:
        parts = {level: column == n for n, level in enumerate(feature.levels)}
    elif len(levels := np.unique(known)) <= 10 or is_about_acquisition(name):
        parts = {f"{level:g}": column == level for level in levels}
    else:
        low, high = np.quantile(known, [1 / 3, 2 / 3], method="lower")
        parts = {
            f"up to {low:g}": column <= low,
            f"over {low:g}, up to {high:g}": (column > low) & (column <= high),
            f"over {high:g}": column > high,
        }
    largest = sorted(parts, key=lambda key: -parts[key].sum())[:MOST_SUBGROUPS]
    parts = {key: cases for key, cases in parts.items() if key in largest}
    rest = ~np.isnan(column) & ~np.any([np.zeros(len(column), bool), *parts.values()], axis=0)
    parts |= {"all others": rest, "not recorded": np.isnan(column)}
    return {key: cases for key, cases in parts.items() if cases.any()}


def stratum(evaluation: Evaluation, cases: Array, labels: Array | None = None) -> dict[str, Any]:
    """Discrimination and calibration among some cases, on the resamples of the whole cohort."""
    labels = (evaluation.labels if labels is None else labels)[cases]
    probabilities, groups = evaluation.probabilities[cases], evaluation.predictions.groups[cases]
    sizes = {n: len(np.unique(groups[labels == n])) for n in np.unique(labels).tolist()}
    ranked = np.isin(labels, [n for n, size in sizes.items() if size >= LEAST_PATIENTS])
    positive = evaluation.schema.positive_number

    def statistics(every: Array) -> dict[str, Array]:
        weights = every[cases]
        draws = {
            "accuracy": metrics.top_k(labels, probabilities, 1, weights),
            "brier": metrics.brier(labels, probabilities, weights),
            "ece": metrics.ece(labels, probabilities, weights),
        }
        if len(np.unique(labels[ranked])) > 1:
            draws["auroc"] = metrics.mean_auroc(
                labels[ranked], probabilities[ranked], weights[ranked]
            )
        if positive is not None:
            truth, risks = labels == positive, probabilities[:, positive]
            called = probabilities.argmax(axis=1) == positive
            for key in ("sensitivity", "specificity"):
                draws[key] = metrics.share(*metrics.two_by_two(truth, called)[key], weights)
            draws["excess_risk"] = metrics.mean(risks - truth, weights)
        return draws

    draws = evaluation.resample(statistics) if len(labels) >= LEAST_CASES else {}
    behind = {"auroc": min(sizes.values(), default=0), "accuracy": len(np.unique(groups))}
    behind |= {"sensitivity": sizes.get(positive, 0)}
    behind |= {"specificity": behind["accuracy"] - behind["sensitivity"]}
    keys = ("auroc", "accuracy", "sensitivity", "specificity", "brier", "ece", "excess_risk")
    found = {key: estimate(values, behind.get(key, 0)) for key, values in draws.items()}
    return {"cases": len(labels), "patients": behind["accuracy"]} | {
        key: found.get(key, NOT_ESTIMABLE) for key in keys
    }


def against_readers(
    evaluation: Evaluation, calls: Mapping[str, Array], margin: float, lines: Array
) -> list[dict[str, Any]]:
    """Non-inferiority of the model's sensitivity, where it is as specific as the reader."""
    rows = []
    for reader, own in calls.items():
        for n in evaluation.schema.reported:
            verdicts = np.where(own < 0, UNKNOWN, own == n)
            row: dict[str, Any] = against_calls(evaluation, [n], verdicts, lines) | {
                "reader": reader
            }
            low = row["matched"]["difference"]["sensitivity"]["low"]
            # With few cases every resample can agree, which shows nothing. An unseen share of
            # the reader's finds this large could still be missed.
            patients = evaluation.patients((evaluation.labels == n) & (own >= 0))
            enough = patients > 0 and 1 - 0.025 ** (1 / patients) < margin
            rows.append(row | {"non_inferior": low is not None and low > -margin and enough})
    return rows


def against_amounts(evaluation: Evaluation, amounts: Amounts, estimated: Array) -> dict[str, Any]:
    """How well the logarithm of the biomarker was estimated."""
    known = np.isfinite(estimated) & np.isfinite(amounts.logs)
    truth, found = amounts.logs[known], estimated[known]
    draws = evaluation.resample(
        lambda w: {
            "correlation": metrics.correlation(truth, found, w[known]),
            "log10_error": metrics.mean(abs(truth - found), w[known]),
        }
    )
    return {"name": amounts.name} | {key: estimate(values) for key, values in draws.items()}
