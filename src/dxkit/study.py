"""A finished study, and its folder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from dxkit.io.files import require_unused, scratch
from dxkit.io.table import write_csv
from dxkit.model import MODEL_FILE, Model
from dxkit.report.wording import summary

FIGURES, RESULTS = "figures", "results.json"
CONTENTS = (FIGURES, MODEL_FILE, "predictions.csv", "report.html", RESULTS)


@dataclass(repr=False)
class Study:
    """What `dxkit.fit` returns. Print it for a summary in words."""

    results: dict[str, Any]
    """Every number in the report, as in `results.json`."""
    predictions: pd.DataFrame
    """Out-of-fold and external predictions, as in `predictions.csv`."""
    model: Model

    def __repr__(self) -> str:
        return "\n".join(summary(self.results))

    def save(self, out: str | Path, *, overwrite: bool = False) -> None:
        """Write the study folder. Files in it that are not part of a study are left alone."""
        from dxkit.report.page import write_report

        out = Path(out)
        require_free(out, overwrite)
        out.parent.mkdir(parents=True, exist_ok=True)
        with scratch(out if out.exists() else out.parent) as partial:
            new = partial / "study"
            (new / FIGURES).mkdir(parents=True)
            self.model.save(new / MODEL_FILE)
            write_csv(self.predictions, new / "predictions.csv")
            write_report(self.results, new / "report.html", new / FIGURES)
            figures = sorted(path.name for path in (new / FIGURES).iterdir())
            text = json.dumps(self.results | {FIGURES: figures}, indent=1, allow_nan=False)
            (new / RESULTS).write_text(text, encoding="utf-8")
            require_free(out, overwrite)
            if out.exists():
                _replace_contents(out, new)
            else:
                new.rename(out)


def require_free(out: Path, overwrite: bool) -> None:
    require_unused(out, CONTENTS, overwrite)


def _replace_contents(out: Path, new: Path) -> None:
    """Swap the files one by one. `results.json` goes first and returns last, to mark it whole."""
    try:
        outdated = set(json.loads((out / RESULTS).read_bytes())[FIGURES])
    except (OSError, ValueError, KeyError, TypeError):
        outdated = set()
    (out / RESULTS).unlink(missing_ok=True)
    (out / FIGURES).mkdir(exist_ok=True)
    for path in (out / FIGURES).iterdir():
        if path.name in outdated:
            path.unlink()
    for path in [*(new / FIGURES).iterdir(), *(new / name for name in CONTENTS[1:])]:
        path.replace(out / path.relative_to(new))
