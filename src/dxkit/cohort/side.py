"""Columns that are no inputs of the model, but by which it is judged."""

import re
from collections.abc import Sequence

from dxkit.cohort.cases import read_cases
from dxkit.cohort.categories import find_levels
from dxkit.cohort.columns import name_words
from dxkit.cohort.labelled import Cohort
from dxkit.cohort.schema import Feature, Schema
from dxkit.core.arrays import Array
from dxkit.core.errors import Problems

ACQUISITION = re.compile(
    r"^((study|scan|image|imaging|clinical|recruiting|source|view|ct|xray) )?(site|cent(er|re)"
    r"|hospital|institution|clinic|ward|source|dataset|scanner|manufacturer|vendor|device|machine"
    r"|batch|view|projection|position|protocol|kernel|portable|operator)( (id|name|model|type))?$"
)


def is_about_acquisition(name: str) -> bool:
    """Whether a column says where or how a case was examined, rather than how the patient is."""
    return bool(ACQUISITION.search(name_words(name)))


def side_columns(
    cohorts: Sequence[Cohort], names: Sequence[str]
) -> tuple[list[Feature], list[Array]]:
    """Columns that need be no inputs, and their values in each cohort; NaN where one lacks them."""
    first = cohorts[0].cases
    features = [
        Feature(n, () if first.numbers.is_numeric(n) else find_levels(first.table.text(n), n)[0])
        for n in (first.table.find(name) or name for name in names)
    ]
    schema = Schema((), None, tuple(features), ())
    cases = [read_cases(c.cases.numbers, schema, c.cases.rows, Problems()) for c in cohorts]
    return features, [one.values for one in cases]
