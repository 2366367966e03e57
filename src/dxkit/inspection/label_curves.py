"""What the draws of a curve say: means and bands, labels saved, and maps of each encoder."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from dxkit.core.arrays import Array
from dxkit.core.machine import Machine
from dxkit.features.prepared import Prepared
from dxkit.inspection.layouts import tsne
from dxkit.models.heads.scaling import Standardiser

BAND = (0.1, 0.9)
MOST_ON_MAP = 600
LEAST_ON_MAP = 10


def series(frame: pd.DataFrame) -> list[dict[str, Any]]:
    lines = []
    for (encoder, head), rows in frame.groupby(["encoder", "head"], sort=False):
        areas = rows.groupby("size")["auroc"]
        columns = {
            "mean": areas.mean(),
            "low": areas.quantile(BAND[0]),
            "high": areas.quantile(BAND[1]),
        }
        about = {"encoder": encoder, "head": head, "sizes": columns["mean"].index.tolist()}
        lines.append(about | {key: values.tolist() for key, values in columns.items()})
    return lines


def savings(lines: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For each size of the first encoder, the labels with which another reaches its mean AUROC.

    Between sizes the curve is taken as straight in their logarithm. It is never extended, so
    past its ends `bound` says that the ratio is only a limit.
    """
    rows = []
    for line in lines:
        first = next(other for other in lines if other["head"] == line["head"])
        best, logs = np.maximum.accumulate(line["mean"]), np.log(line["sizes"])
        for size, area in (
            zip(first["sizes"], first["mean"], strict=True) if line is not first else ()
        ):
            step = int(best.searchsorted(area))
            near = slice(max(0, step - 1), step + 1)
            needed = float(np.exp(np.interp(area, best[near], logs[near])))
            bound = "at least" if step == 0 else "less than" if step == len(best) else None
            about = {"encoder": line["encoder"], "against": first["encoder"], "head": line["head"]}
            rows.append(
                about | {"size": size, "needed": needed, "ratio": size / needed, "bound": bound}
            )
    return rows


def encoder_maps(
    sets: Mapping[str, tuple[Prepared, Array]], seed: int, machine: Machine
) -> dict[str, Any]:
    """t-SNE of the held-out cases' vectors, which no label of this table has shaped."""

    def lay_out(title: str) -> dict[str, Any] | None:
        data, cases = sets[title]
        if not (names := (*data.cohort.schema.images, *data.cohort.schema.vectors)):
            return None
        cases = cases[data.matrices[names[0]].present[cases]]
        cases = cases[:: max(1, -(-len(cases) // MOST_ON_MAP))]
        if len(cases) < LEAST_ON_MAP:
            return None
        values = data.matrices[names[0]].values[cases]
        x = Standardiser.fit(values)(values)
        reduced = PCA(min(30, *x.shape), svd_solver="randomized", random_state=seed).fit_transform(
            x
        )
        places = tsne(reduced, seed).astype(float).round(2)
        return {"places": places.tolist(), "label": data.cohort.labels[cases].tolist()}

    found = machine.map(lay_out, list(sets), "Mapping", "encoders")
    return {title: one for title, one in zip(sets, found, strict=True) if one}
