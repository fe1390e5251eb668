import json
import re

import pytest

from skillway import Caller, Engine, SkillError, skill


@skill(effect="read", use_when=["two numbers are to be summed"])
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


@skill(effect="read")
def 问候() -> str:
    """Say hello."""
    return "你好"


@skill(effect="read", permissions=["payroll"])
def salaries() -> list:
    """List the salaries."""
    return [1]


@skill(effect="once")
def ring_bell() -> str:
    """Ring the bell."""
    return "dong"


@skill(effect="read")
def broken() -> None:
    """Never works."""
    raise SkillError("UNAVAILABLE", "it is down")


@pytest.fixture
def engine():
    with Engine(skills=[add, 问候, salaries, ring_bell, broken], durable=False) as engine:
        yield engine


def list_tool_names(tools):
    return [tool["function"]["name"] for tool in tools]


def test_tool_schema_uses_chat_completions_format(engine):
    assert engine.tool_schemas()[0] == {
        "type": "function",
        "function": {
            "name": "add",
            "description": "Add two numbers. Use when: two numbers are to be summed.",
            "parameters": {
                "type": "object",
                "properties": {"a": {"type": "integer"}, "b": {"type": "integer", "default": 1}},
                "required": ["a"],
                "additionalProperties": False,
            },
        },
    }


def test_tool_schemas_returns_copies(engine):
    engine.tool_schemas()[0]["function"]["parameters"]["required"].append("b")
    assert engine.signature("add").input_schema["required"] == ["a"]


def test_non_ascii_skill_name_maps_to_valid_tool_name(engine):
    name = list_tool_names(engine.tool_schemas())[-1]
    assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)
    assert engine.call_tool(name, "")["outputs"] == "你好"


@pytest.mark.parametrize(
    "arguments", [{"a": 2}, '{"a": 2}', '{"a": "2", "b": null}', {"a": 2, "b": "<NUMBER>"}]
)
def test_call_tool_accepts_dict_or_json_arguments(engine, arguments):
    result = engine.call_tool("add", arguments)
    assert (result["status"], result["outputs"]) == ("ok", 3)


@pytest.mark.parametrize(
    ("name", "arguments", "code", "expected_message"),
    [
        ("ad", {}, "UNKNOWN_SKILL", 'did you mean "add"?'),
        ("add", '{"a": ', "INVALID_PARAMS", "invalid JSON"),
        ("add", '{"a": NaN}', "INVALID_PARAMS", "invalid JSON"),
        ("add", "[" * 100_000, "INVALID_PARAMS", "invalid JSON"),
        ("add", "[2]", "INVALID_PARAMS", "a JSON object"),
        ("add", {"a": "<NUMBER>"}, "INVALID_PARAMS", '"a" must be'),
        ("add", {"a": 2, "b": "two"}, "INVALID_PARAMS", '"b" must be'),
        ("add", {"a": "two"}, "INVALID_PARAMS", '"a" must be'),
        ("add", None, "INVALID_PARAMS", '"a" is required'),
        ("broken", {}, "UNAVAILABLE", "it is down"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_call_tool_returns_errors_as_data(engine, name, arguments, code, expected_message):
    result = json.loads(json.dumps(engine.call_tool(name, arguments)))
    assert (result["status"], result["outputs"], result["error"]["code"]) == ("failed", None, code)
    assert expected_message in result["error"]["message"]


def test_caller_lists_and_calls_only_permitted_skills(engine):
    owner = Caller("ann", trusted=True)
    assert "salaries" not in list_tool_names(engine.tool_schemas())
    assert engine.call_tool("salaries", {})["error"]["code"] == "UNKNOWN_SKILL"
    assert "salaries" in list_tool_names(engine.tool_schemas(owner))
    assert engine.call_tool("salaries", {}, owner)["outputs"] == [1]


def test_effect_requires_approval(engine):
    result = engine.call_tool("ring_bell", {})
    assert result["status"] == "waiting"
    assert engine.approve(result["run_id"], result["waiting"][0]["step"]).outputs == "dong"


def test_workflow_is_callable_by_name_but_not_by_path(project):
    text = "inputs: {n: integer}\nsteps:\n  s:\n    value: ${{ inputs.n * 2 }}\n"
    project.write("workflows/double.yaml", text + "outputs:\n  n: ${{ steps.s }}\n")
    assert "double" in list_tool_names(project.engine.tool_schemas())
    assert project.engine.call_tool("double", {"n": 2})["outputs"] == {"n": 4}
    by_path = project.engine.call_tool("workflows/double.yaml", {"n": 2})
    assert by_path["error"]["code"] == "UNKNOWN_SKILL"
