"""Text columns as categories: one category however it is spelled."""

import re
from collections import Counter
from collections.abc import Container, Sequence

import numpy as np

from dxkit.core.arrays import Array
from dxkit.core.errors import InputError, listing, suggestion
from dxkit.io.numbers import MISSING, is_missing
from dxkit.io.table import plain

NEGATIVE = re.compile(
    r"0|-|n|f|false|neg(ative)?|normal|healthy|controls?|benign|absent|alive|surviv(ed|or)|none"
    r"|(no|not|non)([\W_].*)?"
)
POSITIVE = re.compile(r"1|\+|y|t|true|yes|pos(itive)?|abnormal|cases?|malignant|present|died|dead")


def spelling(text: str) -> str:
    """What the spellings of one category have in common: `TB` and `tb `, `1` and `1.0`."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", plain(text))


def find_levels(
    cells: Array, column: str, missing: Container[str] = MISSING
) -> tuple[tuple[str, ...], list[str]]:
    """The categories in order, each in its commonest spelling, and notes on those merged."""
    counts = Counter(cells.tolist())
    graded = any(text.startswith("+") for text in counts)  # then a dash is a grade
    spellings: dict[str, list[str]] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        if text.casefold() not in missing or (graded and text == "-"):
            spellings.setdefault(spelling(text), []).append(text)
    notes = [
        f"`{column}`: {listing(f'`{text}`' for text in texts[1:])} read as `{texts[0]}`."
        for texts in spellings.values()
        if len(texts) > 1
    ]
    return tuple(spellings[key][0] for key in sorted(spellings, key=_natural)), notes


def encode(cells: Array, levels: Sequence[str]) -> tuple[Array, Array]:
    """Each cell's position among `levels` or else -1, and whether it is an unknown category."""
    position = {spelling(level): n for n, level in enumerate(levels)}
    code = {text: position.get(spelling(text), -1) for text in set(cells.tolist())}
    codes = np.array([code[text] for text in cells], int)
    return codes, (codes < 0) & np.array([not is_missing(text) for text in cells], bool)


def choose_positive(classes: Sequence[str], labels: Array, wanted: str | None) -> str | None:
    """The class that was asked for or, of two, the one that reads as the finding."""
    keys = [spelling(name) for name in classes]
    if wanted is not None:
        if spelling(wanted) not in keys:
            raise InputError(f"--positive `{wanted}` is no class. {suggestion(wanted, classes)}")
        return classes[keys.index(spelling(wanted))]
    if len(classes) != 2:
        return None
    sizes = np.bincount(labels, minlength=2)
    return classes[max((1, 0), key=lambda n: (side(classes[n]), -sizes[n]))]


def side(name: str) -> int:
    """1 if a class reads as a finding, -1 if as its absence, and else 0."""
    return bool(POSITIVE.fullmatch(spelling(name))) - bool(NEGATIVE.fullmatch(spelling(name)))


def _natural(text: str) -> list[str | int]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", text))]
