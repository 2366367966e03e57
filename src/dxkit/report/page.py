"""The report as one HTML page that needs nothing else."""

import base64
import re
import warnings
from pathlib import Path

import jinja2
import matplotlib.style
from markupsafe import Markup, escape

from dxkit.errors import count, listing
from dxkit.report import drawing, figures, wording
from dxkit.report.wording import Results


def write_report(results: Results, page: Path, folder: Path) -> None:
    """Write the page, and each of its figures into `folder`."""
    sets = [name for name in wording.SETS if name in results]
    stamp = "Synthetic data" if "synthetic" in results["settings"]["source"].lower() else ""
    images = {}
    with matplotlib.style.context(["default", drawing.STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the SVG still has the text, in any script
        for one in (one for name in sets for one in figures.drawings(results, name)):
            svg = base64.b64encode(drawing.save(one, folder, stamp)).decode()
            images[one[0]] = f"data:image/svg+xml;base64,{svg}"

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dxkit.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"prose": _prose, "measure": _measure, "listing": listing}
    html = environment.get_template("report.html").render(
        r=results, sets=sets, images=images, words=wording, count=count
    )
    page.write_text(html, encoding="utf-8")


def _prose(text: str) -> Markup:
    """Escape a sentence, then set the names that it quotes in backticks apart."""
    return Markup(re.sub(r"`([^`]*)`", r'<span class="name">\1</span>', str(escape(text))))


def _measure(value: float) -> str:
    return (f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}").replace("-", "−")
