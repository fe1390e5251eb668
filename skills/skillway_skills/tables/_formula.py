"""Evaluating a formula for every row of a table.

Python's parser builds the AST, but nothing is executed as Python: allowlisted node types become
vectorized column operations, and all others are rejected.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skillway import SkillError
from skillway_skills.tables._arithmetic import apply_operation, round_decimals
from skillway_skills.tables._cells import (
    TEXT,
    build_column,
    cast_to_text,
    find_column,
    find_first_true,
    get_cells,
    join_strings,
    make_cell_error,
    normalize_text,
    sample_cells,
)
from skillway_skills.tables._concat import unify_types
from skillway_skills.tables._dates import parse_dates
from skillway_skills.tables._declarations import DateOrder, DecimalMark
from skillway_skills.tables._keys import (
    encode_match_keys,
    get_dtype_kind,
    infer_common_kind,
    infer_kind,
)
from skillway_skills.tables._numbers import make_comparable, parse_numbers

_ARITHMETIC = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide"}
_ORDERINGS = {ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal"}
_CONSTANTS = {"null": None, "true": True, "false": False}
_MAX_SCALE = 20
#: String literals, which are kept, and the tokens whose syntax differs from Python's.
_TOKENS = re.compile(
    r"""(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|\[(?P<column>[^]]*)]|<>|(?<![<>=!])=(?!=)|#"""
)


def evaluate_formula(
    table: pd.DataFrame, formula: str, decimal: DecimalMark | None, date_order: DateOrder | None
) -> pa.Array:
    source = _TOKENS.sub(_translate_token, formula.strip().removeprefix("="))
    source = f"({source}\n)"
    try:
        tree = ast.parse(source, mode="eval")
        return _Evaluator(table, source, decimal, date_order).eval_cells(tree.body)
    except (SyntaxError, RecursionError, MemoryError):
        raise _make_formula_error(
            "has invalid syntax; write it like [Unit price] * quantity"
        ) from None


def _translate_token(match: re.Match[str]) -> str:
    if match["column"] is not None:
        return f"[{match['column']!r}]"
    # A "#" would start a comment and hide the rest of the formula.
    return match["text"] or {"<>": "!=", "=": "==", "#": "?"}[match[0]]


def _make_formula_error(reason: str) -> SkillError:
    return SkillError("INVALID_PARAMS", f"the formula {reason}")


@dataclass(frozen=True)
class _Evaluator:
    table: pd.DataFrame
    source: str
    decimal: DecimalMark | None
    date_order: DateOrder | None
    #: Inside a branch of `when`, the mask of rows that take it. Other rows evaluate as null.
    row_mask: pa.Array | None = None

    def eval_cells(self, node: ast.expr) -> pa.Array:
        return get_cells(self.eval_column(node))

    def eval_numbers(self, node: ast.expr) -> pa.Array:
        return parse_numbers(self.eval_column(node), self.decimal)

    def eval_dates(self, node: ast.expr) -> pa.Array:
        return parse_dates(self.eval_column(node), self.date_order)

    def eval_text(self, node: ast.expr) -> pa.Array:
        return cast_to_text(self.eval_cells(node))

    def eval_boolean(self, node: ast.expr) -> pa.Array:
        column = self.eval_column(node)
        literals = pc.utf8_lower(normalize_text(get_cells(column))).fill_null("false")
        is_boolean = pc.is_in(literals, pa.array(["true", "false", "1", "0"], TEXT))
        if (row := find_first_true(pc.invert(is_boolean))) is not None:
            raise make_cell_error(
                column, row, "is neither true nor false; compare it with something"
            )
        return literals.cast(pa.bool_())

    def eval_column(self, node: ast.expr) -> pd.Series[Any]:
        match node:
            case ast.Name(id=name) if name in self.table.columns or name.lower() not in _CONSTANTS:
                column = find_column(self.table, name)
            case ast.List(elts=[ast.Constant(value=str(name))]):
                column = find_column(self.table, name)
            case _:
                template = pd.Series(index=self.table.index, name=self._get_source(node))
                column = build_column(self._eval_node(node), template)
        if self.row_mask is None:
            return column
        return build_column(pc.if_else(self.row_mask, get_cells(column), None), column)

    def _get_source(self, node: ast.expr) -> str:
        return ast.get_source_segment(self.source, node) or ""

    def _eval_node(self, node: ast.expr) -> pa.Array:
        match node:
            case ast.Constant(value=str() | bool() | None as value):
                return pa.repeat(value, len(self.table))
            case ast.Constant(value=int() | float()):
                number = pd.Series([self._get_source(node)], name="formula")
                return pa.repeat(parse_numbers(number, ".")[0], len(self.table))
            case ast.Name(id=constant):
                return pa.repeat(_CONSTANTS[constant.lower()], len(self.table))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return pc.negate(self.eval_numbers(operand))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return pc.invert(self.eval_boolean(operand))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return apply_operation(
                    _ARITHMETIC[type(op)], self.eval_numbers(left), self.eval_numbers(right)
                )
            case ast.BoolOp(op=op, values=values):
                combine = pc.and_ if isinstance(op, ast.And) else pc.or_
                return reduce(combine, map(self.eval_boolean, values))
            case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq() as op], comparators=[right]):
                is_equal = self._eval_equality(self.eval_column(left), self.eval_column(right))
                return is_equal if isinstance(op, ast.Eq) else pc.invert(is_equal)
            case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in _ORDERINGS:
                return self._eval_ordering(
                    _ORDERINGS[type(op)], self.eval_column(left), self.eval_column(right)
                )
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return self._eval_call(name.lower(), arguments)
        raise _make_formula_error(
            f'cannot contain "{self._get_source(node)}"; it takes columns, numbers, quoted text, '
            f"+ - * /, comparisons, and, or, not, and the functions {', '.join(_FUNCTIONS)}"
        )

    def _eval_equality(self, left: pd.Series[Any], right: pd.Series[Any]) -> pa.Array:
        kind, sides = infer_common_kind(left, right), (left, right)
        keys = [
            encode_match_keys(side, kind, False, self.decimal, self.date_order) for side in sides
        ]
        return pc.equal(*(array.dictionary_decode().fill_null("") for array in keys))

    def _eval_ordering(self, comparison: str, *sides: pd.Series[Any]) -> pa.Array:
        if "date" in map(infer_kind, sides):
            values = [parse_dates(side, self.date_order) for side in sides]
        else:
            values = make_comparable(*(parse_numbers(side, self.decimal) for side in sides))
        return pc.call_function(comparison, values).fill_null(False)

    def _eval_call(self, name: str, arguments: list[ast.expr]) -> pa.Array:
        if name not in _FUNCTIONS:
            raise _make_formula_error(
                f'has no function "{name}"; choose from {", ".join(_FUNCTIONS)}'
            )
        usage, function = _FUNCTIONS[name]
        max_count = len(arguments) if "…" in usage else usage.count(",") + 1
        if (
            not usage.count(",") + 1 - usage.count("?") - usage.count("…")
            <= len(arguments)
            <= max_count
        ):
            raise _make_formula_error(f"must call {name} like {name}({usage})")
        return function(self, *arguments)

    def eval_round(self, number: ast.expr, places: ast.expr | None = None) -> pa.Array:
        raw_scale = "0" if places is None else self._get_source(places)
        if not re.fullmatch(r"-?[0-9]{1,2}", raw_scale) or abs(int(raw_scale)) > _MAX_SCALE:
            raise _make_formula_error(
                f"must round to an integer number of places, at most {_MAX_SCALE}"
            )
        return round_decimals(self.eval_numbers(number), int(raw_scale))

    def eval_when(self, condition: ast.expr, then: ast.expr, otherwise: ast.expr) -> pa.Array:
        mask = self.eval_boolean(condition)
        branches = [
            replace(
                self, row_mask=rows if self.row_mask is None else pc.and_(rows, self.row_mask)
            ).eval_column(node)
            for rows, node in ((mask, then), (pc.invert(mask), otherwise))
        ]
        return pc.if_else(mask, *self._unify_columns(branches))

    def eval_coalesce(self, *nodes: ast.expr) -> pa.Array:
        return pc.coalesce(*self._unify_columns([self.eval_column(node) for node in nodes]))

    def _unify_columns(self, columns: list[pd.Series[Any]]) -> list[pa.Array]:
        """Cast `columns` to one type: decimal, if one is numeric and the others parse as such."""
        non_empty = [column for column in columns if len(sample_cells(column))]
        if "number" in map(get_dtype_kind, non_empty) and set(map(infer_kind, non_empty)) == {
            "number"
        }:
            numbers = [parse_numbers(column, self.decimal) for column in columns]
            return [round_decimals(array, max(n.type.scale for n in numbers)) for array in numbers]
        cells = [get_cells(column) for column in columns]
        return unify_types([pc.if_else(normalize_text(c).is_null(), None, c) for c in cells])


_Function: TypeAlias = tuple[str, Callable[..., pa.Array]]

#: Each function's parameter list, which gives its arity and is shown in error messages.
_FUNCTIONS: dict[str, _Function] = {
    "number": ("cell", _Evaluator.eval_numbers),
    "round": ("number, places?", _Evaluator.eval_round),
    "abs": ("number", lambda formula, number: pc.abs(formula.eval_numbers(number))),
    "date": ("cell", lambda formula, date: formula.eval_dates(date).cast(pa.date32())),
    "year": ("date", lambda formula, date: pc.year(formula.eval_dates(date))),
    "quarter": ("date", lambda formula, date: pc.quarter(formula.eval_dates(date))),
    "month": ("date", lambda formula, date: pc.month(formula.eval_dates(date))),
    "day": ("date", lambda formula, date: pc.day(formula.eval_dates(date))),
    "year_month": (
        "date",
        lambda formula, date: pc.utf8_slice_codeunits(formula.eval_dates(date).cast(TEXT), 0, 7),
    ),
    "days_between": (
        "start, end",
        lambda formula, *ends: pc.days_between(*map(formula.eval_dates, ends)),
    ),
    "upper": ("text", lambda formula, text: pc.utf8_upper(formula.eval_text(text))),
    "lower": ("text", lambda formula, text: pc.utf8_lower(formula.eval_text(text))),
    "concat": (
        "text, …",
        lambda formula, *texts: join_strings(
            [formula.eval_text(text).fill_null("") for text in texts]
        ),
    ),
    "coalesce": ("value, …", _Evaluator.eval_coalesce),
    "when": ("condition, then, otherwise", _Evaluator.eval_when),
}
