"""`fit`: from a table to a validated model and its results."""

from pathlib import Path
from typing import Any

from dxkit.checking import findings
from dxkit.errors import Problems
from dxkit.findings import join_findings, share_folds
from dxkit.heads.catalogue import choose_heads
from dxkit.inputs import InputReader
from dxkit.io.table import TableSource
from dxkit.machine import Machine, is_first_process
from dxkit.prepared import each_finding, prepare, read_tables
from dxkit.progress import log
from dxkit.recipe import Recipe, make_recipe
from dxkit.running import run_study
from dxkit.study import Study, require_free


def fit(
    table: TableSource,
    *,
    out: str | Path | None = None,
    test: TableSource | None = None,
    labs: TableSource | None = None,
    embeddings: TableSource | None = None,
    test_embeddings: TableSource | None = None,
    recipe: str | Path | Recipe | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    device: str = "auto",
    cluster: str | None = None,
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
    embeddings, test_embeddings
        Vectors made elsewhere, as Parquet or npz, with a row for each row of the table.
    recipe
        A built-in recipe's name or a TOML file.
    overwrite
        Whether a study that is already in `out` may be replaced.
    jobs, device
        The number of cores (default: all), and `auto`, `cpu`, `cuda` or `mps` for the encoder.
    cluster
        The address of a Dask scheduler, which then embeds, segments and fits the folds.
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
    reader, problems = InputReader(chosen, Machine(jobs, device, cluster)), Problems()
    if out is not None:
        require_free(Path(out), overwrite)
    fitters = choose_heads(heads if isinstance(heads, list) else chosen.heads)
    tables = read_tables(chosen, table, test, labs, embeddings, test_embeddings)
    prepared, studies = {}, {}
    for one in each_finding(tables[0], chosen):
        reader.recipe = one
        prepared[one] = prepare(*tables, reader, problems)
    problems.raise_any()
    if len(prepared) > 1:
        share_folds([training for training, _ in prepared.values()], chosen)
    for one, sets in prepared.items():
        reader.recipe = one
        log.info(findings(*sets, problems).understanding())
        studies[one.label] = study = run_study(*sets, reader, fitters)
    if len(studies) > 1:
        study = join_findings(studies, reader.machine)
    if out is not None and is_first_process():
        study.save(out, overwrite=overwrite)
    return study


def _head_name(head: Any) -> str:
    return head if isinstance(head, str) else " ".join(repr(head).split())
