"""`explain`: why the model gave each case its prediction."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dxkit.cohort.cases import Cases
from dxkit.inputs import Matrix
from dxkit.insight.contributions import contributions
from dxkit.io.files import require_unused, staged
from dxkit.io.table import TableSource, write_csv
from dxkit.machine import Machine
from dxkit.model import Model, load
from dxkit.report.rendering import render

CONTENTS = ("contributions.csv", "explanations.html")
MOST_ON_PAGE = 200
MOST_COLUMNS_ON_PAGE = 10


def explain(
    model: str | Path | Model,
    table: TableSource,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    encoder: str | Path | None = None,
    jobs: int | None = None,
    device: str = "auto",
    **reading: Any,
) -> pd.DataFrame:
    """Split each case's probability into the contributions of its columns.

    The options are those of `dxkit.predict`; `out` is a folder. The class explained is the
    positive one, or else the predicted one.

    Returns
    -------
    pandas.DataFrame
        A row for each case and column: `row`, `patient` if there is one, `class`,
        `probability`, `baseline`, `column`, `value` and `contribution`. A case's contributions
        add up to its probability less the baseline.
    """
    if out is not None:
        require_unused(Path(out), CONTENTS, overwrite)
    if not isinstance(model, Model):
        model = load(model, encoder=encoder, jobs=jobs, device=device)
    stored, schema = model.stored, model.stored.schema
    cases, matrices = model.read(table, **reading)
    probabilities = stored.pipeline(matrices)
    names = schema.columns
    values = np.column_stack([_shown(cases, matrices, name) for name in names])

    def one(case: int) -> pd.DataFrame:
        own = {name: matrix.take([case]) for name, matrix in matrices.items()}
        baseline, steps = contributions(stored.pipeline, schema, stored.background, own)
        n = (
            schema.classes.index(schema.positive)
            if schema.positive
            else probabilities[case].argmax()
        )
        about = {
            "class": schema.classes[n],
            "probability": probabilities[case, n],
            "baseline": baseline[n],
        }
        return pd.DataFrame(
            about | {"column": names, "value": values[case], "contribution": steps[:, n]}
        )

    parts = Machine(jobs).map(one, range(len(cases)), "Explaining", "cases")
    who = pd.DataFrame(model.identify(cases))
    repeated = who.loc[who.index.repeat(len(names))].reset_index(drop=True)
    result = repeated.join(pd.concat(parts, ignore_index=True))
    if out is not None:
        write_csv(result, Path(out, CONTENTS[0]))
        with staged(Path(out, CONTENTS[1])) as partial:
            partial.write_text(_page(model, cases, matrices, parts), encoding="utf-8")
    return result


def _shown(cases: Cases, matrices: dict[str, Matrix], name: str) -> list[str]:
    if name in cases.files:
        return ["given" if present else "" for present in matrices[name].present]
    return cases.table.text(cases.table.find(name) or name).tolist()


def _page(
    model: Model, cases: Cases, matrices: dict[str, Matrix], parts: list[pd.DataFrame]
) -> str:
    atlases, flags = model.stored.atlases, model.flags(cases, matrices)
    places = {name: atlas(matrices[name])["learned_umap"] for name, atlas in atlases.items()}
    ids = model.identify(cases).get("patient")
    shown = []
    for case, part in enumerate(parts[:MOST_ON_PAGE]):
        ranked = part.sort_values("contribution", key=abs, ascending=False)
        shown.append(
            {
                "line": cases.lines[case],
                "patient": ids[case] if isinstance(ids, np.ndarray) else "",
                "columns": ranked[:MOST_COLUMNS_ON_PAGE].to_dict("records"),
                "rest": ranked["contribution"][MOST_COLUMNS_ON_PAGE:].tolist(),
                "flags": flags[case],
                "places": {k: v[case] for k, v in places.items() if matrices[k].present[case]},
            }
        )
    return render(
        "explanations.html",
        cases=shown,
        total=len(cases),
        table=cases.table.name,
        source=model.stored.recipe.source,
        classes=model.classes,
        atlases=atlases,
    )
