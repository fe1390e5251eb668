"""Resolving the selectors of `--fail` and of test cases against a plan."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from skillway.common.errors import ERROR_CODE_PATTERN, UsageError, suggest_name
from skillway.interpreter.keys import parse_address
from skillway.interpreter.sites import Site, iter_sites
from skillway.language.workflow import Workflow


class SelectorResolver:
    def __init__(self, workflow: Workflow) -> None:
        self._sites: dict[str, list[Site]] = defaultdict(list)
        for site in iter_sites(workflow, follow_calls=True):
            self._sites[site.address].append(site)

    def resolve_selector(self, selector: str, verb: str) -> str:
        """The selector with its full path. An inner step's id suffices if it is unique."""
        if (address := parse_address(selector)) in self._sites:
            return selector
        matches = [other for other in self._sites if other.endswith(f"/{address}")]
        if len(matches) != 1:
            similar = [other for other in self._sites if ("~" in other) == ("~" in selector)]
            prefix = "several steps are called" if matches else "there is no step"
            hint = suggest_name(selector, matches or similar)
            raise UsageError(f'{prefix} "{selector}" to {verb}{hint}')
        return matches[0].removesuffix(address) + selector

    def get_sites(self, selector: str) -> list[Site]:
        return self._sites[parse_address(selector)]

    def resolve_faults(self, codes: Mapping[str, str]) -> dict[str, str]:
        for code in codes.values():
            if not (isinstance(code, str) and ERROR_CODE_PATTERN.fullmatch(code)):
                raise UsageError(f'"{code}" is not an error code; write one such as UNAVAILABLE')
        return {self.resolve_selector(str(name), "fail"): code for name, code in codes.items()}
