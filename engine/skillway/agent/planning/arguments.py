"""The prompt for one step's arguments: literals or references to earlier outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import date

from skillway.agent.argument_schemas import build_object_schema, describe_fields, drop_empty_fields
from skillway.agent.grounding import RELATIVE_TIME, format_date_prompt
from skillway.agent.planning.draft import Call, OutputRef, Step, is_guess, iter_leaves
from skillway.agent.planning.lineage import TableLineage
from skillway.agent.planning.references import is_assignable, list_output_refs, parse_refs
from skillway.agent.structured_output import StructuredOutputClient, build_json_message
from skillway.authoring.signature import Signature
from skillway.common.schemas import (
    Schema,
    get_allowed_types,
    get_guard,
    get_item_schema,
    inline_references,
)
from skillway.common.values import JsonObject
from skillway.models.model import Message, build_messages

_INSTRUCTIONS = build_messages(
    "Give the arguments for one step of a request, as JSON. Copy values exactly "
    "from the request. For a value that an earlier step produces, write that result's name, "
    "which starts with $; it may also stand inside text. Leave out optional parameters that "
    "the request does not ask for.",
    """Request: Weigh parcel P-17, book it a courier to Lyon and text Ann.

Earlier results:
$weigh_parcel.kilos
$weigh_parcel.scale

Step: book a courier to Lyon
Skill book_courier: Book a courier.
- city (string): The destination.
- weight (number): In kilograms.
- express (boolean, optional): Deliver today.
- note (string, optional): For the driver.""",
    '{"city": "Lyon", "weight": "$weigh_parcel.kilos"}',
    """Request: Load wines.txt, keep the red ones and print 2 copies.

Earlier results:
$keep_matching.entries
$load_list.entries

Step: print 2 copies
Skill print_list: Print a list.
- list (string): What to print.
- heading (string, optional): A line above it.
- copies (integer, optional): How many.
- colour (string, optional): The ink's colour.""",
    '{"list": "$keep_matching.entries", "copies": 2}',
)


class ArgumentsPrompt:
    def __init__(self, goal: str, task: str, signature: Signature, steps: Sequence[Step]) -> None:
        self._goal, self._signature = goal, signature
        # Newest first: these are the likeliest, and small models are biased towards early items.
        self._refs = [ref for step in reversed(steps) for ref in list_output_refs(step)]
        self._lineage = TableLineage(steps, self._refs)
        input_schema = self._input_schema = inline_references(signature.input_schema)
        parameters = signature.parameters
        offered = [
            self._lineage.describe_ref(ref)
            for ref in self._refs
            if any(_accepts_ref(field, ref) for field in parameters.values())
        ]
        results = "\n".join(["Earlier results:", *offered, "", ""]) if offered else ""
        prompt_fields = {name: self._get_prompt_schema(field) for name, field in parameters.items()}
        fields = "\n".join(describe_fields(input_schema | {"properties": prompt_fields}))
        # Include the date only if relevant, or a small model copies it into an unrelated field.
        today = f"{format_date_prompt(date.today())}\n" if RELATIVE_TIME.search(goal) else ""
        question = (
            f"{today}Request: {goal}\n\n{results}Step: {task}\n"
            f"Skill {signature.name}: {signature.description}\n{fields}"
        )
        self._messages = [*_INSTRUCTIONS, {"role": "user", "content": question}]
        reply_fields = {name: self._allow_refs(field) for name, field in parameters.items()}
        required = input_schema.get("required", [])
        self._schema = build_object_schema(**reply_fields) | {"required": required}

    def _list_assignable_labels(self, schema: Schema) -> list[str]:
        return [ref.label for ref in self._refs if is_assignable(ref.schema, schema)]

    def _get_prompt_schema(self, schema: Schema) -> Schema:
        """Hide that a table may be a path, or a small model rereads the file in every step."""
        if get_guard(schema) == "table" and self._list_assignable_labels(schema):
            return {"type": "string", "description": "An earlier result."}
        return schema

    def _allow_refs(self, schema: Schema) -> Schema:
        """Extend a parameter's `schema` with the labels of the compatible references."""
        labels = self._list_assignable_labels(schema)
        if get_guard(schema) == "table":
            schema = {"type": "string"}
        elif get_allowed_types(schema) == ["array"] and (items := get_item_schema(schema, 0)):
            schema = {"type": "array", "items": self._allow_refs(items)}
        return {"anyOf": [{"type": "string", "enum": labels}, schema]} if labels else schema

    def request_step(self, client: StructuredOutputClient, accept: Callable[[Call], Step]) -> Step:
        """Return `accept(call)` for the model's call. If `accept` rejects it, the model retries."""

        def parse_reply(reply: JsonObject) -> Step:
            values = drop_empty_fields(reply, self._input_schema)
            messages = [*self._messages, build_json_message(values)]
            ungrounded = {k: v for k, v in values.items() if self._is_ungrounded(k, values)}
            for name in client.confirm_guesses(messages, ungrounded):
                del values[name]
            arguments = parse_refs(values, self._refs)
            arguments |= self._confirm_newer_tables(client, messages, arguments)
            return accept(Call(self._signature, arguments))

        if not self._signature.parameters:
            return accept(Call(self._signature, {}))
        return client.request_json(self._messages, self._schema, parse_reply)

    def _confirm_newer_tables(
        self, client: StructuredOutputClient, messages: list[Message], arguments: JsonObject
    ) -> dict[str, OutputRef]:
        """Return, by parameter, the derived tables that the model accepts in place of its own."""
        newer = {
            name: ref
            for name, schema in self._signature.parameters.items()
            if get_guard(schema) == "table"
            and (ref := self._lineage.find_successor(arguments.get(name)))
            and ref not in iter_leaves(arguments)
        }
        listing = ", ".join(f"{ref.label} for {name}" for name, ref in newer.items())
        question = (
            f"An earlier step made a newer table: {listing}. Should this step use it? As JSON, "
            "answer true to use it, and false if the request asks for the one that you gave."
        )
        confirmed = client.request_confirmations(messages, question, list(newer))
        return {name: newer[name] for name in confirmed}

    def _is_ungrounded(self, name: str, values: JsonObject) -> bool:
        """Whether an optional value has no compatible reference and no source in the goal."""
        schema, value = self._signature.parameters.get(name), values[name]
        if schema is None or name in self._schema["required"] or value == schema.get("default"):
            return False
        labels = [ref.label for ref in self._refs if _accepts_ref(schema, ref)]
        if any(label in str(value) for label in labels):
            return False
        leaves, goal = list(iter_leaves(values)), self._goal.lower()
        texts = (leaf for leaf in iter_leaves(value) if isinstance(leaf, str))
        is_overused = any(leaves.count(text) > goal.count(text.lower()) for text in texts)
        return is_overused or is_guess(value, self._goal)


def _accepts_ref(parameter: Schema, ref: OutputRef) -> bool:
    items = get_item_schema(parameter, 0)
    return is_assignable(ref.schema, parameter) or bool(items and is_assignable(ref.schema, items))
