"""Fitting the whole procedure inside each fold, and once more on every case."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import sklearn
from sklearn.exceptions import ConvergenceWarning

from dxkit.arrays import Array, prevalence
from dxkit.calibration import Blend, fit_blend
from dxkit.cohort.schema import MEASUREMENTS, Schema
from dxkit.fusion import Fusion, fit_fusion
from dxkit.heads import catalogue
from dxkit.heads.catalogue import Head
from dxkit.heads.foreign import Fitted
from dxkit.heads.scaling import Scaler, Standardiser, TableScaler
from dxkit.heads.task import Task
from dxkit.heads.typicality import Typicality
from dxkit.inputs import Matrix
from dxkit.machine import Machine
from dxkit.pipeline import Branch, Panel, Pipeline
from dxkit.recipe import Recipe
from dxkit.splits import Split

DELIVERED = "delivered model"
Scores = dict[str, Array]
"""For each input, log probabilities of shape (heads, cases, classes)."""


@dataclass
class Combiner:
    """All that is learned from out-of-fold scores: blends, calibration and fusion."""

    blends: dict[str, Blend]
    fusion: Fusion
    alone: dict[str, dict[str, Blend]]
    """For each input and head, the calibration of that head by itself, to compare with."""

    def __call__(self, scores: Scores) -> dict[str, Array]:
        """Probabilities from the delivered model, then from each part of it alone."""
        logs = {name: blend(scores[name]) for name, blend in self.blends.items()}
        parts = dict(logs) if len(logs) > 1 else {}
        for name, heads in self.alone.items():
            for position, (head, calibrate) in enumerate(heads.items()):
                title = f"{name}: {head}" if len(logs) > 1 else head
                if len(heads) > 1:
                    parts[title] = calibrate(scores[name][position : position + 1])
        single = Fusion([], self.fusion.prevalence)
        return {DELIVERED: self.fusion(logs)} | {k: single({k: v}) for k, v in parts.items()}


@dataclass
class Trained:
    """The final model, and how the procedure that made it did on patients it had not seen."""

    pipeline: Pipeline
    combiner: Combiner
    folds: list[tuple[Split, Pipeline]]
    out_of_fold: dict[str, Array]

    def typicality(self, matrices: Mapping[str, Matrix]) -> Array:
        """That of each training case, according to the model that had not seen it."""
        probabilities = self.out_of_fold[DELIVERED]
        result = np.empty(len(probabilities))
        for split, pipeline in self.folds:
            held = {name: matrix.take(split.test) for name, matrix in matrices.items()}
            result[split.test] = pipeline.typicality(held, probabilities[split.test])
        return result

    def predict_all(self, matrices: Mapping[str, Matrix]) -> dict[str, Array]:
        branches = self.pipeline.branches.items()
        return self.combiner({name: branch.panel(matrices[name]) for name, branch in branches})


@dataclass
class Learner:
    """Frozen features, several heads for each input, then calibration and fusion."""

    schema: Schema
    matrices: Mapping[str, Matrix]
    labels: Array
    groups: Array
    heads: Mapping[str, Head]
    """Empty for the defaults."""
    recipe: Recipe

    def train(self, splits: Sequence[Split], machine: Machine) -> Trained:
        """Run `nested_splits`. Splits that train on the same cases share one fit."""
        *outer, final = splits
        kept = {split.train.tobytes(): split.train for split in (final, *outer)}
        trains = kept | {s.train.tobytes(): s.train for split in splits for s in split.inner}
        jobs = [(key, name) for key in trains for name in self.schema.inputs]

        def fit(job: tuple[bytes, str]) -> tuple[Panel | None, Array]:
            train, name = trains[job[0]], job[1]
            with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
                panel = self._fit_panel(name, train, keep=job[0] in kept)
            unseen = np.setdiff1d(final.train, train)
            scores = np.full((len(panel.scorers), len(self.labels), len(panel.prevalence)), np.nan)
            scores[:, unseen] = panel(self.matrices[name].take(unseen))
            if job[0] not in kept:
                return None, scores
            return panel if len(unseen) else _portable(panel), scores

        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            done = dict(zip(jobs, machine.map(fit, jobs, "Training", "fits"), strict=True))
        panels = {job: panel for job, (panel, _) in done.items() if panel is not None}

        def held_out(parts: Sequence[Split]) -> Scores:
            """The scores of each part's test cases, one part after another."""
            return {
                name: np.hstack([done[s.train.tobytes(), name][1][:, s.test] for s in parts])
                for name in self.schema.inputs
            }

        def assemble(split: Split) -> tuple[Pipeline, Combiner]:
            cases = np.concatenate([part.test for part in split.inner])
            combiner = self._fit_combiner(held_out(split.inner), self.labels[cases])
            branches = {
                name: Branch(panels[split.train.tobytes(), name], blend)
                for name, blend in combiner.blends.items()
            }
            return Pipeline(branches, combiner.fusion), combiner

        folds, shape = [], (len(self.labels), len(self.schema.classes))
        out_of_fold: dict[str, Array] = {}
        for split in outer:
            pipeline, combiner = assemble(split)
            folds.append((split, pipeline))
            for model, probabilities in combiner(held_out([split])).items():
                out_of_fold.setdefault(model, np.empty(shape))[split.test] = probabilities
        return Trained(*assemble(final), folds, out_of_fold)

    def heads_of(self, name: str) -> Mapping[str, Head]:
        default = catalogue.FOR_MEASUREMENTS if name == MEASUREMENTS else catalogue.FOR_VECTORS
        return self.heads or catalogue.choose_heads(default)

    def _fit_panel(self, name: str, train: Array, keep: bool) -> Panel:
        matrix, heads = self.matrices[name], self.heads_of(name)
        train = train[matrix.present[train]]
        seen, labels = np.unique(self.labels[train], return_inverse=True)
        shares = prevalence(self.labels[train], len(self.schema.classes))
        if len(seen) > 1:
            values = matrix.values[train]
            scaler = self.fit_scaler(name, values)
            task = Task(scaler(values), labels, self.groups[train], self.recipe.seed)
            if task.x.any():
                scorers: dict[str, Any] = {head: fit(task) for head, fit in heads.items()}
                typicality = Typicality.fit(task.x, self.labels[train]) if keep else None
                return Panel(scaler, scorers, seen, shares, typicality)
        return Panel(None, dict.fromkeys(heads), seen, shares)

    def fit_scaler(self, name: str, values: Array) -> Scaler:
        if name == MEASUREMENTS:
            n_levels = [len(feature.levels) for feature in self.schema.features]
            return TableScaler.fit(values, n_levels, self.recipe.scaling == "range")
        return Standardiser.fit(values)

    def _fit_combiner(self, scores: Scores, labels: Array) -> Combiner:
        blends, alone = {}, {}
        for name, sources in scores.items():
            present = ~np.isnan(sources[0, :, 0])
            known, answers = sources[:, present], labels[present]
            blends[name] = fit_blend(known, answers)
            alone[name] = {
                head: fit_blend(known[position : position + 1], answers)
                for position, head in enumerate(self.heads_of(name))
            }
        logs = {name: blend(scores[name]) for name, blend in blends.items()}
        return Combiner(blends, fit_fusion(logs, labels), alone)


def _portable(panel: Panel) -> Panel:
    scorers: dict[str, Any] = panel.scorers
    stored = {k: v.export() if isinstance(v, Fitted) else v for k, v in scorers.items()}
    return msgspec.structs.replace(panel, scorers=stored)
