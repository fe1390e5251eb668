"""Deviations from a plan: injected faults, mocked outputs and disabled skills.

A selector is an address such as `each/fetch`, `fetch~1` or `fetch!undo`. Qualifiers narrow it:
`each[3]/fetch#2` selects one attempt of one item.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from skillway.interpreter.keys import Qualifiers, StepKey, split_address

T = TypeVar("T")


class StepPathMap(Generic[T]):
    """Values by selector. Of the selectors that match a key, the most specific applies."""

    def __init__(self, values: Mapping[str, T]) -> None:
        self._values = values
        self._selectors: dict[str, dict[Qualifiers, str]] = defaultdict(dict)
        for selector in values:
            address, qualifiers = split_address(StepKey.parse(selector))
            self._selectors[address][qualifiers] = selector

    def __getitem__(self, selector: str) -> T:
        return self._values[selector]

    def find_selector(self, key: StepKey) -> str | None:
        address, qualifiers = split_address(key)
        if not (selectors := self._selectors.get(address)):
            return None
        retried = {depth for depth, marker in qualifiers if marker[0] == "#"}
        depths = set(range(address.count("/") + 1)) - retried
        explicit = qualifiers | {(depth, "#1") for depth in depths}
        if exact := selectors.get(explicit) or selectors.get(qualifiers):
            return exact
        matches = [candidate for candidate in selectors if candidate <= explicit]
        return selectors[max(matches, key=len)] if matches else None


@dataclass
class StepOverrides:
    #: The error code that a body, a branch or an undo raises instead of running.
    faults: StepPathMap[str]
    #: Outputs of bodies other than skill calls, which the host mocks.
    mocks: StepPathMap[Any] = field(default_factory=lambda: StepPathMap({}))
    #: The reason why each of these skills and workflows may not be called.
    disabled: Mapping[str, str] = field(default_factory=dict)
    #: Whether a fault first waits on a zero delay, so that concurrent work can finish.
    delays_faults: bool = False
