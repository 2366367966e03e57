"""Dates and times as hospitals export them."""

import re
import warnings

import numpy as np
import pandas as pd

from dxkit.core.arrays import Array
from dxkit.core.errors import InputError
from dxkit.io.numbers import is_missing
from dxkit.io.table import Table

NUMERIC_DATE = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b(.*)")
HAS_YEAR = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d|\d{8}|(?=.*[^\W\d]{3})\D*\d\d?[^\d:]+\d\d(\d\d)?(?![\d:])"
)
ZONE = re.compile(r":\d\d(\.\d+)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)$")


def read_times(table: Table, column: str, order: str | None) -> tuple[Array, bool]:
    """A column as datetime64, NaT where it is empty, and whether its times state their zone.

    Whether the day or the month comes first is decided for the column, never for a cell.
    """
    codes, cells = pd.factorize(table.text(column))
    texts = ["" if is_missing(cell) else cell for cell in cells]

    def refuse(position: int, fault: str) -> InputError:
        where = table.at(np.flatnonzero(codes == position)[:1], column)
        return InputError(f"{where} holds {cells[position]}, {fault}")

    numeric = {n: match for n, text in enumerate(texts) if (match := NUMERIC_DATE.fullmatch(text))}
    if numeric and order is None:
        day_first, month_first = (any(int(m[n]) > 12 for m in numeric.values()) for n in (1, 2))
        if day_first == month_first:
            raise refuse(
                min(numeric),
                "and the column does not show whether the day or the month comes first. "
                "Say which with --dates day-first or month-first.",
            )
        order = "day-first" if day_first else "month-first"
    for position, match in numeric.items():
        day, month = (match[1], match[2]) if order == "day-first" else (match[2], match[1])
        year = int(match[3]) + (0 if len(match[3]) == 4 else 2000 if int(match[3]) < 69 else 1900)
        if int(month) > 12:
            raise refuse(position, f"which is not {order}.")
        texts[position] = f"{year}-{int(month):02}-{int(day):02}{match[4]}"

    given = pd.Series(texts, dtype=object)
    times = pd.to_datetime(given, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us")
    with warnings.catch_warnings(action="ignore"):
        rest = pd.to_datetime(given[times.isna()], format="mixed", errors="coerce", utc=True)
    times = times.fillna(rest.dt.as_unit("us"))
    for position, (text, unread) in enumerate(zip(texts, times.isna(), strict=True)):
        if text and (unread or not HAS_YEAR.match(text)):
            raise refuse(position, "which is not a date. Write it as 2024-03-31 14:30.")
    zoned = {bool(ZONE.search(text)): n for n, text in enumerate(texts) if text}
    if len(zoned) > 1:
        raise refuse(zoned[False], "which has no time zone, though other rows have one.")
    return times.dt.tz_localize(None).to_numpy()[codes], True in zoned
