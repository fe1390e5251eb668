"""Parse an expression into the syntax tree that the checker and the evaluator share."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from skillway.common.values import MAX_INTEGER_BITS

MAX_LENGTH = 10_000
MAX_DEPTH = 100

#: A variable name and the constant keys read from it, such as `("steps", "sales", "table")`.
VariablePath: TypeAlias = tuple[Any, ...]

_DOTTED_PATH = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", re.ASCII)
_CONSTANTS = {"true": True, "false": False, "none": None, "null": None}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "lteq": "<=", "gt": ">", "gteq": ">="}
_FOREIGN_OPERATORS = {"&&": "and", "||": "or", "===": "==", "??": "| default(…)", "!": "not"}


class ExpressionNode(NamedTuple):
    """A syntax tree node. Equality ignores the source's whitespace and quoting.

    `value` depends on `kind`: the literal for `constant`, a VariablePath for `path`, the symbol
    for `operator`, the name for `filter` and `test`, and None for `get`, `slice`, `list`,
    `object`, `and`, `or`, `not`, `if` and `range`.
    """

    kind: str
    value: Any = None
    children: tuple[ExpressionNode, ...] = ()
    #: The names of a filter's keyword arguments, whose values are the last `children`.
    keywords: tuple[str, ...] = ()

    def iter_nodes(self) -> Iterator[ExpressionNode]:
        yield self
        for child in self.children:
            yield from child.iter_nodes()

    def iter_paths(self) -> Iterator[VariablePath]:
        return (node.value for node in self.iter_nodes() if node.kind == "path")

    @property
    def reads_variables(self) -> bool:
        return any(self.iter_paths())


class ExpressionSyntaxError(Exception):
    pass


def format_path(path: VariablePath) -> str:
    keys = (f".{key}" if str(key).isidentifier() else f"[{key!r}]" for key in path[1:])
    return str(path[0]) + "".join(keys)


def parse_expression(text: str) -> ExpressionNode:
    """Raises ExpressionSyntaxError."""
    text = text.strip()
    # Fast path: most expressions are dotted paths, which do not need the Jinja import.
    if _DOTTED_PATH.fullmatch(text) and text.partition(".")[0].lower() not in (*_CONSTANTS, "not"):
        return ExpressionNode("path", tuple(text.split(".")))
    if not text:
        raise ExpressionSyntaxError("the expression is empty")
    if len(text) > MAX_LENGTH:
        raise ExpressionSyntaxError(f"an expression may have at most {MAX_LENGTH:,} characters")

    from skillway.language.expressions.jinja_syntax import TemplateSyntaxError, parse_with_jinja

    try:
        node = parse_with_jinja(text)
    except TemplateSyntaxError as error:
        raise ExpressionSyntaxError(_translate_error(str(error.message), text)) from None
    except SyntaxError:
        # Jinja's lexer accepts any Unicode digit in a number, which Python then fails to parse.
        raise ExpressionSyntaxError("write a number with the digits 0 to 9") from None
    except (RecursionError, ValueError):
        message = "the expression is nested too deeply, or a number is too long"
        raise ExpressionSyntaxError(message) from None
    return _convert_node(node, 0)


def _translate_error(message: str, text: str) -> str:
    outside_strings = re.sub(r"'[^']*'|\"[^\"]*\"|!=", "", text)
    for foreign, replacement in _FOREIGN_OPERATORS.items():
        if foreign in outside_strings:
            return f'write "{replacement}" in place of "{foreign}"'
    if message == "unexpected '='":
        return 'write "==" to compare'
    return re.sub(r"'?end of (template|print statement)'?", "end of the expression", message)


def _convert_node(node: Any, depth: int) -> ExpressionNode:
    if node is None:
        return ExpressionNode("constant")
    if depth > MAX_DEPTH:
        raise ExpressionSyntaxError(f"an expression may be nested at most {MAX_DEPTH} levels deep")

    def convert_all(*nodes: Any) -> tuple[ExpressionNode, ...]:
        return tuple(_convert_node(child, depth + 1) for child in nodes)

    match type(node).__name__:
        case "Const":
            return _build_constant(node.value)
        case "Name" if node.name.lower() in _CONSTANTS:
            return ExpressionNode("constant", _CONSTANTS[node.name.lower()])
        case "Name":
            return ExpressionNode("path", (node.name,))
        case "Getattr":
            return _build_subscript(convert_all(node.node)[0], _build_constant(node.attr))
        case "Getitem" if type(node.arg).__name__ == "Slice":
            bounds = node.arg.start, node.arg.stop, node.arg.step
            return ExpressionNode("slice", None, convert_all(node.node, *bounds))
        case "Getitem":
            return _build_subscript(*convert_all(node.node, node.arg))
        case "List" | "Tuple":
            return ExpressionNode("list", None, convert_all(*node.items))
        case "Dict":
            return ExpressionNode(
                "object", None, convert_all(*(n for p in node.items for n in (p.key, p.value)))
            )
        case "And" | "Or":
            return ExpressionNode(node.operator, None, convert_all(node.left, node.right))
        case "Not":
            return ExpressionNode("not", None, convert_all(node.node))
        case "Neg" | "Pos":
            return _build_unary(node.operator, *convert_all(node.node))
        case "Concat":
            return ExpressionNode("operator", "~", convert_all(*node.nodes))
        case "Add" | "Sub" | "Mul" | "Div" | "FloorDiv" | "Mod" | "Pow":
            return ExpressionNode("operator", node.operator, convert_all(node.left, node.right))
        case "Compare":
            operands = convert_all(node.expr, *(operand.expr for operand in node.ops))
            return _build_comparison([operand.op for operand in node.ops], operands)
        case "CondExpr" if node.expr2 is None:
            raise ExpressionSyntaxError('"x if condition" needs an "else"')
        case "CondExpr":
            return ExpressionNode("if", None, convert_all(node.test, node.expr1, node.expr2))
        case "Filter" | "Test" | "Call" if node.dyn_args or node.dyn_kwargs:
            raise ExpressionSyntaxError("arguments cannot be unpacked with * or **")
        case "Filter" | "Test" as kind:
            children = convert_all(node.node, *node.args, *(kwarg.value for kwarg in node.kwargs))
            name = "default" if node.name == "d" else node.name
            return ExpressionNode(
                kind.lower(), name, children, tuple(keyword.key for keyword in node.kwargs)
            )
        case "Call" if getattr(node.node, "name", None) == "range" and 1 <= len(node.args) <= 3:
            return ExpressionNode("range", None, convert_all(*node.args))
        case "Call":
            name = getattr(node.node, "attr", getattr(node.node, "name", ""))
            raise ExpressionSyntaxError(_describe_call_error(name))
    raise ExpressionSyntaxError("this form is not supported in an expression")


def _describe_call_error(name: str) -> str:
    if name in ("now", "today"):
        return 'an expression cannot read the clock; use "run.date" or "run.started_at"'
    if name in ("startswith", "endswith"):
        return f'methods cannot be called; write "x is {name}(…)"'
    filter_names = {"len": "length", "str": "string", "strip": "trim", "get": "default(…)"}
    return f'functions cannot be called; use a filter, as in "x | {filter_names.get(name, name)}"'


def _build_constant(value: Any) -> ExpressionNode:
    too_long = type(value) is int and value.bit_length() > MAX_INTEGER_BITS
    if too_long or (type(value) is float and not math.isfinite(value)):
        raise ExpressionSyntaxError("the number is too large")
    return ExpressionNode("constant", value)


def _build_subscript(container: ExpressionNode, key: ExpressionNode) -> ExpressionNode:
    if container.kind == "path" and key.kind == "constant" and type(key.value) in (str, int):
        return ExpressionNode("path", (*container.value, key.value))
    return ExpressionNode("get", None, (container, key))


def _build_unary(symbol: str, operand: ExpressionNode) -> ExpressionNode:
    if operand.kind == "constant" and type(operand.value) in (int, float):
        return ExpressionNode("constant", -operand.value if symbol == "-" else operand.value)
    return ExpressionNode("operator", symbol, (ExpressionNode("constant", 0), operand))


def _build_comparison(operators: list[str], operands: tuple[ExpressionNode, ...]) -> ExpressionNode:
    if len(operators) > 3:
        raise ExpressionSyntaxError('a chain may have at most 3 comparisons; use "and"')
    first = ExpressionNode("operator", _COMPARISONS.get(operators[0], "in"), operands[:2])
    if operators[0] == "notin":
        first = ExpressionNode("not", None, (first,))
    if len(operators) == 1:
        return first
    if any(child.kind == "and" for child in operands[1].iter_nodes()):
        # The middle operand appears twice, so nested chains would double at each level.
        raise ExpressionSyntaxError('join these comparisons with "and"')
    return ExpressionNode("and", None, (first, _build_comparison(operators[1:], operands[1:])))
