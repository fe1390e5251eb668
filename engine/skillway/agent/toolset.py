"""The tools that a model may call, the subset offered in a prompt, and parsing of its calls."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, zip_longest
from typing import TypeAlias

from skillway.authoring.signature import Signature
from skillway.common.records import Record
from skillway.common.schemas import Schema
from skillway.common.values import JsonObject
from skillway.models.model import ToolCall, minify_json
from skillway.registry.tools import (
    build_tool_schema,
    get_tool_name,
    parse_tool_arguments,
    resolve_tool,
)

#: Takes a query, a limit and an optional domain.
SearchFunction: TypeAlias = Callable[[str, int, str | None], Sequence[Signature]]

#: Includes BUILTIN_TOOLS.
MAX_OFFERED_TOOLS = 10
MAX_LISTED_DOMAINS = 30
#: Applies regardless of the size limit for schemas.
MIN_OFFERED_TOOLS = 4

# No skill can have these names, since they are not identifiers.
FIND_TOOL = "find-skills"
PLAN_TOOL = "plan-workflow"
BUILTIN_TOOLS = (FIND_TOOL, PLAN_TOOL)


@dataclass(frozen=True)
class Decision(Record):
    """The call that a model chose for a request, before it is run."""

    #: None if no skill applies, or if the model needs more information.
    skill: str | None
    arguments: JsonObject = field(default_factory=dict)
    #: The model's text if it made no call: an answer, a question or a refusal.
    text: str = ""
    version: str | None = None


def _define_tool(name: str, description: str, required: str, **parameters: Schema) -> Signature:
    schema = {"type": "object", "properties": parameters, "required": [required]}
    return Signature(name, "read", schema, {}, description=description)


def _define_plan_tool() -> Signature:
    description = "Plan and run a new workflow, for a goal that needs several tools in a row."
    goal = {"type": "string", "description": "The whole goal, with every value it needs."}
    return _define_tool(PLAN_TOOL, description, "goal", goal=goal)


def _define_find_tool(allowed: Iterable[Signature]) -> Signature:
    parameters: dict[str, Schema] = {"words": {"type": "string"}}
    if domains := sorted({signature.domain for signature in allowed} - {""}):
        domain_list = ", ".join(domains[:MAX_LISTED_DOMAINS])
        parameters["domain"] = {"type": "string", "description": f"Such as: {domain_list}."}
    description = "Search for more tools, if none here fits."
    return _define_tool(FIND_TOOL, description, "words", **parameters)


class Toolset:
    """The tools for one request.

    Args:
        allowed: All the signatures that the caller may run, at the versions to run.
        allow_planning: Whether to offer PLAN_TOOL, which generates a new workflow.
    """

    def __init__(
        self, allowed: Iterable[Signature], search: SearchFunction, allow_planning: bool = False
    ) -> None:
        self.allowed = {signature.name: signature for signature in allowed}
        self._search_function = search
        self._builtins = [_define_plan_tool()] if allow_planning and len(self.allowed) > 1 else []
        self._is_partial = len(self.allowed) + len(self._builtins) > MAX_OFFERED_TOOLS
        if self._is_partial:
            self._builtins.append(_define_find_tool(self.allowed.values()))
        self._capacity = MAX_OFFERED_TOOLS - len(self._builtins)
        self._offered = [] if self._is_partial else list(self.allowed.values())
        #: The limit in characters on the total schema size of the offered matches.
        self.max_schema_length = math.inf

    def get_offered(self) -> list[Signature]:
        return [*self._offered, *self._builtins]

    def _search_allowed(self, query: str, domain: str | None = None) -> list[Signature]:
        matches = self._search_function(query, self._capacity, domain)
        return [self.allowed[match.name] for match in matches if match.name in self.allowed]

    def offer_tools(self, signatures: Iterable[Signature]) -> None:
        """Move `signatures` to the front of the offered tools, and drop any excess from the end."""
        self._offered = list(dict.fromkeys([*signatures, *self._offered]))[: self._capacity]
        if self._is_partial:
            sizes = accumulate(len(minify_json(build_tool_schema(tool))) for tool in self._offered)
            count = sum(size <= self.max_schema_length for size in sizes)
            del self._offered[max(count, MIN_OFFERED_TOOLS) :]

    def offer_matches(self, *queries: str, max_count: int = MAX_OFFERED_TOOLS) -> None:
        """Offer the best matches first, interleaving the results of `queries`."""
        if self._is_partial:
            matches = chain.from_iterable(zip_longest(*map(self._search_allowed, queries)))
            self.offer_tools(list(dict.fromkeys(filter(None, matches)))[:max_count])

    def handle_search(self, call: Decision) -> JsonObject:
        """Execute a FIND_TOOL call, and offer its matches."""
        matches = self._search_allowed(call.arguments["words"], call.arguments.get("domain"))
        self.offer_tools(matches)
        return {"found": [get_tool_name(tool) for tool in matches if tool in self._offered]}

    def halve_capacity(self) -> None:
        """Offer half as many tools, after a context overflow."""
        self._capacity = (min(self._capacity, len(self._offered)) + 1) // 2 or 1
        self.offer_tools(())

    def parse_call(self, call: ToolCall) -> Decision:
        """Validate `call`. Raises a SkillError whose message lets the model correct it."""
        signature = resolve_tool(call.name, [*self.allowed.values(), *self._builtins])
        if signature not in self.get_offered():
            self.offer_tools([signature])
        arguments = parse_tool_arguments(signature, call.arguments)
        return Decision(signature.name, arguments, version=signature.version)
