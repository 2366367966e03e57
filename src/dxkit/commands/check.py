"""`check`: how a table is understood and what is wrong with it, without any training."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dxkit.core.errors import count, listing
from dxkit.core.machine import Machine
from dxkit.core.options import SETTINGS_OF
from dxkit.core.recipe import Recipe
from dxkit.core.signatures import takes
from dxkit.evaluation import cautions
from dxkit.evaluation.audits.auditing import audit
from dxkit.features.prepared import Prepared
from dxkit.io.table import TableSource
from dxkit.study.planning import Files, Plan, validate


@dataclass(repr=False)
class Check:
    """What `dxkit.check` found. Print it to read it."""

    summary: str
    columns: dict[str, str]
    """The role of each column, in words."""
    notes: list[str]
    cautions: list[cautions.Caution]
    problems: list[str]
    """What stops `fit`."""

    @property
    def ok(self) -> bool:
        return not self.problems

    def __repr__(self) -> str:
        return "\n".join([self.understanding(), *(f"Problem: {text}" for text in self.problems)])

    def _repr_html_(self) -> str:
        from dxkit.report.rendering import render

        found = [f"Problem: {text}" for text in self.problems]
        found += [f"Caution: {caution['text']}" for caution in self.cautions]
        paragraphs = [self.summary, *self.notes]
        return render("notebook.html", paragraphs=paragraphs, rows=self.columns, cautions=found)

    def understanding(self) -> str:
        """Everything but the problems."""
        width = min(30, max(map(len, self.columns), default=0))
        lines = [self.summary, *(f"  {k:{width}}  {role}" for k, role in self.columns.items())]
        lines += [f"Note: {note}" for note in self.notes]
        return "\n".join(lines + [f"Caution: {one['text']}" for one in self.cautions])


@takes(SETTINGS_OF["fit"])
def check(
    table: TableSource,
    *,
    test: TableSource | None = None,
    labs: TableSource | None = None,
    embeddings: TableSource | None = None,
    test_embeddings: TableSource | None = None,
    recipe: str | Path | Recipe | None = None,
    jobs: int | None = None,
    device: str = "auto",
    cluster: str | None = None,
    **settings: Any,
) -> Check:
    """Read a table and all its images as `dxkit.fit` would, with its options, and audit them.

    It passes what `fit` accepts. Only weights that are not on disk yet cannot be tried, and a
    note says so.

    Returns
    -------
    Check
        The role of each column, with any notes, cautions and problems.

    Raises
    ------
    InputError
        Only if the options are wrong or the file is no table. Other problems are returned.

    Examples
    --------
    >>> import dxkit
    >>> cohort = dxkit.datasets.breast_cancer()
    >>> dxkit.check(cohort, label="diagnosis").columns["diagnosis"]
    'label: benign (357), malignant (212); the positive class is malignant'
    """
    files = Files(table, test, labs, embeddings, test_embeddings)
    plan = validate(files, recipe, settings, Machine(jobs, device, cluster), train=False)
    checks = []
    for finding, cohorts in plan.cohorts.items():
        checks.append(found := describe_plan(plan, cohorts))
        found.cautions = [] if plan.problems else audit(cohorts, finding).cautions
    first, *others = checks
    for other in others:
        first.columns |= {k: role for k, role in other.columns.items() if role.startswith("label")}
        for key in ("notes", "cautions", "problems"):
            own = getattr(first, key)
            own += [item for item in getattr(other, key) if item not in own]
    return first


def describe_plan(plan: Plan, cohorts: list[Prepared]) -> Check:
    """The account of one label's cohorts that both `check` and `fit` print."""
    cohort = cohorts[0].cohort
    schema, roles = cohort.schema, dict(cohort.columns.roles)
    if cohort.columns.label is not None:
        sizes = np.bincount(cohort.labels, minlength=len(schema.classes))
        classes = [f"{name} ({size})" for name, size in zip(schema.classes, sizes, strict=True)]
        positive = f"; the positive class is {schema.positive}" if schema.positive else ""
        roles[cohort.columns.label] = f"label: {listing(classes, 12)}{positive}"
    missing = dict(
        zip((f.name for f in schema.features), np.isnan(cohort.cases.values).sum(0), strict=True)
    )
    missing |= {name: sum(not case for case in files) for name, files in cohort.cases.files.items()}
    roles |= {
        name: f"{roles[name]}, {number:,} missing" for name, number in missing.items() if number
    }

    summary, notes = [], []
    for part in (data.cohort for data in cohorts):
        name = part.cases.table.name
        cases, patients = count(len(part.cases), "case"), count(len(set(part.patients)), "patient")
        summary.append(f"{name}: {cases} of {patients}")
        found = part.notes + [
            f"{count(len(rows), 'row')} left out, {reason}: {listing(rows)}."
            for reason, rows in part.exclusions.items()
        ]
        notes += found if part is cohort else [f"{name}: {note}" for note in found]
    problems = list(dict.fromkeys(plan.problems.found))
    return Check("; ".join(summary), roles, notes + plan.notes, [], problems)
