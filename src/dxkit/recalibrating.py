"""`recalibrate`: adjust a model's probabilities to another hospital."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from dxkit import arrays
from dxkit.arrays import Array
from dxkit.calibration.blend import Blend, fit_blend
from dxkit.cohort.categories import encode
from dxkit.errors import InputError, count, listing
from dxkit.io.files import require_new
from dxkit.io.table import TableSource
from dxkit.model import Model, open_model
from dxkit.progress import log
from dxkit.rules.labels import FROM_REPORTS, read_as

LEAST_CASES = 10


def recalibrate(
    model: str | Path | Model,
    table: TableSource | None = None,
    *,
    prevalence: float | str | Mapping[str, float] | None = None,
    label: str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Model:
    """A model that ranks cases as before, with probabilities for a new setting.

    Parameters
    ----------
    table
        Labelled cases of that setting, drawn as patients come. They fit an intercept and a
        slope, which the few cases can move only as far as they justify.
    prevalence
        Instead: the share of the positive class there, or of each class, as `"a=0.7,b=0.3"`.
    label
        The table's label, if it is not named as in training.
    **options
        Those of `dxkit.predict`.
    """
    if (table is None) == (prevalence is None):
        raise InputError("Give either a table of labelled cases or --prevalence.")
    loaded, reading = open_model(model, options)
    if out is not None:
        require_new(Path(out), overwrite, table, loaded.path)
    stored = loaded.stored
    if stored.others:
        raise InputError("Recalibrate the model of each finding, in the study’s folder `studies`.")
    before = stored.pipeline.fusion.prevalence
    if table is None:
        wanted = _shares(prevalence, stored.schema.classes, stored.schema.positive_number)
        change = Blend(np.log(before), np.ones((1, 1)), np.log(wanted / before))
    else:
        cases, matrices = loaded.read(table, **reading)
        label = label or (FROM_REPORTS if stored.recipe.reports else stored.recipe.label)
        labels = read_as(cases.table, label, stored.recipe, stored.schema)
        known = labels >= 0
        if known.sum() < LEAST_CASES or len(set(labels[known].tolist())) < 2:
            raise InputError(f"Recalibrating needs {LEAST_CASES} labelled cases, of two classes.")
        log.info("Recalibrating on %s of %d.", count(int(known.sum()), "labelled row"), len(known))
        logs = np.log(stored.pipeline.fusion(stored.pipeline.logs(matrices)))
        # The blend measures evidence from its own cases' prevalence, and these from the old one.
        now = np.log(arrays.prevalence(labels[known], len(before)))
        fitted = fit_blend(logs[None, known] - np.log(before) + now, labels[known])
        change = Blend(np.log(before), fitted.weights, fitted.offset + now - np.log(before))
    pipeline = replace(stored.pipeline, recalibration=change)
    result = Model(replace(stored, pipeline=pipeline), loaded.machine)
    if out is not None:
        result.save(out)
    return result


def _shares(given: Any, classes: tuple[str, ...], positive: int | None) -> Array:
    shares = np.full(len(classes), np.nan)
    try:
        if isinstance(given, str) and "=" in given:
            given = dict(pair.rsplit("=", 1) for pair in given.split(","))
        if isinstance(given, Mapping):
            codes = encode(np.array([str(key).strip() for key in given], object), classes)[0]
            shares[codes] = np.where(codes < 0, np.nan, np.array(list(given.values()), float))
        elif len(classes) == 2:
            shares[:] = np.where(np.arange(2) == positive, float(given), 1 - float(given))
    except ValueError:
        pass  # the message below says what is wanted
    if not ((shares > 0).all() and abs(shares.sum() - 1) < 0.02):
        example = ",".join(f"{name}={1 / len(classes):.2f}" for name in classes[:6])
        raise InputError(
            f"--prevalence must give each of {listing(classes)} a share above 0, with a sum of 1, "
            f"as in {example}. For two classes, the positive one’s share will do."
        )
    return shares / shares.sum()
