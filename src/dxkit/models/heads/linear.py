"""Regularised logistic heads: on the features, and on a smooth kernel of them."""

from collections.abc import Callable

import numpy as np
from scipy import linalg
from sklearn.linear_model import Ridge

from dxkit.core.arrays import Array
from dxkit.models.heads.scorers import Kernel, Linear, Regression, nystroem_whitening, similarities
from dxkit.models.heads.task import Task
from dxkit.models.logistic import logistic_regression

TOTAL_PRIOR_VARIANCE = 20.0
LARGE = 4000
LANDMARKS = 256


def fit_linear(task: Task, total_variance: float = TOTAL_PRIOR_VARIANCE) -> Linear:
    """Logistic regression whose features share `total_variance`, a prior on the log odds."""
    return _in_span(task, lambda x: logistic(x, task, prior_variance(task, total_variance)))


def prior_variance(task: Task, total_variance: float = TOTAL_PRIOR_VARIANCE) -> float:
    """That of each weight, which is at most 1 by default."""
    return total_variance / max(task.x.shape[1], TOTAL_PRIOR_VARIANCE)


def fit_shrunk(task: Task) -> Linear:
    """Logistic regression with a far stronger penalty, for weak signals in many features."""
    return fit_linear(task, total_variance=1.5)


def fit_ridge(task: Task) -> Linear:
    """Least squares on the classes, a discriminant that wrong labels disturb less.

    Dividing by the prevalence turns its output into log odds, to first order.
    """
    shares = task.one_hot.mean(axis=0)
    targets = (task.one_hot / shares - 1).astype(np.float32)

    def fit(x: Array) -> Linear:
        ridge = _ridge(2.0 * task.x.shape[1], x).fit(x, targets)
        return Linear(ridge.coef_.T, np.log(shares))

    return _in_span(task, fit)


def fit_regression(task: Task) -> Regression:
    """Ridge regression on the logarithm of the biomarker."""
    continuous_target = task.continuous_target
    assert continuous_target is not None
    middle = continuous_target.logs.mean()

    def fit(x: Array) -> Linear:
        ridge = _ridge(task.x.shape[1], x).set_params(copy_X=True)
        weights = ridge.fit(x, continuous_target.logs - middle, task.weights).coef_
        return Linear(weights[:, None].astype(np.float32), np.array([middle], np.float32))

    # Only roughly right: calibration sets the slope.
    slope = (2.5 if continuous_target.above else -2.5) / max(
        float(continuous_target.logs.std()), 1e-6
    )
    return Regression(_in_span(task, fit), continuous_target.cut, slope)


def _is_large(x: Array) -> bool:
    """Whether a few passes over the matrix cost less than its square does."""
    return min(x.shape) > LARGE


def _ridge(penalty: float, x: Array) -> Ridge:
    solver = "sparse_cg" if _is_large(x) else "auto"
    return Ridge(penalty, fit_intercept=False, copy_X=False, solver=solver, tol=3e-3)


def _in_span(task: Task, fit: Callable[[Array], Linear]) -> Linear:
    """Fit a penalised linear model, on a smaller matrix that gives the same weights.

    With more features than cases, the solution lies in the span of the cases.
    """
    x = task.x
    if x.shape[1] <= len(x) or _is_large(x):
        return fit(x)
    if "span" not in task.shared:
        gram = x @ x.T
        gram[np.diag_indices_from(gram)] += 1e-3 * gram.trace() / len(x)
        task.shared["span"] = np.linalg.cholesky(gram)
    span = task.shared["span"]
    small = fit(span)
    dual = linalg.solve_triangular(span, small.weights, lower=True, trans="T", check_finite=False)
    return Linear((dual.T.astype(np.float32) @ x).T, small.bias)


def fit_kernel(task: Task) -> Kernel:
    """Logistic regression on a Gaussian kernel, in Nyström's approximation.

    The landmarks are random mixtures of all cases, so that the model holds no patient's row.
    """
    x = task.x.astype(float)
    mixtures = np.random.default_rng(task.seed).normal(size=(LANDMARKS, len(x)))
    landmarks = (mixtures @ x / np.sqrt(len(x))).astype(np.float32)
    gamma = 0.25 / float(x.var(axis=0).sum())
    whiten = nystroem_whitening(landmarks, gamma)
    fitted = logistic(similarities(x, landmarks, gamma) @ whiten, task, 10)
    return Kernel(landmarks, gamma, Linear(whiten @ fitted.weights, fitted.bias))


def logistic(x: Array, task: Task, strength: float) -> Linear:
    """Multinomial logistic regression with prior variance `strength` for each weight."""
    two = task.n_classes == 2
    # scikit-learn fits the difference of two classes' weights, which has twice the variance.
    model = logistic_regression(strength * (1 + two), tol=3e-4, max_iter=500)
    model.fit(x, task.labels, task.weights)
    weights, bias = model.coef_.T, model.intercept_
    if two:
        weights, bias = np.hstack([-weights, weights]) / 2, np.hstack([-bias, bias]) / 2
    return Linear(weights, bias)
