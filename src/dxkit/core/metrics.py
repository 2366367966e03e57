"""Metrics of weighted cases. Each takes weights (cases, resamples) and gives one row back."""

import numpy as np

from dxkit.core.arrays import Array, prevalence

ECE_BINS = 15
NEWTON_STEPS = 25


def mean(values: Array, weights: Array) -> Array:
    return values @ weights / weights.sum(axis=0)


def share(part: Array, whole: Array, weights: Array) -> Array:
    """Of the cases in `whole`, the share that is also in `part`."""
    return (part & whole) @ weights / (whole @ weights)


def two_by_two(truth: Array, called: Array) -> dict[str, tuple[Array, Array]]:
    """The part and the whole of each rate, for `share`."""
    return {
        "sensitivity": (called, truth),
        "specificity": (~called, ~truth),
        "ppv": (truth, called),
        "npv": (~truth, ~called),
    }


def auroc(truth: Array, scores: Array, weights: Array) -> Array:
    """The chance that a positive case outranks a negative one; a tie counts as half."""
    above, at_or_above, negatives = outranking(scores[truth], scores[~truth], weights[~truth])
    positives = weights[truth]
    beaten = (positives * (above + at_or_above)).sum(axis=0) / 2
    return 1 - beaten / (positives.sum(axis=0) * negatives)


def mean_auroc(labels: Array, scores: Array, weights: Array, folds: Array | None = None) -> Array:
    """The mean AUROC of the classes that are there, each against the rest."""
    classes = np.unique(labels)
    classes = classes[1:] if scores.shape[1] == len(classes) == 2 else classes
    return np.mean([auroc_within(labels == n, scores[:, n], weights, folds) for n in classes], 0)


def mixed_folds(truth: Array, folds: Array) -> list[Array]:
    """The cases of each fold that has both a positive and a negative one."""
    each = (np.flatnonzero(folds == fold) for fold in np.unique(folds))
    return [cases for cases in each if 0 < truth[cases].sum() < len(cases)]


def fold_weight(truth: Array, weights: Array) -> Array:
    """van Elteren's weight of a stratum, which is about the precision of its AUROC."""
    positives, negatives = truth @ weights, ~truth @ weights
    return positives * negatives / np.maximum(positives + negatives, 1)


def auroc_within(truth: Array, scores: Array, weights: Array, folds: Array | None) -> Array:
    """The weighted mean of each fold's AUROC; without folds, the pooled one.

    The model that scores one site has learned the prevalence of the others. So if the sites
    differ, a ranking of cases across folds says little about any model.
    """
    if folds is None:
        return auroc(truth, scores, weights)
    total, weight = np.zeros((2, weights.shape[1]))
    for cases in mixed_folds(truth, folds):
        own = fold_weight(truth[cases], weights[cases])
        total += own * np.nan_to_num(auroc(truth[cases], scores[cases], weights[cases]))
        weight += own
    return total / weight


def at_one_prevalence(labels: Array, probabilities: Array, folds: Array) -> Array:
    """Out-of-fold probabilities, as if every fold's model had learned the cohort's prevalence.

    That lets an AUPRC be pooled. A mean of each fold's would be biased upwards in small folds.
    """
    n_classes = probabilities.shape[1]
    shifted = probabilities * prevalence(labels, n_classes)
    for fold in np.unique(folds):
        shifted[folds == fold] /= prevalence(labels[folds != fold], n_classes)
    return shifted / shifted.sum(axis=1, keepdims=True)


def correlation(x: Array, y: Array, weights: Array) -> Array:
    """Pearson's."""
    a, b = mean(x, weights), mean(y, weights)
    spreads = (mean(x * x, weights) - a * a) * (mean(y * y, weights) - b * b)
    return (mean(x * y, weights) - a * b) / np.sqrt(spreads)


def auprc(truth: Array, scores: Array, weights: Array) -> Array:
    """Average precision, without interpolation."""
    positives = weights[truth]
    _, true, total = outranking(scores[truth], scores[truth], positives)
    _, false, _ = outranking(scores[truth], scores[~truth], weights[~truth])
    return (positives * true / np.maximum(true + false, 1e-12)).sum(axis=0) / total


def outranking(cuts: Array, scores: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The weight of the scores above each cut, at or above it, and in all."""
    order = np.argsort(-scores, kind="stable")
    running = np.zeros((len(scores) + 1, weights.shape[1]))
    np.cumsum(weights[order], axis=0, out=running[1:])
    ranked = -scores[order]
    above, reached = ranked.searchsorted(-cuts, "left"), ranked.searchsorted(-cuts, "right")
    return running[above], running[reached], running[-1]


def log_loss(labels: Array, probabilities: Array, weights: Array) -> Array:
    return mean(-np.log(probabilities[np.arange(len(labels)), labels]), weights)


def brier(labels: Array, probabilities: Array, weights: Array) -> Array:
    """Squared error summed over the classes; with two, that of the positive one alone."""
    n_classes = probabilities.shape[1]
    errors = ((probabilities - np.eye(n_classes)[labels]) ** 2).sum(axis=1)
    return mean(errors / (2 if n_classes == 2 else 1), weights)


def ece(labels: Array, probabilities: Array, weights: Array) -> Array:
    """Expected calibration error of the top class, in 15 equal bins (Guo et al. 2017)."""
    return abs(calibration_gaps(labels, probabilities, weights)).sum(axis=0)


def calibration_gaps(labels: Array, probabilities: Array, weights: Array) -> Array:
    """Shape (bins, resamples): accuracy less confidence, times the bin's share of the cases."""
    confidence = probabilities.max(axis=1)
    gaps = (probabilities.argmax(axis=1) == labels) - confidence
    bins = np.ceil(confidence * ECE_BINS) == np.arange(1, ECE_BINS + 1)[:, None]
    return mean(bins * gaps, weights)


def in_top_k(labels: Array, probabilities: Array, k: int) -> Array:
    """Whether each case's class is among its `k` likeliest."""
    best = np.argsort(-probabilities, axis=1, kind="stable")[:, :k]
    return (best == labels[:, None]).any(axis=1)


def kappa(first: Array, second: Array, weights: Array) -> Array:
    """Cohen's unweighted kappa between two sets of class numbers."""
    chance = chance_agreement(first, second, weights)
    return (mean(first == second, weights) - chance) / (1 - chance)


def chance_agreement(first: Array, second: Array, weights: Array) -> Array:
    classes = np.arange(max(first.max(), second.max()) + 1)[:, None]
    return (mean(first == classes, weights) * mean(second == classes, weights)).sum(axis=0)


def calibration_slope(
    truth: Array, risks: Array, weights: Array, folds: Array | None = None
) -> Array:
    """The slope of a logistic regression of the outcome on the log odds (Cox 1958).

    With `folds`, each has an intercept of its own. Where the classes are separated there is no
    finite slope, and it is NaN.
    """
    parts = mixed_folds(truth, np.zeros(len(truth)) if folds is None else folds)
    logits = _logit(risks)
    if not any(np.ptp(logits[cases]) > 1e-9 for cases in parts):
        return np.full(weights.shape[1], np.nan)
    used = np.concatenate(parts)
    member = np.repeat(np.eye(len(parts)), [len(cases) for cases in parts], axis=1)
    centred = np.concatenate([logits[cases] - logits[cases].mean() for cases in parts])
    return _fit_line(truth[used], centred, member, weights[used], fixed_slope=False)[-1]


def calibration_intercept(truth: Array, risks: Array, weights: Array) -> Array:
    """The intercept of that regression with the slope held at 1: calibration in the large."""
    return _fit_line(truth, _logit(risks), np.ones((1, len(truth))), weights, fixed_slope=True)[0]


def _logit(risks: Array) -> Array:
    return np.log(risks) - np.log1p(-risks)


def _fit_line(truth: Array, x: Array, member: Array, weights: Array, fixed_slope: bool) -> Array:
    """Logistic regression by Newton's method, on every resample at once.

    `member` has shape (strata, cases). The result has a row for each stratum's intercept and a
    last one for the slope, and is NaN for a resample that does not converge.
    """
    design = np.vstack([member, x])
    start = np.r_[np.zeros(len(member)), float(fixed_slope)][:, None]
    if weights.shape[1] > 1:  # the fit to all cases is close to every resample's
        whole = _fit_line(truth, x, member, np.ones((len(x), 1)), fixed_slope)
        start = whole if np.isfinite(whole).all() else start
    fitted, moving = np.repeat(start, weights.shape[1], axis=1), np.arange(weights.shape[1])
    observed = (design * truth) @ weights
    for _ in range(NEWTON_STEPS):
        risks = 1 / (1 + np.exp(-design.T @ fitted[:, moving]))
        expected = weights * risks
        spread, gradient = expected * (1 - risks), observed[:, moving] - design @ expected
        # No two intercepts share a case, so they can be eliminated one by one.
        own, shared = member @ spread + 1e-10, (member * x) @ spread
        slope = np.zeros(len(moving))
        if not fixed_slope:
            curvature = x**2 @ spread - (shared**2 / own).sum(axis=0) + 1e-10
            slope = (gradient[-1] - (shared * gradient[:-1] / own).sum(axis=0)) / curvature
        step = np.vstack([(gradient[:-1] - shared * slope) / own, slope])
        fitted[:, moving] += step / np.maximum(1, abs(step).max(axis=0) / 2)
        # A stratum may lack a class in a resample. Its intercept then drifts, and does no harm.
        wanted = abs(step[0] if fixed_slope else slope)
        unsettled = ~((wanted < 1e-3) & ((gradient * step).sum(axis=0) < 1e-3))
        moving, weights = moving[unsettled], weights[:, unsettled]
        if not len(moving):
            break
    fitted[:, moving] = np.nan
    return fitted
