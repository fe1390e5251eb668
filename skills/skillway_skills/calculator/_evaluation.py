"""Normalization and evaluation of user-typed arithmetic expressions."""

import ast
import re
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from fractions import Fraction

from simpleeval import InvalidExpression, SimpleEval

from skillway import SkillError
from skillway_skills.calculator._arithmetic import (
    AGGREGATES,
    CONSTANTS,
    FUNCTIONS,
    MAX_DIGITS,
    OPERATORS,
    Number,
    normalize_number,
)

MAX_LENGTH = 20_000
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_SYMBOLS = str.maketrans(_SUPERSCRIPTS + "⁻−–×÷（）", "0123456789---*/()") | str.maketrans(
    {"^": "**", "π": "pi"}
)
_NUMBER = r"(?<![\w.])(\d+(?:\.\d*)?|\.\d+)"
_REWRITES = {
    r"\bmath\.": "",
    r"(?<![\w.])0+(?=\d)": "",
    _NUMBER + r" ?% ?of\b": r"\1e-2 *",
    _NUMBER + r" ?%(?= ?([*/),]|$))": r"\1e-2",
}
#: Ambiguous or invalid input, with its error message. `(1 + 15%)` is unambiguous.
_REJECTED_PATTERNS = {
    r"[^-+*/%()\[\].,\w ]|[^ -~]": 'has "{}", which is not valid in arithmetic',
    r"\d,(0\d|\d{3}\.)": 'has a comma in a number at "{}"; write 1234.5, or a space after it',
    r"(?<=[\w) ])(?<!\(1)(?<!\(1 )[-+] ?[\d.]+ ?%(?= ?(\)|$))|(?<![\d.])[\d.]+% ?[-+]": (
        'has an ambiguous percentage at "{}"; write 80 * 1.15, or 80 + 15% * 80'
    ),
}


def evaluate_expression(expression: str) -> int | float:
    """Return the value of `expression`, as an int if exact and integral. Raises SkillError."""
    if len(expression) > MAX_LENGTH:
        raise SkillError("TOO_LARGE", f"an expression has at most {MAX_LENGTH:,} characters")
    text = _to_python_syntax(expression)
    try:
        value = _Evaluator().eval(text, ast.parse(text, mode="eval").body)
        return int(value) if isinstance(value, Fraction) and value % 1 == 0 else float(value)
    except (SyntaxError, InvalidExpression):
        raise _make_input_error(
            "is not arithmetic; write it like (2 + 3.5) * sqrt(16), with a * for each product "
            "and no commas or spaces in numbers"
        ) from None
    except ZeroDivisionError:
        raise SkillError("UNDEFINED", "the expression divides by zero") from None
    except OverflowError:
        raise SkillError(
            "TOO_LARGE",
            f"a number is out of range: exact values have at most {MAX_DIGITS:,} digits, "
            "and floats are limited to 1e308",
        ) from None
    except (RecursionError, MemoryError):
        raise SkillError(
            "TOO_LARGE", "the expression is too deep; for a long sum, write sum(1, 2, 3)"
        ) from None


def _make_input_error(reason: str) -> SkillError:
    return SkillError("INVALID_PARAMS", f"the expression {reason}")


def _to_python_syntax(expression: str) -> str:
    text = re.sub(f"⁻?[{_SUPERSCRIPTS}]+", r"^\g<0>", expression)
    text = " ".join(text.lower().translate(_SYMBOLS).split()).strip("= ")
    for pattern, reason in _REJECTED_PATTERNS.items():
        if match := re.search(pattern, text):
            raise _make_input_error(reason.format(match[0]))
    for pattern, replacement in _REWRITES.items():
        text = re.sub(pattern, replacement, text)
    return text


class _Evaluator(SimpleEval):  # type: ignore[misc]
    """Evaluates only number literals, constants, operators and function calls."""

    def __init__(self) -> None:
        super().__init__(operators=OPERATORS)
        self.nodes = {
            ast.Constant: self._eval_number,
            ast.Name: self._eval_named_constant,
            ast.UnaryOp: self._eval_unaryop,
            ast.BinOp: self._eval_binop_chain,
            ast.Call: self._eval_function_call,
        }

    def _get_source(self, node: ast.expr) -> str:
        return str(self.expr[node.col_offset : node.end_col_offset])

    def _eval_number(self, node: ast.Constant) -> Number:
        """Parse the literal's source text, since `node.value` is already rounded to a float."""
        try:
            number = Decimal(self._get_source(node))
        except InvalidOperation:
            raise SyntaxError from None
        if abs(number.adjusted()) > MAX_DIGITS:
            raise OverflowError
        return normalize_number(Fraction(number))

    def _eval_named_constant(self, node: ast.Name) -> Number:
        if node.id not in CONSTANTS:
            raise _make_input_error(f'has the unknown name "{node.id}"; replace it with a number')
        return CONSTANTS[node.id]

    def _eval_binop_chain(self, node: ast.expr) -> Number:
        """Evaluate left-nested operators iteratively, so that a long sum does not recurse."""
        binops = []
        while isinstance(node, ast.BinOp):
            binops.append(node)
            node = node.left
        value: Number = self._eval(node)
        for binop in reversed(binops):
            value = self._apply_function(
                binop, OPERATORS[type(binop.op)], value, self._eval(binop.right)
            )
        return value

    def _eval_function_call(self, node: ast.Call) -> Number:
        if not isinstance(node.func, ast.Name):
            raise SyntaxError
        name, arguments = node.func.id, node.args
        if name not in FUNCTIONS:
            raise _make_input_error(f'calls "{name}"; choose from {", ".join(sorted(FUNCTIONS))}')
        if name in AGGREGATES and len(arguments) == 1 and isinstance(arguments[0], ast.List):
            arguments = arguments[0].elts
        return self._apply_function(node, FUNCTIONS[name], *map(self._eval, arguments))

    def _apply_function(
        self, node: ast.expr, function: Callable[..., Number], *numbers: Number
    ) -> Number:
        try:
            return normalize_number(function(*numbers))
        except TypeError:
            raise _make_input_error(
                f"has too few or too many numbers in {self._get_source(node)}"
            ) from None
        except ValueError:
            raise SkillError("UNDEFINED", f"{self._get_source(node)} has no real value") from None
