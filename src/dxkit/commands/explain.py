"""`explain`: why the model gave each case its prediction."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dxkit.cohort.cases import Cases
from dxkit.cohort.schema import MEASUREMENTS
from dxkit.core.options import Need, refuse_idle
from dxkit.core.progress import track
from dxkit.core.recipe import make_recipe
from dxkit.core.signatures import OF_A_MODEL, takes
from dxkit.features.inputs import Matrix
from dxkit.inspection.contributions import contributions
from dxkit.inspection.saliency.explainer import Explainer
from dxkit.io.files import require_unused, staged_folder
from dxkit.io.table import as_frame, as_text, write_csv
from dxkit.report import overlays
from dxkit.report.rendering import render
from dxkit.study.model import Model, ModelSource, NewCases, open_model

CONTENTS = ("saliency", "saliency.csv", "contributions.csv", "explanations.html")
MOST_ON_PAGE = 200
MOST_COLUMNS_ON_PAGE = 10
LARGEST_SIDE = 512


@dataclass
class Reasons:
    """Why one case got its probability of one class."""

    about: dict[str, Any]
    """`class`, `probability` and `baseline`; and `finding`, where there are several."""
    columns: list[dict[str, Any]]
    """`column`, `value` and `contribution`."""
    images: list[dict[str, Any]]
    """`input`, `item`, `log_odds` and, for those with saliency, `method` and `overlay`."""


class Reasoner:
    """Explains the cases of one label's model, and keeps its networks loaded."""

    def __init__(self, model: Model, saliency: str | None = None) -> None:
        self.model, stored = model, model.stored
        method = make_recipe(stored.recipe, {"saliency": saliency}).saliency
        self._explainers = {
            name: Explainer(stored.pipeline, name, encoding, model.machine.local, method)
            for name, encoding in stored.encodings.items()
            if method != "none"
        }

    def __call__(self, cases: Cases, matrices: dict[str, Matrix], case: int) -> Reasons:
        stored, schema = self.model.stored, self.model.stored.schema
        own = {name: matrix.take([case]) for name, matrix in matrices.items()}
        probabilities = stored.pipeline(own)[0]
        n = (
            int(probabilities.argmax())
            if schema.positive_number is None
            else schema.positive_number
        )
        baseline, steps = contributions(stored.pipeline, schema, stored.background, own)
        about = {
            "class": schema.classes[n],
            "probability": probabilities[n],
            "baseline": baseline[n],
        }
        columns = [
            {"column": name, "value": _shown(cases, own, name, case), "contribution": float(step)}
            for name, step in zip(schema.columns, steps[:, n], strict=True)
        ]
        images = []
        for name, explainer in self._explainers.items():
            explained, shares = explainer(cases.files[name][case], own, n)
            drawn = {one.item.title: one for one in explained}
            for title in sorted(shares, key=lambda title: -shares[title]):
                images.append(row := {"input": name, "item": title, "log_odds": shares[title]})
                if one := drawn.get(title):
                    side = int(np.clip(max(one.item.backdrop.size), overlays.SIDE, LARGEST_SIDE))
                    overlay = overlays.with_saliency(
                        one.item.backdrop, one.heat, one.item.box, side
                    )
                    row |= {"method": one.method, "overlay": overlay}
        return Reasons(about, columns, images)


@takes(OF_A_MODEL, trained=True)
def explain(
    model: ModelSource,
    table: NewCases,
    *,
    out: str | Path | None = None,
    saliency: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Split each case's probability among its columns, and draw saliency on its images.

    The options are those of `dxkit.predict`; `out` is a folder, without which nothing is drawn.
    The class explained is the positive one, or else the predicted one.

    Parameters
    ----------
    saliency
        `quick`, `xrai`, `gradients` or `none`. Default: as in the study.

    Returns
    -------
    pandas.DataFrame
        A row for each case and column: `row`, `patient` if there is one, `class`,
        `probability`, `baseline`, `column`, `value` and `contribution`. A case's contributions
        add up to its probability less the baseline.

    Examples
    --------
    >>> import dxkit
    >>> cohort = dxkit.datasets.breast_cancer()
    >>> study = dxkit.fit(cohort[:200], label="diagnosis", heads="linear")
    >>> why = dxkit.explain(study, cohort[567:568])
    >>> total = why["baseline"][0] + why["contribution"].sum()
    >>> bool(np.isclose(total, why["probability"][0]))
    True
    """
    if out is not None:
        require_unused(Path(out), CONTENTS, overwrite)
    loaded, reading = open_model(model, options)
    refuse_idle({"saliency": saliency}, {Need.IMAGES: bool(loaded.stored.encodings)})
    reasoners = [Reasoner(part, saliency if out else "none") for part in loaded.parts.values()]
    table = as_frame(table) if isinstance(table, Mapping | pd.Series) else table
    read = loaded.read_all(table, **reading)
    who: list[Any] = pd.DataFrame(loaded.identify(read[0][0])).to_dict("records")
    jobs = [(case, n) for case in range(len(who)) for n in range(len(reasoners))]

    def one(job: tuple[int, int]) -> Reasons:
        case, n = job
        reasons = reasoners[n](*read[n], case)
        finding = {"finding": list(loaded.parts)[n]} if len(reasoners) > 1 else {}
        reasons.about = who[case] | finding | reasons.about
        return reasons

    found = track(loaded.machine.thread_map(one, jobs, 2), len(jobs), "Explaining", "cases")
    if out is None:
        return pd.DataFrame([each.about | column for each in found for column in each.columns])
    shown: list[dict[str, Any]] = []
    rows, items = [], []
    flags = loaded.flags(*read[0])
    with staged_folder(Path(out), CONTENTS) as folder:
        for (case, n), reasons in zip(jobs, found, strict=True):
            rows += [reasons.about | column for column in reasons.columns]
            if len(shown) < MOST_ON_PAGE:
                shown.append(
                    _on_page(reasoners[n].model, *read[n], case, reasons) | {"flags": flags[case]}
                )
            for number, image in enumerate(reasons.images, 1):
                if overlay := image.pop("overlay", None):
                    image["file"] = f"saliency/{case}{f'-{n + 1}' * bool(n)}_{number}.png"
                    (folder / "saliency").mkdir(exist_ok=True)
                    overlay.save(folder / image["file"], compress_level=1)
                items.append({k: v for k, v in reasons.about.items() if k != "baseline"} | image)
        write_csv(result := pd.DataFrame(rows), folder / "contributions.csv")
        if items:
            write_csv(pd.DataFrame(items), folder / "saliency.csv")
        page = render(
            "explanations.html",
            cases=shown,
            total=len(jobs),
            table=read[0][0].table.name,
            source=loaded.stored.recipe.source,
            classes=loaded.stored.schema.classes,
            atlases=loaded.stored.atlases if len(reasoners) == 1 else {},
        )
        (folder / "explanations.html").write_text(page, encoding="utf-8")
    return result


def captioned(reasons: Reasons) -> list[dict[str, str]]:
    """The overlays, for a page."""
    return [
        {"image": overlays.as_url(one["overlay"]), "caption": _caption(one)}
        for one in reasons.images
        if "overlay" in one
    ]


def _caption(image: dict[str, Any]) -> str:
    item = f", {image['item']} ({image['log_odds']:+.2f} log odds)" if image["item"] else ""
    return f"{image['input']}{item}: {image['method']}"


def _shown(cases: Cases, own: dict[str, Matrix], name: str, case: int) -> str:
    if name in own and name != MEASUREMENTS:
        return "given" if own[name].present[0] else ""
    return as_text(cases.table.columns[cases.table.find(name) or name][cases.rows[case]])


def _on_page(
    model: Model, cases: Cases, matrices: dict[str, Matrix], case: int, reasons: Reasons
) -> dict[str, Any]:
    ranked = sorted(reasons.columns, key=lambda one: -abs(one["contribution"]))
    places = {
        name: atlas(matrices[name].take([case]))["learned_umap"][0]
        for name, atlas in model.stored.atlases.items()
        if matrices[name].present[case]
    }
    return {
        "line": cases.lines[case],
        "about": reasons.about,
        "columns": ranked[:MOST_COLUMNS_ON_PAGE],
        "rest": [one["contribution"] for one in ranked[MOST_COLUMNS_ON_PAGE:]],
        "images": captioned(reasons),
        "places": places,
    }
