"""Jinja's expression parser. No other part of Jinja is used."""

from __future__ import annotations

from jinja2 import Environment, TemplateSyntaxError, nodes
from jinja2.parser import Parser

__all__ = ["TemplateSyntaxError", "parse_with_jinja"]

_ENVIRONMENT = Environment()


class _Parser(Parser):
    def parse_pow(self) -> nodes.Expr:
        """Make `**` right-associative, as in Python. In Jinja it is left-associative."""
        base = self.parse_unary()
        return nodes.Pow(base, self.parse_pow()) if self.stream.skip_if("pow") else base


def parse_with_jinja(text: str) -> nodes.Expr:
    parser = _Parser(_ENVIRONMENT, text, state="variable")
    node = parser.parse_expression()
    if not parser.stream.eos:
        parser.fail(f"unexpected '{parser.stream.current.value}'")
    return node
