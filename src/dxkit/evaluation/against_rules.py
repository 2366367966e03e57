"""The model beside a clinical rule or a reader, on the cases for which that has an answer."""

from typing import Any

import numpy as np

from dxkit.cohort.rules.applying import Rule
from dxkit.cohort.rules.language import UNKNOWN
from dxkit.core import metrics
from dxkit.core.arrays import Array
from dxkit.evaluation.intervals import Intervals, binomial_variance
from dxkit.evaluation.performance import Evaluation


def against_rule(
    evaluation: Evaluation, rule: Rule, verdicts: Array, lines: Array
) -> dict[str, Any]:
    about = {"title": rule.title, "condition": rule.condition.text}
    return about | against_calls(evaluation, rule.classes, verdicts, lines)


def against_calls(
    evaluation: Evaluation, classes: list[int], verdicts: Array, lines: Array
) -> dict[str, Any]:
    """Paired sensitivity and specificity, and the rows on which the two disagree."""
    answered, truth = verdicts != UNKNOWN, np.isin(evaluation.labels, classes)
    risks = evaluation.probabilities[:, classes].sum(axis=1)
    calls = {"rule": verdicts == 1, "model": np.isin(evaluation.predicted, classes)}
    sides = {"sensitivity": answered & truth, "specificity": answered & ~truth}

    def statistics(weights: Array) -> dict[tuple[str, str], Array]:
        draws = {
            (who, key): metrics.share(call == truth, cases, weights)
            for who, call in calls.items()
            for key, cases in sides.items()
        }
        draws["matched", "sensitivity"], draws["matched", "specificity"] = at_specificity(
            truth[answered], risks[answered], draws["rule", "specificity"], weights[answered]
        )
        return draws

    draws = evaluation.resample(statistics)
    result: dict[str, Any] = {
        "classes": [evaluation.schema.classes[n] for n in classes],
        "unknown": int((~answered).sum()),
        "cases": {key: int(cases.sum()) for key, cases in sides.items()},
    }
    intervals = evaluation.intervals
    for who, call in calls.items():
        own = Intervals() if who == "rule" else intervals  # a rule was not trained on these cases
        groups = evaluation.predictions.groups
        result[who] = {key: own.proportion(call == truth, sides[key], groups) for key in sides}
    result["matched"] = {
        key: intervals.bounded(draws["matched", key], binomial_variance(evaluation.patients(cases)))
        for key, cases in sides.items()
    }
    for who in ("model", "matched"):
        result[who]["difference"] = {
            key: intervals.percentile(draws[who, key] - draws["rule", key]) for key in sides
        }
    split = answered & (calls["rule"] != calls["model"])
    result["disagreements"] = {
        who: {key: lines[split & cases & (call == truth)].tolist() for key, cases in sides.items()}
        for who, call in calls.items()
    }
    return result


def at_specificity(
    truth: Array, risks: Array, wanted: Array, weights: Array
) -> tuple[Array, Array]:
    """Sensitivity and specificity at the lowest threshold that is at least as specific as wanted.

    The threshold is found again in each resample, so the interval allows for choosing it.
    """
    cuts = np.r_[np.unique(risks), np.inf]
    _, true, positives = metrics.outranking(cuts, risks[truth], weights[truth])
    _, false, negatives = metrics.outranking(cuts, risks[~truth], weights[~truth])
    specificity = 1 - false / negatives
    best = (specificity >= wanted - 1e-12).argmax(axis=0), np.arange(weights.shape[1])
    return np.where(negatives > 0, true[best] / positives, np.nan), specificity[best]
