"""What is explained: the delivered model's log odds of a class, as a function of item vectors."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dxkit.core.arrays import Array
from dxkit.features.inputs import Matrix
from dxkit.images.preparation.item import Preparation
from dxkit.models.pipeline import Pipeline

STEP = 1e-3


@dataclass
class Target:
    """One case, with all its inputs held fixed but the images in the column `name`."""

    pipeline: Pipeline
    case: Mapping[str, Matrix]
    name: str
    preparation: Preparation
    label: int

    def __post_init__(self) -> None:
        self.branch = self.pipeline.branches[self.name]
        self.ensemble: Any = self.branch.ensemble

    @property
    def is_smooth(self) -> bool:
        """Trees, kernels and binned calibrators give no gradient to follow."""
        heads = all(hasattr(scorer, "backward") for scorer in self.ensemble.scorers.values())
        forest = any(one.forest for one in self.pipeline.fusion.combinations)
        return heads and not (self.branch.blend.calibrator or forest)

    def __call__(self, vectors: Array) -> float:
        return float(self._finish(self.ensemble.scores(self._rows(vectors))[:, None])[0])

    def gradient(self, vectors: Array) -> Array:
        """For each item's vector. Past the heads there are few numbers, so they are just nudged."""
        rows, ensemble = self._rows(vectors), self.ensemble
        scores = ensemble.scores(rows)
        nudges = np.moveaxis(STEP * np.eye(scores.size).reshape(-1, *scores.shape), 0, 1)
        above, below = (self._finish(scores[:, None] + side * nudges) for side in (1, -1))
        slopes, x = ((above - below) / (2 * STEP)).reshape(scores.shape), ensemble.scaler(rows)
        pairs = zip(ensemble.scorers.values(), slopes.astype(np.float32), strict=True)
        weights = ensemble.scaler.backward(rows, sum(one.backward(x, own) for one, own in pairs))
        return self.preparation.share_out(weights[0], vectors) if len(rows) == 1 else weights

    def shares(self, vectors: Array) -> Array:
        """How much each item speaks for the class, beside the case's other items."""
        if len(vectors) == 1:
            return np.zeros(1)
        if self.ensemble.pool != "vectors":
            alone = self._finish(self.ensemble.scores(vectors)[:, :, None])
            return alone - self(vectors)
        usual, whole = vectors.mean(axis=0), self(vectors)
        each = np.eye(len(vectors), dtype=bool)[..., None]
        return np.array([whole - self(np.where(one, usual, vectors)) for one in each])

    def _rows(self, vectors: Array) -> Array:
        rows = self.preparation.join(vectors)
        return rows.mean(axis=0, keepdims=True) if self.ensemble.pool == "vectors" else rows

    @cached_property
    def _others(self) -> dict[str, Array]:
        return self.pipeline.logs(self.case)

    def _finish(self, scores: Array) -> Array:
        own = self.branch.blend(self.ensemble.finish(scores))
        logs = {name: np.tile(one, (len(own), 1)) for name, one in self._others.items()}
        fused = self.pipeline.recalibrated(self.pipeline.fusion(logs | {self.name: own}))
        return np.log(fused[:, self.label] / np.delete(fused, self.label, axis=1).sum(axis=1))
