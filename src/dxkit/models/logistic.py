"""scikit-learn's logistic regression, with its penalty given as a prior."""

from typing import Any

from sklearn.linear_model import LogisticRegression


def logistic_regression(prior_variance: float, **options: Any) -> LogisticRegression:
    """A model whose weights have a Gaussian prior of this variance."""
    model = LogisticRegression(**options)
    # scikit-learn 1.10 replaces C by its inverse, and the onnx extra needs an earlier release.
    if "alpha" in model.get_params():
        return model.set_params(alpha=1 / prior_variance)
    return model.set_params(C=prior_variance)
