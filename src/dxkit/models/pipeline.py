"""A fitted model as plain data: for each input, scale, score and blend; then fuse."""

from collections.abc import Mapping
from typing import Literal

import msgspec
import numpy as np

from dxkit.core.arrays import Array, log_softmax, softmax
from dxkit.features.inputs import Matrix
from dxkit.models.calibration.blend import Blend
from dxkit.models.decisions import Decisions
from dxkit.models.fusion import Fusion
from dxkit.models.heads.reconstruction_error import ReconstructionError
from dxkit.models.heads.scaling import Scaler
from dxkit.models.heads.scorers import Regression, Scorer
from dxkit.models.heads.typicality import Typicality

PROBABILITY_FLOOR = 1e-3
"""Added to each head's probabilities, so that one overconfident head cannot veto a class."""


class Ensemble(msgspec.Struct, frozen=True):
    """The heads of one input, fitted to the same cases."""

    scaler: Scaler | None
    scorers: dict[str, Scorer | None]
    """None where there was nothing to learn from: one class, or no feature that varied."""
    seen: Array
    """The classes that the scorers know."""
    prevalence: Array
    typicality: Typicality | None = None
    pool: Literal["vectors", "sum", "median"] = "vectors"
    """Unless `vectors`, each item is scored, and this joins a case's probabilities."""
    reconstruction_error: ReconstructionError | None = msgspec.field(
        default=None, name="familiarity"
    )

    def __call__(self, matrix: Matrix) -> Array:
        """Log probabilities of shape (heads, cases, classes), NaN where the input is absent."""
        present = matrix.present
        logs = np.full((len(self.scorers), len(present), len(self.prevalence)), np.nan)
        if self.pool == "vectors" and present.any():
            logs[:, present] = self.finish(self.scores(matrix.values[present])[:, :, None])
        for case in np.flatnonzero(present) if self.pool != "vectors" else ():
            logs[:, [case]] = self.finish(self.scores(matrix.items[case])[:, None])
        return logs

    def scores(self, rows: Array) -> Array:
        """Shape (heads, rows, classes seen)."""
        if self.scaler is None:
            return np.zeros((len(self.scorers), len(rows), 0))
        x = self.scaler(rows)
        return np.array([scorer(x) for scorer in self.scorers.values() if scorer], float)

    def finish(self, scores: Array) -> Array:
        """Log probabilities, from scores of shape (heads, cases, items, classes seen)."""
        shares = np.tile(self.prevalence, (*scores.shape[:2], 1))
        if self.scaler is not None:
            join = np.median if self.pool == "median" else np.mean
            shares[..., self.seen] = join(softmax(scores), axis=2)
        return log_softmax(np.log(shares + PROBABILITY_FLOOR))


class Branch(msgspec.Struct, frozen=True):
    ensemble: Ensemble = msgspec.field(name="panel")
    blend: Blend

    def __call__(self, matrix: Matrix) -> Array:
        return self.blend(self.ensemble(matrix))


class Pipeline(msgspec.Struct, frozen=True):
    branches: dict[str, Branch]
    fusion: Fusion
    decisions: Decisions | None = None
    """They take the probabilities as they are before any recalibration."""
    ood_thresholds: dict[str, float] = msgspec.field(default_factory=dict, name="strangest")
    """For each input, the out-of-distribution (OOD) score past which a case is flagged."""
    recalibration: Blend | None = None

    def __call__(self, matrices: Mapping[str, Matrix]) -> Array:
        """Calibrated probabilities of shape (cases, classes)."""
        return self.recalibrated(self.fusion(self.logs(matrices)))

    def logs(self, matrices: Mapping[str, Matrix]) -> dict[str, Array]:
        return {name: branch(matrices[name]) for name, branch in self.branches.items()}

    def recalibrated(self, probabilities: Array) -> Array:
        """Fused probabilities, adjusted to another hospital if the model was."""
        if self.recalibration is None:
            return probabilities
        return Fusion([], probabilities[0])({"": self.recalibration(np.log(probabilities)[None])})

    def typicality(self, matrices: Mapping[str, Matrix], probabilities: Array) -> Array:
        """How typical each case is of its likeliest class: the mean over the inputs it has."""
        called = probabilities.argmax(axis=1)
        each = np.full((len(self.branches), len(called)), np.nan)
        for row, (name, branch) in zip(each, self.branches.items(), strict=True):
            ensemble, present = branch.ensemble, matrices[name].present
            if ensemble.typicality and ensemble.scaler and present.any():
                x = ensemble.scaler(matrices[name].values[present])
                row[present] = ensemble.typicality(x, called[present])
        return _mean_of_known(each)

    def ood_scores(self, matrices: Mapping[str, Matrix]) -> Array:
        """Shape (cases, inputs): the PCA reconstruction error of each; NaN if absent."""
        each = []
        for name, branch in self.branches.items():
            ensemble, present = branch.ensemble, matrices[name].present
            each.append(row := np.full(len(present), np.nan))
            if ensemble.reconstruction_error and ensemble.scaler and present.any():
                row[present] = ensemble.reconstruction_error(
                    ensemble.scaler, matrices[name].values[present]
                )
        return np.column_stack(each)

    def out_of_distribution(self, matrices: Mapping[str, Matrix]) -> Array:
        """Shape (cases, inputs): which are unlike the training data."""
        return self.ood_scores(matrices) > [
            self.ood_thresholds.get(n, np.inf) for n in self.branches
        ]

    def estimated_logs(self, matrices: Mapping[str, Matrix]) -> Array:
        """The estimated logarithm of the biomarker; NaN for a model that learned none."""
        each = [np.full(len(next(iter(matrices.values())).values), np.nan)]
        for name, branch in self.branches.items():
            for scorer in branch.ensemble.scorers.values():
                present, scaler = matrices[name].present, branch.ensemble.scaler
                if isinstance(scorer, Regression) and scaler and present.any():
                    each.append(row := each[0].copy())
                    row[present] = scorer.model(scaler(matrices[name].values[present]))[:, 0]
        return _mean_of_known(np.array(each))


def _mean_of_known(rows: Array) -> Array:
    return np.ma.masked_invalid(rows).mean(axis=0).filled(np.nan)
