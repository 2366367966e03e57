"""All that is learned from out-of-fold scores: blends, calibration and fusion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from dxkit.arrays import Array, prevalence
from dxkit.calibration.blend import Blend, fit_blend
from dxkit.fusion import Fusion, fit_fusion
from dxkit.recipe import Recipe

DELIVERED, RAW, ADAPTIVE = "delivered model", "no calibration", "six calibrators"
Scores = dict[str, Array]
"""For each input, log probabilities of shape (heads, cases, classes)."""
Title = str | tuple[str, str]
"""A row of the comparison; or an input and one way to calibrate it."""


@dataclass
class Stack:
    """One way from the scores of some inputs to a prediction."""

    blends: dict[str, Blend]
    fusion: Fusion
    heads: slice | None = None

    def __call__(self, scores: Scores) -> Array:
        heads = self.heads or slice(None)
        return self.fusion(
            {name: blend(scores[name][heads]) for name, blend in self.blends.items()}
        )


def fit_stacks(
    scores: Scores, heads: Mapping[str, Sequence[str]], labels: Array, groups: Array, recipe: Recipe
) -> dict[Title, Stack]:
    """The delivered model, then each part of it alone, to compare with."""
    present = {name: ~np.isnan(sources[0, :, 0]) for name, sources in scores.items()}
    alone = Fusion([], prevalence(labels, next(iter(scores.values())).shape[2]))

    def blended(name: str, heads: slice = slice(None)) -> Blend:
        return fit_blend(scores[name][heads, present[name]], labels[present[name]])

    def fused(blends: dict[str, Blend], how: str = recipe.fusion) -> Stack:
        logs = {name: blend(scores[name]) for name, blend in blends.items()}
        return Stack(blends, fit_fusion(logs, labels, how, recipe.seed))

    blends = usual = {name: blended(name) for name in scores}
    ablation: dict[Title, Stack] = {}
    if recipe.calibration == "adaptive":
        ways = _calibrations(scores, present, labels, groups, recipe.seed)
        blends = ways[ADAPTIVE]
        ablation = {way: fused(each) for way, each in ways.items() if way != ADAPTIVE}
        for way, each in ways.items():
            ablation |= {(name, way): Stack({name: one}, alone) for name, one in each.items()}
    if recipe.fusion == "forest" and len(scores) > 1:
        ablation["without the forest"] = fused(blends, "mean")
    if ablation:
        ablation["default calibration and fusion"] = fused(usual, "blend")

    stacks: dict[Title, Stack] = {DELIVERED: fused(blends)}
    if len(scores) > 1:
        stacks |= {name: Stack({name: blend}, alone) for name, blend in blends.items()}
    for name, own in heads.items():
        for n, head in enumerate(own if len(own) > 1 else ()):
            title = f"{name}: {head}" if len(scores) > 1 else head
            stacks[title] = Stack({name: blended(name, slice(n, n + 1))}, alone, slice(n, n + 1))
    return stacks | ablation


def _calibrations(
    scores: Scores, present: dict[str, Array], labels: Array, groups: Array, seed: int
) -> dict[str, dict[str, Blend]]:
    """For no calibrator, each one and their blend: how every input is calibrated."""
    from dxkit.calibration.adaptive import fit_adaptive

    ways: dict[str, dict[str, Blend]] = {}
    for name, sources in scores.items():
        raw, cases = fit_blend(sources[:, :0], labels[:0]), present[name]
        adaptive = fit_adaptive(np.exp(raw(sources[:, cases])), labels[cases], groups[cases], seed)
        each = {way: replace(adaptive, weights={way: 1.0}) for way in adaptive.maps}
        for way, then in ({RAW: None} | each | {ADAPTIVE: adaptive}).items():
            ways.setdefault(way, {})[name] = replace(raw, then=then)
    return ways
