"""Each input of a set of cases as a matrix. Nothing above this module asks what kind it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Final

import numpy as np
from msgspec.structs import replace

from dxkit.cohort.cases import Cases
from dxkit.cohort.files import report_files
from dxkit.cohort.schema import MEASURED, MEASUREMENTS
from dxkit.core.arrays import Array
from dxkit.core.errors import Problems
from dxkit.core.machine import Machine
from dxkit.core.options import Has, Need, refuse_idle
from dxkit.core.recipe import Recipe
from dxkit.images import embedder
from dxkit.images.embedder import ImageMetadata
from dxkit.images.encoders import weights
from dxkit.images.encoding import NO_ENCODER, Encoding, plan_encoding, usual_size
from dxkit.images.preparation.radiographs import Anatomy, Whole
from dxkit.images.preparation.scans import Slices
from dxkit.images.preparation.stains import Stain
from dxkit.images.runtime import find_device, open_runtime
from dxkit.io.sources import Source
from dxkit.io.table import TableSource, is_workbook


@dataclass
class Matrix:
    """One input, a row for each case. A case that lacks the input is NaN throughout."""

    values: Array
    image_metadata: list[list[ImageMetadata]] = field(default_factory=list)
    """For images, what was seen in each of a case's files."""
    items: list[Array] = field(default_factory=list)
    """The vectors of each case's slices or objects, where these are scored one by one."""

    @property
    def digests(self) -> list[list[str]]:
        return [[metadata.digest for metadata in case] for case in self.image_metadata]

    @cached_property
    def present(self) -> Array:
        if not self.values.shape[1]:  # the images were only checked
            return np.array([bool(case) for case in self.image_metadata])
        return np.asarray(
            ~np.isnan(self.values[:, :1] if self.image_metadata else self.values).all(axis=1)
        )

    def take(self, cases: Array | list[int]) -> "Matrix":
        image_metadata = [self.image_metadata[n] for n in cases] if self.image_metadata else []
        return Matrix(
            self.values[cases], image_metadata, [self.items[n] for n in cases if self.items]
        )


class InputReader:
    """Turns cases into matrices.

    Parameters
    ----------
    encodings
        How each image column is encoded. One that is not given is settled on the first
        cases that are read, and then holds for later ones.
    """

    def __init__(
        self, recipe: Recipe, machine: Machine, encodings: Mapping[str, Encoding] | None = None
    ) -> None:
        self.recipe: Final = recipe
        self.machine: Final = machine
        self.encodings = dict(encodings or {})

    def read(self, cases: Cases, problems: Problems, check_only: bool = False) -> dict[str, Matrix]:
        """Every input of the cases.

        If the table has problems already, images are only checked, which is quicker and
        still lets the user see everything that is wrong at once.
        """
        matrices = {MEASUREMENTS: Matrix(cases.values)} if cases.values.shape[1] else {}
        for name, files in cases.files.items():
            sources = [source for case in files for source in case]
            encoding = self.settle(name, sources, check_only or bool(problems))
            if check_only or problems:
                encoding = replace(encoding, encoder=NO_ENCODER)
            result = embedder.embed(files, encoding, self.machine, self.recipe.pool != "vectors")
            report_faults(result.faults, cases, name, problems)
            matrices[name] = Matrix(result.vectors, result.image_metadata, result.items)
            if measures := encoding.preparation.measures:
                values = np.full((len(cases), len(measures)), np.nan)
                for row, image_metadata in zip(values, result.image_metadata, strict=True):
                    row[:] = (
                        np.mean([one.measures for one in image_metadata], axis=0)
                        if image_metadata
                        else np.nan
                    )
                matrices[MEASURED.format(name)] = Matrix(values)
        return matrices | {name: Matrix(values) for name, values in cases.vectors.items()}

    def plan(self, cases: Cases) -> None:
        """Settle how each column's images are prepared. That needs no weights."""
        for name, files in cases.files.items():
            self.settle(name, [source for case in files for source in case], check_only=True)

    def has(self, cases: Cases) -> Has:
        """What the planned columns of images offer to the options that concern them."""
        encodings = [self.encodings[name] for name in cases.files]
        preparations = [encoding.preparation for encoding in encodings]
        several_files = any(len(case) > 1 for files in cases.files.values() for case in files)
        return {
            Need.IMAGES: bool(encodings),
            Need.MASKS: any(isinstance(one, Anatomy) for one in preparations),
            Need.STAINS: any(isinstance(one, Stain) for one in preparations),
            Need.SEVERAL_ITEMS: several_files
            or any(
                isinstance(one, Slices) or (isinstance(one, Stain) and one.masked)
                for one in preparations
            ),
        }

    def refuse_idle(self, options: Mapping[str, Any], table: TableSource, cases: Cases) -> None:
        """For `embed` and `pretrain`, where a mask that the encoder does not see is of no use."""
        self.plan(cases)
        seen = not all(isinstance(one.preparation, Whole) for one in self.encodings.values())
        has = {**self.has(cases), Need.WORKBOOK: is_workbook(table), Need.SEEN_MASKS: seen}
        refuse_idle(options, has)

    def try_encoders(self, download: bool) -> list[str]:
        """Load each planned column's encoder. Without `download`, note weights that are absent."""
        machine = self.machine
        for encoding in self.encodings.values():
            find_device(machine.device)
            if not download and (note := weights.absence(self.recipe.encoder)):
                return [note]
            open_runtime(self._encoder(encoding), machine.device, machine.jobs).load()
        return []

    def settle(self, name: str, sources: Sequence[Source], check_only: bool = False) -> Encoding:
        """The encoding of a column. Checking downloads no weights."""
        recipe, machine = self.recipe, self.machine
        if name not in self.encodings:
            self.encodings[name] = plan_encoding(name, sources, recipe, machine)
        encoding = self.encodings[name]
        if encoding.encoder is NO_ENCODER and not check_only:
            encoding = replace(encoding, encoder=self._encoder(encoding))
            if recipe.precision == "auto" and not recipe.tune:
                encoding = embedder.choose_precision(sources, encoding, machine)
            self.encodings[name] = encoding
        return encoding

    def _encoder(self, encoding: Encoding) -> weights.Encoder:
        recipe = self.recipe
        return weights.resolve(
            recipe.encoder, recipe.image_size, recipe.pooling, usual_size(encoding)
        )

    @property
    def runtimes(self) -> list[str]:
        """The names of the runtimes that the encoders use on this machine."""
        device, jobs = self.machine.device, self.machine.jobs
        return sorted({open_runtime(e.encoder, device, jobs).name for e in self.encodings.values()})


def report_faults(
    faults: Sequence[tuple[int, Source, str]], cases: Cases, column: str, problems: Problems
) -> None:
    found = []
    for case, source, fault in faults:
        advice = "" if ". " in fault else " Replace the file or empty the cell."
        found.append((int(cases.rows[case]), source.name, f"which {fault}.{advice}"))
    report_files(found, cases.table, column, problems)
