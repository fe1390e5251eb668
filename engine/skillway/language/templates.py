"""Workflow value templates: literals, expressions, interpolated strings, lists and objects."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias
from urllib.parse import quote

from skillway.common.values import SecretName, SecretTemplate, describe_value
from skillway.language.expressions.evaluator import Evaluator, Variables, compile_expression
from skillway.language.expressions.operations import (
    ExpressionError,
    as_text,
    collect_bounded,
    join_text,
)
from skillway.language.expressions.tree import ExpressionNode
from skillway.language.findings import SourceLocation

#: A container with more elements than this has its size checked while it is rendered.
_MAX_UNCHECKED = 8


@dataclass(slots=True)
class LiteralValue:
    location: SourceLocation
    value: Any

    def render(self, variables: Variables) -> Any:
        return self.value

    def iter_expressions(self) -> Iterator[Expression]:
        return iter(())


@dataclass(slots=True)
class Expression:
    location: SourceLocation
    text: str
    #: None if `text` has a syntax error, which has already been reported.
    tree: ExpressionNode | None
    _evaluator: Evaluator | None = None

    def render(self, variables: Variables) -> Any:
        if self._evaluator is None:
            assert self.tree is not None
            self._evaluator = compile_expression(self.tree)
        try:
            return self._evaluator(variables)
        except ZeroDivisionError:
            raise self.make_error("division by zero") from None
        except ArithmeticError:
            raise self.make_error("the number is too large") from None
        except (ExpressionError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise self.make_error(error) from None

    def evaluate_condition(self, variables: Variables) -> bool:
        value = self.render(variables)
        if type(value) is not bool:
            raise self.make_error(
                f"a condition must give true or false, not {describe_value(value)}"
            )
        return value

    def make_error(self, cause: object) -> ExpressionError:
        position = f"{self.location.source.name}:{self.location.line + 1}"
        return ExpressionError(f"{position}: in ${{{{ {self.text} }}}}: {cause}")

    def iter_expressions(self) -> Iterator[Expression]:
        yield self


@dataclass(slots=True)
class StringTemplate:
    location: SourceLocation
    segments: list[str | Expression]
    is_url: bool = False

    def render(self, variables: Variables) -> Any:
        rendered: list[str | SecretName] = []
        for index, segment in enumerate(self.segments):
            if isinstance(segment, str):
                rendered.append(segment)
            else:
                percent_encode = self.is_url and index > 0
                rendered += _render_segments(segment, variables, percent_encode)
            if index % _MAX_UNCHECKED == _MAX_UNCHECKED - 1:
                collect_bounded(rendered)
        if any(type(item) is SecretName for item in rendered):
            return SecretTemplate(tuple(rendered))
        return join_text(rendered)

    def iter_expressions(self) -> Iterator[Expression]:
        return (segment for segment in self.segments if isinstance(segment, Expression))


def _render_segments(
    expression: Expression, variables: Variables, percent_encode: bool
) -> list[str | SecretName]:
    value = expression.render(variables)
    try:
        rendered = value.segments if type(value) is SecretTemplate else (as_text(value),)
        if not percent_encode:
            return list(rendered)
        return [
            quote(segment, safe="") if isinstance(segment, str) else SecretName(segment.name, True)
            for segment in rendered
        ]
    except (ExpressionError, UnicodeError) as error:
        raise expression.make_error(error) from None


@dataclass(slots=True)
class ListTemplate:
    location: SourceLocation
    items: list[Template]

    def render(self, variables: Variables) -> list[Any]:
        rendered = (item.render(variables) for item in self.items)
        return collect_bounded(rendered) if len(self.items) > _MAX_UNCHECKED else list(rendered)

    def iter_expressions(self) -> Iterator[Expression]:
        for item in self.items:
            yield from item.iter_expressions()


@dataclass(slots=True)
class ObjectTemplate:
    location: SourceLocation
    fields: dict[str, Template]
    key_locations: dict[str, SourceLocation]

    def render(self, variables: Variables) -> dict[str, Any]:
        if len(self.fields) > _MAX_UNCHECKED:
            values = collect_bounded(field.render(variables) for field in self.fields.values())
            return dict(zip(self.fields, values, strict=True))
        rendered = {}
        # Hot path: before Python 3.12, a comprehension costs an extra function call.
        for key, field in self.fields.items():
            rendered[key] = field.render(variables)
        return rendered

    def iter_expressions(self) -> Iterator[Expression]:
        for field in self.fields.values():
            yield from field.iter_expressions()


Template: TypeAlias = LiteralValue | Expression | StringTemplate | ListTemplate | ObjectTemplate
