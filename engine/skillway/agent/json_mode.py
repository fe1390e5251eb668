"""Calling skills without native tool calls, in separate requests that suit a small model.

The model first selects a skill name, and then generates that skill's arguments. Each reply is
constrained by a schema. Each prompt has a constant prefix, which a server can cache.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date
from functools import reduce
from itertools import takewhile
from operator import getitem
from typing import Any

from skillway.agent.argument_schemas import (
    build_object_schema,
    describe_fields,
    drop_empty_fields,
    find_missing_fields,
    find_object_lists,
    make_fields_nullable,
)
from skillway.agent.grounding import GroundingChecker, format_date_prompt
from skillway.agent.history import format_history
from skillway.agent.structured_output import StructuredOutputClient, build_json_message
from skillway.agent.toolset import BUILTIN_TOOLS
from skillway.authoring.signature import Signature
from skillway.common.coercion import Coercer, compile_coercer
from skillway.common.schemas import Schema, inline_references
from skillway.common.values import JsonObject
from skillway.models.model import Completion, Message, Model, ToolCall, build_messages, minify_json
from skillway.registry.tools import build_tool_description, get_tool_name

# Not an identifier, so no skill has this name.
NO_TOOL = "no-tool"
MAX_ADDED_ITEMS = 10
_TIME_KEYWORDS = re.compile(
    r"date|day|week|month|year|time|since|until|[日周月年]|时间", re.IGNORECASE
)

# Few-shot examples worsen a small model's skill selection, but improve its arguments.
_SELECT_PROMPT = (
    'You choose which function to call for a request. Reply as JSON with its "name", or with '
    f'"{NO_TOOL}" if none of them can be used.'
)
_SELECT_NEXT_PROMPT = f'Choose the next function, or "{NO_TOOL}" if the results answer the request.'
_NEXT_ITEM_PROMPT = (
    'You left out the part of the request with {figures}. Write it as the "next" item of {name}, '
    "as JSON. Only if it is about something else, write null."
)
_ARGUMENTS_PROMPT = build_messages(
    "Fill in the tool's parameters from the request, as JSON. Follow each "
    "parameter's format. Copy names and text exactly, in the request's own language. "
    "Write null for what the request does not say.",
    """Tool: rent_van
Rent a van.
Parameters:
- city (string): The city, as 'City, Country'.
- start (string): The first day, as DD.MM.YYYY.
- size ("small" | "large", optional): The size.
- fuel ("petrol" | "diesel" | "any", optional): The kind of fuel.
- driver (string, optional): The driver's name.
- insured (boolean): Whether to add insurance.

Request: I need a big van in Lyon from June 3rd, 2025, without insurance.""",
    '{"city": "Lyon, France", "start": "03.06.2025", "size": "large", "fuel": null, '
    '"driver": null, "insured": false}',
    """Tool: repair_ticket
创建维修工单。
Parameters:
- devices (list of object)
  - id (string): 设备编号。
  - faults (list of string): 故障。
  - room (string, optional): 所在房间。
- urgent (boolean, optional): 是否加急。
- notify (boolean, optional): 是否通知主管。

Request: 第一台设备编号P-17，卡纸，还有异响；第二台编号P-20，无法开机。请加急处理。""",
    '{"devices": [{"id": "P-17", "faults": ["卡纸", "异响"], "room": null}, '
    '{"id": "P-20", "faults": ["无法开机"], "room": null}], "urgent": true, "notify": null}',
)


class JsonModeTurn:
    """Makes the model requests for one turn in JSON mode."""

    def __init__(self, model: Model, history: Sequence[Message], today: date) -> None:
        self._model, self._history, self._today = model, history, today
        self._history_text = format_history(history)
        request = [message["content"] for message in history if message["role"] == "user"][-1]
        context = "\n".join(message["content"] for message in history)
        self._grounding = GroundingChecker(context, request)

    def build_completion(self, offered: Sequence[Signature]) -> Completion:
        """Return a call, a question for the user, or an empty completion if no tool is needed."""
        signature = self._select_skill(offered) if offered else None
        if signature is None:
            return Completion()
        if signature.name not in BUILTIN_TOOLS and not self._grounding.is_relevant(signature):
            summary = signature.description.partition("\n")[0]
            return Completion(
                f"No skill clearly fits. The nearest is {signature.name}: {summary} Shall I use it?"
            )
        schema = inline_references(signature.input_schema)
        arguments = self._generate_arguments(signature, schema) if signature.parameters else {}
        missing = find_missing_fields(arguments, schema)
        if lines := [f"- {k}: {field.get('description', '')}".rstrip(": ") for k, field in missing]:
            return Completion("\n".join([f"To run {signature.name}, I need to know:", *lines]))
        call = ToolCall(get_tool_name(signature), minify_json(arguments))
        return Completion(calls=() if self._is_repeated_call(call) else (call,))

    def _request_json(self, messages: list[Message], schema: Schema, parse: Coercer = dict) -> Any:
        return StructuredOutputClient(self._model).request_json(messages, schema, parse)

    def _select_skill(self, offered: Sequence[Signature]) -> Signature | None:
        # Small models are biased towards the first items of a list.
        score = self._grounding.score_overlap
        ranked = sorted(offered, key=lambda tool: (tool.name in BUILTIN_TOOLS, -score(tool)))
        by_name = {get_tool_name(signature): signature for signature in ranked}
        lines = [f"- {name}: {build_tool_description(tool)}" for name, tool in by_name.items()]
        prompt = self._history_text.removeprefix("Request: ")
        if self._history[-1]["role"] == "tool":
            prompt = f"{self._history_text}\n\n{_SELECT_NEXT_PROMPT}"
        messages = build_messages("\n".join([_SELECT_PROMPT, "", "Functions:", *lines]), prompt)
        schema = build_object_schema(name={"type": "string", "enum": [*by_name, NO_TOOL]})
        return by_name.get(self._request_json(messages, schema, compile_coercer(schema))["name"])

    def _generate_arguments(self, signature: Signature, schema: Schema) -> Any:
        fields = "\n".join(describe_fields(schema))
        # Include the date only if relevant, or a small model copies it into an unrelated field.
        today = f"{format_date_prompt(self._today)}\n" if _TIME_KEYWORDS.search(fields) else ""
        question = (
            f"{today}Tool: {signature.name}\n{signature.description}\n"
            f"Parameters:\n{fields}\n\n{self._history_text}"
        )
        messages = [*_ARGUMENTS_PROMPT, {"role": "user", "content": question}]
        values = self._request_json(messages, make_fields_nullable(schema))
        for name, item_schema, items in find_object_lists(values, schema):
            self._extend_list(values, name, item_schema, items, messages)
        self._clear_guesses(values, schema, [*messages, build_json_message(values)])
        return drop_empty_fields(values, schema)

    def _extend_list(
        self,
        values: JsonObject,
        name: str,
        item_schema: Schema,
        items: list[Any],
        messages: list[Message],
    ) -> None:
        """Request more items while they use the request's numbers. Small models stop after one."""
        next_item = {"anyOf": [make_fields_nullable(item_schema), {"type": "null"}]}
        schema = build_object_schema(next=next_item)
        for _ in range(MAX_ADDED_ITEMS):
            if not (unused := self._grounding.find_unused_numbers(values)):
                return
            prompt = _NEXT_ITEM_PROMPT.format(figures=", ".join(sorted(unused)), name=name)
            turns = [build_json_message(values), {"role": "user", "content": prompt}]
            added = self._request_json([*messages, *turns], schema).get("next")
            if not isinstance(added, dict) or unused <= self._grounding.find_unused_numbers(added):
                return
            items.append(added)

    def _clear_guesses(self, values: Any, schema: Schema, messages: list[Message]) -> None:
        """Clear the ungrounded `values` that the model confirms to be guesses."""
        fields = self._grounding.find_ungrounded(values, schema, self._today)
        by_name = {".".join(map(str, field.path)): field for field in fields}
        ungrounded = {name: field.value for name, field in by_name.items()}
        for name in StructuredOutputClient(self._model).confirm_guesses(messages, ungrounded):
            *parents, key = by_name[name].path
            reduce(getitem, parents, values)[key] = None

    def _is_repeated_call(self, call: ToolCall) -> bool:
        """Whether an identical call was already made for the latest request."""
        latest = takewhile(lambda message: message["role"] != "user", reversed(self._history))
        made = (entry["function"] for message in latest for entry in message.get("tool_calls", ()))
        return {"name": call.name, "arguments": call.arguments} in made
