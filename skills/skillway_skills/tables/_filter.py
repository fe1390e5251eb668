"""Evaluating a filter condition on a column."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skillway import SkillError
from skillway_skills.tables._cells import get_cells, normalize_text
from skillway_skills.tables._dates import parse_dates
from skillway_skills.tables._declarations import DateOrder, DecimalMark
from skillway_skills.tables._keys import (
    encode_match_keys,
    infer_common_kind,
    infer_kind,
    make_match_keys,
)
from skillway_skills.tables._numbers import make_comparable, parse_numbers

_ORDERINGS = {
    "greater_than": pc.greater,
    "at_least": pc.greater_equal,
    "less_than": pc.less,
    "at_most": pc.less_equal,
}
_STRING_OPERATORS = {
    "contains": pc.match_substring,
    "starts_with": pc.starts_with,
    "ends_with": pc.ends_with,
}
_NEGATIONS = {"not_equals": "equals", "not_contains": "contains", "not_empty": "empty"}


@dataclass(frozen=True)
class ColumnFilter:
    """A column to filter on, with the options needed to parse its cells."""

    column: pd.Series[Any]
    exact: bool
    decimal: DecimalMark | None
    date_order: DateOrder | None

    def build_mask(self, operator: str, value: Any) -> pa.Array:
        """Return the mask of matching rows. A blank matches only `empty` and `not_` operators."""
        if operator in _NEGATIONS:
            return pc.invert(self.build_mask(_NEGATIONS[operator], value))
        if operator == "empty":
            return normalize_text(get_cells(self.column)).is_null()
        if value is None:
            raise SkillError("INVALID_PARAMS", 'give a value, or use the operator "empty"')
        operands = pd.Series(
            value if isinstance(value, list) else [value], name="value", dtype=object
        )
        if operator == "equals":
            return self._match_any(operands)
        if len(operands) != 1:
            raise SkillError("INVALID_PARAMS", "only equals and not_equals take a list of values")
        if operator in _ORDERINGS:
            return _ORDERINGS[operator](*self._parse_ordered(operands)).fill_null(False)
        cells, substrings = (self._normalize_for_search(side) for side in (self.column, operands))
        return _STRING_OPERATORS[operator](cells, substrings[0].as_py()).fill_null(False)

    def _normalize_for_search(self, column: pd.Series[Any]) -> pa.Array:
        text = normalize_text(get_cells(column)).fill_null("")
        return text if self.exact else pc.utf8_lower(text)

    def _match_any(self, operands: pd.Series[Any]) -> pa.Array:
        kind = infer_common_kind(self.column, operands, self.exact)
        if kind == "date":
            return pc.is_in(*self._parse_date_operands(operands))
        if get_cells(operands).type == pa.bool_() or get_cells(self.column).type == pa.bool_():
            return pc.is_in(
                *(
                    pc.utf8_lower(make_match_keys(get_cells(side)))
                    for side in (self.column, operands)
                )
            )
        return pc.is_in(
            encode_match_keys(self.column, kind, self.exact, self.decimal).dictionary_decode(),
            encode_match_keys(operands, kind, self.exact).dictionary_decode(),
        )

    def _parse_ordered(self, limit: pd.Series[Any]) -> tuple[pa.Array, pa.Scalar]:
        if "date" in (infer_kind(limit), infer_kind(self.column)):
            cells, limits = self._parse_date_operands(limit)
        elif infer_kind(limit) == "number":
            cells, limits = make_comparable(
                parse_numbers(self.column, self.decimal), parse_numbers(limit)
            )
        else:
            message = f'"{limit[0]}" is not a number or a date, as this operator requires'
            raise SkillError("INVALID_PARAMS", message)
        return cells, limits[0]

    def _parse_date_operands(self, operands: pd.Series[Any]) -> tuple[pa.Array, pa.Array]:
        """Parse both sides as dates. An operand without a time matches its entire day."""
        cells, values = (parse_dates(side, self.date_order) for side in (self.column, operands))
        if not any(":" in str(value) for value in operands):
            cells = pc.floor_temporal(cells, unit="day")
        return cells, values
