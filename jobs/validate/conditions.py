"""Turns the text of a `row_condition` into Great Expectations' condition objects.

Great Expectations' own parser reads one comparison and silently drops whatever follows it.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from itertools import chain, pairwise, product
from typing import Any

from great_expectations.expectations.row_conditions import AndCondition, Column, OrCondition

from fadecast.jobs.validate.suites import suggest_correction

Alternatives = list[list[Any]]
"""A row is selected if it meets every condition of one of these lists. Great Expectations nests no deeper."""

SYNTAX = (
    'Write comparisons such as col("cycle") > 5, col("lot") in ["A", "B"] or col("lot").notnull(), '
    "and join them with &, | and parentheses."
)
COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: Column.is_in,
    ast.NotIn: Column.is_not_in,
}
# The operator that means the same with its two sides swapped.
MIRRORED: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.Eq: ast.Eq,
    ast.NotEq: ast.NotEq,
    ast.Lt: ast.Gt,
    ast.LtE: ast.GtE,
    ast.Gt: ast.Lt,
    ast.GtE: ast.LtE,
}
VALUE_TYPES = {"text": (str,), "timestamp": (str,), "integer": (int, float), "real": (int, float), "boolean": (bool,)}
QUOTED_TEXT_OR_OPERATOR = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[&|]""")


def parse_condition(text: str, column_types: Mapping[str, str]) -> Any:
    """Return Great Expectations' object for the condition that `text` states.

    `column_types` has the type of each of the table's columns, such as "text" or "real". Raise `ValueError`, with the
    cause and the fix, unless all of the text is understood.
    """
    # In Python `&` and `|` bind more tightly than comparisons do, unlike `and` and `or`.
    words = {"&": " and ", "|": " or "}
    python = QUOTED_TEXT_OR_OPERATOR.sub(lambda match: words.get(match[0], match[0]), text)
    try:
        tree = ast.parse(f"({python})", mode="eval")
    except SyntaxError:
        raise ValueError(SYNTAX) from None
    groups = [_join(AndCondition, conditions) for conditions in _to_alternatives(tree.body, column_types)]
    return _join(OrCondition, groups)


def _join(combination: Any, conditions: list[Any]) -> Any:
    """Return the conditions joined by `combination`: `AndCondition` or `OrCondition`. A single one stays as it is."""
    return conditions[0] if len(conditions) == 1 else combination(conditions=conditions)


def _to_alternatives(node: ast.expr, column_types: Mapping[str, str]) -> Alternatives:
    """Return a parsed expression as an OR of ANDs, which is its disjunctive normal form."""
    match node:
        case ast.BoolOp(ast.Or(), parts):
            return [conditions for part in parts for conditions in _to_alternatives(part, column_types)]
        case ast.BoolOp(ast.And(), parts):
            return _multiply_out([_to_alternatives(part, column_types) for part in parts])
        case ast.Compare(first, ops, others):
            sides = pairwise([first, *others])
            comparisons = [
                _parse_comparison(left, type(op), right, column_types)
                for op, (left, right) in zip(ops, sides, strict=True)
            ]
            return _multiply_out(comparisons)
        case ast.Call(ast.Attribute(column, method), [], []) if method.lower() == "notnull":
            return [[_parse_column(column, column_types).is_not_null()]]
        case ast.Call(ast.Attribute(column, method), [], []) if method.lower() == "isnull":
            return [[_parse_column(column, column_types).is_null()]]
    raise ValueError(f"`{ast.unparse(node)}` is not understood. {SYNTAX}")


def _multiply_out(parts: list[Alternatives]) -> Alternatives:
    """Return the AND of the parts, multiplied out: (a | b) & c becomes (a & c) | (b & c)."""
    return [list(chain.from_iterable(choice)) for choice in product(*parts)]


def _parse_comparison(
    left: ast.expr, op: type[ast.cmpop], right: ast.expr, column_types: Mapping[str, str]
) -> Alternatives:
    """Return the conditions for one comparison of a column with a value, or with a list of values.

    `!=` and `not in` also select nulls. Raise `ValueError` if the comparison is not supported, such as `==` on times.
    """
    if isinstance(left, ast.Constant | ast.UnaryOp) and op in MIRRORED:
        left, right = right, left
        op = MIRRORED[op]
    column = _parse_column(left, column_types)
    if column_types[column.name] == "timestamp" and op not in (ast.Lt, ast.LtE, ast.Gt, ast.GtE):
        raise ValueError(f"`{column.name}` holds times. Compare it with <, <=, > or >=.")
    value: object
    if op in MIRRORED:
        value = _parse_value(right, column.name, column_types[column.name])
    elif op in COMPARISONS and isinstance(right, ast.List | ast.Tuple) and right.elts:
        value = [_parse_value(element, column.name, column_types[column.name]) for element in right.elts]
    else:
        raise ValueError(SYNTAX)
    alternatives = [[COMPARISONS[op](column, value)]]
    # A null differs from any value. pandas selects it anyway, but Spark has to be told.
    if op in (ast.NotEq, ast.NotIn):
        alternatives.append([column.is_null()])
    return alternatives


def _parse_column(node: ast.expr, column_types: Mapping[str, str]) -> Any:
    """Return the column that an expression such as `col("cycle")` names. Raise `ValueError` if it names none."""
    match node:
        case ast.Call(ast.Name("col"), [ast.Constant(str(name))], []):
            if name not in column_types:
                raise ValueError(f"The table has no column `{name}`. {suggest_correction(name, list(column_types))}")
            return Column(name)
    raise ValueError(f"`{ast.unparse(node)}` is not a column. {SYNTAX}")


def _parse_value(node: ast.expr, column: str, column_type: str) -> object:
    """Return the literal value that `node` states. Raise `ValueError` unless it suits a column of this type.

    With a value of another type, pandas would select no row, and so pass them all. A time is returned as ISO text, and
    is taken for UTC unless it has an offset.
    """
    match node:
        case ast.Call(ast.Name("date"), [text], []):
            node = text
    try:
        value = ast.literal_eval(node)
    except ValueError:
        raise ValueError(f"`{ast.unparse(node)}` is neither a number nor quoted text. {SYNTAX}") from None
    if type(value) not in VALUE_TYPES.get(column_type, ()):
        raise ValueError(f"`{column}` is a column of the type {column_type}, and cannot be compared with {value!r}.")
    if column_type == "timestamp":
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            raise ValueError(f'{value!r} is not a time. Write it as "2026-01-31" or "2026-01-31 18:00".') from None
        return moment.replace(tzinfo=moment.tzinfo or UTC).isoformat(" ")
    return value
