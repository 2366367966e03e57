"""Metrics of weighted cases. Each takes weights (cases, resamples) and gives one row back."""

import numpy as np

from dxkit.arrays import Array

ECE_BINS = 15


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


def mean_auroc(labels: Array, scores: Array, weights: Array) -> Array:
    """The mean AUROC of the classes that are there, each against the rest."""
    classes = np.unique(labels)
    classes = classes[1:] if scores.shape[1] == len(classes) == 2 else classes
    return np.mean([auroc(labels == n, scores[:, n], weights) for n in classes], axis=0)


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
    confidence = probabilities.max(axis=1)
    gaps = (probabilities.argmax(axis=1) == labels) - confidence
    bins = np.ceil(confidence * ECE_BINS) == np.arange(1, ECE_BINS + 1)[:, None]
    return abs((bins * gaps) @ weights).sum(axis=0) / weights.sum(axis=0)


def top_k(labels: Array, probabilities: Array, k: int, weights: Array) -> Array:
    best = np.argsort(-probabilities, axis=1, kind="stable")[:, :k]
    return mean((best == labels[:, None]).any(axis=1), weights)


def kappa(first: Array, second: Array, weights: Array) -> Array:
    """Cohen's unweighted kappa between two sets of class numbers."""
    classes = np.arange(max(first.max(), second.max()) + 1)[:, None]
    chance = (mean(first == classes, weights) * mean(second == classes, weights)).sum(axis=0)
    return (mean(first == second, weights) - chance) / (1 - chance)


def calibration_line(truth: Array, risks: Array, weights: Array) -> tuple[Array, Array]:
    """The calibration slope, and the intercept with the slope held at 1.

    Both come from logistic regression of the outcome on the log odds. Where the classes are
    separated there is no finite slope, and it is NaN.
    """
    logits = np.log(risks) - np.log1p(-risks)
    design = np.stack([np.ones_like(logits), logits])
    whole = np.ones((len(truth), 1))
    results = []
    for terms, offset in ((design, 0 * logits), (design[:1], logits)):
        # The fit to all cases is close to every resample's, so few steps remain.
        start = _newton(terms, offset, truth, whole, np.zeros((len(terms), 1)))
        starts = np.repeat(np.nan_to_num(start), weights.shape[1], axis=1)
        results.append(_newton(terms, offset, truth, weights, starts)[-1])
    slope, intercept = results
    return slope if np.ptp(logits) > 1e-9 else slope * np.nan, intercept


def _newton(terms: Array, offset: Array, truth: Array, weights: Array, beta: Array) -> Array:
    products = (terms[:, None] * terms).reshape(-1, len(truth))
    observed = (terms * truth) @ weights
    moving = np.arange(weights.shape[1])
    for _ in range(25):
        risks = 1 / (1 + np.exp(-(terms.T @ beta[:, moving] + offset[:, None])))
        expected = weights * risks
        curvature = (products @ (expected * (1 - risks))).T.reshape(-1, len(terms), len(terms))
        slope = (observed[:, moving] - terms @ expected).T[..., None]
        step = np.linalg.solve(curvature + 1e-10 * np.eye(len(terms)), slope)[..., 0].T
        size = abs(step).max(axis=0)
        beta[:, moving] += step / np.maximum(1, size)
        unsettled = ~(size < 1e-3)
        moving, weights = moving[unsettled], weights[:, unsettled]
        if not len(moving):
            break
    beta[:, moving] = np.nan
    return beta
