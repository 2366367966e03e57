"""Numbers as laboratories and spreadsheets write them."""

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from dxkit.core.arrays import Array
from dxkit.core.errors import InputError, count, listing
from dxkit.io.table import Table, plain

MISSING = frozenset(
    [
        "",
        "na",
        "n/a",
        "n.a.",
        "nan",
        "null",
        "<na>",
        "?",
        "-",
        "--",
        "–",
        "—",
        ".",
        "missing",
        "#n/a",
        "#value!",
        "#div/0!",
        "#num!",
        "#ref!",
    ]
)
LIMITS = {"<": -2, "<=": -1, "≤": -1, ">=": 1, "≥": 1, ">": 2}
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
# A spreadsheet's mark for "keep as text", and a laboratory's flags for high and low.
DECORATION = re.compile(r"^'|\s+\(?(HH?|LL?)\)?$|\s*[*↑↓]+$")
NUMBER = re.compile(
    r"""(?P<limit>[<>]=?|[≤≥])?\s*
    (?P<sign>[-+−–])?\s*
    (?P<digits>inf(?:inity)?$|\d{1,3}(?:[\s'’]\d{3})+(?:[.,]\d+)?|[.,]?\d[\d.,]*)
    (?P<exponent>e[-+]?\d+)?
    (?:\s*(?P<unit>%|[a-zµμ°/][^\s]*/\S+)|\s+(?P<word>[a-zµμ°]+))?""",
    re.I | re.X,
)
# What each convention can spell: thousands in threes, then at most one decimal mark.
SPELLS = {
    "point": re.compile(r"(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?"),
    "comma": re.compile(r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?"),
}


@dataclass
class Numbers:
    """A column read as numbers. What is missing, or is a word, is NaN."""

    values: Array
    limits: Array
    """How the true value relates to the one given, as in `LIMITS`; 0 for equal."""
    words: Array
    """True where the cell holds text that is neither a number nor a sign for missing."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Spelling:
    digits: str
    marks: frozenset[str]
    sign: str
    exponent: str
    limit: int
    unit: str

    def value(self, mark: str) -> float:
        thousands, decimal = ",." if mark == "point" else ".,"
        digits = self.digits.replace(thousands, "").replace(decimal, ".")
        return float(self.sign + digits + self.exponent)


def is_missing(text: str) -> bool:
    """Whether a cell is one of the usual signs for no value. `None` is a word, not a sign."""
    return text.casefold() in MISSING


class NumberReader:
    """Reads a table's columns. The decimal mark is decided for a column, never for a cell."""

    def __init__(self, table: Table, decimal: str | None = None) -> None:
        self.table = table
        self.decimal = decimal
        self._parsed: dict[str, tuple[Array, list[float | _Spelling | None]]] = {}

    def is_numeric(self, column: str) -> bool:
        """Whether a column is measurements with a few words, rather than categories."""
        if self._as_floats(column) is not None:
            return True
        codes, cells = self._parse(column)
        uses = np.bincount(codes)
        words = np.array([cell is None for cell in cells])
        numbers = ~words & np.array([cell == cell for cell in cells])
        whole = all(not isinstance(c, _Spelling) or c.digits.isdigit() for c in cells)
        if whole and numbers.sum() <= 6 and uses[words].sum() >= 0.05 * uses[numbers].sum() > 0:
            return False  # grades such as 1, 2, 3a, 3b
        many = numbers.sum() >= max(10, 3 * words.sum())
        return bool(many or uses[numbers].sum() >= uses[words].sum())

    def read(self, column: str) -> Numbers:
        """The values of a column, with a note on everything that was not a plain number."""
        values = self._as_floats(column)
        if values is not None:
            numbers = Numbers(values, np.zeros(len(values), int), np.zeros(len(values), bool))
        else:
            numbers = self._read_spelled(column)
        if infinite := int(np.isinf(numbers.values).sum()):
            numbers.notes.append(
                f"`{column}`: {count(infinite, 'infinite value')} read as the most extreme "
                "value in the training data."
            )
        return numbers

    def _as_floats(self, column: str) -> Array | None:
        """The column, if every cell is empty or a plain number: the common, quick case."""
        cells = self.table.columns[column]
        if cells.dtype.kind == "f":
            return cells
        try:
            values = np.where(cells == "", np.nan, cells).astype(float)
        except ValueError:
            return None
        texts = [cell for cell in cells.tolist() if isinstance(cell, str)]
        if "_" in "".join(texts):  # Python alone reads 1_2 as twelve
            return None
        pointed = (text for text in texts if "." in text)
        could_be_thousands = all(SPELLS["comma"].fullmatch(text.lstrip("+-")) for text in pointed)
        return None if could_be_thousands and any("." in text for text in texts) else values

    def _parse(self, column: str) -> tuple[Array, list[float | _Spelling | None]]:
        if column not in self._parsed:
            codes, cells = pd.factorize(self.table.columns[column], use_na_sentinel=False)
            self._parsed[column] = codes, [_parse_cell(cell) for cell in cells.tolist()]
        return self._parsed[column]

    def _read_spelled(self, column: str) -> Numbers:
        codes, cells = self._parse(column)
        spellings = [cell for cell in cells if isinstance(cell, _Spelling)]
        mark = self._mark(column, spellings)
        values = [c.value(mark) if isinstance(c, _Spelling) else c for c in cells]
        numbers = Numbers(
            np.array(values, float)[codes],
            np.array([c.limit if isinstance(c, _Spelling) else 0 for c in cells])[codes],
            np.array([cell is None for cell in cells])[codes],
        )
        units = sorted({spelling.unit for spelling in spellings} - {""})
        if len(units) > 1:
            raise InputError(
                f"{self.table.name}: column `{column}` mixes units ({listing(units)}). "
                "Convert its values to one unit."
            )
        if units:
            numbers.notes.append(f"`{column}`: every value is taken to be in {units[0]}.")
        if limits := int(np.count_nonzero(numbers.limits)):
            numbers.notes.append(
                f"`{column}`: {count(limits, 'value')} beyond an assay limit read as the limit."
            )
        if numbers.words.any():
            rows = np.flatnonzero(numbers.words)
            words = listing(sorted(set(self.table.text(column)[rows])), 4)
            numbers.notes.append(
                f"`{column}`: text among numbers ({words}) read as missing, "
                f"in row {listing(self.table.lines[rows])}."
            )
        return numbers

    def _mark(self, column: str, spellings: list[_Spelling]) -> str:
        possible = frozenset(SPELLS).intersection(*(spelling.marks for spelling in spellings))
        if len(possible) == 1:
            return min(possible)
        if not possible:
            point, comma = (next(s for s in spellings if s.marks == {m}) for m in SPELLS)
            raise InputError(
                f"{self._first(column, comma)} has a decimal comma ({comma.digits}), but other "
                f"rows have a decimal point ({point.digits}). Use one mark in the column."
            )
        unsure = [s for s in spellings if s.value("point") != s.value("comma")]
        if not unsure:
            return "point"
        if mark := self.decimal or self._mark_of_table:
            return mark
        if with_comma := [spelling for spelling in unsure if "," in spelling.digits]:
            raise InputError(
                f"{self._first(column, with_comma[0])} holds {with_comma[0].digits}, whose comma "
                "could mark decimals or thousands. Say which with --decimal comma or point."
            )
        return "point"

    def _first(self, column: str, spelling: _Spelling) -> str:
        codes, cells = self._parse(column)
        return self.table.at(np.flatnonzero(codes == cells.index(spelling))[:1], column)

    @cached_property
    def _mark_of_table(self) -> str | None:
        """The decimal mark on which all the unambiguous cells agree."""
        marks = {
            min(cell.marks)
            for column in self.table.columns
            for cell in self._parse(column)[1][:200]
            if isinstance(cell, _Spelling) and len(cell.marks) == 1
        }
        return min(marks) if len(marks) == 1 else None


def _parse_cell(cell: str | float) -> float | _Spelling | None:
    """A number, a number whose value depends on the decimal mark, or None for a word."""
    if not isinstance(cell, str):
        return cell
    if is_missing(cell):
        return np.nan
    match = NUMBER.fullmatch(DECORATION.sub("", cell.translate(FULL_WIDTH)))
    if not match:
        return None
    digits = re.sub(r"[\s'’]", "", match["digits"])
    marks = frozenset(m for m in SPELLS if digits.isalpha() or SPELLS[m].fullmatch(digits))
    if not marks:
        return None
    limit = LIMITS.get(match["limit"], 0)
    sign = "" if match["sign"] in (None, "+") else "-"
    unit = plain(match["unit"] or match["word"] or "")
    return _Spelling(digits, marks, sign, match["exponent"] or "", limit, unit)
