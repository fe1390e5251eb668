import json

import httpx2
import pytest

from skillway import SkillError
from skillway.models.endpoint import OpenAIModel
from skillway.models.model import parse_json

SETTINGS = {
    "OPENAI_BASE_URL": "http://model.test/v1",
    "OPENAI_API_KEY": "sk-hush",
    "SKILLWAY_MODEL": "small",
}
MESSAGES = [{"role": "user", "content": "Hello"}]
TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}]


@pytest.fixture(autouse=True)
def retry_delays(monkeypatch):
    delays = []
    monkeypatch.setattr("tenacity.nap.time.sleep", delays.append)
    return delays


def make_model(*responses, settings=SETTINGS):
    """Return a model whose mock server sends `responses` in order, and its request log."""
    queue, received = list(responses), []

    def handle_request(request):
        received.append(json.loads(request.content))
        response = queue.pop(0)
        if isinstance(response, Exception):
            raise response
        return response

    return OpenAIModel(settings, transport=httpx2.MockTransport(handle_request)), received


def make_response(finish_reason="stop", **message):
    usage = {"prompt_tokens": 7, "completion_tokens": 2}
    choices = [{"message": message, "finish_reason": finish_reason}]
    return httpx2.Response(200, json={"choices": choices, "usage": usage})


def make_error_response(status, message, code=None, **headers):
    body = {"error": {"message": message, "code": code}}
    return httpx2.Response(status, json=body, headers=headers)


def make_stream_response(*deltas, finish_reason="stop"):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"delta": {}, "finish_reason": finish_reason}]})
    text = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
    return httpx2.Response(200, text=text, headers={"content-type": "text/event-stream"})


def capture_error(model, **options):
    with pytest.raises(SkillError) as raised:
        model.complete(MESSAGES, **options)
    return raised.value


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({}, "SKILLWAY_MODEL and OPENAI_API_KEY"),
        ({"SKILLWAY_MODEL": "small", "OPENAI_API_KEY": ""}, "OPENAI_API_KEY"),
        (SETTINGS | {"OPENAI_BASE_URL": "localhost:11434"}, "must be an HTTP URL"),
        (SETTINGS | {"OPENAI_API_KEY": "sk-…"}, "copy it again"),
        (SETTINGS | {"SKILLWAY_MODEL_MODE": "jsn"}, 'did you mean "json"'),
    ],
)
def test_invalid_setting_is_named_in_error(settings, expected_message):
    with pytest.raises(SkillError, match=f"NOT_CONFIGURED.*{expected_message}"):
        OpenAIModel(settings)


def test_local_server_needs_no_api_key_and_receives_no_empty_parameters():
    model, received = make_model(
        make_response(content="Hi"), settings=SETTINGS | {"OPENAI_API_KEY": ""}
    )
    completion = model.complete(MESSAGES)
    assert (completion.text, completion.input_tokens, completion.output_tokens) == ("Hi", 7, 2)
    assert received == [{"model": "small", "messages": MESSAGES, "temperature": 0}]


def test_rate_limit_is_retried_after_retry_after(retry_delays):
    model, _ = make_model(
        make_error_response(429, "slow down", **{"retry-after": "7"}), make_response(content="Hi")
    )
    assert model.complete(MESSAGES).text == "Hi"
    assert retry_delays == [7]


@pytest.mark.parametrize(
    ("response", "code", "request_count"),
    [
        (make_error_response(429, "slow down"), "RATE_LIMITED", 3),
        (make_error_response(429, "tomorrow", **{"retry-after": "86400"}), "RATE_LIMITED", 1),
        (make_error_response(429, "pay up", "insufficient_quota"), "NOT_CONFIGURED", 1),
        (make_error_response(503, "loading"), "UNAVAILABLE", 3),
        (make_error_response(401, "Incorrect key: sk-hush."), "NOT_CONFIGURED", 1),
        (make_error_response(404, "no such model"), "NOT_CONFIGURED", 1),
        (
            make_error_response(400, "too long for max_tokens", "context_length_exceeded"),
            "TOO_LARGE",
            1,
        ),
        (
            make_error_response(400, "the request exceeds the available context size"),
            "TOO_LARGE",
            1,
        ),
        (httpx2.ConnectError("refused"), "UNAVAILABLE", 3),
        (httpx2.ReadTimeout("slow"), "TIMEOUT", 1),
        (httpx2.Response(200, html="<h1>Sign in</h1>"), "UNAVAILABLE", 3),
        (httpx2.Response(200, json={"error": {"message": "overloaded"}}), "UNAVAILABLE", 3),
        (httpx2.Response(200, json={"choices": []}), "UNAVAILABLE", 3),
        (httpx2.Response(200, json=[1]), "UNAVAILABLE", 3),
        (make_response(refusal="I will not."), "REFUSED", 1),
        (make_response("content_filter", content="It"), "REFUSED", 1),
        (make_response("length", content="The total is 1"), "INVALID_OUTPUT", 1),
        (make_response(content=None), "INVALID_OUTPUT", 1),
    ],
)
def test_failure_maps_to_error_code_with_bounded_attempts(response, code, request_count):
    model, received = make_model(*[response] * 3)
    error = capture_error(model)
    assert (error.code, len(received)) == (code, request_count)
    assert "sk-hush" not in error.message


def test_unsupported_tools_error_suggests_json_mode():
    model, _ = make_model(make_error_response(400, "small does not support tools"))
    assert "SKILLWAY_MODEL_MODE=json" in capture_error(model, tools=TOOLS).message


def test_malformed_tool_calls_are_normalized_for_history():
    calls = [
        {"function": {"name": "add", "arguments": {"a": 1}}},
        {"id": "same", "function": {"name": "add", "arguments": ""}},
        {"id": "same", "function": {"name": "add", "arguments": '{"a": '}},
    ]
    model, _ = make_model(make_response(tool_calls=calls, reasoning_content="Hm."))
    completion = model.complete(MESSAGES, tools=TOOLS)
    assert [call.arguments for call in completion.calls] == ['{"a":1}', "{}", '{"a": ']
    message = completion.to_message()
    assert len({call["id"] for call in message["tool_calls"]}) == 3
    assert message["tool_calls"][2]["function"]["arguments"] == "{}"
    assert message["reasoning_content"] == "Hm."


def test_rejected_parameters_are_adapted_and_cached():
    model, received = make_model(
        make_error_response(400, "Use 'max_completion_tokens' instead of 'max_tokens'."),
        make_error_response(400, "'temperature' does not support 0 with this model."),
        make_error_response(400, "Function tools with reasoning_effort are not supported."),
        make_response(content="Hi"),
        make_response(content="Again"),
    )
    model.complete(MESSAGES, tools=TOOLS, max_tokens=50)
    model.complete(MESSAGES, tools=TOOLS, max_tokens=50)
    expected = {"max_completion_tokens": 50, "reasoning_effort": "none"}
    assert received[3:] == [{"model": "small", "messages": MESSAGES, "tools": TOOLS} | expected] * 2


def test_rejected_schema_moves_into_prompt():
    model, received = make_model(
        make_error_response(400, "This response_format type is unavailable"),
        make_response(content='```json\n{"zip": "94707"}\n```'),
    )
    schema = {"type": "object", "properties": {"zip": {"type": "string", "pattern": r"\d+"}}}
    assert parse_json(model.complete(MESSAGES, schema=schema).text) == {"zip": "94707"}
    assert "pattern" not in json.dumps(received[0])
    assert received[1]["response_format"] == {"type": "json_object"}
    assert '"zip"' in received[1]["messages"][-1]["content"]


def test_stream_emits_text_chunks_and_merges_call_fragments():
    model, _ = make_model(
        make_stream_response(
            {"content": "One "},
            {"content": "moment."},
            {"tool_calls": [{"index": 0, "id": "x", "function": {"name": "add"}}]},
            {"tool_calls": [{"index": 1, "id": "y", "function": {"name": "add"}}]},
            {"tool_calls": [{"index": 0, "function": {"arguments": '{"a"'}}]},
            {"tool_calls": [{"index": 0, "function": {"arguments": ":1}"}}]},
        )
    )
    chunks = []
    completion = model.complete(MESSAGES, tools=TOOLS, on_text=chunks.append)
    assert chunks == ["One ", "moment."]
    assert [(c.id, c.arguments) for c in completion.calls] == [("x", '{"a":1}'), ("y", "{}")]


def test_interrupted_stream_fails_without_retry():
    model, received = make_model(
        make_stream_response({"content": "The total is 1"}, finish_reason=None)
    )
    assert capture_error(model, on_text=len).code == "UNAVAILABLE"
    assert len(received) == 1


@pytest.mark.parametrize("rejections", [[make_error_response(400, "stream is not supported")], []])
def test_non_streaming_server_emits_text_in_one_chunk(rejections):
    model, _ = make_model(*rejections, make_response(content="Hi"))
    chunks = []
    model.complete(MESSAGES, on_text=chunks.append)
    assert chunks == ["Hi"]


def test_think_block_is_stripped_from_text():
    model, _ = make_model(make_response(content='<think>\nPerhaps {"a": 0}.\n</think>\n\n{"a": 1}'))
    assert parse_json(model.complete(MESSAGES).text) == {"a": 1}


def test_silently_truncated_prompt_raises_too_large():
    def make_usage_response(token_count):
        choices = [{"message": {"content": "Yes"}, "finish_reason": "stop"}]
        return httpx2.Response(
            200, json={"choices": choices, "usage": {"prompt_tokens": token_count}}
        )

    model, _ = make_model(
        make_usage_response(4096), make_usage_response(300), make_usage_response(4096)
    )
    assert model.complete([{"role": "user", "content": "word " * 3000}]).text == "Yes"
    long_messages = [{"role": "user", "content": "word " * 9000}]
    assert model.complete(long_messages).text == "Yes"
    with pytest.raises(SkillError, match="OLLAMA_CONTEXT_LENGTH") as raised:
        model.complete(long_messages)
    assert raised.value.code == "TOO_LARGE"


def test_status_404_suggests_missing_v1_suffix():
    settings = SETTINGS | {"OPENAI_BASE_URL": "http://model.test"}
    model, _ = make_model(make_error_response(404, "not found"), settings=settings)
    assert "usually ends in /v1" in capture_error(model).message


@pytest.mark.parametrize("data", ["-1", "[" * 100_000], ids=["no object", "deep"])
def test_malformed_stream_raises_unavailable(data):
    headers = {"content-type": "text/event-stream"}
    model, _ = make_model(
        *(httpx2.Response(200, text=f"data: {data}\n\n", headers=headers) for _ in "123")
    )
    assert capture_error(model, on_text=len).code == "UNAVAILABLE"
