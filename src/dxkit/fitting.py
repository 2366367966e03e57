"""`fit`: from a table to a validated model and its results."""

from pathlib import Path
from typing import Any

import pandas as pd

from dxkit import __version__
from dxkit.arrays import Array
from dxkit.checking import findings
from dxkit.errors import Problems
from dxkit.evaluation import cautions, sections
from dxkit.heads.catalogue import choose_heads
from dxkit.inputs import InputReader
from dxkit.insight.atlas import Atlas
from dxkit.insight.contributions import make_background
from dxkit.insight.importance import importance
from dxkit.insight.odds import odds_ratios
from dxkit.io.table import TableSource
from dxkit.learner import DELIVERED, Learner
from dxkit.machine import Machine
from dxkit.model import Model
from dxkit.prepared import Prepared, prepare
from dxkit.progress import log
from dxkit.recipe import Recipe, make_recipe
from dxkit.report.wording import SETS
from dxkit.results import Scored, map_points, provenance
from dxkit.rules.applying import only_applied
from dxkit.splits import Split, assign_folds, nested_splits
from dxkit.store import Stored
from dxkit.study import Study, require_free


def fit(
    table: TableSource,
    *,
    out: str | Path | None = None,
    test: TableSource | None = None,
    labs: TableSource | None = None,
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
    labs
        Lab results with a row for each (patient, time, test, value), for both cohorts.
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
    reader, problems = InputReader(chosen, Machine(jobs, device)), Problems()
    if out is not None:
        require_free(Path(out), overwrite)
    fitters = choose_heads(heads if isinstance(heads, list) else chosen.heads)
    training, testing = prepare(table, test, labs, reader, problems)
    problems.raise_any()
    log.info(findings(training, testing, problems).understanding())

    cohort = training.cohort
    learner = Learner(
        cohort.schema, training.matrices, cohort.labels, training.groups, fitters, chosen
    )
    study = _run(learner, training, testing, reader)
    if out is not None:
        study.save(out, overwrite=overwrite)
    return study


def _head_name(head: Any) -> str:
    return head if isinstance(head, str) else " ".join(repr(head).split())


def _run(
    learner: Learner, training: Prepared, testing: Prepared | None, reader: InputReader
) -> Study:
    cohort, recipe, machine = training.cohort, learner.recipe, reader.machine
    folds, splits = _splits(training, recipe, 0)
    trained = learner.train(splits, machine)
    typicality = trained.typicality(training.matrices)
    sets = [Scored("cv", training, trained.out_of_fold, typicality, folds, recipe)]
    if testing is not None:
        models = trained.predict_all(testing.matrices)
        typicality = trained.pipeline.typicality(testing.matrices, models[DELIVERED])
        sets.append(Scored("test", testing, models, typicality, None, recipe))
    atlases = _atlases(learner, splits[0], machine) if recipe.maps else {}
    stored = Stored(
        dxkit=__version__,
        recipe=only_applied(recipe, training.rules),
        schema=cohort.schema,
        patient=cohort.columns.patient,
        encodings=reader.encodings,
        pipeline=trained.pipeline,
        background=make_background(cohort.cases.values, recipe.seed),
        atlases=atlases,
    )

    results = provenance(stored, training, reader)
    results |= {"folds": len(splits) - 1, "cautions": list(cautions.of_cohort(training))}
    summaries = machine.map(Scored.summary, sets, "Scoring", "cohorts")
    for scored, summary in zip(sets, summaries, strict=True):
        results[scored.name] = summary
        results["cautions"] += cautions.of_performance(SETS[scored.name], summary)
    runs = [trained.out_of_fold]
    for repeat in range(1, recipe.repeats):
        runs.append(learner.train(_splits(training, recipe, repeat)[1], machine).out_of_fold)
    results |= {
        "repeats": sections.over_repeats(sets[0].evaluation, runs) if len(runs) > 1 else None,
        "importance": importance(learner, trained.folds, machine),
        "odds_ratios": odds_ratios(learner, trained.pipeline),
        "maps": {
            name: map_points(name, one, sets, splits[0].test) for name, one in atlases.items()
        },
    }
    rows = pd.concat([scored.rows() for scored in sets], ignore_index=True)
    return Study(results, rows, Model(stored, machine))


def _splits(training: Prepared, recipe: Recipe, repeat: int) -> tuple[Array, list[Split]]:
    labels, groups, folds = training.cohort.labels, training.groups, training.cohort.folds
    if folds is None:
        folds = assign_folds(labels, groups, recipe.folds, recipe.seed + repeat)
    return folds, nested_splits(labels, groups, folds, recipe.seed + repeat)


def _atlases(learner: Learner, split: Split, machine: Machine) -> dict[str, Atlas]:
    from dxkit.insight.maps import make_atlas  # loads torch

    atlases = {name: make_atlas(learner, name, split, machine) for name in learner.schema.inputs}
    for name in (name for name, atlas in atlases.items() if atlas is None):
        log.info("Too few cases have `%s` for a map.", name)
    return {name: atlas for name, atlas in atlases.items() if atlas is not None}
