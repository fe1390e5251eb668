"""Requesting JSON from a model, and retrying with the validation error if it is invalid."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import TypeVar

from skillway.agent.argument_schemas import build_object_schema
from skillway.common.coercion import SchemaMismatchError, compile_coercer
from skillway.common.errors import SkillError
from skillway.common.schemas import Schema
from skillway.common.values import JsonObject
from skillway.models.model import Message, Model, minify_json, parse_json

T = TypeVar("T")

_coerce_object = compile_coercer({"type": "object"})


def build_json_message(values: JsonObject) -> Message:
    return {"role": "assistant", "content": json.dumps(values, ensure_ascii=False)}


class StructuredOutputClient:
    """All the requests of one client share a budget of `max_repairs` retries."""

    def __init__(self, model: Model, max_repairs: int = 1) -> None:
        self._model, self._max_repairs = model, max_repairs
        self.repair_count = 0

    def request_json(
        self, messages: Sequence[Message], schema: Schema, parse: Callable[[JsonObject], T]
    ) -> T:
        """Return `parse(reply)`. Retries on a SchemaMismatchError or `INVALID_OUTPUT`.

        Not every server enforces `schema`, so `parse` must validate the reply's fields.
        """
        while True:
            reply = self._model.complete(messages, schema=schema)
            try:
                return parse(_coerce_object(parse_json(reply.text)))
            except SchemaMismatchError as mismatch:
                reason = mismatch.format_message("the reply")
            except SkillError as error:
                if error.code != "INVALID_OUTPUT":
                    raise
                reason = error.message
            if self.repair_count == self._max_repairs:
                message = f"the model's reply is invalid and no retries remain: {reason}"
                raise SkillError("INVALID_OUTPUT", message)
            self.repair_count += 1
            repair = f"That is wrong: {reason}. Reply with the corrected JSON."
            messages = [*messages, reply.to_message(), {"role": "user", "content": repair}]

    def confirm_guesses(self, messages: Sequence[Message], ungrounded: JsonObject) -> list[str]:
        """Return the keys of `ungrounded` whose values the model confirms to be guesses."""
        listing = ", ".join(f"{name} {minify_json(value)}" for name, value in ungrounded.items())
        question = (
            f"I do not see these in the request: {listing}. Are they your own guesses? As JSON, "
            "answer true for a guess, and false for what the request asks for in other words."
        )
        return self.request_confirmations(messages, question, list(ungrounded))

    def request_confirmations(
        self, messages: Sequence[Message], question: str, names: list[str]
    ) -> list[str]:
        """Return the `names` for which the model answers `question` with true."""
        if not names:
            return []
        schema = build_object_schema(**{name: {"type": "boolean"} for name in names})
        messages = [*messages, {"role": "user", "content": question}]
        answers: JsonObject = self.request_json(messages, schema, dict)
        return [name for name in names if answers.get(name) is True]
