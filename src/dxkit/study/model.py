"""A trained model, as a user loads it and applies it to new cases."""

from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from dxkit.cohort.cases import Cases, read_cases
from dxkit.cohort.labs import join_labs
from dxkit.cohort.rules.applying import apply_rules, verdict_columns
from dxkit.cohort.schema import MEASUREMENTS
from dxkit.cohort.vectors import join_embeddings
from dxkit.core.errors import InputError, Problems, suggestion
from dxkit.core.machine import Machine
from dxkit.core.options import MACHINE, READING, Need, is_no_request, refusals, refuse_idle
from dxkit.core.progress import log
from dxkit.core.recipe import make_recipe
from dxkit.evaluation.predictions import joined_findings, prediction_columns
from dxkit.features.inputs import InputReader, Matrix
from dxkit.images.encoders.weights import locate
from dxkit.io.archive import write_archive
from dxkit.io.files import require_output
from dxkit.io.numbers import NumberReader
from dxkit.io.table import TableSource, is_workbook, read_table, write_csv
from dxkit.models.heads.scaling import TableScaler
from dxkit.study.store import FORMAT, Stored, read_model

MODEL_FILE = "model.dxkit"
Read = tuple[Cases, dict[str, Matrix]]


class Model:
    """A calibrated model. `dxkit.fit` makes one and `dxkit.load` reads one."""

    def __init__(self, stored: Stored, machine: Machine, path: Path | None = None) -> None:
        self.stored, self.machine, self.path = stored, machine, path
        self._reader = InputReader(stored.recipe, machine, stored.encodings)

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes or, for findings that can coexist, their names."""
        return tuple(self.parts) if self.stored.others else self.stored.schema.classes

    @cached_property
    def parts(self) -> dict[str, "Model"]:
        """The model of each finding, by its label; or just this one."""
        if not self.stored.others:
            return {self.stored.recipe.label: self}
        each = [msgspec.structs.replace(self.stored, others=[]), *self.stored.others]
        return {one.recipe.label: Model(one, self.machine) for one in each}

    def save(self, path: str | Path) -> None:
        """Write the model file."""
        write_archive(msgspec.structs.replace(self.stored, format=FORMAT), Path(path))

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
            `labs`, `embeddings`, `sheet`, `decimal` and `dates`, as in `dxkit.fit`.

        Returns
        -------
        pandas.DataFrame
            `row`, `patient` if the table has one, `predicted`, `p_<class>` for each class,
            `typicality`, each rule's verdict, the place on each map, `possible` (the conformal
            set of classes), `above_threshold`, and `flags`, which says what was
            missing or unfamiliar about the case.
        """
        if out is not None:
            require_output(Path(out), table, reading.get("labs"), self.path)
        result = self.predict_read(self.read_all(table, **reading))
        if out is not None:
            write_csv(result, Path(out))
        return result

    def read_all(self, table: TableSource, **reading: Any) -> list[Read]:
        """`read`, for each of `parts`. Findings share their vectors unless they were fine-tuned."""
        if self.stored.recipe.tune:
            return [part.read(table, **reading) for part in self.parts.values()]
        return [self.read(table, **reading)] * len(self.parts)

    def predict_read(self, read: list[Read]) -> pd.DataFrame:
        """`predict`, from what `read_all` gave."""
        each = [part._columns(*own) for part, own in zip(self.parts.values(), read, strict=True)]
        columns, flags = each[0], self.flags(*read[0])
        if self.stored.others:
            own = dict(zip(self.parts, each, strict=True))
            yes = {name: part.stored.schema.positive for name, part in self.parts.items()}
            present = {name: np.array(own[name]["predicted"]) == yes[name] for name in own}
            columns = {"predicted": joined_findings(present)}
            columns |= {f"p_{name}": own[name][f"p_{yes[name]}"] for name in own}
            for key in (key for key in ("possible", "above_threshold") if key in each[0]):
                columns |= {f"{key}_{name}": own[name][key] for name in own}
        notes = {"flags": ["; ".join(case) for case in flags]}
        return pd.DataFrame(self.identify(read[0][0]) | columns | notes)

    def _columns(self, cases: Cases, matrices: dict[str, Matrix]) -> dict[str, Any]:
        stored, pipeline, problems = self.stored, self.stored.pipeline, Problems()
        classes, fused = stored.schema.classes, pipeline.fusion(pipeline.logs(matrices))
        probabilities = pipeline.recalibrated(fused)
        columns = prediction_columns(probabilities, classes)
        columns["typicality"] = pipeline.typicality(matrices, probabilities).round(3)
        columns |= verdict_columns(apply_rules(cases, stored.recipe, classes, problems, True))
        problems.raise_any()
        for name, atlas in stored.atlases.items():
            prefix = f"{name}_" if len(stored.atlases) > 1 else ""
            for key, places in atlas(matrices[name]).items():
                columns[f"{prefix}{key}_x"], columns[f"{prefix}{key}_y"] = places.round(4).T
        if decisions := pipeline.decisions:
            sets = dict(zip(classes, decisions.sets(fused).T, strict=True))
            columns["possible"] = joined_findings(sets, "undecided")
            if decisions.threshold is not None:
                columns["above_threshold"] = np.where(decisions.calls(fused), "yes", "no")
        if stored.biomarker:
            columns[f"estimated_{stored.biomarker}"] = 10 ** pipeline.amounts(matrices)
        return columns

    def read(
        self,
        source: TableSource,
        *,
        labs: TableSource | None = None,
        embeddings: TableSource | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        dates: str | None = None,
    ) -> Read:
        """Every row of a table, read and encoded as the training cases were."""
        table, problems, schema = read_table(source, sheet), Problems(), self.stored.schema
        has = {
            Need.WORKBOOK: is_workbook(source),
            Need.LABS: labs is not None,
            Need.LAB_MODEL: bool(schema.lab_tests or self.stored.recipe.rule),
            Need.VECTOR_MODEL: bool(schema.vectors),
        }
        refuse_idle({"labs": labs, "embeddings": embeddings, "sheet": sheet, "dates": dates}, has)
        # How the training files spelled things says nothing about these files.
        plain = msgspec.structs.replace(self.stored.recipe, decimal=None, dates=None)
        recipe = make_recipe(plain, {"decimal": decimal, "dates": dates})
        if labs is not None:
            join_labs(table, labs, recipe, schema.lab_tests)
        elif schema.lab_tests and not any(map(table.find, schema.lab_tests)):
            raise InputError("This model learned from an export of lab results. Add --labs.")
        if embeddings is not None:
            join_embeddings(table, embeddings)
        cases = read_cases(NumberReader(table, decimal), schema, np.arange(len(table)), problems)
        matrices = self._reader.read(cases, problems)
        problems.raise_any()
        for name in schema.vectors:
            scaler = self.stored.pipeline.branches[name].panel.scaler
            if (
                scaler
                and matrices[name].present.any()
                and matrices[name].values.shape[1] != len(scaler.mean)
            ):
                raise InputError(f"The vectors in `{name}` must have {len(scaler.mean):,} numbers.")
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
        pipeline, measured = self.stored.pipeline, self.stored.schema.measured
        for name, strange in zip(pipeline.branches, pipeline.unfamiliar(matrices).T, strict=True):
            for own, sights in zip(flags, matrices[name].sights, strict=False):
                own += dict.fromkeys(f"{name} {f}" for one in sights for f in one.flags)
            for case in np.flatnonzero(~matrices[name].present) if name not in measured else ():
                flags[case].append(f"no {name}")
            for case in np.flatnonzero(strange):
                flags[case].append(f"{name}: unlike the training data")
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
    cluster: str | None = None,
) -> Model:
    """Read a model file, or the one in a study folder.

    Parameters
    ----------
    encoder
        A folder that holds the model's encoder weights, if they have moved or if this machine
        cannot download them. They must match the checksum in the model.
    jobs, device, cluster
        As in `dxkit.fit`.
    """
    path = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    stored = read_model(path)
    if encoder is not None:
        replace = msgspec.structs.replace
        for encodings in (one.encodings for one in (stored, *stored.others)):
            for name, old in encodings.items():
                locate(moved := replace(old.encoder, name=str(encoder), revision=None))
                encodings[name] = replace(old, encoder=moved)
    return Model(stored, Machine(jobs, device, cluster), path)


def open_model(model: str | Path | Model, options: dict[str, Any]) -> tuple[Model, dict[str, Any]]:
    """The model, loaded with those options that `load` takes, and the other options."""
    known = ("encoder", *MACHINE, *READING)
    if unknown := [name for name in options if name not in known]:
        raise InputError(f"There is no option `{unknown[0]}`. {suggestion(unknown[0], known)}")
    loading = {name: value for name, value in options.items() if name not in READING}
    rest = {key: value for key, value in options.items() if key not in loading}
    asked = [k for k, value in loading.items() if value is not None and not is_no_request(k, value)]
    if isinstance(model, Model):
        if asked:
            raise InputError(f"The model is loaded already. Give `{asked[0]}` to dxkit.load.")
        return model, rest
    loaded = load(model, **loading)
    idle: dict[str, Need] = {name: Need.IMAGES for name in asked if name != "jobs"}
    if idle and not loaded.stored.encodings:
        raise InputError(*refusals(idle))
    return loaded, rest


def predict(
    model: str | Path | Model, table: TableSource, *, out: str | Path | None = None, **options: Any
) -> pd.DataFrame:
    """`load` a model and `Model.predict` a table, with the options of both."""
    loaded, reading = open_model(model, options)
    return loaded.predict(table, out=out, **reading)
