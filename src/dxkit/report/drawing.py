"""The look of every figure, and saving one."""

from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dxkit.report.rendering import COLOURS

Drawing = tuple[str, Axes]
INK, GREY = "#1d2733", "#9aa5b1"
WIDTH_INCHES, HEIGHT_INCHES = 4.4, 3.7
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.color": INK,
    "text.parse_math": False,  # a dollar sign in a class name is a dollar sign
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "lines.linewidth": 1.6,
    "svg.fonttype": "none",
    "svg.hashsalt": "dxkit",
}


def axes(x_label: str, y_label: str, left: float = 0.7, bottom: float = 0.5) -> Axes:
    """A figure with one plot. Margins are in inches: automatic layout would draw it twice."""
    figure = Figure((WIDTH_INCHES, HEIGHT_INCHES))
    x, y = left / WIDTH_INCHES, bottom / HEIGHT_INCHES
    return figure.add_axes((x, y, 0.96 - x, 0.96 - y), xlabel=x_label, ylabel=y_label)


def margin(labels: list[str]) -> float:
    """The inches that tick labels need beside a plot."""
    return 0.3 + 0.068 * max(map(len, labels), default=0)


def legend(ax: Axes, entries: dict[Any, str], where: Any, columns: int = 1) -> None:
    if entries:
        look: dict[str, Any] = {"fontsize": 7.5, "handlelength": 1.4, "edgecolor": "none"}
        ax.legend(list(entries), list(entries.values()), loc=where, ncols=columns, **look)


def short(text: str, most: int = 22) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= most else text[: most - 1] + "…"


def save(drawing: Drawing, folder: Path, stamp: str) -> bytes:
    """Write a figure as SVG and 300 dpi PNG, and give back the SVG."""
    name, ax = drawing
    figure: Any = ax.figure
    if stamp:
        figure.text(0.995, 0.995, stamp, ha="right", va="top", size=7, color=COLOURS[1])
    figure.savefig(folder / f"{name}.svg", metadata={"Date": None, "Creator": None})
    figure.savefig(folder / f"{name}.png", dpi=300, pil_kwargs={"compress_level": 1})
    return (folder / f"{name}.svg").read_bytes()
