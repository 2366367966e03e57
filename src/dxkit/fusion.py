"""Joining the inputs that a case has into one prediction."""

from collections.abc import Mapping

import msgspec
import numpy as np

from dxkit.arrays import Array, prevalence
from dxkit.calibration import Blend, fit_blend

EVENNESS = 1.0
"""Inputs differ in worth far more than heads do, so their weights are left nearly free."""
MOST_COMBINATIONS = 32
LEAST_PROBABILITY = 1e-9


class Combination(msgspec.Struct, frozen=True):
    inputs: tuple[str, ...]
    blend: Blend


class Fusion(msgspec.Struct, frozen=True):
    """A blend for each combination of inputs that training cases had, the largest first.

    A case gets the first that it has all the inputs for. Failing that it gets the prediction
    of an input alone, and with no input at all, the prevalence.
    """

    combinations: list[Combination]
    prevalence: Array

    def __call__(self, logs: Mapping[str, Array]) -> Array:
        """Probabilities, from each input's log probabilities, which are NaN where it is absent."""
        fused = np.full_like(next(iter(logs.values())), np.nan)
        for combination in self.combinations:
            blended = combination.blend(np.stack([logs[name] for name in combination.inputs]))
            fused = np.where(np.isnan(fused), blended, fused)
        for alone in [*logs.values(), np.log(self.prevalence)]:
            fused = np.where(np.isnan(fused), alone, fused)
        n_classes = fused.shape[1]
        return np.exp(fused) * (1 - n_classes * LEAST_PROBABILITY) + LEAST_PROBABILITY


def fit_fusion(logs: Mapping[str, Array], labels: Array) -> Fusion:
    """Learn from out-of-fold log probabilities."""
    names, sources = np.array(list(logs)), np.stack(list(logs.values()))
    present = ~np.isnan(sources[:, :, 0]).T
    patterns, counts = np.unique(present, axis=0, return_counts=True)
    common = patterns[np.argsort(-counts, kind="stable")[:MOST_COMBINATIONS]]
    combinations = []
    for pattern in sorted(common, key=lambda pattern: -pattern.sum()):
        if pattern.sum() > 1:
            cases = present[:, pattern].all(axis=1)
            blend = fit_blend(sources[pattern][:, cases], labels[cases], EVENNESS)
            combinations.append(Combination(tuple(names[pattern].tolist()), blend))
    return Fusion(combinations, prevalence(labels, sources.shape[2]))
