"""The filter registry, with the input and return types that the evaluator and checker use."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from skillway.language.expressions.operations import require_type

F = TypeVar("F", bound=Callable[..., Any])

ALL_TYPES = ("string", "integer", "number", "boolean", "null", "array", "object")


@dataclass(frozen=True)
class Filter:
    name: str
    function: Callable[..., Any]
    input_types: tuple[str, ...]
    #: A JSON type, `same` (the input's type), `item` (the input's item type) or `any`.
    return_type: str

    def __call__(self, value: Any, /, *arguments: Any, **keywords: Any) -> Any:
        require_type(value, f'"{self.name}"', *self.input_types)
        return self.function(value, *arguments, **keywords)


#: Filled as the filter modules are imported; `evaluator.get_filters` imports them all.
FILTERS: dict[str, Filter] = {}


def register_filter(names: str, input_types: tuple[str, ...], return_type: str) -> Callable[[F], F]:
    """Return a decorator that registers a filter under each of the space-separated `names`."""

    def decorate(function: F) -> F:
        for name in names.split():
            FILTERS[name] = Filter(name, function, input_types, return_type)
        return function

    return decorate
