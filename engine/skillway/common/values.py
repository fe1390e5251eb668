"""The data that passes between steps: JSON values, and references to secrets."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

#: A user's data, or a record in its serialized form.
JsonObject: TypeAlias = dict[str, Any]

MAX_VALUE_DEPTH = 100
#: Python refuses to print an integer of more than 4,300 digits, so none could be stored.
MAX_INTEGER_BITS = 4096

_JSON_TYPES: dict[type, str] = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    type(None): "null",
    list: "array",
    dict: "object",
}
TYPE_DESCRIPTIONS = {
    "string": "text",
    "boolean": "true or false",
    "integer": "an integer",
    "number": "a number",
    "null": "null",
    "array": "a list",
    "object": "an object",
}


@dataclass(frozen=True, slots=True)
class SecretName:
    name: str
    percent_encoded: bool = False


@dataclass(frozen=True, slots=True)
class SecretTemplate:
    """A string with secret references. It is not a JSON type, so input data cannot forge it."""

    segments: tuple[str | SecretName, ...]

    def __str__(self) -> str:
        return "".join(
            segment if isinstance(segment, str) else f"${{{{ secrets.{segment.name} }}}}"
            for segment in self.segments
        )


def get_json_type(value: object) -> str:
    """Return the JSON Schema type of `value`, or `secret` for any non-JSON type."""
    return _JSON_TYPES.get(type(value), "secret")


def describe_value(value: object) -> str:
    """Describe `value` for an error message: its type and a preview of its content."""
    json_type = get_json_type(value)
    if json_type == "secret":
        return "a secret"
    if json_type in ("array", "object"):
        return TYPE_DESCRIPTIONS[json_type]
    if isinstance(value, str):
        # Truncate at a space: a partial secret would not be recognized by the masker.
        preview = value if len(value) <= 80 else value[:80].rpartition(" ")[0] + "…"
        return f"the text {json.dumps(preview, ensure_ascii=False)}"
    return f"the number {value}" if json_type in ("integer", "number") else json.dumps(value)


# `JSONEncoder.encode` builds this C encoder anew on each call, which costs more than encoding a
# small value. The arguments: markers, default, string encoder, indent, separators and three flags.
_encode_chunks = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, str, json.encoder.encode_basestring_ascii, None, ":", ",", False, False, True
)


def encode_json(value: Any) -> str:
    """Encode compact JSON. Secret references are written as `${{ secrets.NAME }}`."""
    return "".join(_encode_chunks(value, 0))


def map_strings(value: Any, transform: Callable[[Any], Any], leaf: type = str) -> Any:
    """Copy `value`, applying `transform` to each key and value of type `leaf`."""
    value_type = type(value)
    if value_type is leaf:
        return transform(value)
    if value_type is list:
        return [map_strings(item, transform, leaf) for item in value]
    if value_type is dict:
        return {
            map_strings(k, transform, leaf): map_strings(v, transform, leaf)
            for k, v in value.items()
        }
    return value


def collect_strings(value: Any, leaf: type = str) -> list[Any]:
    """Return each key and value of type `leaf` in `value`, in traversal order."""
    strings: list[Any] = []
    map_strings(value, strings.append, leaf)
    return strings


def to_jsonable(value: Any, store_table: Callable[[Any], Any] | None = None, depth: int = 0) -> Any:
    """Return a JSON-serializable copy of `value`. Raises ValueError if that is impossible."""
    value_type = type(value)
    if value_type is str or value_type is bool or value is None:
        return value
    if value_type is int:
        if value.bit_length() > MAX_INTEGER_BITS:
            raise ValueError(f"an integer has more than {MAX_INTEGER_BITS} bits")
        return value
    if value_type is float:
        if not math.isfinite(value):
            raise ValueError(f"{value} is not a JSON number; use None for a missing value")
        return value
    depth += 1
    if depth > MAX_VALUE_DEPTH:
        raise ValueError(f"a value is nested more than {MAX_VALUE_DEPTH} levels deep")
    if isinstance(value, dict):
        return {
            key if type(key) is str else _to_json_key(key): to_jsonable(item, store_table, depth)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [to_jsonable(item, store_table, depth) for item in value]
    return to_jsonable(_convert_object(value, store_table), store_table, depth)


def _to_json_key(key: Any) -> str:
    converted = to_jsonable(key)
    return converted if isinstance(converted, str) else encode_json(converted)


def _convert_object(value: Any, store_table: Callable[[Any], Any] | None) -> Any:
    if hasattr(value, "__pydantic_serializer__"):
        return value.__pydantic_serializer__.to_python(value, by_alias=True, warnings=False)
    pandas = sys.modules.get("pandas")
    if store_table and pandas and isinstance(value, pandas.DataFrame):
        return store_table(value)
    if type(value).__module__ == "numpy":
        return value.tolist()
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}

    from pydantic_core import PydanticSerializationError, to_jsonable_python

    try:
        return to_jsonable_python(value)
    except PydanticSerializationError:
        raise ValueError(f"the type {type(value).__name__} has no JSON form") from None
