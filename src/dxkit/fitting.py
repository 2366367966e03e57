"""`fit`: from a table to a validated model and its results."""

import hashlib
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from dxkit import __version__
from dxkit.arrays import Array
from dxkit.checking import findings
from dxkit.errors import Problems
from dxkit.evaluation import cautions
from dxkit.evaluation.describe import describe
from dxkit.evaluation.performance import Evaluation
from dxkit.inputs import InputReader
from dxkit.io.table import TableSource
from dxkit.machine import Machine
from dxkit.model import Model
from dxkit.predictions import Predictions, prediction_columns
from dxkit.prepared import Prepared, prepare
from dxkit.progress import log
from dxkit.recipe import Recipe, make_recipe
from dxkit.report.wording import SETS
from dxkit.splits import assign_folds, nested_splits
from dxkit.store import Stored
from dxkit.study import Study, require_free

RESULTS_FORMAT = 1
LIBRARIES = ("numpy", "scipy", "scikit-learn", "pandas")
PICTURE_LIBRARIES = ("pillow", "timm", "torch", "openvino")


def fit(
    table: TableSource,
    *,
    out: str | Path | None = None,
    test: TableSource | None = None,
    recipe: str | Path | Recipe | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    device: str = "auto",
    **settings: Any,
) -> Study:
    """Cross-validate by patient, then fit the final model on every case.

    Parameters
    ----------
    table
        A CSV, TSV, xlsx or Parquet file, or a DataFrame, with a row for each case. Paths in a
        file are relative to it, and those in a DataFrame to the working directory.
    out
        The study folder. Without it nothing is written until `Study.save`.
    test
        An external cohort, scored once by the final model.
    recipe
        A built-in recipe's name or a TOML file.
    overwrite
        Whether a study that is already in `out` may be replaced.
    jobs, device
        The number of cores (default: all), and `auto`, `cpu`, `cuda` or `mps` for the encoder.
    **settings
        Any field of `Recipe`, such as `label`, `patient` or `fold`; these override `recipe`.
        `heads` may also hold scikit-learn classifiers.

    Raises
    ------
    InputError
        Before any training, with every problem of the tables and their pictures.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> study = fit(load_wine(as_frame=True).frame, label="target")
    >>> study.results["cv"]["metrics"]["auroc_macro"]["value"] > 0.99
    True
    """
    heads = settings.pop("heads", None)
    if heads is not None and not isinstance(heads, str):
        heads = list(heads) if isinstance(heads, list | tuple) else [heads]
    names = heads if not isinstance(heads, list) else [_head_name(head) for head in heads]
    chosen = make_recipe(recipe, settings | {"heads": names})
    machine, problems = Machine(jobs, device), Problems()
    if out is not None:
        require_free(Path(out), overwrite)

    # scikit-learn takes a second to import, which a wrong option should not wait for.
    from dxkit.heads.catalogue import choose_heads
    from dxkit.learner import Learner

    fitters = choose_heads(heads if isinstance(heads, list) else chosen.heads)
    reader = InputReader(chosen, machine)
    training, testing = prepare(table, test, reader, problems)
    problems.raise_any()
    checked = findings(training, testing, problems)
    log.info(checked.understanding())

    cohort, schema = training.cohort, training.cohort.schema
    folds = cohort.folds
    if folds is None:
        folds = assign_folds(cohort.labels, training.groups, chosen.folds, chosen.seed)
    learner = Learner(
        schema, training.matrices, cohort.labels, training.groups, fitters, chosen.seed
    )
    trained = learner.train(
        nested_splits(cohort.labels, training.groups, folds, chosen.seed), machine
    )

    scored = {"cv": (training, trained.out_of_fold, folds)}
    if testing is not None:
        scored["test"] = (testing, trained.predict_all(testing.matrices), np.array(None))
    stored = Stored(
        __version__, chosen, schema, cohort.columns.patient, reader.encodings, trained.pipeline
    )
    results = _provenance(stored, training, reader)
    results["folds"] = len(set(folds))
    results["cautions"] = checked.cautions
    for name, (data, models, _) in scored.items():
        predictions = Predictions(models, data.cohort.labels, data.groups)
        results[name] = Evaluation(predictions, schema, chosen.resamples, chosen.seed).summary()
        results[name]["cohort"] = describe(data.cohort, data.matrices) | _picture_checksums(data)
        results["cautions"] += cautions.of_performance(SETS[name], results[name])
    rows = pd.concat([_rows(name, *parts) for name, parts in scored.items()], ignore_index=True)

    study = Study(results, rows, Model(stored, machine))
    if out is not None:
        study.save(out, overwrite=overwrite)
    return study


def _head_name(head: Any) -> str:
    return head if isinstance(head, str) else " ".join(repr(head).split())


def _rows(name: str, data: Prepared, models: Mapping[str, Array], folds: Array) -> pd.DataFrame:
    cohort, classes = data.cohort, data.cohort.schema.classes
    columns = {
        "row": cohort.cases.rows,
        "patient": cohort.ids,
        "set": name,
        "fold": np.broadcast_to(folds, len(cohort.ids)).astype(object),
        "label": [classes[n] for n in cohort.labels],
    }
    return pd.DataFrame(columns | prediction_columns(next(iter(models.values())), classes))


def _provenance(stored: Stored, training: Prepared, reader: InputReader) -> dict[str, Any]:
    """What was run, on what, with which settings. It names no path of this machine."""
    libraries = LIBRARIES + PICTURE_LIBRARIES * bool(stored.encodings)
    settings, encodings = msgspec.to_builtins([stored.recipe, stored.encodings])
    for encoder in (encoding["encoder"] for encoding in encodings.values()):
        if encoder["revision"] is None:
            settings["encoder"] = encoder["name"] = Path(encoder["name"]).name
    pipeline = stored.pipeline
    return {
        "format": RESULTS_FORMAT,
        "versions": {"dxkit": __version__, "python": platform.python_version()}
        | {name: version(name) for name in libraries},
        "settings": settings,
        "label": training.cohort.columns.label,
        "classes": list(stored.schema.classes),
        "positive": stored.schema.positive,
        "columns": training.cohort.columns.roles,
        "encodings": encodings,
        "runtimes": reader.runtimes,
        "weights": {
            name: dict(
                zip(branch.panel.scorers, branch.blend.weights.mean(axis=1).tolist(), strict=True)
            )
            for name, branch in pipeline.branches.items()
        },
        "fusion": [
            dict(zip(one.inputs, one.blend.weights.mean(axis=1).tolist(), strict=True))
            for one in pipeline.fusion.combinations
        ],
    }


def _picture_checksums(data: Prepared) -> dict[str, dict[str, str]]:
    """One checksum for each picture column, of its files' checksums in order."""
    return {
        "pictures_sha256": {
            name: hashlib.sha256(msgspec.json.encode(data.matrices[name].digests)).hexdigest()
            for name in data.cohort.schema.pictures
        }
    }
