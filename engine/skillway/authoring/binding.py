"""Derive JSON Schemas from a function's annotations, and convert JSON to its arguments."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal

from skillway.authoring.context import Context
from skillway.common.coercion import Coercer, SchemaMismatchError, compile_coercer
from skillway.common.schemas import Schema, as_schema, inline_references
from skillway.common.values import to_jsonable

# A skill with only these annotations runs without importing pydantic.
_BUILTIN_SCHEMAS: dict[Any, Schema] = {
    Any: {},
    object: {},
    str: {"type": "string"},
    int: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    list: {"type": "array"},
    dict: {"type": "object"},
    type(None): {"type": "null"},
}


@dataclass
class Binding:
    """A function's schemas, with the converters for its arguments and return value."""

    input_schema: Schema
    output_schema: Schema
    description: str = ""
    context_parameter: str | None = None
    #: By parameter name, the function that converts validated JSON to the annotated type.
    converters: dict[str, Coercer] = field(default_factory=dict)
    #: By parameter name, the factory for a default declared with pydantic's `Field`.
    default_factories: dict[str, Callable[[], Any]] = field(default_factory=dict)
    #: Validates the Python return value. If None, its JSON form is checked against the schema.
    output_validator: Coercer | None = None

    def build_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Convert `arguments` to the annotated types in place. Raises SchemaMismatchError."""
        for name, converter in self.converters.items():
            if name in arguments:
                arguments[name] = converter(arguments[name])
        for name, make_default in self.default_factories.items():
            if name not in arguments:
                arguments[name] = make_default()
        return arguments

    def serialize_output(self, return_value: Any, store_table: Callable[[Any], Any] | None) -> Any:
        """Validate `return_value` and return its JSON form. Raises ValueError."""
        if self.output_validator is not None:
            return to_jsonable(self.output_validator(return_value), store_table)
        output = to_jsonable(return_value, store_table)
        return self._output_coercer(output) if self.output_schema else output

    @cached_property
    def _output_coercer(self) -> Coercer:
        return compile_coercer(self.output_schema, convert=False)


def bind_function(function: Callable[..., Any], docstring: str | None) -> Binding:
    """Raises TypeError or NameError if `function` cannot be a skill."""
    description, parameter_docs = _parse_docstring(docstring)
    hints = typing.get_type_hints(function, include_extras=True)
    properties: dict[str, Schema] = {}
    required: list[str] = []
    input_schema = {"type": "object", "properties": properties, "additionalProperties": False}
    output_schema, output_validator = _adapt_annotation(hints.get("return", Any), "serialization")
    binding = Binding(input_schema, output_schema, description, output_validator=output_validator)
    for name, parameter in inspect.signature(function).parameters.items():
        annotation, default = hints.get(name, Any), parameter.default
        if name == "ctx" and name not in hints:
            raise TypeError('annotate "ctx" as skillway.Context')
        if annotation is Context or annotation == Context | None:
            binding.context_parameter = name
            continue
        if parameter.kind is parameter.VAR_KEYWORD:
            input_schema["additionalProperties"] = True
            continue
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
            raise TypeError(f'arguments are passed by name, so "{name}" cannot be positional only')
        if type(default).__name__ == "FieldInfo":
            annotation, default = _unpack_field(binding, name, annotation, default)
        schema, converter = _adapt_annotation(annotation, "validation", name)
        if converter is not None:
            binding.converters[name] = converter
        if name in parameter_docs:
            schema["description"] = parameter_docs[name]
        if default is parameter.empty:
            required.append(name)
        else:
            # A default that has no JSON form is omitted from the schema.
            with suppress(ValueError):
                schema["default"] = to_jsonable(default)
        properties[name] = schema
    input_schema["required"] = required
    return binding


def _unpack_field(binding: Binding, name: str, annotation: Any, field_info: Any) -> tuple[Any, Any]:
    """Return the annotation and default declared by `count: int = Field(5, ge=0)`."""
    from pydantic import Field

    constraints = [*field_info.metadata, Field(description=field_info.description)]
    annotated = Annotated[annotation, *constraints]
    if field_info.is_required():
        return annotated, inspect.Parameter.empty
    binding.default_factories[name] = lambda: field_info.get_default(call_default_factory=True)
    return annotated, binding.default_factories[name]()


def _parse_docstring(docstring: str | None) -> tuple[str, dict[str, str]]:
    text = inspect.cleandoc(docstring or "")
    if "\n" not in text:
        return text, {}

    from docstring_parser import parse

    parsed = parse(text)
    parameters = {p.arg_name: " ".join((p.description or "").split()) for p in parsed.params}
    return (parsed.description or "").strip(), parameters


def _adapt_annotation(
    annotation: Any, mode: Literal["validation", "serialization"], *location: str
) -> tuple[Schema, Coercer | None]:
    if isinstance(annotation, type) and annotation in _BUILTIN_SCHEMAS:
        return dict(_BUILTIN_SCHEMAS[annotation]), None

    from pydantic import PydanticUserError, TypeAdapter, ValidationError

    try:
        adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        schema = inline_references(adapter.json_schema(mode=mode))
    except PydanticUserError as error:
        label = f'parameter "{location[0]}"' if location else "the return type"
        hint = "use skillway.Table" if "DataFrame" in str(error) else error.message.split(". ")[0]
        raise TypeError(f"{label} has no JSON form: {hint}") from None

    def validate_value(value: Any) -> Any:
        try:
            return adapter.validate_python(value)
        except ValidationError as error:
            violations = [
                ((*location, *e["loc"]), f"is invalid: {e['msg']}") for e in error.errors()
            ]
            raise SchemaMismatchError(violations) from None

    return _normalize_schema(schema, forbid_extra=mode == "validation"), validate_value


def _normalize_schema(schema: Schema, forbid_extra: bool) -> Schema:
    """Drop generated titles. If `forbid_extra`, reject unknown keys, which pydantic ignores."""
    schema.pop("title", None)
    if forbid_extra and "properties" in schema:
        schema.setdefault("additionalProperties", False)
    subschemas = [schema.get("items"), schema.get("additionalProperties")]
    subschemas += schema.get("properties", {}).values()
    for key in ("anyOf", "oneOf", "prefixItems"):
        subschemas += schema.get(key, ())
    for subschema in filter(None, map(as_schema, subschemas)):
        _normalize_schema(subschema, forbid_extra)
    return schema
