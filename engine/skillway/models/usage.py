"""Tracking the token usage and latency of a conversation's model requests."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from skillway.common.logs import logger
from skillway.models.model import Completion, Message, Model


class MeteredModel:
    """Wraps `model` to log each request under `conversation_id` and accumulate its usage."""

    def __init__(self, model: Model, conversation_id: str) -> None:
        self.name, self.mode = model.name, model.mode
        self._model, self._conversation_id = model, conversation_id
        self.usage: Counter[str] = Counter()

    def complete(self, messages: Sequence[Message], **options: Any) -> Completion:
        start_time = time.perf_counter()
        completion = self._model.complete(messages, **options)
        seconds = round(time.perf_counter() - start_time, 3)
        input_tokens, output_tokens = completion.input_tokens, completion.output_tokens
        self.usage.update(input_tokens=input_tokens, output_tokens=output_tokens)
        self.usage["milliseconds"] += int(seconds * 1000)
        fields = {"event": "model", "conversation": self._conversation_id, "seconds": seconds}
        logger.info(
            "%s read %d tokens and wrote %d", self.name, input_tokens, output_tokens, extra=fields
        )
        return completion
