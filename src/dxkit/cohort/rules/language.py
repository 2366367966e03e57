"""The language of rules, such as `ADA > 50 and lymphocytes / neutrophils > 0.75`.

Python's parser reads the text, and this module walks the few kinds of node that it allows.
A number is a range, because `<0.5` is one. A verdict is 1, 0 or, for unknown, a half, so that
`and` is the minimum and `or` the maximum, as in Kleene's logic.
"""

import ast
import re
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Protocol

import numpy as np

from dxkit.core.arrays import Array
from dxkit.core.errors import InputError

UNKNOWN = 0.5
MAX_LENGTH = 1000
MAX_DEPTH = 30
ROUNDING = 1e-12
"""Relative difference below which two numbers are equal: 2.1 / 3.5 is not above 0.6."""
TOKEN = re.compile(r"""`([^`]+)`|("[^"]*"|'[^']*')|(?<![\w.])([^\W\d][\w.]*)|([<>=!]=|[=≥≤≠])""")
OPERATORS = {"=": "==", "≥": ">=", "≤": "<=", "≠": "!="}
WORDS = ("and", "or", "not", "at_least")
Range = tuple[Array, Array]


class Values(Protocol):
    """The columns that a rule is applied to."""

    def numbers(self, name: str) -> Range:
        """The least and the most that each value can be; NaN if it is missing."""

    def equals(self, name: str, category: str) -> Array:
        """Verdicts on whether each value is this category."""


class Condition:
    """A parsed condition. `names` are the columns that it mentions."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.names: list[str] = []
        if len(text) > MAX_LENGTH:
            raise InputError(f"A rule may have at most {MAX_LENGTH:,} characters.")
        try:
            self._tree = ast.parse(TOKEN.sub(self._translate, text).strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._wrong("cannot be read") from None
        if _depth(self._tree) > MAX_DEPTH:
            raise self._wrong(f"is nested more than {MAX_DEPTH} deep")

    def __call__(self, values: Values) -> Array:
        """A verdict for each row."""
        with np.errstate(all="ignore"):
            return self._verdict(self._tree, values)

    def _translate(self, match: re.Match[str]) -> str:
        quoted, string, word, operator = match.groups()
        if string or operator:
            return string or OPERATORS.get(operator, operator)
        if word and word.lower() in WORDS:
            return word.lower()
        self.names.append(quoted or word)
        return f" _{len(self.names) - 1} "

    def _wrong(self, fault: str) -> InputError:
        return InputError(
            f'The rule "{self.text}" {fault}. Compare columns and numbers with < <= > >= = !=, '
            "use + - * /, and join with and, or, not. Put a name with spaces in backticks."
        )

    def _name(self, node: ast.Name) -> str:
        if not re.fullmatch(r"_\d+", node.id):
            raise self._wrong("cannot be read")
        return self.names[int(node.id[1:])]

    def _verdict(self, node: ast.expr, values: Values) -> Array:
        match node:
            case ast.BoolOp(op, parts):
                join = np.minimum if isinstance(op, ast.And) else np.maximum
                return reduce(join, [self._verdict(part, values) for part in parts])
            case ast.UnaryOp(ast.Not(), part):
                return 1 - self._verdict(part, values)
            case ast.Call(ast.Name("at_least"), [ast.Constant(int(k)), *parts], []) if parts:
                verdicts = [self._verdict(part, values) for part in parts]
                sure, possible = sum(v == 1 for v in verdicts), sum(v > 0 for v in verdicts)
                return _decide(sure >= k, possible < k)
            case ast.Compare(
                ast.Name() as name, [ast.Eq() | ast.NotEq() as op], [ast.Constant(str(word))]
            ):
                same = values.equals(self._name(name), word)
                return same if isinstance(op, ast.Eq) else 1 - same
            case ast.Compare(first, ops, rest) if all(type(op) in COMPARISONS for op in ops):
                sides = pairwise(self._range(side, values) for side in (first, *rest))
                steps = [COMPARISONS[type(op)](*two) for op, two in zip(ops, sides, strict=True)]
                return reduce(np.minimum, steps)
        raise self._wrong("has a part that is not a comparison")

    def _range(self, node: ast.expr, values: Values) -> Range:
        match node:
            case ast.Constant(int(number) | float(number)) if number < 1e300:
                return np.array(float(number)), np.array(float(number))
            case ast.Name():
                return values.numbers(self._name(node))
            case ast.UnaryOp(ast.USub(), part):
                low, high = self._range(part, values)
                return -high, -low
            case ast.BinOp(left, op, right) if type(op) in ARITHMETIC:
                a, b = self._range(left, values), self._range(right, values)
                corners = [ARITHMETIC[type(op)](x, y) for x in a for y in b]
                unbounded = isinstance(op, ast.Div) & (b[0] < 0) & (b[1] >= 0)
                low, high = reduce(np.minimum, corners), reduce(np.maximum, corners)
                return np.where(unbounded, np.nan, low), np.where(unbounded, np.nan, high)
        raise self._wrong("has a part that is neither a number nor a column")


def _depth(tree: ast.AST) -> int:
    level, depth = [tree], 0
    while level:
        level, depth = [child for node in level for child in ast.iter_child_nodes(node)], depth + 1
    return depth


def _decide(yes: Array | bool, no: Array | bool) -> Array:
    return np.where(yes, 1.0, np.where(no, 0.0, UNKNOWN))


def _above(a: Range, b: Range) -> Array:
    def level(x: Array, y: Array) -> Array:
        return np.isclose(x, y, rtol=ROUNDING, atol=0)

    return _decide((a[0] > b[1]) & ~level(a[0], b[1]), (a[1] < b[0]) | level(a[1], b[0]))


COMPARISONS: dict[type, Callable[[Range, Range], Array]] = {
    ast.Gt: _above,
    ast.Lt: lambda a, b: _above(b, a),
    ast.LtE: lambda a, b: 1 - _above(a, b),
    ast.GtE: lambda a, b: 1 - _above(b, a),
    ast.NotEq: lambda a, b: np.maximum(_above(a, b), _above(b, a)),
    ast.Eq: lambda a, b: 1 - np.maximum(_above(a, b), _above(b, a)),
}
ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
}
