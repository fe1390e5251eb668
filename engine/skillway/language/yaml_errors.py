"""Diagnose common YAML syntax errors and suggest the corrected line."""

from __future__ import annotations

import json
import re
from typing import Any

from skillway.language.findings import FindingCollector, Source, SourceLocation

_QUOTED_STRING = r"\"(?:[^\"\\]|\\.)*\"|'[^']*'"
_FLOW_TOKEN = re.compile(
    rf"{_QUOTED_STRING}|\s#.*|(?P<scalar>(?:\$\{{\{{.*?\}}\}}|:(?!\s)|[^\s,:\[\]{{}}\"'])"
    r"(?:\$\{\{.*?\}\}|:(?!\s)|[^,:\[\]{}])*)"
)
_ENTRY_PATTERN = re.compile(r"(\s*(?:- +)*(?:[\w<-]+: +)?)(.*?)(\s+#.*)?")


def _quote_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def check_comment(
    value: str, location: SourceLocation, end_column: int, findings: FindingCollector
) -> None:
    """Report an expression that became part of a comment, as in `Ticket #${{ id }}`."""
    lines = location.source.lines
    remainder = lines[location.last_line][end_column:] if location.last_line < len(lines) else ""
    if "${{" not in remainder:
        return
    # An intentional comment has a space after its "#", and usually two before it.
    follows_word = value[-1:].isalpha() and " " not in remainder[1:2] and "${{" not in value
    if re.match(r"\s+#[^\s#]", remainder) or (follows_word and remainder.startswith(" # ${{")):
        hash_column = end_column + remainder.index("#")
        hash_location = location.source.locate(location.last_line, hash_column)
        quoted = _quote_text((value + remainder).strip())
        message = f'"#" starts a comment here, so the expression is ignored; write {quoted}'
        findings.add_error(hash_location, "expression-in-comment", message)


def report_syntax_error(
    error: Any, source: Source, lines: list[str], findings: FindingCollector
) -> bool:
    """Report a parser error. If the fix is unambiguous, apply it to `lines` and return True."""
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        findings.add_error(
            _locate_control_character(source), "yaml-syntax", "remove this control character"
        )
        return False
    line_index = min(mark.line, len(lines) - 1)
    location = source.locate(line_index, mark.column)
    line = lines[line_index]
    if fix := _fix_line(line):
        lines[line_index], reason = fix
        findings.add_error(location, "yaml-syntax", f"{reason}; write {lines[line_index].strip()}")
        return True
    message = f"{error.problem} {error.context or ''}".strip()
    if "\t" in line[: len(line) - len(line.lstrip())]:
        message = "YAML is indented with spaces, not tabs"
    elif "escape" in error.problem or "hexdecimal" in error.problem:
        message = "a backslash starts an escape inside \"…\"; use '…', or double the backslash"
    elif "mapping values" in error.problem or "expected key" in error.problem:
        message += '; check the indentation, and that each key here and above ends with ": "'
    elif error.context_mark and error.context_mark.line != line_index:
        location = source.locate(error.context_mark.line, error.context_mark.column)
        message += " that starts here"
    findings.add_error(location, "yaml-syntax", message)
    return False


def _locate_control_character(source: Source) -> SourceLocation:
    for line_index, line in enumerate(source.lines):
        if match := re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", line):
            return source.locate(line_index, match.start())
    return source.locate(0, 0)


def _fix_line(line: str) -> tuple[str, str] | None:
    entry = _ENTRY_PATTERN.fullmatch(line) if len(line) < 2000 else None
    if entry is None or not entry[2].strip() or "\t" in entry[1]:
        return None
    prefix, value = entry[1], entry[2].rstrip()
    if value[0] in "[{" or value.endswith(","):
        quoted = _FLOW_TOKEN.sub(_quote_expression, value)
        if quoted != value:
            return prefix + quoted, "inside [ ] and { }, a value with an expression needs quotes"
    if ":" not in prefix or value[0] in "|>&{" or re.fullmatch(_QUOTED_STRING, value):
        return None
    if value[0] in "\"'" and not re.match(_QUOTED_STRING, value):
        return None
    if value[0] in "\"'@`%*" or re.match(r"\[[^\]]*\] *[^\s,\]}]", value):
        return prefix + _quote_text(value), f"text that starts with {value[0]} needs quotes"
    if value[0] != "[" and (": " in value or value.endswith(":")):
        return prefix + _quote_text(value), 'text that contains ": " needs quotes'
    return None


def _quote_expression(token: re.Match[str]) -> str:
    scalar = token["scalar"]
    return _quote_text(scalar.strip()) if scalar and "${{" in scalar else token[0]
