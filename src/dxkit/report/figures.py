"""The figures of one set of cases, drawn from its results."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dxkit.core.errors import count
from dxkit.report.drawing import GREY, INK, Drawing, axes, legend, margin, short
from dxkit.report.rendering import COLOURS
from dxkit.report.wording import Results, interval, size

MOST_CURVES = len(COLOURS)
MOST_COLUMNS = 15


def _curves(results: Results, part: Results) -> Iterator[tuple[str, str, Results]]:
    """The name, colour and results of each class to draw: the largest, if there are many."""
    names = [results["positive"]] if len(results["classes"]) == 2 else results["classes"]
    sizes = results["cv"]["classes"]
    largest = sorted(names, key=lambda name: -sizes[name]["cases"])[:MOST_CURVES]
    for name, colour in zip([name for name in names if name in largest], COLOURS, strict=False):
        if part["classes"][name]["estimable"]:
            yield short(name), colour, part["classes"][name]


def _unit_square(x_label: str, y_label: str) -> Axes:
    ax = axes(x_label, y_label)
    ax.plot([0, 1], [0, 1], color=GREY, lw=0.8, ls=":")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return ax


def roc(results: Results, part: Results) -> Axes:
    ax, entries = _unit_square("1 − specificity", "Sensitivity"), {}
    for name, colour, one in _curves(results, part):
        curve = one["curves"]["roc"]
        (line,) = ax.plot(curve["false_positive_rate"], curve["sensitivity"], color=colour)
        entries[line] = f"{name}  {interval(one['auroc'])}"
    legend(ax, entries, "lower right")
    return ax


def calibration(results: Results, part: Results) -> Axes:
    ax, entries = _unit_square("Predicted probability", "Observed share"), {}
    for name, colour, one in _curves(results, part):
        bands = one["curves"]["calibration"]
        x = [band["predicted"] for band in bands]
        y, low, high = _columns([band["observed"] for band in bands])
        ax.vlines(x, low, high, color=colour, alpha=0.35, lw=1)
        entries[ax.plot(x, y, "o-", color=colour, ms=3.5, lw=1.2)[0]] = name
    legend(ax, entries, "upper left")
    return ax


def decision(results: Results, part: Results) -> Axes:
    ax, entries, top = axes("Threshold probability", "Net benefit"), {}, 0.05
    for name, colour, one in _curves(results, part):
        curve = one["curves"]["decision"]
        entries[ax.plot(curve["threshold"], curve["model"], color=colour)[0]] = name
        ax.plot(curve["threshold"], curve["treat_all"], color=colour, lw=0.8, ls="--", alpha=0.6)
        top = max(top, *curve["model"])
    entries[ax.plot([], [], color=GREY, lw=0.8, ls="--")[0]] = "act on everyone"
    entries[ax.axhline(0, color=INK, lw=0.8)] = "act on no one"
    ax.set(xlim=(0, 1), ylim=(-0.1 * top, (1.15 + 0.08 * np.ceil(len(entries) / 2)) * top))
    legend(ax, entries, "upper right", columns=2)
    return ax


def risk(results: Results, part: Results) -> Axes:
    curves = list(_curves(results, part))
    names, ticks = [name for name, _, _ in curves], [0.2 - row for row in range(len(curves))]
    if len(results["classes"]) == 2:
        names, ticks = [*names, "the others"], [*ticks, -0.2]
    ax = axes("Predicted probability", "", left=margin(names))
    for row, (_, colour, one) in enumerate(curves):
        for key, side, fill in (("with", 1, colour), ("without", -1, GREY)):
            counts = np.array(one["curves"]["risk"][key])
            edges, heights = np.linspace(0, 1, len(counts) + 1), 0.45 * counts / counts.max()
            ax.stairs(side * heights - row, edges, baseline=-row, fill=True, color=fill)
        ax.axhline(-row, color=GREY, lw=0.5)
    ax.set_yticks(ticks, names)
    ax.set(xlim=(0, 1), ylim=(0.5 - max(1, len(curves)), 0.5))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return ax


def confusion(results: Results, part: Results) -> Axes:
    counts, classes = np.array(part["confusion"]), results["classes"]
    if len(classes) == 2 and part["threshold"]:
        counts = np.array(part["threshold_confusion"])
        classes = sorted(classes, key=lambda name: name == results["positive"])
    names = [short(name, 18) for name in classes]
    ax = axes("Predicted", "True", left=0.2 + margin(names), bottom=0.4 + 0.6 * margin(names))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1.15, edgecolor="white", lw=1)
    points = min(8.5, 110 / len(names))
    for row, column in np.argwhere(counts if len(names) > 10 else counts + 1):
        colour = "white" if shares[row, column] > 0.6 else INK
        label = f"{counts[row, column]:,}"
        ax.text(column + 0.5, row + 0.5, label, ha="center", va="center", color=colour, size=points)
    ticks = np.arange(len(names)) + 0.5
    ax.set_xticks(ticks, names, rotation=35, ha="right", rotation_mode="anchor", size=points)
    ax.set_yticks(ticks, names, size=points)
    ax.invert_yaxis()
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def comparison(results: Results, part: Results) -> Axes:
    names, areas = ([row[key] for row in part["comparison"]] for key in ("model", "auroc_macro"))
    return dots("AUROC, with 95% interval", names, areas, 1)


def dots(x_label: str, names: list[str], estimates: list[Any], coloured: int) -> Axes:
    """A row for each estimate and its interval, of which the first few stand out."""
    names = [short(name, 34) for name in names]
    ax = axes(x_label, "", left=margin(names))
    value, low, high = _columns(estimates)
    y = np.arange(len(names))
    ax.hlines(y, low, high, color=list(np.where(y < coloured, COLOURS[0], GREY)), lw=1.6)
    ax.scatter(value, y, color=np.where(y < coloured, COLOURS[0], INK), s=22, zorder=3)
    ax.set_yticks(y, names)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.locator_params(axis="x", nbins=4)
    return ax


def _columns(estimates: list[Any]) -> Any:
    return np.array([[one["value"], one["low"], one["high"]] for one in estimates], float).T


DRAWERS: dict[str, Callable[[Results, Results], Axes]] = {
    drawer.__name__: drawer for drawer in (roc, calibration, decision, risk, confusion, comparison)
}


def importance(ranked: Results) -> Axes:
    rows = dict(list(ranked["columns"].items())[:MOST_COLUMNS])
    ax = dots("Rise in log loss when shuffled", list(rows), list(rows.values()), len(rows))
    ax.axvline(0, color=GREY, lw=0.8, ls=":")
    return ax


def reliability(ways: Results) -> Axes:
    """Of one input, before and after its calibrators."""
    ax, entries = _unit_square("Confidence in the likeliest class", "Share right"), {}
    for way, colour in zip(
        (next(iter(ways)), next(reversed(ways))), (GREY, COLOURS[0]), strict=True
    ):
        (line,) = ax.plot(*np.transpose(ways[way]["reliability"]), "o-", color=colour, ms=3.5)
        entries[line] = f"{way}, ECE {ways[way]['ece']:.3f}"
    legend(ax, entries, "upper left")
    return ax


def flow(results: Results, sets: list[str]) -> Axes:
    """From rows to scored patients."""
    ax = axes("", "", left=0.05, bottom=0.05)
    ax.set(xlim=(0, len(sets)), ylim=(0, 1))
    ax.set_axis_off()
    box = {"boxstyle": "round,pad=0.5", "facecolor": "#f3f7fa", "edgecolor": GREY}
    for column, name in enumerate(sets):
        cohort, x = results[name]["cohort"], column + 0.5
        left = [f"{len(rows):,}: {reason}" for reason, rows in cohort["exclusions"].items()]
        sizes = zip(results["classes"], cohort["cases"][1:], strict=True)
        classes = [f"{short(key)}: {n:,}" for key, n in sizes]
        use = f"Scored in {results['folds']} folds; then\nall trained the model"
        steps = [
            f"{short(cohort['table'], 26)}\n{count(cohort['rows'], 'row')}",
            "\n".join(["Left out", *left]) if left else "None left out",
            "\n".join([size(cohort), *classes[:5], *["…"] * (len(classes) > 5)]),
            use if name == "cv" else "Scored once by\nthe final model",
        ]
        above: Any = None
        for text, y in zip(steps, (0.92, 0.72, 0.42, 0.08), strict=True):
            arrow: Any = above and {"arrowstyle": "<-", "color": GREY, "shrinkA": 0, "shrinkB": 5}
            place = {"xy": (0.5, 0), "xycoords": above} if above else {"xy": (x, y)}
            look: Any = {"ha": "center", "va": "center", "size": 7.5, "bbox": box, **place}
            above = ax.annotate(text, xytext=(x, y), textcoords="data", arrowprops=arrow, **look)
    return ax


def drawings(results: Results, sets: list[str]) -> Iterator[Drawing]:
    """Every figure of the sets `cv` and `test`."""
    for name in sets:
        for key, draw in DRAWERS.items():
            yield f"{key}_{name}", draw(results, results[name])
    yield "flow_cv", flow(results, sets)
    for number, ways in enumerate(results["calibrators"].values(), 1):
        yield f"reliability_{number}", reliability(ways)
    if results["importance"]:
        yield "importance_cv", importance(results["importance"])
