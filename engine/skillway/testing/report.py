"""Test case results, their JUnit XML form, and comparison of expected and actual values."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any

from skillway.common.formatting import format_json_preview
from skillway.common.records import Record

_INVALID_XML_CHARS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_format_value = partial(format_json_preview, max_length=200)


@dataclass(frozen=True)
class CaseResult(Record):
    target: str
    name: str
    file: str
    line: int
    passed: bool
    #: None if `passed`. Otherwise the run's error code, the case's UsageError code, or `MISMATCH`.
    code: str | None
    problems: list[str]
    seconds: float


@dataclass
class TestReport:
    cases: list[CaseResult] = field(default_factory=list)
    #: Uncovered fallback branches, each with `target`, `branch`, `used`, `file` and `line`.
    unreached: list[dict[str, Any]] = field(default_factory=list)

    @property
    def failed(self) -> list[CaseResult]:
        return [case for case in self.cases if not case.passed]

    @property
    def pass_rate(self) -> float:
        return 1 - len(self.failed) / (len(self.cases) or 1)

    @property
    def failures_by_code(self) -> dict[str, int]:
        return dict(Counter(str(case.code) for case in self.failed).most_common())

    @property
    def mean_seconds(self) -> float:
        return sum(case.seconds for case in self.cases) / (len(self.cases) or 1)

    def to_dict(self) -> dict[str, Any]:
        return {
            "total": len(self.cases),
            "passed": len(self.cases) - len(self.failed),
            "failed": len(self.failed),
            "pass_rate": round(self.pass_rate, 4),
            "failures_by_code": self.failures_by_code,
            "mean_seconds": round(self.mean_seconds, 4),
            "unreached": self.unreached,
            "cases": [case.to_dict() for case in self.cases],
        }

    def to_junit_xml(self) -> str:
        from xml.etree.ElementTree import Element, SubElement, indent, tostring

        def get_totals(cases: list[CaseResult]) -> dict[str, str]:
            return {
                "tests": str(len(cases)),
                "failures": str(sum(not case.passed for case in cases)),
                "errors": "0",
                "time": f"{sum(case.seconds for case in cases):.3f}",
            }

        root = Element("testsuites", get_totals(self.cases))
        for target, group in groupby(self.cases, lambda case: case.target):
            cases = list(group)
            suite = SubElement(root, "testsuite", {"name": target} | get_totals(cases))
            for case in cases:
                attributes = {"classname": target, "name": case.name, "time": f"{case.seconds:.3f}"}
                attributes |= {"file": case.file, "line": str(case.line)}
                element = SubElement(suite, "testcase", attributes)
                if not case.passed:
                    attributes = {"type": str(case.code), "message": case.problems[0]}
                    SubElement(element, "failure", attributes).text = "\n".join(case.problems)
        indent(root)
        return _INVALID_XML_CHARS.sub("?", tostring(root, "unicode", xml_declaration=True)) + "\n"


def find_mismatches(expected: Any, actual: Any, path: str = "") -> Iterator[str]:
    """Yield a message wherever `expected` is not a subset of `actual`. Lists match item by item."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            key_path = f"{path}.{key}".lstrip(".")
            if key in actual:
                yield from find_mismatches(value, actual[key], key_path)
            else:
                text, keys = _format_value(value), ", ".join(actual) or "no fields"
                yield f"{key_path}: expected {text}, but it is missing; found {keys}"
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            yield from find_mismatches(*pair, f"{path}[{index}]")
    elif not _values_equal(expected, actual):
        yield f"{path}: expected {_format_value(expected)}, got {_format_value(actual)}"


def _values_equal(expected: Any, actual: Any) -> bool:
    types = {type(expected), type(actual)}
    if float in types and types <= {int, float}:
        is_in_range = abs(expected) < 2**53 > abs(actual)
        return expected == actual or (is_in_range and math.isclose(expected, actual, rel_tol=1e-12))
    return len(types) == 1 and bool(expected == actual)
