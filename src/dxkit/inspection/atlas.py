"""Saved maps of one input, on which any case can be placed."""

import msgspec
import numpy as np

from dxkit.core.arrays import Array
from dxkit.features.inputs import Matrix
from dxkit.models.heads.scaling import Scaler
from dxkit.models.heads.scorers import Linear, Network, Trees

CHUNK = 2000


class Atlas(msgspec.Struct, frozen=True):
    """Maps of the raw values and of a learned embedding, each in every layout.

    A case is placed by trees that learned the layouts. So its place depends on that case
    alone, and the model file holds no training case's values.
    """

    scaler: Scaler
    components: Linear | None
    """Principal components, for an input with many features."""
    encoder: Network
    placers: dict[str, Trees]
    """For `raw` and `learned`. The outputs are x and y of each layout in turn."""
    layouts: tuple[str, ...]
    points: dict[str, Array]
    """Where the cohort's held-out cases fell, to draw a new one among."""
    labels: Array

    def spaces(self, values: Array) -> dict[str, Array]:
        raw = self.scaler(values).astype(float)
        raw = raw if self.components is None else self.components(raw)
        # Back to f32, which drops the last digits; those can vary with the size of a batch.
        return {"raw": raw.astype(np.float32), "learned": self.encoder(raw).astype(np.float32)}

    def __call__(self, matrix: Matrix) -> dict[str, Array]:
        """For each map, such as `learned_umap`, positions (cases, 2); NaN without the input."""
        shape = (len(matrix.values), len(self.layouts), 2)
        places = {space: np.full(shape, np.nan) for space in self.placers}
        present = np.flatnonzero(matrix.present)
        for start in range(0, len(present), CHUNK):
            cases = present[start : start + CHUNK]
            for space, x in self.spaces(matrix.values[cases]).items():
                # The median, unlike the mean, does not land between two clusters.
                middle = np.median(self.placers[space].leaves(x), axis=0)
                places[space][cases] = middle.reshape(len(cases), -1, 2)
        return {
            f"{space}_{layout}": place[:, n]
            for space, place in places.items()
            for n, layout in enumerate(self.layouts)
        }
