"""`demo`: a whole study on built-in data."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from dxkit.demos.effusion import DEVELOPMENT, EXTERNAL, synthetic_effusions
from dxkit.errors import InputError, suggestion
from dxkit.fitting import fit
from dxkit.io.files import require_unused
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
    return {"breast-cancer": cohort}, {"label": "diagnosis", "source": source}


def _effusion() -> tuple[dict[str, Any], dict[str, Any]]:
    tables = {
        "synthetic-cohort": synthetic_effusions(DEVELOPMENT, seed=1),
        "synthetic-external": synthetic_effusions(EXTERNAL, seed=2, shift=0.4),
    }
    source = "Synthetic data, from no real patient. These results say nothing about real diagnosis."
    return tables, {"recipe": "effusion", "source": source}


DEMOS: dict[str, Callable[[], tuple[dict[str, Any], dict[str, Any]]]] = {
    "breast-cancer": _breast_cancer,
    "effusion": _effusion,
}
"""Each gives its cohort and perhaps an external one, by file name, and its settings."""


def demo(
    name: str = "breast-cancer",
    *,
    out: str | Path,
    overwrite: bool = False,
    jobs: int | None = None,
) -> Study:
    """Write a built-in cohort into `out` as a CSV file, and its study beside it."""
    if name not in DEMOS:
        raise InputError(f"There is no demo `{name}`. {suggestion(name, DEMOS)}")
    require_free(Path(out), overwrite)
    tables, settings = DEMOS[name]()
    paths = [Path(out, f"{key}.csv") for key in tables]
    require_unused(Path(out), [path.name for path in paths], overwrite)
    for path, frame in zip(paths, tables.values(), strict=True):
        write_csv(frame, path)
    test = paths[1] if len(paths) > 1 else None
    return fit(paths[0], test=test, out=out, overwrite=overwrite, jobs=jobs, **settings)
