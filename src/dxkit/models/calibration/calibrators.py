"""Six calibrators, as scikit-learn classifiers whose features are probabilities.

`X` has a column for each class, in sorted order; for two classes, that of the second will do.
All but the temperature fit each class against the rest, and then renormalise.

Examples
--------
>>> scores, outcomes = [0.1, 0.2, 0.6, 0.7, 0.8, 0.9], [0, 0, 1, 0, 1, 1]
>>> IsotonicCalibrator().fit(scores, outcomes).predict_proba([0.65])
array([[0.5, 0.5]])
"""

from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import xlogy
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.isotonic import IsotonicRegression
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from dxkit.core.arrays import Array, log_softmax, uncertain
from dxkit.models.calibration.blend import LEAST_SLOPE
from dxkit.models.calibration.maps import TINY, Curve, Map, beta_terms
from dxkit.models.logistic import logistic_regression

WEAK_PENALTY = 100.0
"""Enough to keep the weights finite when the classes are separated."""


class Calibrator(ClassifierMixin, BaseEstimator):
    def fit(self, X: Any, y: Any) -> Self:
        """`y` holds the classes, or the numbers of X's columns if some class has no case."""
        probabilities, y = _as_probabilities(X), column_or_1d(y, warn=True)
        check_consistent_length(probabilities, y)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) != (n_classes := probabilities.shape[1]):
            self.classes_, labels = np.arange(n_classes), y
            if not np.isin(y, self.classes_).all():
                raise ValueError(f"X has {n_classes} classes, and y has others.")
        self.n_features_in_ = np.reshape(X, (len(y), -1)).shape[1]
        self.map_ = self._fit(probabilities, labels.astype(int))
        return self

    def _fit(self, probabilities: Array, labels: Array) -> Map:
        fitted = [1] if probabilities.shape[1] == 2 else range(probabilities.shape[1])
        return Map([self._curve(probabilities[:, n], labels == n) for n in fitted])

    def _curve(self, p: Array, truth: Array) -> Curve:
        raise NotImplementedError

    def predict_proba(self, X: Any) -> Array:
        """Calibrated probabilities of shape (cases, classes). None is exactly 0 or 1."""
        check_is_fitted(self)
        probabilities = _as_probabilities(X)
        if probabilities.shape[1] != len(self.classes_):
            raise ValueError(f"X must have a column for each of the {len(self.classes_)} classes.")
        return uncertain(self.map_(probabilities))

    def predict(self, X: Any) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class TemperatureCalibrator(Calibrator):
    """One divisor for all log probabilities (Guo et al. 2017)."""

    def _fit(self, probabilities: Array, labels: Array) -> Map:
        logs, own = np.log(probabilities.clip(TINY)), (np.arange(len(labels)), labels)
        best = minimize_scalar(
            lambda t: -log_softmax(logs / np.exp(t))[own].sum(), bounds=(-3, 4), method="bounded"
        )
        return Map([], float(np.exp(best.x)))


class LogisticCalibrator(Calibrator):
    """A slope and an intercept on the log odds (Platt 1999). It never reverses the order."""

    def _curve(self, p: Array, truth: Array) -> Curve:
        slope, intercept = _rising(beta_terms(p).sum(axis=1, keepdims=True), truth)
        return Curve("beta", p[:0], np.array([slope, slope, intercept]))


class BetaCalibrator(Calibrator):
    """Separate slopes for the two ends (Kull et al. 2017). It never reverses the order."""

    def _curve(self, p: Array, truth: Array) -> Curve:
        return Curve("beta", p[:0], _rising(beta_terms(p), truth))


class IsotonicCalibrator(Calibrator):
    """The best curve that never falls (Zadrozny and Elkan 2002)."""

    def _curve(self, p: Array, truth: Array) -> Curve:
        fitted = IsotonicRegression().fit(p, truth.astype(float))
        return Curve("line", fitted.X_thresholds_, fitted.y_thresholds_)


class HistogramCalibrator(Calibrator):
    """The share of events in each of `bins` equal bins. An empty bin keeps its middle."""

    def __init__(self, bins: int = 20) -> None:
        self.bins = bins

    def _curve(self, p: Array, truth: Array) -> Curve:
        return _Tally(p, truth).histogram(self.bins)[0]


class BBQCalibrator(Calibrator):
    """The mean of histograms of many widths, each weighted by its BIC (Naeini et al. 2015).

    As in netcal, the bins are of equal width.
    """

    def _curve(self, p: Array, truth: Array) -> Curve:
        root, tally = len(p) ** (1 / 3), _Tally(p, truth)
        sizes = np.arange(max(1, int(root / 10)), int(np.ceil(min(len(p) / 5, 10 * root))) + 1)
        curves, likelihoods = zip(*map(tally.histogram, sizes.tolist()), strict=True)
        evidence = np.array(likelihoods) - sizes * np.log(len(p)) / 2
        weights = np.exp(evidence - evidence.max())
        kept = np.flatnonzero(weights > 1e-6)
        edges = np.unique(np.concatenate([curves[n].x for n in kept]))
        heights = [curves[n](np.r_[0, edges]) for n in kept]
        return Curve("steps", edges, np.average(heights, axis=0, weights=weights[kept]))


CALIBRATORS: dict[str, type[Calibrator]] = {
    "temperature": TemperatureCalibrator,
    "logistic": LogisticCalibrator,
    "beta": BetaCalibrator,
    "isotonic": IsotonicCalibrator,
    "histogram": HistogramCalibrator,
    "BBQ": BBQCalibrator,
}


class _Tally:
    """Scores sorted once, so that each histogram costs only its edges."""

    def __init__(self, p: Array, truth: Array) -> None:
        self.scores, self.events = np.sort(p), np.sort(p[truth])

    def histogram(self, bins: int) -> tuple[Curve, float]:
        """The curve, and the log likelihood of the outcomes under it."""
        edges = np.linspace(0, 1, bins + 1)[1:-1]
        cases, events = (
            np.diff(side.searchsorted(edges), prepend=0, append=len(side))
            for side in (self.scores, self.events)
        )
        shares = np.where(cases, events / np.maximum(cases, 1), (np.arange(bins) + 0.5) / bins)
        likelihood = xlogy(events, shares).sum() + xlogy(cases - events, 1 - shares).sum()
        return Curve("steps", edges, shares), float(likelihood)


def _rising(terms: Array, truth: Array) -> Array:
    """Logistic weights and the intercept. A term whose weight would be negative is dropped."""
    weights, used = np.zeros(terms.shape[1] + 1), np.arange(terms.shape[1])
    while len(used) and 0 < truth.sum() < len(truth):
        model = logistic_regression(WEAK_PENALTY, solver="newton-cholesky")
        if (model.fit(terms[:, used], truth).coef_ > 0).all():
            weights[used], weights[-1] = model.coef_[0], model.intercept_[0]
            return weights
        used = np.delete(used, model.coef_[0].argmin())
    weights[:-1] = LEAST_SLOPE
    weights[-1] = np.log((truth.sum() + 0.5) / ((~truth).sum() + 0.5))
    return weights


def _as_probabilities(X: Any) -> Array:
    values = check_array(X, dtype=float, ensure_2d=False)
    values = values.reshape(len(values), -1)
    if not ((values >= 0) & (values <= 1)).all():
        raise ValueError("X must hold probabilities, from 0 to 1.")
    return np.hstack([1 - values, values]) if values.shape[1] == 1 else values
