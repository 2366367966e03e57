"""Fitting the whole procedure inside each fold, and once more on every case."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import sklearn
from msgspec.structs import replace
from sklearn.exceptions import ConvergenceWarning

from dxkit.cohort.biomarker import ContinuousTarget
from dxkit.cohort.schema import MEASUREMENTS, Schema
from dxkit.core.arrays import Array, blocks, prevalence
from dxkit.core.machine import Machine
from dxkit.core.recipe import Recipe
from dxkit.core.splits import Split
from dxkit.features.inputs import Matrix
from dxkit.images.encoders.weights import Encoder
from dxkit.models.decisions import fit_decisions
from dxkit.models.heads import catalogue
from dxkit.models.heads.catalogue import Head
from dxkit.models.heads.foreign import Fitted
from dxkit.models.heads.reconstruction_error import ReconstructionError
from dxkit.models.heads.scaling import Scaler, Standardiser, TableScaler
from dxkit.models.heads.task import Task
from dxkit.models.heads.typicality import Typicality
from dxkit.models.pipeline import Branch, Ensemble, Pipeline
from dxkit.models.stacking import DELIVERED, Scores, Stack, Stacker, Title

TUNED = "fine-tuned"
OOD_SHARE = 0.02
"""The share of held-out training cases that would be flagged as unlike the training data."""
LEAST_FOR_OOD = 20
Tune = Callable[["Learner", str, Split], tuple[Ensemble, Matrix, Encoder]]


@dataclass
class Fold:
    """A model, and the inputs as it sees them: a fine-tuned encoder has vectors of its own."""

    split: Split
    pipeline: Pipeline
    stacks: dict[Title, Stack]
    matrices: Mapping[str, Matrix]
    encoders: dict[str, Encoder]

    def held_out(self) -> dict[str, Matrix]:
        return {name: matrix.take(self.split.test) for name, matrix in self.matrices.items()}

    def predict_all(self, matrices: Mapping[str, Matrix]) -> dict[Title, Array]:
        scores = {
            name: one.ensemble(matrices[name]) for name, one in self.pipeline.branches.items()
        }
        return {title: stack(scores) for title, stack in self.stacks.items()}


@dataclass
class Trained:
    """The final model, and how the procedure that made it did on patients it had not seen."""

    final: Fold
    folds: list[Fold]
    out_of_fold: dict[Title, Array]
    instability: float
    """The share of the variance of the predictions that is owed to which patients trained them."""
    as_delivered: Array | None
    """Held-out scores under the final model's own calibration, if it had every case to fit that."""

    @property
    def pipeline(self) -> Pipeline:
        return self.final.pipeline

    def each_case(self, find: Callable[[Pipeline, Mapping[str, Matrix], Array], Array]) -> Array:
        """Something of each training case, from the model that had not seen it."""
        probabilities = self.out_of_fold[DELIVERED]
        parts = [find(f.pipeline, f.held_out(), probabilities[f.split.test]) for f in self.folds]
        return np.concatenate(parts)[np.argsort(np.hstack([f.split.test for f in self.folds]))]


@dataclass
class _Fit:
    ensemble: Ensemble | None
    scores: Array
    matrix: Matrix | None = None
    encoder: Encoder | None = None


@dataclass
class Learner:
    """Several heads for each input, or a fine-tuned network; then calibration and fusion."""

    schema: Schema
    matrices: Mapping[str, Matrix]
    labels: Array
    groups: Array
    heads: Mapping[str, Head]
    """Empty for the defaults."""
    recipe: Recipe
    continuous_target: ContinuousTarget | None = None
    tuners: Mapping[str, Tune] = field(default_factory=dict)

    def train(self, splits: Sequence[Split], machine: Machine) -> Trained:
        """Run the outer splits, then the final one. Those with the same cases share one fit."""
        *outer, final = splits
        kept = {split.train.tobytes(): split for split in (final, *outer)}
        trains = {s.train.tobytes(): s.train for split in splits for s in (split, *split.inner)}
        frozen = [name for name in self.schema.inputs if name not in self.tuners]
        jobs = [(key, name) for key in {**kept, **trains} for name in frozen]
        work = partial(_fit_frozen, dataclasses.replace(self, tuners={}), final.train.tobytes())
        tasks = [(trains[key], name, key in kept) for key, name in jobs]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            done = dict(zip(jobs, machine.map(work, tasks, "Training", "fits"), strict=True))
        for name, tune in self.tuners.items():
            for key, split in kept.items():
                ensemble, matrix, encoder = tune(self, name, split)
                done[key, name] = _Fit(ensemble, ensemble(matrix), matrix, encoder)

        def held_out(parts: Sequence[Split]) -> Scores:
            """The scores of each part's test cases, one part after another."""
            return {
                name: np.hstack([done[s.train.tobytes(), name].scores[:, s.test] for s in parts])
                for name in self.schema.inputs
            }

        def assemble(split: Split) -> Fold:
            own = {name: done[split.train.tobytes(), name] for name in self.schema.inputs}
            ensembles = {name: fit.ensemble for name, fit in own.items() if fit.ensemble}
            cases, scores = np.hstack([part.test for part in split.inner]), held_out(split.inner)
            heads = {name: list(ensemble.scorers) for name, ensemble in ensembles.items()}
            stacker = Stacker(scores, self.labels[cases], self.groups[cases], self.recipe)
            chosen, positive = stacker.delivered, self.schema.positive_number
            pipeline = Pipeline(
                {name: Branch(ensembles[name], blend) for name, blend in chosen.blends.items()},
                chosen.fusion,
                fit_decisions(stacker.held_out(), stacker.labels, positive, self.recipe),
            )
            matrices = {name: fit.matrix or self.matrices[name] for name, fit in own.items()}
            encoders = {name: fit.encoder for name, fit in own.items() if fit.encoder}
            return Fold(split, pipeline, stacker.stacks(heads), matrices, encoders)

        *folds, last = machine.local.map(assemble, splits, "Calibrating", "folds")
        shape = len(self.labels), len(self.schema.classes)
        out_of_fold: dict[Title, Array] = {}
        for fold in folds:
            scores = held_out([fold.split])
            for title, stack in fold.stacks.items():
                out_of_fold.setdefault(title, np.empty(shape))[fold.split.test] = stack(scores)
        last.pipeline = replace(last.pipeline, ood_thresholds=_ood_thresholds(folds, last))

        def from_inner_fits(fold: Fold) -> Array:
            """The fold's test cases, as each of its inner fits predicts them."""
            parts = [Split(inner.train, fold.split.test) for inner in fold.split.inner]
            return np.array([fold.stacks[DELIVERED](held_out([part])) for part in parts])

        if self.tuners or not folds:
            return Trained(last, folds, out_of_fold, 1.0, None)
        instability = _instability([from_inner_fits(fold) for fold in folds])
        order = np.argsort(np.hstack([part.test for part in final.inner]))
        as_delivered = last.stacks[DELIVERED](held_out(final.inner))[order]
        return Trained(last, folds, out_of_fold, instability, as_delivered)

    def take(self, cases: Array) -> "Learner":
        """A learner that has only these cases."""
        matrices = {name: matrix.take(cases) for name, matrix in self.matrices.items()}
        own = self.labels[cases], self.groups[cases], self.heads, self.recipe
        return Learner(
            self.schema,
            matrices,
            *own,
            self.continuous_target and self.continuous_target.take(cases),
        )

    def heads_of(self, name: str) -> Mapping[str, Head]:
        tabular = name == MEASUREMENTS or name in self.schema.measured
        default = catalogue.FOR_MEASUREMENTS if tabular else catalogue.FOR_VECTORS
        named = {} if name in self.schema.measured else dict(self.heads)
        if self.continuous_target:
            return named | catalogue.choose_heads(["regression"])
        return named or catalogue.choose_heads(default)

    def fit_ensemble(self, name: str, train: Array, keep: bool = True) -> Ensemble:
        """`keep` adds what only a model that will meet new cases needs."""
        matrix, heads = self.matrices[name], self.heads_of(name)
        train = train[matrix.present[train]]
        seen = np.unique(self.labels[train])
        shares = prevalence(self.labels[train], len(self.schema.classes))
        if len(seen) > 1:
            scaler, task = self.task(name, train, bool(matrix.items))
            if task.x.any():
                scorers: dict[str, Any] = {head: fit(task) for head, fit in heads.items()}
                ensemble = Ensemble(scaler, scorers, seen, shares, pool=self.pool_of(name))
                if not keep:
                    return ensemble
                x = scaler(matrix.values[train]) if matrix.items else task.x
                return self.with_typicality_and_ood(ensemble, x, train)
        return Ensemble(None, dict.fromkeys(heads), seen, shares)

    def pool_of(self, name: str) -> Any:
        return self.recipe.pool if self.matrices[name].items else "vectors"

    def with_typicality_and_ood(self, ensemble: Ensemble, x: Array, train: Array) -> Ensemble:
        typicality = Typicality.fit(x, self.labels[train])
        return replace(
            ensemble, typicality=typicality, reconstruction_error=ReconstructionError.fit(x)
        )

    def task(self, name: str, train: Array, by_item: bool = False) -> tuple[Scaler, Task]:
        """What a head learns from. With `by_item`, each item inherits its case's label."""
        matrix = self.matrices[name]
        if by_item:
            values = np.vstack([matrix.items[case] for case in train])
            train = train.repeat([len(matrix.items[case]) for case in train])
        else:
            values = matrix.values[train]
        scaler, labels = self.fit_scaler(name, values), self.labels[train]
        if isinstance(scaler, Standardiser):  # in place: a copy can take gigabytes
            for block in blocks(values):
                block[:] = scaler(block)
        else:
            values = scaler(values)
        codes = np.unique(labels).searchsorted(labels)
        task = Task(values, codes, self.groups[train], self.recipe.seed)
        task.continuous_target = self.continuous_target and self.continuous_target.take(train)
        return scaler, task

    def fit_scaler(self, name: str, values: Array) -> Scaler:
        if name == MEASUREMENTS:
            n_levels = [len(feature.levels) for feature in self.schema.features]
            return TableScaler.fit(values, n_levels, self.recipe.scaling == "range")
        if name in self.schema.measured:
            return TableScaler.fit(values, [0] * values.shape[1])
        return Standardiser.fit(values)


def _fit_frozen(learner: Learner, final: bytes, task: tuple[Array, str, bool]) -> _Fit:
    train, name, keep = task
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        ensemble = learner.fit_ensemble(name, train, keep)
    unseen = np.setdiff1d(np.arange(len(learner.labels)), train)
    scores = np.full((len(ensemble.scorers), len(learner.labels), len(ensemble.prevalence)), np.nan)
    for cases in blocks(unseen, 2048):
        scores[:, cases] = ensemble(learner.matrices[name].take(cases))
    if keep and train.tobytes() == final:
        scorers: dict[str, Any] = ensemble.scorers
        stored = {k: v.export() if isinstance(v, Fitted) else v for k, v in scorers.items()}
        ensemble = replace(ensemble, scorers=stored)
    return _Fit(ensemble if keep else None, scores)


def _instability(jackknives: Sequence[Array]) -> float:
    """The jackknife variance of a case's log odds, over their variance between cases.

    Each item has the probabilities of one fold, of shape (inner fits, cases, classes).
    """
    within = between = 0.0
    for probabilities in jackknives:
        logs = np.log(probabilities)
        logs -= logs.mean(axis=2, keepdims=True)
        within += (len(logs) - 1) * logs.var(axis=0).sum()
        between += logs.shape[1] * logs.mean(axis=0).var(axis=0).sum()
    return min(1.0, float(within / between)) if between else 1.0


def _ood_thresholds(folds: Sequence[Fold], final: Fold) -> dict[str, float]:
    """A model finds its own cases too familiar, so the limit comes from held-out ones."""
    if not folds:
        return {}
    each = np.vstack([fold.pipeline.ood_scores(fold.held_out()) for fold in folds]).T
    return {
        name: float(np.nanquantile(values, 1 - OOD_SHARE, method="higher"))
        for name, values in zip(final.pipeline.branches, each, strict=True)
        if np.isfinite(values).sum() >= LEAST_FOR_OOD
    }
