"""A fitted model as plain data: for each input, scale, score and blend; then fuse."""

from collections.abc import Mapping

import msgspec
import numpy as np

from dxkit.arrays import Array, log_softmax, softmax
from dxkit.calibration import Blend
from dxkit.fusion import Fusion
from dxkit.heads.scaling import Scaler
from dxkit.heads.scorers import Scorer
from dxkit.heads.typicality import Typicality
from dxkit.inputs import Matrix

DOUBT = 1e-3
"""Added to each head's probabilities, so that one overconfident head cannot veto a class."""


class Panel(msgspec.Struct, frozen=True):
    """The heads of one input, fitted to the same cases."""

    scaler: Scaler | None
    scorers: dict[str, Scorer | None]
    """None where there was nothing to learn from: one class, or no feature that varied."""
    seen: Array
    """The classes that the scorers know."""
    prevalence: Array
    typicality: Typicality | None = None

    def __call__(self, matrix: Matrix) -> Array:
        """Log probabilities of shape (heads, cases, classes), NaN where the input is absent."""
        present = matrix.present
        logs = np.full((len(self.scorers), len(present), len(self.prevalence)), np.nan)
        if not present.any():
            return logs
        x = self.scaler(matrix.values[present]) if self.scaler else None
        for head, scorer in zip(logs, self.scorers.values(), strict=True):
            shares = np.tile(self.prevalence, (present.sum(), 1))
            if scorer is not None and x is not None:
                shares[:, self.seen] = softmax(scorer(x).astype(float))
            head[present] = log_softmax(np.log(shares + DOUBT))
        return logs


class Branch(msgspec.Struct, frozen=True):
    panel: Panel
    blend: Blend

    def __call__(self, matrix: Matrix) -> Array:
        return self.blend(self.panel(matrix))


class Pipeline(msgspec.Struct, frozen=True):
    branches: dict[str, Branch]
    fusion: Fusion

    def __call__(self, matrices: Mapping[str, Matrix]) -> Array:
        """Calibrated probabilities of shape (cases, classes)."""
        return self.fusion({name: branch(matrices[name]) for name, branch in self.branches.items()})

    def typicality(self, matrices: Mapping[str, Matrix], probabilities: Array) -> Array:
        """How typical each case is of its likeliest class: the mean over the inputs it has."""
        called = probabilities.argmax(axis=1)
        each = np.full((len(self.branches), len(called)), np.nan)
        for row, (name, branch) in zip(each, self.branches.items(), strict=True):
            panel, present = branch.panel, matrices[name].present
            if panel.typicality and panel.scaler and present.any():
                x = panel.scaler(matrices[name].values[present])
                row[present] = panel.typicality(x, called[present])
        return np.ma.masked_invalid(each).mean(axis=0).filled(np.nan)
