"""Source files, source locations, and the errors and warnings reported at them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from skillway.common.errors import UsageError
from skillway.common.records import Record

Severity: TypeAlias = Literal["error", "warning"]

MAX_FILE_BYTES = 4 * 2**20
_MAX_FINDINGS = 200
_MAX_EXCERPT_WIDTH = 160


@dataclass(frozen=True)
class Source:
    """The text of one file, and the name that messages use for it."""

    name: str
    text: str

    @classmethod
    def read(cls, path: Path, name: str) -> Source:
        """Raises WorkflowError if the file is unreadable, too large or not UTF-8."""
        line = 1
        try:
            if path.stat().st_size <= MAX_FILE_BYTES:
                return cls(name, path.read_text(encoding="utf-8-sig"))
            error_message = f"the file is larger than the limit of {MAX_FILE_BYTES // 2**20} MB"
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            error_message = "the file is not UTF-8 text; save it as UTF-8"
        except OSError as error:
            error_message = f"the file cannot be read: {error.strerror}"
        raise WorkflowError([Finding(name, line, 1, "error", "unreadable-file", error_message)])

    def locate(self, line: int, column: int) -> SourceLocation:
        return SourceLocation(self, line, column, line)

    @cached_property
    def lines(self) -> list[str]:
        # The line separators that YAML recognizes.
        return re.split("\r\n|[\n\r\x85\u2028\u2029]", self.text)


class SourceLocation(NamedTuple):
    """The start position and last line of a source span. Lines and columns are 0-based."""

    source: Source
    line: int
    column: int
    last_line: int
    width: int = 1

    def find_text(self, text: str, skip: int = 0) -> SourceLocation:
        """Locate `text` in this span after `skip` occurrences. Return `self` if it is absent."""
        is_word = text[:1].isalnum() or text[:1] == "_"
        pattern = rf"(?<!\w){re.escape(text)}(?!\w)" if is_word else re.escape(text)
        start = self.column
        lines = self.source.lines[self.line : self.last_line + 1]
        for line_index, line in enumerate(lines, self.line):
            for match in re.compile(pattern).finditer(line, start):
                if (skip := skip - 1) < 0:
                    return self._replace(line=line_index, column=match.start(), width=len(text))
            start = 0
        return self


@dataclass(frozen=True)
class Finding(Record):
    """One error or warning. `line` and `column` are 1-based."""

    file: str
    line: int
    column: int
    severity: Severity
    code: str
    message: str
    #: The source line, with carets under the span.
    excerpt: str = field(default="", compare=False)

    def __str__(self) -> str:
        warning = "warning: " if self.severity == "warning" else ""
        return f"{self.file}:{self.line}:{self.column}: {warning}{self.message} [{self.code}]"

    def render(self) -> str:
        return f"{self}\n{self.excerpt}" if self.excerpt else str(self)

    def to_dict(self) -> dict[str, object]:
        return {key: value for key, value in super().to_dict().items() if key != "excerpt"}


class WorkflowError(UsageError):
    """A workflow, skill file or settings file has errors, which are listed in `findings`."""

    def __init__(self, findings: Sequence[Finding], code: str = "INVALID_WORKFLOW") -> None:
        super().__init__("\n".join(finding.render() for finding in findings), code)
        self.findings = list(findings)


class FindingCollector:
    """Collects findings, so that one pass reports them all."""

    def __init__(self) -> None:
        self._findings: dict[Finding, None] = {}

    def add_error(self, location: SourceLocation, code: str, message: str) -> None:
        self._add_finding(location, "error", code, message)

    def add_warning(self, location: SourceLocation, code: str, message: str) -> None:
        self._add_finding(location, "warning", code, message)

    def _add_finding(
        self, location: SourceLocation, severity: Severity, code: str, message: str
    ) -> None:
        position = (location.source.name, location.line + 1, location.column + 1)
        self.extend([Finding(*position, severity, code, message, _format_excerpt(location))])
        if severity == "error" and len(self._findings) >= _MAX_FINDINGS:
            # Computing name suggestions for thousands of errors would take minutes.
            overflow = Finding(
                *position, "error", "too-many-findings", f"stopped after {_MAX_FINDINGS} findings"
            )
            raise WorkflowError([*self.get_sorted(), overflow])

    def extend(self, findings: Sequence[Finding]) -> None:
        self._findings.update(dict.fromkeys(findings))

    @property
    def has_errors(self) -> bool:
        return any(finding.severity == "error" for finding in self._findings)

    def get_sorted(self) -> list[Finding]:
        return sorted(self._findings, key=attrgetter("file", "line", "column"))


def _format_excerpt(location: SourceLocation) -> str:
    from unicodedata import east_asian_width

    def get_display_width(text: str) -> int:
        return sum(2 if east_asian_width(char) in "WF" else 1 for char in text)

    if location.line >= len(location.source.lines):
        return ""
    start = max(0, location.column - _MAX_EXCERPT_WIDTH // 2)
    line = location.source.lines[location.line][start : start + _MAX_EXCERPT_WIDTH]
    line = "".join(char if char.isprintable() else " " for char in line).rstrip()
    column = location.column - start
    carets = "^" * max(1, get_display_width(line[column : column + location.width]))
    padding = " " * get_display_width(line[:column])
    return f"{location.line + 1:>5} | {line}\n      | {padding}{carets}"
