"""The model file."""

from pathlib import Path

import msgspec

from dxkit.arrays import Array
from dxkit.cohort.schema import Schema
from dxkit.insight.atlas import Atlas
from dxkit.io.archive import read_archive
from dxkit.items.encoding import Encoding
from dxkit.pipeline import Pipeline
from dxkit.recipe import Recipe

FORMAT = 2
"""Format 2 only adds fields, whose defaults are what format 1 meant."""


class Stored(msgspec.Struct, frozen=True):
    """Everything in a model file. The field names, here and below, are the format."""

    dxkit: str
    recipe: Recipe
    schema: Schema
    patient: str | None
    encodings: dict[str, Encoding]
    pipeline: Pipeline
    background: Array
    atlases: dict[str, Atlas]
    biomarker: str | None = None
    """The column whose value the model estimates."""
    others: list["Stored"] = []
    """For findings that can coexist, the model of each after the first."""
    format: int = FORMAT


def read_model(path: Path) -> Stored:
    """Read a model file of this or any earlier format."""
    return read_archive(path, Stored, "model", FORMAT)
