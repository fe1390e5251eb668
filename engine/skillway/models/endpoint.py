"""A model behind an OpenAI-compatible endpoint. This is the only module that imports `openai`."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, cast, get_args

import httpx2
import openai
import tenacity

from skillway.common.errors import SkillError, suggest_name
from skillway.common.schemas import Schema
from skillway.common.spans import trace_model_call
from skillway.models.model import CallMode, Completion, Message, TextCallback, minify_json
from skillway.models.wire import parse_response, parse_stream, to_grammar_schema

DEFAULT_ATTEMPTS = 3
#: In seconds. A longer Retry-After fails the request instead of delaying it.
MAX_RETRY_AFTER = 30.0
#: A local model on a CPU can take minutes for one prompt.
TIMEOUT = httpx2.Timeout(600, connect=5)

#: Servers support different parameters, and report that only in a 400 that names the parameter.
#: The order matters, since one error message may name two.
_NEGOTIABLE_KEYS = ("reasoning_effort", "max_tokens", "temperature", "stream_options", "stream")
_SCHEMA_REJECTED = re.compile(r"response_format|schema|grammar", re.IGNORECASE)
_CONTEXT_OVERFLOW = re.compile(r"context[ _](length|window|size)|prompt is too long", re.IGNORECASE)
_WORD = re.compile(r"\w+")
_BACKOFF = tenacity.wait_exponential(multiplier=0.5) + tenacity.wait_random(0, 0.25)


class OpenAIModel:
    """Implements `Model`.

    Args:
        environment: SKILLWAY_MODEL, and OPENAI_API_KEY or OPENAI_BASE_URL or both; optionally
            SKILLWAY_MODEL_MODE. Raises `NOT_CONFIGURED` if one is missing or invalid.
        attempts: The maximum number of attempts while the server is overloaded or unreachable.
        transport: Replaces the HTTP transport, for tests.
    """

    def __init__(
        self,
        environment: Mapping[str, str],
        *,
        attempts: int = DEFAULT_ATTEMPTS,
        transport: httpx2.BaseTransport | None = None,
    ) -> None:
        if message := _find_config_error(environment):
            raise SkillError("NOT_CONFIGURED", message)
        self.name = environment["SKILLWAY_MODEL"]
        self.mode = cast(CallMode, environment.get("SKILLWAY_MODEL_MODE") or "tools")
        self._api_key = environment.get("OPENAI_API_KEY", "").strip()
        self._max_attempts = attempts
        self._quirks: set[str] = set()
        self._client = openai.OpenAI(
            base_url=environment.get("OPENAI_BASE_URL") or "https://api.openai.com/v1",
            # The SDK requires an API key, which local servers do not use.
            api_key=self._api_key or "none",
            timeout=TIMEOUT,
            max_retries=0,
            http_client=httpx2.Client(transport=transport) if transport else None,
        )
        self._server_label = f"the model server at {self._client.base_url.netloc.decode()}"

    def close(self) -> None:
        self._client.close()

    def complete(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[Schema] = (),
        schema: Schema | None = None,
        max_tokens: int | None = None,
        on_text: TextCallback | None = None,
    ) -> Completion:
        request: dict[str, Any] = {"model": self.name, "messages": messages, "temperature": 0}
        if tools:
            request["tools"] = tools
        if schema is not None:
            constraint = {"name": "reply", "schema": to_grammar_schema(schema)}
            request["response_format"] = {"type": "json_schema", "json_schema": constraint}
        if max_tokens:
            request["max_tokens"] = max_tokens
        if on_text:
            request |= {"stream": True, "stream_options": {"include_usage": True}}

        emitted: list[str] = []

        def emit_text(text: str) -> None:
            if on_text and text:
                emitted.append(text)
                on_text(text)

        retrying = tenacity.Retrying(
            # A retry would duplicate text that was already passed to `on_text`.
            retry=tenacity.retry_if_exception(lambda error: _is_retryable(error) and not emitted),
            stop=tenacity.stop_after_attempt(self._max_attempts),
            wait=_get_retry_delay,
            reraise=True,
        )
        with trace_model_call(self.name) as tokens:
            completion = retrying(self._send_request, request, emit_text)
            tokens += completion.input_tokens, completion.output_tokens
        if _is_prompt_truncated(messages, completion.input_tokens):
            message = (
                f"the prompt does not fit the model's context, and {self._server_label} read only "
                f"{completion.input_tokens:,} tokens of it; for Ollama, raise OLLAMA_CONTEXT_LENGTH"
            )
            raise SkillError("TOO_LARGE", message)
        if not emitted:
            emit_text(completion.text)
        return completion

    def _send_request(self, request: dict[str, Any], emit_text: TextCallback) -> Completion:
        try:
            return self._negotiate_request(request, emit_text)
        except openai.APIStatusError as error:
            raise self._translate_status_error(error) from None
        except (openai.APITimeoutError, httpx2.TimeoutException):
            raise SkillError("TIMEOUT", f"{self._server_label} timed out") from None
        except (openai.APIConnectionError, httpx2.TransportError):
            message = f"cannot reach {self._server_label}; check that it runs, and OPENAI_BASE_URL"
            raise SkillError("UNAVAILABLE", message, retry_after=0) from None
        except (openai.APIError, ValueError, RecursionError) as error:
            reason = self._format_server_error(error)
            message = (
                f"{self._server_label} sent no chat completion ({reason}); "
                "check OPENAI_BASE_URL, which usually ends in /v1"
            )
            raise SkillError("UNAVAILABLE", message, retry_after=0) from None

    def _negotiate_request(self, request: dict[str, Any], emit_text: TextCallback) -> Completion:
        """Send `request`, and resend it adapted whenever the server rejects a parameter."""
        while True:
            quirks = set(self._quirks)
            payload = _apply_quirks(request, quirks)
            try:
                response = self._client.chat.completions.with_raw_response.create(**payload)
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if _is_context_overflow(error):
                    raise
                mentioned = [name for name in _NEGOTIABLE_KEYS if name in error.message]
                if new_quirks := [name for name in mentioned if name not in quirks]:
                    self._quirks.add(new_quirks[0])
                elif "response_format" in request and _SCHEMA_REJECTED.search(error.message):
                    request = _relax_response_format(request)
                else:
                    raise
                continue
            if payload.get("stream") and "event-stream" in response.headers.get("content-type", ""):
                with response.parse() as chunks:
                    return parse_stream(map(_unwrap_chunk, chunks), emit_text)
            return parse_response(json.loads(response.http_response.read()))

    def _translate_status_error(self, error: openai.APIStatusError) -> SkillError:
        status = error.status_code
        message = f"{self._server_label} answered {status}: {self._format_server_error(error)}"
        if status == 413 or _is_context_overflow(error):
            message = f"the prompt does not fit the model's context; {message}"
            return SkillError("TOO_LARGE", message)
        if status in (401, 403) or error.code == "insufficient_quota":
            return SkillError("NOT_CONFIGURED", f"{message}; check OPENAI_API_KEY and its account")
        if status == 404:
            hint = "check SKILLWAY_MODEL and OPENAI_BASE_URL"
            if not self._client.base_url.path.rstrip("/").endswith("/v1"):
                hint += ", which usually ends in /v1"
            return SkillError("NOT_CONFIGURED", f"{message}; {hint}")
        if status in (408, 409, 429) or status >= 500:
            retry_after = error.response.headers.get("retry-after", "")
            delay = float(retry_after) if retry_after.replace(".", "", 1).isdecimal() else 0
            return SkillError("RATE_LIMITED" if status == 429 else "UNAVAILABLE", message, delay)
        if error.code == "content_filter":
            return SkillError("REFUSED", message)
        if "tool" in error.message:
            message += "; for a model without tool calls, set SKILLWAY_MODEL_MODE=json"
        return SkillError("NOT_CONFIGURED", message)

    def _format_server_error(self, error: Exception) -> str:
        """Return the server's message on one line, redacting the API key, which some echo."""
        body = getattr(error, "body", None)
        message = str(body.get("message", body) if isinstance(body, dict) else error)
        if self._api_key:
            message = re.sub(rf"(?<!\w){re.escape(self._api_key)}(?!\w)", "***", message)
        return " ".join(message.split())[:300].rstrip(".")


def _find_config_error(environment: Mapping[str, str]) -> str | None:
    location = 'in the environment or .env, or under "model:" in skillway.yaml'
    base_url = environment.get("OPENAI_BASE_URL")
    api_key = environment.get("OPENAI_API_KEY", "").strip()
    mode = environment.get("SKILLWAY_MODEL_MODE") or "tools"
    missing = [] if environment.get("SKILLWAY_MODEL") else ["SKILLWAY_MODEL"]
    if not base_url and not api_key:
        missing.append("OPENAI_API_KEY (or OPENAI_BASE_URL, for a local server)")
    if missing:
        return f"no model is set up; set {' and '.join(missing)} {location}"
    if base_url and not _is_http_url(base_url):
        return "OPENAI_BASE_URL must be an HTTP URL such as http://localhost:11434/v1"
    if not (api_key.isascii() and api_key.isprintable()):
        return "OPENAI_API_KEY contains a non-ASCII or control character; copy it again"
    if mode not in get_args(CallMode):
        return f'SKILLWAY_MODEL_MODE cannot be "{mode}"{suggest_name(mode, get_args(CallMode))}'
    return None


def _is_http_url(text: str) -> bool:
    try:
        url = httpx2.URL(text)
        return url.scheme in ("http", "https") and bool(url.host)
    except (httpx2.InvalidURL, UnicodeError):
        return False


def _unwrap_chunk(chunk: Any) -> Any:
    """Convert an SDK model to a dict. The SDK yields non-object JSON values unchanged."""
    return chunk.to_dict(warnings=False) if isinstance(chunk, openai.BaseModel) else chunk


def _is_context_overflow(error: openai.APIStatusError) -> bool:
    return bool(_CONTEXT_OVERFLOW.search(f"{error.code} {error.message}"))


def _is_prompt_truncated(messages: Sequence[Message], token_count: int) -> bool:
    """Ollama silently truncates a long prompt, which only the reported `token_count` reveals.

    A word takes at least one token. Some servers do not count cached tokens, so a low count means
    truncation only if it is also close to a context size, which is a power of two.
    """
    if not any(abs(token_count - 2**power) <= 8 for power in range(10, 21)):
        return False
    word_count = sum(len(_WORD.findall(str(message.get("content")))) for message in messages)
    return token_count < word_count


def _apply_quirks(request: dict[str, Any], quirks: set[str]) -> dict[str, Any]:
    """Return `request` adapted for a server that rejected the parameters in `quirks`."""
    payload = {name: value for name, value in request.items() if name not in quirks}
    if "stream" in quirks:
        payload.pop("stream_options", None)
    if "max_tokens" in quirks and "max_tokens" in request:
        payload["max_completion_tokens"] = request["max_tokens"]
    if "reasoning_effort" in quirks and "tools" in request:
        payload["reasoning_effort"] = "none"
    return payload


def _relax_response_format(request: dict[str, Any]) -> dict[str, Any]:
    """Downgrade `response_format` by one level: `json_schema` to `json_object` to none."""
    relaxed = dict(request)
    if constraint := relaxed.pop("response_format").get("json_schema"):
        *earlier, last = request["messages"]
        instruction = f"Reply with JSON that fits this schema: {minify_json(constraint['schema'])}"
        relaxed["messages"] = [*earlier, last | {"content": f"{last['content']}\n\n{instruction}"}]
        relaxed["response_format"] = {"type": "json_object"}
    return relaxed


def _is_retryable(error: BaseException) -> bool:
    """An error is retryable if it has a `retry_after` of at most `MAX_RETRY_AFTER`."""
    delay = error.retry_after if isinstance(error, SkillError) else None
    return delay is not None and delay <= MAX_RETRY_AFTER


def _get_retry_delay(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    return max(_BACKOFF(state), getattr(error, "retry_after", 0))
