"""Parse YAML nodes into templates."""

from __future__ import annotations

import re
from typing import Any

from skillway.common.schemas import (
    Schema,
    get_allowed_types,
    get_field_schema,
    get_guard,
    get_item_schema,
)
from skillway.common.values import get_json_type
from skillway.language.document import Node, ScalarNode, SequenceNode
from skillway.language.expressions.tree import ExpressionSyntaxError, parse_expression
from skillway.language.findings import FindingCollector, SourceLocation
from skillway.language.templates import (
    Expression,
    ListTemplate,
    LiteralValue,
    ObjectTemplate,
    StringTemplate,
    Template,
)

_STRING_OR_BRACE = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[{}]""", re.DOTALL)


def read_literal(node: Node, schema: Schema) -> Any:
    """Return the value of `node`, keeping a scalar's source text where `schema` needs a string."""
    if isinstance(node, SequenceNode):
        return [read_literal(item, get_item_schema(schema, i)) for i, item in enumerate(node.items)]
    if not isinstance(node, ScalarNode):
        return {k: read_literal(v, get_field_schema(schema, k)) for k, v in node.values.items()}
    if node.value is None or type(node.value) is str or not schema:
        return node.value
    allowed_types, json_type = get_allowed_types(schema) or (), get_json_type(node.value)
    if json_type in allowed_types or (json_type == "integer" and "number" in allowed_types):
        return node.value
    return node.text if "string" in allowed_types else node.value


def read_template(node: Node, findings: FindingCollector, schema: Schema | None = None) -> Template:
    """`schema` is the schema of the target parameter, if there is one."""
    schema = schema or {}
    if isinstance(node, SequenceNode):
        items = [
            read_template(n, findings, get_item_schema(schema, i)) for i, n in enumerate(node.items)
        ]
        return ListTemplate(node.location, items)
    if not isinstance(node, ScalarNode):
        for key in filter(lambda key: "${{" in key, node.values):
            message = (
                "a key cannot contain an expression; build the object in one: ${{ {key: value} }}"
            )
            findings.add_error(node.key_locations[key], "expression-syntax", message)
        fields = {
            k: read_template(v, findings, get_field_schema(schema, k))
            for k, v in node.values.items()
        }
        return ObjectTemplate(node.location, fields, node.key_locations)
    if "${{" not in node.text:
        return LiteralValue(node.location, read_literal(node, schema))
    segments = _split_template(node, findings)
    non_blank = [segment for segment in segments if not isinstance(segment, str) or segment.strip()]
    if len(non_blank) == 1 and isinstance(non_blank[0], Expression):
        return non_blank[0]
    return StringTemplate(node.location, segments, is_url=get_guard(schema) == "url")


def read_condition(node: Node, key: str, findings: FindingCollector) -> Expression:
    """Parse a single expression, with or without `${{ }}`."""
    if not isinstance(node, ScalarNode):
        findings.add_error(node.location, "wrong-type", f'"{key}" takes one expression; quote it')
        return Expression(node.location, "", None)
    if "${{" not in node.text:
        return _parse_expression(node.text, node.location, findings)
    template = read_template(node, findings)
    if isinstance(template, Expression):
        return template
    assert isinstance(template, StringTemplate)
    unwrapped = "".join(s if isinstance(s, str) else s.text for s in template.segments).strip()
    message = f'a partly wrapped condition would be text; write "{key}: {unwrapped}"'
    findings.add_error(node.location, "partly-wrapped", message)
    return Expression(node.location, unwrapped, None)


def _parse_expression(
    text: str, location: SourceLocation, findings: FindingCollector
) -> Expression:
    tree = None
    try:
        tree = parse_expression(text)
    except ExpressionSyntaxError as error:
        findings.add_error(location, "expression-syntax", str(error))
    return Expression(location, " ".join(text.split()), tree)


def _split_template(node: ScalarNode, findings: FindingCollector) -> list[str | Expression]:
    text, segments = node.text, list[str | Expression]()
    position, location = 0, node.location.find_text("${{")
    while (start := text.find("${{", position)) >= 0:
        if start > position:
            segments.append(text[position:start])
        end = _find_closing_braces(text, start + 3)
        if end is None:
            message = 'this "${{" has no "}}"; check its quotes, and quote a value with " #"'
            findings.add_error(location, "expression-syntax", message)
            return [Expression(location, text, None)]
        segments.append(_parse_expression(text[start + 3 : end], location, findings))
        position = end + 2
        location = location.find_text("${{", skip=text.count("${{", start, end))
    return [*segments, text[position:]] if position < len(text) else segments


def _find_closing_braces(text: str, start: int) -> int | None:
    """Return the index of the expression's closing `}}`, skipping strings and nested braces."""
    depth = 0
    for token in _STRING_OR_BRACE.finditer(text, start):
        if token[0] == "}" and depth == 0 and text.startswith("}}", token.start()):
            return token.start()
        depth = max(0, depth + (token[0] == "{") - (token[0] == "}"))
    return None
