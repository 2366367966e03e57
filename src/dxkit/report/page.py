"""The report as one HTML page that needs nothing else."""

import base64
import warnings
from itertools import chain
from pathlib import Path

import matplotlib.style

from dxkit.report import drawing, figures, map_figures, overview_figures
from dxkit.report.rendering import render
from dxkit.report.wording import SETS, Results

TEMPLATES = {None: "report.html", "curve": "curve.html"}


def write_report(results: Results, page: Path, folder: Path) -> None:
    """Write the page, and each of its figures into `folder`."""
    sets = [name for name in SETS if name in results]
    stamp = "Synthetic data" if "synthetic" in results["settings"]["source"].lower() else ""
    images, kind = {}, results.get("kind")
    if kind is None:
        drawings = chain(figures.drawings(results, sets), map_figures.drawings(results))
    else:
        drawings = chain(overview_figures.drawings(results))
    with matplotlib.style.context(["default", drawing.STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the SVG still has the text, in any script
        for one in drawings:
            svg = base64.b64encode(drawing.save(one, folder, stamp)).decode()
            images[one[0]] = f"data:image/svg+xml;base64,{svg}"
    html = render(
        TEMPLATES.get(kind, "overview.html"), r=results, sets=sets, images=images, stamp=stamp
    )
    page.write_text(html, encoding="utf-8", newline="\n")
