"""`compare`: several recipes on the same cases, with paired intervals."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dxkit import metrics
from dxkit.arrays import Array
from dxkit.errors import InputError, Problems, listing
from dxkit.evaluation.bootstrap import estimate, resample
from dxkit.fitting import fit
from dxkit.io.table import Table, TableSource, read_table
from dxkit.prepared import read_labelled, read_tables
from dxkit.progress import log
from dxkit.recipe import Recipe, make_recipe
from dxkit.rules.labels import findings_of, read_as
from dxkit.study import Study, overview, require_free

MOST_VARIANTS = 24
FILES = ("labs", "embeddings", "test_embeddings")
MACHINE = ("jobs", "device", "cluster")


def compare(
    table: TableSource,
    *,
    vary: Mapping[str, Sequence[Any]] | Sequence[str] | str,
    out: str | Path | None = None,
    test: TableSource | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Study:
    """Fit every combination of some settings, and set each against the first.

    Parameters
    ----------
    vary
        Settings with their values, as `{"prepare": ["whole", "channels"]}` or as
        `["prepare=whole,channels"]`. `recipe` is a setting too. If labels vary, `test_label`
        says which one all are scored against.
    **options
        Those of `dxkit.fit`, for every variant.

    Returns
    -------
    Study
        Its `results["rows"]` has the scores, and its `parts` the whole study of each variant.
    """
    if out is not None:
        require_free(Path(out), overwrite)
    files = [options.pop(key, None) for key in FILES]
    machine = {key: options.pop(key) for key in MACHINE if key in options}
    recipes = {}
    for title, own in _variants(vary).items():
        settings = options | own
        recipes[title] = make_recipe(settings.pop("recipe", None), settings)
    first = next(iter(recipes.values()))
    tables = read_tables(first, table, test, *files)
    if len({(one.test_label or one.reports or one.label) for one in recipes.values()}) > 1:
        raise InputError("The labels vary. Say with --test-label which one to score against.")
    problems = Problems()
    for recipe in recipes.values():  # so that the last variant's mistake costs no hours
        if len(findings_of(tables[0], recipe.label)) > 1:
            raise InputError("compare takes one label at a time.")
        read_labelled(tables[0], recipe, problems)
    problems.raise_any()

    studies = {}
    for title, recipe in recipes.items():
        log.info("\n%s", title)
        studies[title] = fit(tables[0], test=tables[1], recipe=recipe, **machine)
    results = overview("comparison", studies)
    for name, source in zip(("cv", "test"), tables, strict=True):
        paired = source and _paired(studies, name, source, first)
        for n, row in enumerate(results["rows"]):
            row[name] = paired[n] if paired else None
    frames = [study.predictions.assign(variant=title) for title, study in studies.items()]
    study = Study(results, pd.concat(frames, ignore_index=True), None, studies)
    if out is not None:
        study.save(out, overwrite=overwrite)
    return study


def _variants(vary: Mapping[str, Sequence[Any]] | Sequence[str] | str) -> dict[str, dict[str, Any]]:
    if not isinstance(vary, Mapping):
        pairs = (text.partition("=") for text in ([vary] if isinstance(vary, str) else vary))
        vary = {key.strip(): [v.strip() for v in values.split(",")] for key, _, values in pairs}
    keys = [key.removeprefix("--").replace("-", "_") for key in vary]
    variants: dict[str, dict[str, Any]] = {}
    for values in product(*vary.values()):
        own = dict(zip(keys, values, strict=True))
        title = ", ".join(f"{key} {Path(str(value)).name or 'none'}" for key, value in own.items())
        title += f" ({len(variants) + 1})" * (title in variants)
        variants[title] = {key: None if value == "" else value for key, value in own.items()}
    if not 2 <= len(variants) <= MOST_VARIANTS:
        raise InputError(f"--vary SETTING=A,B must give 2 to {MOST_VARIANTS} variants.")
    return variants


def _paired(
    studies: Mapping[str, Study], name: str, table: Table, recipe: Recipe
) -> list[dict[str, Any]] | None:
    """Each variant's scores on the rows that all of them predicted."""
    frames = [
        s.predictions[s.predictions["set"] == name].set_index("row") for s in studies.values()
    ]
    rows = frames[0].index
    for frame in frames[1:]:
        rows = rows.intersection(frame.index)
    schemas = [study.model.stored.schema for study in studies.values()]
    # The positive class comes last, so that labels which name it differently line up.
    orders = [sorted(one.classes, key=lambda key: key == one.positive) for one in schemas]
    if any(order != orders[0] and len(order) * len(orders[0]) != 4 for order in orders):
        raise InputError(f"The variants have different classes: {listing(map(listing, orders))}.")
    truth: Array = frames[0].loc[rows, "label"].to_numpy()
    if recipe.test_label and name == "cv":
        try:
            codes = read_as(read_table(table), recipe.test_label, recipe, schemas[0])[rows]
        except InputError:  # only the external cohort has it
            return None
        rows, truth = rows[codes >= 0], np.array(schemas[0].classes)[codes[codes >= 0]]
    labels = np.array([orders[0].index(label) for label in truth], int)
    if len(set(labels.tolist())) < 2:
        return None
    pairs = zip(frames, orders, strict=True)
    models = [frame.loc[rows, [f"p_{key}" for key in order]].to_numpy() for frame, order in pairs]

    def statistics(weights: Array) -> dict[tuple[int, str], Array]:
        return {
            (n, key): value
            for n, p in enumerate(models)
            for key, value in {
                "auroc": metrics.mean_auroc(labels, p, weights),
                "auprc": np.mean([metrics.auprc(labels == k, p[:, k], weights) for k in scored], 0),
                "accuracy": metrics.top_k(labels, p, 1, weights),
                "kappa": metrics.kappa(labels, p.argmax(axis=1), weights),
            }.items()
        }

    scored = [1] if len(orders[0]) == 2 else np.unique(labels).tolist()
    patients = pd.factorize(frames[0].loc[rows, "patient"])[0]
    draws = resample(statistics, patients, recipe.resamples, recipe.seed)
    keys, fewest = [key for n, key in draws if not n], np.bincount(labels)[np.unique(labels)].min()
    return [
        {"cases": len(rows), "patients": int(patients.max()) + 1}
        | {key: estimate(draws[n, key], fewest) for key in keys}
        | {
            "difference": {key: estimate(draws[n, key] - draws[0, key]) for key in keys}
            if n
            else None
        }
        for n in range(len(models))
    ]
