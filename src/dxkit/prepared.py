"""A cohort that is ready to learn from: read, encoded and found free of problems."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dxkit.arrays import Array
from dxkit.cohort.groups import link, row_marks
from dxkit.cohort.labelled import MIN_PATIENTS, Cohort, read_cohort, read_external
from dxkit.errors import Problems
from dxkit.inputs import InputReader, Matrix
from dxkit.io.table import TableSource, read_table


@dataclass
class Prepared:
    cohort: Cohort
    matrices: dict[str, Matrix]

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
    reader: InputReader,
    problems: Problems,
    check_only: bool = False,
) -> tuple[Prepared, Prepared | None]:
    """Read the training table and any external one, gathering every problem of both."""
    recipe = reader.recipe
    cohort = read_cohort(read_table(table, recipe.sheet), recipe, problems)
    external = None
    if test is not None and cohort.schema.classes:
        with problems:
            external = read_external(read_table(test, recipe.sheet), recipe, cohort, problems)
    training = Prepared(cohort, reader.read(cohort.cases, problems, check_only))
    if not problems and len(set(training.groups)) < MIN_PATIENTS:
        problems.add(
            f"{cohort.cases.table.name}: so many patients share an identical picture that fewer "
            f"than {MIN_PATIENTS} independent ones remain. Empty the cells of any placeholder."
        )
    if external is None:
        return training, None
    testing = Prepared(external, reader.read(external.cases, problems, check_only))
    known = {d for matrix in training.matrices.values() for case in matrix.digests for d in case}
    for name, matrix in testing.matrices.items():
        if shared := [n for n, case in enumerate(matrix.digests) if known.intersection(case)]:
            problems.add(
                f"{external.cases.table.at(external.cases.rows[shared], name)} points to "
                "pictures that are also in the training table. Remove these cases from one."
            )
    return training, testing
