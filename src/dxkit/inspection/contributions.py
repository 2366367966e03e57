"""How much each column moved one case's probability: Shapley values, by sampling."""

from collections.abc import Mapping

import numpy as np

from dxkit.cohort.schema import MEASUREMENTS, Schema
from dxkit.core.arrays import Array
from dxkit.features.inputs import Matrix
from dxkit.models.pipeline import Pipeline

BACKGROUND = 32
CELLS = 4_000_000


def make_background(values: Array, seed: int) -> Array:
    """Made-up cases to compare with: each column's quantiles, shuffled apart from the others."""
    ranks = ((np.arange(BACKGROUND) + 0.5) / BACKGROUND * len(values)).astype(int)
    return np.random.default_rng(seed).permuted(np.sort(values, axis=0)[ranks], axis=0)


def contributions(
    pipeline: Pipeline, schema: Schema, background: Array, case: Mapping[str, Matrix]
) -> tuple[Array, Array]:
    """The baseline probabilities, and what each column adds to them, of shape (columns, classes).

    Each walk starts at a background case with no images and takes on this case's columns one
    by one. The contributions add up exactly to the prediction less the baseline. A column of
    images is one step.
    """
    n_features = len(schema.features)
    n_columns = len(schema.columns)
    order = np.tile(np.arange(n_columns), (len(background), 1))
    turn = np.random.default_rng(0).permuted(order, axis=1)
    # Walking each order backwards too cancels much of the sampling error.
    turn, background = np.vstack([turn, n_columns - 1 - turn]), np.vstack([background] * 2)
    seen = {name: pipeline.branches[name](case[name]) for name in schema.blocks}

    paths, step = [], max(1, CELLS // n_columns**2)
    for walks in (slice(n, n + step) for n in range(0, len(turn), step)):
        taken = (turn[walks, None] < np.arange(n_columns + 1)[:, None]).reshape(-1, n_columns)
        logs = {}
        if n_features:
            others = background[walks].repeat(n_columns + 1, axis=0)
            mixed = np.where(taken[:, :n_features], case[MEASUREMENTS].values, others)
            logs[MEASUREMENTS] = pipeline.branches[MEASUREMENTS](Matrix(mixed))
        for position, name in enumerate(schema.blocks, n_features):
            logs[name] = np.where(taken[:, [position]], seen[name], np.nan)
        paths.append(
            pipeline.recalibrated(pipeline.fusion(logs)).reshape(
                -1, n_columns + 1, len(schema.classes)
            )
        )
    path = np.concatenate(paths)
    steps = np.take_along_axis(np.diff(path, axis=1), turn[:, :, None], axis=1)
    return path[:, 0].mean(axis=0), steps.mean(axis=0)
