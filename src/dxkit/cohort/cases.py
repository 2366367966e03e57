"""Reading the inputs of each case. Training and prediction share this code."""

from dataclasses import dataclass, field

import numpy as np

from dxkit.cohort import categories
from dxkit.cohort.files import add_masks, find_images
from dxkit.cohort.schema import Schema
from dxkit.cohort.vectors import read_vector_files
from dxkit.core.arrays import Array
from dxkit.core.errors import Problems, listing
from dxkit.io.numbers import NumberReader
from dxkit.io.sources import Source
from dxkit.io.table import Table


@dataclass
class Cases:
    """Some rows of a table, as a schema reads them."""

    numbers: NumberReader
    rows: Array
    """The 0-based position of each case in the table."""
    values: Array
    """Shape (cases, features). A category is its position among the levels; missing is NaN."""
    files: dict[str, list[list[Source]]]
    flags: list[list[str]]
    """What a reader of each case's prediction should know."""
    notes: list[str]
    vectors: dict[str, Array] = field(default_factory=dict)

    @property
    def table(self) -> Table:
        return self.numbers.table

    @property
    def lines(self) -> Array:
        """The number by which the user finds each case."""
        return self.table.lines[self.rows]

    def take(self, cases: Array) -> "Cases":
        files = {name: [own[n] for n in cases] for name, own in self.files.items()}
        vectors = {name: values[cases] for name, values in self.vectors.items()}
        flags = [self.flags[n] for n in cases]
        return Cases(self.numbers, self.rows[cases], self.values[cases], files, flags, [], vectors)

    def __len__(self) -> int:
        return len(self.rows)


def read_cases(numbers: NumberReader, schema: Schema, rows: Array, problems: Problems) -> Cases:
    """Read the schema's columns, whatever their order or case in this table."""
    table = numbers.table
    values = np.full((len(rows), len(schema.features)), np.nan)
    cases = Cases(numbers, rows, values, {}, [[] for _ in rows], [])

    def column_of(name: str) -> str | None:
        if (column := table.find(name)) is None:
            problems.add(table.absent(name, "the model needs it, but its cells may be empty"))
        return column

    for position, feature in enumerate(schema.features):
        if (column := column_of(feature.name)) is None:
            continue
        with problems:
            if feature.levels:
                codes, unread = categories.encode(table.text(column), feature.levels)
                values[:, position] = np.where(codes < 0, np.nan, codes)[rows]
                flag = f"{feature.name} is an unseen category, read as missing"
            else:
                parsed = numbers.read(column)
                values[:, position], unread = parsed.values[rows], parsed.words
                cases.notes += parsed.notes
                flag = f"{feature.name} is not a number, read as missing"
            for case in np.flatnonzero(unread[rows]):
                cases.flags[case].append(flag)
    for name in schema.images:
        if (column := column_of(name)) is not None:
            cases.files[name] = find_images(table, column, rows.tolist(), problems)
            if name in schema.masks and (column := column_of(schema.masks[name])) is not None:
                add_masks(cases.files[name], table, column, rows.tolist(), problems)
                own = enumerate(cases.files[name])
                if bare := [case for case, sources in own if sources and not sources[0].mask]:
                    cases.notes.append(f"`{column}` is empty in row {listing(cases.lines[bare])}.")
    for name in schema.vectors:
        if (column := column_of(name)) in table.vectors:
            cases.vectors[name] = table.vectors[column][rows]
        elif column is not None:
            found = find_images(table, column, rows.tolist(), problems)
            cases.vectors[name] = read_vector_files(found, table, column, rows, problems)
    return cases
