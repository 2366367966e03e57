"""A trained model, as a user loads it and applies it to new cases."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from dxkit.cohort.cases import Cases, read_cases
from dxkit.cohort.labs import join_labs
from dxkit.cohort.schema import MEASUREMENTS
from dxkit.encoders.weights import locate
from dxkit.errors import InputError, Problems
from dxkit.heads.scaling import TableScaler
from dxkit.inputs import InputReader, Matrix
from dxkit.io.files import require_output
from dxkit.io.numbers import NumberReader
from dxkit.io.table import TableSource, read_table, write_csv
from dxkit.machine import Machine
from dxkit.predictions import prediction_columns
from dxkit.progress import log
from dxkit.recipe import make_recipe
from dxkit.rules.applying import apply_rules, verdict_columns
from dxkit.store import Stored, read_model, write_model

MODEL_FILE = "model.dxkit"


class Model:
    """A calibrated model. `dxkit.fit` makes one and `dxkit.load` reads one."""

    def __init__(self, stored: Stored, machine: Machine, path: Path | None = None) -> None:
        self.stored, self._path = stored, path
        self._reader = InputReader(stored.recipe, machine, stored.encodings)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.stored.schema.classes

    def save(self, path: str | Path) -> None:
        """Write the model file."""
        write_model(self.stored, Path(path))

    def predict(
        self, table: TableSource, *, out: str | Path | None = None, **reading: Any
    ) -> pd.DataFrame:
        """Calibrated probabilities for every row of a table, in order.

        Parameters
        ----------
        table
            A file or a DataFrame with the columns that the model was trained on.
        out
            A CSV file to write the result to.
        **reading
            `labs`, `sheet`, `decimal` and `dates`, as in `dxkit.fit`.

        Returns
        -------
        pandas.DataFrame
            `row`, `patient` if the table has one, `predicted`, `p_<class>` for each class,
            `typicality`, each rule's verdict, the place on each map, and `flags`, which says
            what was missing or unfamiliar about the case.
        """
        if out is not None:
            require_output(Path(out), table, reading.get("labs"), self._path)
        cases, matrices = self.read(table, **reading)
        stored, problems = self.stored, Problems()
        probabilities = stored.pipeline(matrices)
        columns = self.identify(cases) | prediction_columns(probabilities, self.classes)
        columns["typicality"] = stored.pipeline.typicality(matrices, probabilities).round(3)
        columns |= verdict_columns(
            apply_rules(cases, stored.recipe, self.classes, problems, lenient=True)
        )
        problems.raise_any()
        for name, atlas in stored.atlases.items():
            prefix = f"{name}_" if len(stored.atlases) > 1 else ""
            for key, places in atlas(matrices[name]).items():
                columns[f"{prefix}{key}_x"], columns[f"{prefix}{key}_y"] = places.round(4).T
        columns["flags"] = ["; ".join(flags) for flags in self.flags(cases, matrices)]
        result = pd.DataFrame(columns)
        if out is not None:
            write_csv(result, Path(out))
        return result

    def read(
        self,
        source: TableSource,
        *,
        labs: TableSource | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        dates: str | None = None,
    ) -> tuple[Cases, dict[str, Matrix]]:
        """Every row of a table, read and encoded as the training cases were."""
        table, problems, schema = read_table(source, sheet), Problems(), self.stored.schema
        # How the training files spelled things says nothing about these files.
        plain = msgspec.structs.replace(self.stored.recipe, decimal=None, dates=None)
        recipe = make_recipe(plain, {"decimal": decimal, "dates": dates})
        if labs is not None:
            join_labs(table, labs, recipe, schema.lab_tests)
        elif schema.lab_tests and not any(map(table.find, schema.lab_tests)):
            raise InputError("This model learned from an export of lab results. Add --labs.")
        cases = read_cases(NumberReader(table, decimal), schema, np.arange(len(table)), problems)
        matrices = self._reader.read(cases, problems)
        problems.raise_any()
        for note in table.notes + cases.notes:
            log.info(note)
        return cases, matrices

    def identify(self, cases: Cases) -> dict[str, object]:
        """The columns `row` and, if the table has one, `patient`."""
        patient = cases.table.find(self.stored.patient or "patient") or cases.table.find("patient")
        return {"row": cases.rows} | ({"patient": cases.table.text(patient)} if patient else {})

    def flags(self, cases: Cases, matrices: dict[str, Matrix]) -> list[list[str]]:
        """What is missing or unfamiliar about each case."""
        flags = [list(case) for case in cases.flags]
        for name, matrix in matrices.items():
            for case in np.flatnonzero(~matrix.present):
                flags[case].append(f"no {name}")
        branch = self.stored.pipeline.branches.get(MEASUREMENTS)
        if branch is not None and isinstance(scaler := branch.panel.scaler, TableScaler):
            for case, position in np.argwhere(scaler.far_out(cases.values)):
                name = self.stored.schema.features[position].name
                flags[case].append(f"{name} is unlike the training data, check its unit")
        return flags


def load(
    path: str | Path,
    *,
    encoder: str | Path | None = None,
    jobs: int | None = None,
    device: str = "auto",
) -> Model:
    """Read a model file, or the one in a study folder.

    Parameters
    ----------
    encoder
        A folder that holds the model's encoder weights, if they have moved or if this machine
        cannot download them. They must match the checksum in the model.
    jobs, device
        As in `dxkit.fit`.
    """
    path = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    stored = read_model(path)
    if encoder is not None:
        replace = msgspec.structs.replace
        for name, old in stored.encodings.items():
            moved = replace(old.encoder, name=str(encoder), revision=None)
            locate(moved)
            stored.encodings[name] = replace(old, encoder=moved)
    return Model(stored, Machine(jobs, device), path)


def predict(
    model: str | Path | Model,
    table: TableSource,
    *,
    out: str | Path | None = None,
    encoder: str | Path | None = None,
    jobs: int | None = None,
    device: str = "auto",
    **reading: Any,
) -> pd.DataFrame:
    """`load` a model and `Model.predict` a table."""
    if not isinstance(model, Model):
        model = load(model, encoder=encoder, jobs=jobs, device=device)
    return model.predict(table, out=out, **reading)
