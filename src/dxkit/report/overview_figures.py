"""The figures that set several studies or encoders side by side."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from dxkit.report.drawing import GREY, Drawing, axes, legend, short
from dxkit.report.figures import dots
from dxkit.report.rendering import COLOURS
from dxkit.report.wording import Results


def drawings(results: Results) -> Iterator[Drawing]:
    if results["kind"] == "curve":
        yield "curve_cv", curve(results)
        for number, points in enumerate(results["encoder_maps"].values(), 1):
            yield f"tsne_{number}", encoder_map(points, results["classes"])
        return
    for name in results["tables"]:
        if rows := [row for row in results["rows"] if row[name]]:
            titles, areas = [row["title"] for row in rows], [row[name]["auroc"] for row in rows]
            yield f"overview_{name}", dots("AUROC, with 95% interval", titles, areas, len(rows))


def curve(results: Results) -> Axes:
    ax, entries = axes("Labelled cases", "AUROC"), {}
    for line, colour in zip(results["series"], cycle(COLOURS)):
        ax.fill_between(line["sizes"], line["low"], line["high"], color=colour, alpha=0.13, lw=0)
        (drawn,) = ax.plot(line["sizes"], line["mean"], "o-", color=colour, ms=3.5)
        entries[drawn] = f"{short(line['encoder'].rpartition('/')[2], 28)}, {line['head']}"
    ax.set_xscale("log")
    ax.set_xticks(sizes := results["series"][0]["sizes"], [f"{size:,}" for size in sizes])
    ax.minorticks_off()
    legend(ax, entries, "lower right")
    return ax


def encoder_map(points: Results, classes: list[str]) -> Axes:
    ax, labels = axes("t-SNE", "", left=0.1, bottom=0.3), np.array(points["label"])
    x, y = np.transpose(points["places"])
    entries = {
        ax.scatter(x[labels == n], y[labels == n], s=9, c=colour, linewidths=0): short(name)
        for n, (name, colour) in enumerate(zip(classes, cycle(COLOURS)))
    }
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set(visible=True, color=GREY)
    legend(ax, dict(list(entries.items())[: len(COLOURS)]), "upper right")
    return ax
