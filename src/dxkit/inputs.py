"""Each input of a set of cases as a matrix. Nothing above this module asks what kind it is."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from dxkit.arrays import Array
from dxkit.cohort.cases import Cases
from dxkit.cohort.schema import MEASUREMENTS
from dxkit.encoders import embedder, weights
from dxkit.encoders.embedder import Embedded, Encoding
from dxkit.encoders.runtime import Runtime, open_runtime
from dxkit.errors import Problems
from dxkit.machine import Machine
from dxkit.recipe import Recipe


@dataclass
class Matrix:
    """One input, a row for each case. A case that lacks the input is NaN throughout."""

    values: Array
    digests: list[list[str]] = field(default_factory=list)
    """For pictures, the checksums of each case's files."""

    @cached_property
    def present(self) -> Array:
        if self.digests:
            return np.array([bool(case) for case in self.digests])
        return np.asarray(~np.isnan(self.values).all(axis=1))

    def take(self, cases: Array | list[int]) -> "Matrix":
        return Matrix(self.values[cases], [self.digests[n] for n in cases] if self.digests else [])


class InputReader:
    """Turns cases into matrices, and keeps encoders loaded between calls.

    Parameters
    ----------
    encodings
        How each picture column is encoded. One that is not given is settled on the first
        cases that are read, and then holds for later ones.
    """

    def __init__(
        self, recipe: Recipe, machine: Machine, encodings: Mapping[str, Encoding] | None = None
    ) -> None:
        self.recipe, self.machine = recipe, machine
        self.encodings = dict(encodings or {})
        self._runtimes: dict[weights.Encoder, Runtime] = {}

    def read(self, cases: Cases, problems: Problems, check_only: bool = False) -> dict[str, Matrix]:
        """Every input of the cases.

        If the table has problems already, pictures are only checked, which is quicker and
        still lets the user see everything that is wrong at once.
        """
        matrices = {MEASUREMENTS: Matrix(cases.values)} if cases.values.shape[1] else {}
        for name, files in cases.files.items():
            if check_only or problems or not any(files):
                result = embedder.verify(files, self.machine.jobs)
            else:
                result = self._embed(name, files)
            for case, path, fault in result.faults:
                problems.add(
                    f"{cases.table.at(cases.rows[[case]], name)} points to {path.name}, which "
                    f"{fault}. Replace the file or empty the cell."
                )
            matrices[name] = Matrix(result.vectors, result.digests)
        return matrices

    @property
    def runtimes(self) -> list[str]:
        """The names of the runtimes that have been used."""
        return sorted({runtime.name for runtime in self._runtimes.values()})

    def _embed(self, name: str, files: list[list[Path]]) -> Embedded:
        recipe, jobs = self.recipe, self.machine.jobs
        if name not in self.encodings:
            encoder = weights.resolve(recipe.encoder, recipe.image_size, recipe.pooling)
            self.encodings[name] = embedder.choose_encoding(
                files, encoder, self._runtime(encoder), recipe.precision == "auto", jobs
            )
        encoding = self.encodings[name]
        return embedder.embed(files, encoding, self._runtime(encoding.encoder), jobs)

    def _runtime(self, encoder: weights.Encoder) -> Runtime:
        if encoder not in self._runtimes:
            self._runtimes[encoder] = open_runtime(encoder, self.machine.device, self.machine.jobs)
        return self._runtimes[encoder]
