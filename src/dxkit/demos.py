"""`demo`: a whole study on built-in data."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from dxkit.errors import InputError, suggestion
from dxkit.fitting import fit
from dxkit.io.table import write_csv
from dxkit.study import Study, require_free


def _breast_cancer() -> tuple[dict[str, Any], dict[str, Any]]:
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer(as_frame=True)
    cohort = data.data.copy()
    cohort.insert(0, "diagnosis", data.target_names[data.target])
    cohort.insert(0, "patient", [f"p{row + 1:03}" for row in range(len(cohort))])
    source = (
        "Real data: Breast Cancer Wisconsin (Diagnostic), by Wolberg, Mangasarian and Street, "
        "as scikit-learn ships it. Patient ids are row numbers."
    )
    return {"cohort": cohort}, {"label": "diagnosis", "source": source}


DEMOS: dict[str, Callable[[], tuple[dict[str, Any], dict[str, Any]]]] = {
    "breast-cancer": _breast_cancer,
}
"""Each gives its tables (`cohort`, and perhaps `test`) and its settings."""


def demo(
    name: str = "breast-cancer",
    *,
    out: str | Path,
    overwrite: bool = False,
    jobs: int | None = None,
) -> Study:
    """Write a built-in cohort into `out` as `demo-cohort.csv`, and its study beside it."""
    if name not in DEMOS:
        raise InputError(f"There is no demo `{name}`. {suggestion(name, DEMOS)}")
    require_free(Path(out), overwrite)
    tables, settings = DEMOS[name]()
    paths = {key: Path(out, f"demo-{key}.csv") for key in tables}
    for key, frame in tables.items():
        write_csv(frame, paths[key])
    return fit(
        paths["cohort"], test=paths.get("test"), out=out, overwrite=overwrite, jobs=jobs, **settings
    )
