"""The identifier of a unit of work: unique within a run, and equal in every replay."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import TypeAlias

#: The path of the workflow's own fallback branches, which belong to no step.
ROOT_BRANCH = "fallback"
_MARKER = re.compile(r"(/|\[[0-9]+\]|[#:~+][0-9]+|![a-z]+[0-9]*)")
_MARKER_PREFIXES = "/[#:~+!"
_UNDO = "!undo"

#: Markers that select an item, attempt, case or branch, each with its nesting depth.
Qualifiers: TypeAlias = frozenset[tuple[int, str]]


class StepKey(tuple[str, ...]):
    """Segments that print as `each[3]/fetch#2!undo`.

    A segment is a step id or a marker: `/` (nesting), `[3]` (item or round), `#2` (attempt),
    `~1` (fallback branch), `:1` (case), `+1` (call reissued after a decision), or a suffix such
    as `!undo`, `!approval` or `!delay`. It is a tuple so that hashing costs no Python call.
    """

    __slots__ = ()

    @staticmethod
    def parse(text: str) -> StepKey:
        return StepKey(filter(None, _MARKER.split(text)))

    def __str__(self) -> str:
        return "".join(self)

    def with_step(self, step_id: str) -> StepKey:
        return StepKey((*self, "/", step_id) if self and self[-1] != "/" else (*self, step_id))

    def with_called_workflow(self) -> StepKey:
        return StepKey((*self, "/"))

    def with_item(self, index: int) -> StepKey:
        return StepKey((*self, f"[{index}]"))

    def with_attempt(self, number: int) -> StepKey:
        return StepKey((*self, f"#{number}"))

    def with_branch(self, number: int) -> StepKey:
        return StepKey((*self, f"~{number}"))

    def with_case(self, number: int) -> StepKey:
        return StepKey((*self, f":{number}"))

    def with_reissue(self, number: int) -> StepKey:
        return StepKey((*self, f"+{number}"))

    def with_suffix(self, name: str) -> StepKey:
        return StepKey((*self, f"!{name}"))

    def _drop_markers(self, prefixes: str) -> StepKey:
        return StepKey(segment for segment in self if segment[0] not in prefixes)

    @property
    def parent(self) -> StepKey:
        """The key without its last segment, such as the step of a branch or of an approval."""
        return StepKey(self[:-1])

    @property
    def branch_owner(self) -> StepKey:
        """For a branch's key: the step that it belongs to, or that called its workflow."""
        return StepKey(self[:-2] if self[-2:-1] == ("/",) else self[:-1])

    @property
    def identity(self) -> StepKey:
        """The key without attempt and reissue markers, shared by all attempts of the work."""
        return self._drop_markers("#+")

    @property
    def is_in_loop(self) -> bool:
        return any(segment[0] == "[" for segment in self)

    @property
    def is_retry(self) -> bool:
        return any(segment[0] == "#" for segment in self)

    @property
    def top_level_step(self) -> str:
        return self[0] if self and self[0][0] not in _MARKER_PREFIXES else ROOT_BRANCH

    @property
    def address(self) -> str:
        """The location in the plan, without items and attempts, such as `each/fetch~1`."""
        return split_address(self)[0]

    def iter_enclosing_keys(self) -> Iterator[StepKey]:
        """The key of each body that contains this work, outermost first, then the key itself."""
        yield from (StepKey(self[:i]) for i, segment in enumerate(self) if segment[0] in "/:!+")
        yield self

    def list_step_addresses(self) -> list[str]:
        """The address of each step that contains this work, outermost first."""
        outside_undo = takewhile(_UNDO.__ne__, self[1:])
        step_ids = [self.top_level_step, *StepKey(outside_undo)._drop_markers(_MARKER_PREFIXES)]
        return ["/".join(step_ids[: depth + 1]) for depth in range(len(step_ids))]

    def to_selector(self) -> StepKey:
        """The key as a test case writes it: no case, reissue or decision markers."""
        key = self._drop_markers("+:")
        if key[-1][0] == "!" and key[-1] != _UNDO:
            key = key.parent
        return StepKey((ROOT_BRANCH, *key)) if key[0][0] == "~" else key

    def with_first_attempts(self, others: Iterable[StepKey]) -> StepKey:
        """Add `#1` at each depth where one of `others` is a retry, so it selects only itself."""
        retried = {
            i for key in others for i, level in enumerate(key.split_levels()) if level.is_retry
        }
        levels = (
            level.with_attempt(1) if depth in retried and not level.is_retry else level
            for depth, level in enumerate(self.split_levels())
        )
        return StepKey.parse("/".join(map(str, levels)))

    def split_levels(self) -> list[StepKey]:
        """The segments between the `/` markers."""
        bounds = [-1, *(i for i, segment in enumerate(self) if segment == "/"), len(self)]
        return [StepKey(self[start + 1 : end]) for start, end in pairwise(bounds)]


ROOT_KEY = StepKey()


@lru_cache(maxsize=4096)
def split_address(key: StepKey) -> tuple[str, Qualifiers]:
    """The key's address, and the qualifiers that narrow the address to this key."""
    levels, names, qualifiers = key.split_levels(), list[str](), set[tuple[int, str]]()
    for number, level in enumerate(levels, 1):
        is_last, name, items = number == len(levels), "", ""
        if not level or level[0][0] in _MARKER_PREFIXES:
            if level and (is_last or number == 1):
                name = ROOT_BRANCH
            elif not is_last:
                continue
        for segment in level:
            if segment[0] == "[":
                qualifiers.add((len(names), items := items + segment))
            elif segment[0] in "#:+" or (segment[0] == "~" and not is_last):
                qualifiers.add((len(names), segment))
            else:
                name += segment
        names.append(name)
    return "/".join(names), frozenset(qualifiers)


def parse_address(selector: str) -> str:
    """The address in a selector or a step path that a user wrote, such as `each[3]/fetch`."""
    return StepKey.parse(selector).address
