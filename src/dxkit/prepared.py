"""A cohort that is ready to learn from: read, encoded and found free of problems."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dxkit.arrays import Array
from dxkit.cohort.groups import link, row_marks
from dxkit.cohort.labelled import MIN_PATIENTS, Cohort, read_cohort, read_external
from dxkit.cohort.labs import join_labs
from dxkit.errors import Problems
from dxkit.inputs import InputReader, Matrix
from dxkit.io.table import Table, TableSource, read_table
from dxkit.rules.applying import Rule, apply_rules, only_applied


@dataclass
class Prepared:
    cohort: Cohort
    matrices: dict[str, Matrix]
    rules: list[tuple[Rule, Array]]
    """Each clinical rule, with its verdict on each case."""

    @cached_property
    def groups(self) -> Array:
        """Patients, joined where they share an identical row or picture."""
        digests = [matrix.digests for matrix in self.matrices.values() if matrix.digests]
        return link(self.cohort.patients, [row_marks(self.cohort.cases.values), *digests])

    @property
    def copies(self) -> Array:
        """The cases of the patients who were so joined."""
        patients = pd.Series(self.cohort.patients).groupby(self.groups).transform("nunique")
        return np.flatnonzero(patients > 1)

    @property
    def copies_straddle_folds(self) -> bool:
        folds = self.cohort.folds
        return folds is not None and len(set(zip(self.groups, folds, strict=True))) > len(
            set(self.groups)
        )


def prepare(
    table: TableSource,
    test: TableSource | None,
    labs: TableSource | None,
    reader: InputReader,
    problems: Problems,
    check_only: bool = False,
) -> tuple[Prepared, Prepared | None]:
    """Read the training table and any external one, gathering every problem of both."""
    recipe = reader.recipe

    def read(source: TableSource, needed: Sequence[str] = ()) -> Table:
        found = read_table(source, recipe.sheet)
        if labs is not None:
            join_labs(found, labs, recipe, needed)
        return found

    cohort = read_cohort(read(table), recipe, problems)
    external = None
    if test is not None and cohort.schema.classes:
        with problems:
            external = read_external(read(test, cohort.schema.lab_tests), recipe, cohort, problems)
    classes = cohort.schema.classes
    rules = apply_rules(cohort.cases, recipe, classes, problems) if classes else []
    later = (
        apply_rules(external.cases, only_applied(recipe, rules), classes, problems)
        if external
        else []
    )
    training = Prepared(cohort, reader.read(cohort.cases, problems, check_only), rules)
    if not problems and len(set(training.groups)) < MIN_PATIENTS:
        problems.add(
            f"{cohort.cases.table.name}: so many patients share an identical picture that fewer "
            f"than {MIN_PATIENTS} independent ones remain. Empty the cells of any placeholder."
        )
    if external is None:
        return training, None
    testing = Prepared(external, reader.read(external.cases, problems, check_only), later)
    known = {d for matrix in training.matrices.values() for case in matrix.digests for d in case}
    for name, matrix in testing.matrices.items():
        if shared := [n for n, case in enumerate(matrix.digests) if known.intersection(case)]:
            problems.add(
                f"{external.cases.table.at(external.cases.rows[shared], name)} points to "
                "pictures that are also in the training table. Remove these cases from one."
            )
    return training, testing
