"""`check`: how a table is understood and what is wrong with it, without any training."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dxkit.audits.auditing import audit
from dxkit.errors import Problems, count, listing
from dxkit.evaluation import cautions
from dxkit.inputs import InputReader
from dxkit.io.table import TableSource
from dxkit.machine import Machine
from dxkit.prepared import Prepared, each_finding, prepare, read_tables
from dxkit.recipe import Recipe, make_recipe


@dataclass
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

    def __str__(self) -> str:
        return "\n".join([self.understanding(), *(f"Problem: {text}" for text in self.problems)])

    def understanding(self) -> str:
        """Everything but the problems."""
        width = min(30, max(map(len, self.columns), default=0))
        lines = [self.summary, *(f"  {k:{width}}  {role}" for k, role in self.columns.items())]
        lines += [f"Note: {note}" for note in self.notes]
        return "\n".join(lines + [f"Caution: {one['text']}" for one in self.cautions])


def check(
    table: TableSource,
    *,
    test: TableSource | None = None,
    labs: TableSource | None = None,
    embeddings: TableSource | None = None,
    test_embeddings: TableSource | None = None,
    recipe: str | Path | Recipe | None = None,
    jobs: int | None = None,
    **settings: Any,
) -> Check:
    """Read a table and all its pictures as `dxkit.fit` would, with its options, and audit them.

    Raises
    ------
    InputError
        Only if the options are wrong or the file is no table. Other problems are returned.
    """
    chosen = make_recipe(recipe, settings)
    tables = read_tables(chosen, table, test, labs, embeddings, test_embeddings)
    reader, checks = InputReader(chosen, Machine(jobs)), []
    for one in each_finding(tables[0], chosen):
        reader.recipe, problems = one, Problems()
        training, testing = prepare(*tables, reader, problems, check_only=True)
        checks.append(found := findings(training, testing, problems))
        found.cautions = [] if problems else audit(training, testing, one).cautions
    first, *others = checks
    for other in others:
        first.columns |= {k: role for k, role in other.columns.items() if role.startswith("label")}
        for key in ("notes", "cautions", "problems"):
            own = getattr(first, key)
            own += [item for item in getattr(other, key) if item not in own]
    return first


def findings(training: Prepared, testing: Prepared | None, problems: Problems) -> Check:
    """The account of a cohort that both `check` and `fit` print."""
    cohort = training.cohort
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
    for part in (data.cohort for data in (training, testing) if data is not None):
        name = part.cases.table.name
        cases, patients = count(len(part.cases), "case"), count(len(set(part.patients)), "patient")
        summary.append(f"{name}: {cases} of {patients}")
        found = part.notes + [
            f"{count(len(rows), 'row')} left out, {reason}: {listing(rows)}."
            for reason, rows in part.exclusions.items()
        ]
        notes += found if part is cohort else [f"{name}: {note}" for note in found]
    return Check("; ".join(summary), roles, notes, [], list(dict.fromkeys(problems.found)))
