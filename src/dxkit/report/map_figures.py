"""The patient maps as figures. The report draws the same points interactively."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dxkit.core.arrays import Array
from dxkit.report.drawing import GREY, INK, Drawing, axes, legend, short
from dxkit.report.rendering import COLOURS
from dxkit.report.wording import RULE_OUTCOMES, Results

LOOKS: dict[str, dict[str, Any]] = {
    "training": {"marker": "o", "s": 5, "alpha": 0.25},
    "external": {"marker": "^", "s": 10, "alpha": 0.7},
    "held-out": {"marker": "o", "s": 13, "alpha": 1.0},
}
LAYOUTS = {"umap": "UMAP", "tsne": "t-SNE"}
SPACES = {"raw": "raw values", "learned": "learned embedding"}
SHOWN = "learned_umap"


def drawings(results: Results) -> Iterator[Drawing]:
    """Every map by label; then the learned UMAP by probability and by each rule's outcome."""
    classes = results["classes"]
    palette = [COLOURS[n % len(COLOURS)] for n in range(len(classes))]
    for number, groups in enumerate(results["maps"].values(), 1):
        for key in groups[0]["places"]:
            yield f"map{number}_{key}", _categories(groups, key, _labels, classes, palette)
        ax = _frame(SHOWN)
        for group in groups:
            own = np.reshape(group["probabilities"], (-1, len(classes)))
            shown = (
                own[:, classes.index(results["positive"])] if results["positive"] else own.max(1)
            )
            _scatter(ax, group, SHOWN, c=shown, vmin=0, vmax=1)
        bar: Any = ax.inset_axes((1.04, 0.42, 0.04, 0.55))
        label = f"Probability of {short(results['positive'] or 'the predicted class')}"
        ax.figure.colorbar(ax.collections[1], bar).set_label(label, size=7.5)
        _legend(ax, groups, {})
        yield f"map{number}_probability", ax
        for key, rule in results["cv"]["rules"].items():
            targets = [classes.index(name) for name in rule["classes"]]
            names, colours = zip(*RULE_OUTCOMES, strict=True)
            outcomes = partial(_outcomes, key, targets)
            yield f"map{number}_rule_{key}", _categories(groups, SHOWN, outcomes, names, colours)


def _labels(group: Results) -> Array:
    return np.array(group["label"], int)


def _outcomes(key: str, targets: list[int], group: Results) -> Array:
    """Positions in `RULE_OUTCOMES`."""
    verdicts = np.array(group["verdicts"][key])
    other = ~np.isin(group["label"], targets)
    return np.where(verdicts == 0.5, 4, 2 * (verdicts == 0) + other)


def _categories(
    groups: list[Results],
    key: str,
    codes: Callable[[Results], Array],
    names: Sequence[str],
    colours: Sequence[str],
) -> Axes:
    ax = _frame(key)
    for group in groups:
        _scatter(ax, group, key, c=np.array(colours)[codes(group)])
    pairs = list(zip(names, colours, strict=True))[: len(COLOURS)]
    _legend(ax, groups, {ax.plot([], [], "s", color=c, ms=5)[0]: short(n, 16) for n, c in pairs})
    return ax


def _frame(key: str) -> Axes:
    space, layout = key.split("_")
    ax = axes(f"{LAYOUTS[layout]} of the {SPACES[space]}", "", left=0.1, bottom=0.3)
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xticks=[], yticks=[], aspect=1)
    ax.set_position((0.02, 0.08, 0.68, 0.88))
    ax.spines[:].set(visible=True, color=GREY)
    return ax


def _scatter(ax: Axes, group: Results, key: str, **colour: Any) -> None:
    x, y = np.reshape(group["places"][key], (-1, 2)).T
    order = list(LOOKS).index(group["set"])
    ax.scatter(x, y, linewidths=0, zorder=order, **LOOKS[group["set"]], **colour)


def _legend(ax: Axes, groups: list[Results], entries: dict[Any, str]) -> None:
    for group in groups:
        entries[ax.scatter([], [], color=INK, linewidths=0, **LOOKS[group["set"]])] = group["set"]
    legend(ax, entries, (1.01, 0))
