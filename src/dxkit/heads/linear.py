"""Regularised logistic heads: on the features, and on a smooth kernel of them."""

import numpy as np
from scipy import linalg
from sklearn.linear_model import LogisticRegression

from dxkit.arrays import Array
from dxkit.heads.scorers import Kernel, Linear, similarities
from dxkit.heads.task import Task

LANDMARKS = 256


def fit_linear(task: Task, budget: float = 20) -> Linear:
    """Logistic regression whose features share a prior variance of `budget` in the log odds."""
    x = task.x
    strength = budget / max(x.shape[1], 20)
    if x.shape[1] <= len(x):
        return logistic(x, task.labels, strength)
    # With more features than cases, the solution lies in the span of the cases. Solving it
    # there gives the same weights, and each step costs cases squared.
    if "span" not in task.shared:
        gram = (x @ x.T).astype(float)
        gram[np.diag_indices_from(gram)] += 1e-3 * gram.trace() / len(x)
        task.shared["span"] = linalg.cholesky(gram, lower=True).astype(np.float32)
    span = task.shared["span"]
    small = logistic(span, task.labels, strength)
    dual = linalg.solve_triangular(span, small.weights, lower=True, trans="T")
    return Linear(x.T @ dual.astype(np.float32), small.bias)


def fit_shrunk(task: Task) -> Linear:
    """Logistic regression with a far stronger penalty, for weak signals in many features."""
    return fit_linear(task, budget=1.5)


def fit_kernel(task: Task) -> Kernel:
    """Logistic regression on a Gaussian kernel, in Nyström's approximation.

    The landmarks are random mixtures of all cases, so that the model holds no patient's row.
    """
    x = task.x.astype(float)
    mixtures = np.random.default_rng(task.seed).normal(size=(LANDMARKS, len(x)))
    landmarks = (mixtures @ x / np.sqrt(len(x))).astype(np.float32)
    gamma = 0.25 / float(x.var(axis=0).sum())
    spectrum, axes = linalg.eigh(similarities(landmarks, landmarks, gamma), driver="evd")
    whiten = axes[:, spectrum > 1e-6] / np.sqrt(spectrum[spectrum > 1e-6])
    fitted = logistic(similarities(x, landmarks, gamma) @ whiten, task.labels, 10)
    return Kernel(landmarks, gamma, Linear(whiten @ fitted.weights, fitted.bias))


def logistic(x: Array, labels: Array, strength: float) -> Linear:
    """Multinomial logistic regression with prior variance `strength` for each weight."""
    two = labels.max() == 1
    # scikit-learn fits the difference of two classes' weights, which has twice the variance.
    model = LogisticRegression(C=strength * (1 + two), tol=3e-4, max_iter=500).fit(x, labels)
    weights, bias = model.coef_.T, model.intercept_
    if two:
        weights, bias = np.hstack([-weights, weights]) / 2, np.hstack([-bias, bias]) / 2
    return Linear(weights, bias)
