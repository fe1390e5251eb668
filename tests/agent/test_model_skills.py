import subprocess
import sys

import pytest

from agent.model_stub import ModelStub
from skillway import Engine
from support import ROOT

ORDER_SCHEMA = {
    "type": "object",
    "properties": {
        "number": {"type": "string", "description": "The order's number."},
        "total": {"type": "number", "minimum": 0},
        "coupon": {"type": "string"},
    },
    "required": ["number", "total"],
}
CLASSIFY_INPUTS = {"text": "Lovely!", "labels": ["good", "bad"]}


@pytest.fixture
def server(monkeypatch):
    with ModelStub(monkeypatch) as stub:
        yield stub


def test_classify_returns_label_and_separates_text_from_instructions(project, server):
    server.replies = [{"label": "good"}]
    inputs = CLASSIFY_INPUTS | {"labels": {"good": "praise", "bad": "a complaint"}}
    assert project.run("llm_classify", inputs).outputs == {"label": "good"}
    [request] = server.requests
    system, user = request["messages"]
    assert "- bad: a complaint" in system["content"]
    assert "Lovely" not in system["content"]
    assert user == {"role": "user", "content": "Lovely!"}
    schema = request["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["label"]["enum"] == ["good", "bad"]


def test_classify_retries_unknown_label_once(project, server):
    server.replies = [{"label": "great"}, {"label": "good"}, "good", {"label": "great"}]
    assert project.run("llm_classify", CLASSIFY_INPUTS).outputs == {"label": "good"}
    assert 'must be one of "good", "bad"' in server.requests[1]["messages"][-1]["content"]
    assert project.run("llm_classify", CLASSIFY_INPUTS).error.code == "INVALID_OUTPUT"


def test_extract_validates_schema_and_omits_absent_fields(project, server):
    server.replies = [
        {"number": "007", "total": -1, "coupon": None},
        {"number": "007", "total": "12.5", "coupon": None},
    ]
    result = project.run("llm_extract", {"text": "Order 007: 12.50", "schema": ORDER_SCHEMA})
    assert result.outputs == {"data": {"number": "007", "total": 12.5}}
    assert "The order's number." in server.requests[0]["messages"][0]["content"]


def test_extract_does_not_retry_absent_required_field(project, server):
    server.replies = [{"number": "007", "total": None, "coupon": None}]
    error = project.run("llm_extract", {"text": "Order 007", "schema": ORDER_SCHEMA}).error
    assert (error.code, error.message) == ("NOT_FOUND", "the model found no total in the text")
    assert len(server.requests) == 1


@pytest.mark.parametrize("orders", [[], [{"number": "1", "total": 2}]])
def test_extract_supports_array_schema(project, server, orders):
    server.replies = [{"value": orders}]
    schema = {"type": "array", "items": {"$ref": "#/$defs/order"}, "$defs": {"order": ORDER_SCHEMA}}
    assert project.run("llm_extract", {"text": "…", "schema": schema}).outputs == {"data": orders}


def test_write_output_feeds_translate(project, server):
    server.replies = [" Sales rose.\n", "Der Umsatz stieg."]
    result = project.run("""
        steps:
          summary:
            skill: llm_write
            with: {prompt: Sum this up., data: {地区: 华东}}
          german:
            skill: translate
            with:
              text: ${{ steps.summary.text }}
              to: German
        outputs:
          text: ${{ steps.german.text }}
    """)
    assert result.outputs == {"text": "Der Umsatz stieg."}
    contents = [request["messages"][1]["content"] for request in server.requests]
    assert contents == ['{"地区":"华东"}', "Sales rose."]
    assert "into German" in server.requests[1]["messages"][0]["content"]


def test_translate_returns_empty_text_unchanged(project):
    assert project.run("translate", {"text": "", "to": "German"}).outputs == {"text": ""}


@pytest.mark.parametrize(
    ("name", "inputs", "code", "expected_message"),
    [
        (
            "llm_classify",
            CLASSIFY_INPUTS | {"labels": ["a", "a"]},
            "INVALID_PARAMS",
            "different labels",
        ),
        ("llm_classify", CLASSIFY_INPUTS | {"text": " "}, "NOT_FOUND", "empty"),
        ("llm_extract", {"text": "x", "schema": {"total": "number"}}, "INVALID_PARAMS", "a type"),
        ("llm_extract", {"text": "x", "schema": {"type": "text"}}, "INVALID_PARAMS", "not a valid"),
        ("llm_write", {"prompt": ""}, "INVALID_PARAMS", "what to write"),
        ("translate", {"text": "x", "to": ""}, "INVALID_PARAMS", "name a language"),
        ("translate", {"text": "x", "to": "German"}, "NOT_CONFIGURED", "SKILLWAY_MODEL"),
    ],
)
def test_error_message_names_fix(project, name, inputs, code, expected_message):
    error = project.run(name, inputs).error
    assert error.code == code
    assert expected_message in error.message


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (401, "NOT_CONFIGURED"),
        (413, "TOO_LARGE"),
        (429, "RATE_LIMITED"),
        (503, "UNAVAILABLE"),
        ("", "INVALID_OUTPUT"),
    ],
)
def test_model_error_maps_to_code_without_retry(project, server, reply, code):
    server.replies = [reply]
    assert project.run("llm_write", {"prompt": "A poem"}).error.code == code
    assert len(server.requests) == 1


def test_model_written_path_is_confined_in_trusted_run(project, server):
    project.write(".env", "NOTE=private\n")
    server.replies = [".env"]
    result = project.run("""
        steps:
          name: {skill: translate, with: {text: x, to: German}}
          read:
            skill: table_read
            with:
              path: ${{ steps.name.text }}
    """)
    assert result.error.code == "PERMISSION_DENIED"


def test_importing_model_skills_does_not_import_openai():
    code = "import sys, skillway.agent.model_skills; sys.exit('openai' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("replies", "models", "team", "tag"),
    [
        ([{"label": "general"}], ["usual"], "general", "full"),
        ([429, 503, {"label": "technical"}], ["usual", "usual", "llama3.2"], "technical", "high"),
        ([401, 401], ["usual", "llama3.2"], "billing", "low"),
    ],
)
def test_ticket_routing_example_falls_back_between_models(server, replies, models, team, tag):
    server.replies = list(replies)
    with Engine(ROOT / "examples/ticket_routing", durable=False) as engine:
        assert engine.check() == []
        result = engine.run("route_ticket", {"ticket": "I was charged twice"}, accept="low")
    assert (result.outputs, result.tag) == ({"team": team}, tag)
    assert [request["model"] for request in server.requests] == models
