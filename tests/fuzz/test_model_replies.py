"""For any model response, `ask` returns a reply, and `plan` a plan or a SkillError."""

import json

import httpx2
import pytest

from fuzz.mutators import mutate_text, mutate_value
from skillway import Agent, Engine, SkillError, skill
from skillway.models.endpoint import OpenAIModel

TOOL_CALL = {"id": "1", "function": {"name": "calculator", "arguments": '{"expression": "6 * 7"}'}}


@skill(effect="read")
def calculator(expression: str) -> int:
    """Work out an arithmetic expression."""
    return 42


def build_valid_value(schema):
    """Return a value that satisfies `schema`, as the seed for mutation."""
    if "enum" in schema:
        return schema["enum"][0]
    if "anyOf" in schema:
        return build_valid_value(schema["anyOf"][0])
    if "properties" in schema:
        return {
            name: build_valid_value(subschema) for name, subschema in schema["properties"].items()
        }
    return (
        [build_valid_value(schema["items"])] if "items" in schema else schema.get("const", "6 * 7")
    )


def build_response(request, rng):
    payload = json.loads(request.content)
    if schema := payload.get("response_format", {}).get("json_schema"):
        data = build_valid_value(schema["schema"])
        if "name" in data and "Result:" in payload["messages"][-1]["content"]:
            data["name"] = "no-tool"
        message = {"content": json.dumps(mutate_value(rng, data) if rng.random() < 0.3 else data)}
    else:
        is_first = payload["messages"][-1]["role"] == "user" and "tools" in payload
        message = {"content": "It is 42.", "tool_calls": [TOOL_CALL] if is_first else None}
    key = "delta" if payload.get("stream") else "message"
    body = {"choices": [{key: message, "finish_reason": "stop"}], "usage": {"prompt_tokens": 9}}
    status, roll = 200, rng.random()
    if roll < 0.1:
        status, body = (rng.choice([400, 404, 429, 500]), {"error": {"message": "no", "code": "x"}})
    text = json.dumps(mutate_value(rng, body) if roll < 0.4 else body)
    text = mutate_text(rng, text) if roll > 0.85 else text
    if payload.get("stream") and status == 200:
        return httpx2.Response(
            200, text=f"data: {text}\n\n", headers={"content-type": "text/event-stream"}
        )
    return httpx2.Response(status, text=text)


@pytest.mark.parametrize("mode", ["tools", "json"])
def test_mutated_model_response_is_handled(fuzz, mode):
    sent, current = [], {}

    def handle_request(request):
        response = build_response(request, current["rng"])
        sent.append(response.text[:400])
        return response

    def generate_input(rng):
        current["rng"] = rng
        sent.clear()
        return rng.choice(["ask", "ask", "stream", "stream", "plan"]), sent

    def run_case(case):
        request = "Work out the arithmetic expression 6 * 7"
        if case[0] == "plan":
            try:
                return bool(agent.plan(request).yaml)
            except SkillError:
                return False
        on_text = len if case[0] == "stream" else None
        return agent.conversation().ask(request, on_text=on_text).status

    settings = {"OPENAI_BASE_URL": "http://model.test/v1", "SKILLWAY_MODEL": "small"}
    transport = httpx2.MockTransport(handle_request)
    model = OpenAIModel(settings | {"SKILLWAY_MODEL_MODE": mode}, attempts=1, transport=transport)
    with Engine(skills=[calculator], durable=False) as engine:
        agent = Agent(engine, model)
        assert {"ok", "failed"} <= fuzz(60, generate_input, run_case)
