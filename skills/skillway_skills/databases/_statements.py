"""Splits SQL text into statements and rewrites their `:name` parameters."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from skillway import SkillError

MAX_SQL_LENGTH = 1_000_000

_NAME = r"[^\W\d]\w*"
_TOKEN = rf"""
      (?P<blank> \s+ | --[^\n]* | /\*.*?(?:\*/|\Z) )
    | (?P<quoted> QUOTED | '[^']*'? | "[^"]*"? )
    | (?P<negated> NOT\s+ )? IN \s* (?P<open> \(\s* )? :(?P<list> {_NAME} ) (?(open) \s*\) )
    | (?<![\w:]) :(?P<name> {_NAME} )
    | [\w$]+ | .
"""


class Parameter(NamedTuple):
    name: str
    #: Whether the parameter follows `IN` and therefore binds a list.
    is_list: bool


class Dialect(Protocol):
    """A SQL dialect's quoting and placeholder syntax."""

    #: Regex for the dialect's quoting forms other than '…' and "…".
    quote_pattern: str

    def format_placeholder(self, position: int) -> str: ...

    def format_in_clause(self, position: int, negated: bool) -> str:
        """Return the SQL that replaces `IN :name` or `NOT IN :name`."""


@dataclass(frozen=True)
class Statement:
    #: The SQL with the driver's placeholders, numbered in the order of `parameters`.
    sql: str
    #: The first keyword, in upper case.
    keyword: str
    parameters: tuple[Parameter, ...]

    def validate_params(self, available: Collection[str]) -> None:
        missing = [f":{name}" for name, _ in self.parameters if name not in available]
        if missing:
            hint = f" (given: {', '.join(available)})" if available else ""
            message = f'there is no value for {", ".join(missing)}; add it to "params"{hint}'
            raise SkillError("INVALID_PARAMS", message)


def parse_statements(text: str, dialect: Dialect) -> list[Statement]:
    """Return the statements in `text`. Raises SkillError if there are none."""
    if len(text) > MAX_SQL_LENGTH:
        message = f"SQL text is limited to {MAX_SQL_LENGTH:,} characters; pass data as parameters"
        raise SkillError("TOO_LARGE", message)
    if "\0" in text:
        raise SkillError("INVALID_PARAMS", "the SQL text contains a NUL character; remove it")
    pattern = re.compile(_TOKEN.replace("QUOTED", dialect.quote_pattern), re.X | re.S | re.I)
    statements = [
        _build_statement(tokens, dialect)
        for tokens in _split_statements(pattern.finditer(text))
        if tokens
    ]
    if not statements:
        raise SkillError("INVALID_PARAMS", "the SQL text is empty; write a statement")
    return statements


def _split_statements(tokens: Iterator[re.Match[str]]) -> Iterator[list[re.Match[str]]]:
    current: list[re.Match[str]] = []
    for token in tokens:
        if token[0] == ";" and not _is_inside_trigger(current):
            yield current
            current = []
        elif current or not token["blank"]:
            current.append(token)
    yield current


def _is_inside_trigger(tokens: list[re.Match[str]]) -> bool:
    """Return whether a semicolon after `tokens` is inside the body of a SQLite trigger."""
    if not tokens or tokens[0][0].upper() != "CREATE":
        return False
    keywords = [token[0].upper() for token in tokens]
    has_body = "TRIGGER" in keywords and "BEGIN" in keywords
    return has_body and not sqlite3.complete_statement("".join(keywords) + ";")


def _build_statement(tokens: list[re.Match[str]], dialect: Dialect) -> Statement:
    positions: dict[Parameter, int] = {}

    def rewrite_token(token: re.Match[str]) -> str:
        name = token["name"] or token["list"]
        if not name:
            return token[0]
        parameter = Parameter(name, is_list=bool(token["list"]))
        position = positions.setdefault(parameter, len(positions) + 1)
        if parameter.is_list:
            return dialect.format_in_clause(position, negated=bool(token["negated"]))
        return dialect.format_placeholder(position)

    sql = "".join(map(rewrite_token, tokens))
    return Statement(sql, tokens[0][0].upper(), tuple(positions))
