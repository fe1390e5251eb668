"""Workflows that call the tools of real MCP servers."""

import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from skillway import Caller, Engine, UsageError
from support import CLI_COMMAND, ROOT, Project, wait_until

pytest.importorskip("mcp")

SHOP_COMMAND = [sys.executable, str(Path(__file__).with_name("shop_server.py"))]
PRICE_WORKFLOW = """
    steps:
      price:
        skill: shop_get_price
        with: {part: bolt, count: 4}
        fallback:
          - value: {total: 9}
    outputs:
      total: ${{ steps.price.total }}
"""
EDGE_CASE_TOOLS = [
    {"name": "a.b", "input_schema": {"type": "object"}},
    {"name": "a-b", "input_schema": {"type": "object"}},
    {"name": "a b", "input_schema": {"type": "object"}},
    {
        "name": "unusual",
        "input_schema": {
            "type": "object",
            "properties": {
                "ctx": {"type": "string", "pattern": r"^\p{L}+$"},
                "self": {"type": "array", "items": [{"type": "string"}]},
                "max-rows": {"$ref": "http://localhost:9/nowhere.json"},
                "from": {"type": "string", "x-skillway": "database"},
                "size": {"$ref": "#/$defs/size"},
            },
            "$defs": {"size": {"type": "integer", "minimum": 1}},
        },
    },
]


def configure_server(project, name="shop", **server_settings):
    transport = (
        {} if "url" in server_settings else {"command": SHOP_COMMAND[0], "args": SHOP_COMMAND[1:]}
    )
    settings = {
        "mcp": {name: transport | server_settings},
        "databases": {"crm": "sqlite:///crm.db"},
    }
    project.write("skillway.yaml", json.dumps(settings))
    return project.reopen()


def format_failed_checks(project):
    return str([check for check in project.engine.doctor() if check.status != "ok"])


def is_process_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("shop").resolve())
    project.write(".env", "SHOP_SECRET=Sesame-4711-open\nOTHER_KEY=Not-For-The-Shop")
    project.write("extra.json", json.dumps(EDGE_CASE_TOOLS))
    tools = {
        "get-price": {"effect": "read"},
        "echo": {"effect": "read"},
        "photo": {"effect": "read", "guards": {"path": "input_path"}},
        "a b": {"name": "spaced"},
        "ecko": {"effect": "read"},
    }
    configure_server(project, env={"SHOP_KEY": "${{ secrets.SHOP_SECRET }}"}, tools=tools)
    yield project
    project.close()


def test_workflow_calls_tool_and_checker_uses_its_schemas(shop):
    result = shop.run(PRICE_WORKFLOW)
    assert (result.status, result.outputs) == ("ok", {"total": 10})
    invalid = (
        PRICE_WORKFLOW.replace("part:", "prat:")
        .replace("4", "many")
        .replace("price.total", "price.sum")
    )
    codes = {finding.code for finding in shop.engine.check(shop.write("invalid.yaml", invalid))}
    assert codes == {"unknown-parameter", "wrong-type", "unknown-field"}
    assert shop.run("shop_get_price", {"part": "gold"}).error.code == "INVALID_OUTPUT"
    assert shop.run("shop_get_price", {"part": "\udce9"}).error.code == "INVALID_PARAMS"


def test_tool_effect_defaults_to_once_despite_annotations(project):
    engine = configure_server(project, only=["get-*"], permissions=["shop"])
    assert [
        (signature.name, signature.effect)
        for signature in engine.catalogue()
        if signature.domain == "shop"
    ] == [("shop_get_price", "once")]
    assert "shop_get_price" not in [
        signature.name for signature in engine.catalogue(Caller("guest"))
    ]


def test_unstructured_content_maps_to_text_files_and_links(shop):
    outputs = shop.run("shop_photo").outputs
    assert (outputs["text"], outputs["links"], outputs["data"]) == (
        "a bolt",
        ["shop://photos"],
        None,
    )
    assert [(Path(file).suffix, Path(file).read_bytes()) for file in outputs["files"]] == [
        (".png", b"PNG")
    ]


def test_configured_guard_sandboxes_untrusted_caller(shop):
    denied = shop.run("shop_photo", {"path": ".env"}, caller=Caller("guest"))
    assert denied.error.code == "PERMISSION_DENIED"
    assert shop.run("shop_photo", {"path": "extra.json"}, caller=Caller("guest")).status == "ok"


def test_server_receives_only_configured_secrets_and_output_is_redacted(shop):
    echoed = shop.run("shop_echo").outputs["data"]
    assert (echoed["key"], echoed["other"]) == ("***", None)


def test_unsupported_schema_keywords_are_ignored_and_add_no_guards(shop):
    arguments = {"ctx": "é", "self": ["a"], "max-rows": 3, "from": "crm", "size": 2}
    assert shop.run("shop_unusual", arguments).outputs["data"]["arguments"] == arguments
    for invalid in ({"size": 0}, {"ctx": 5}, {"sise": 1}):
        with pytest.raises(UsageError, match="wrong arguments"):
            shop.run("shop_unusual", invalid)


def test_colliding_or_unknown_tool_names_do_not_affect_other_tools(shop):
    with pytest.raises(UsageError, match=r'"a\.b" of shop and "a-b" of shop would share'):
        shop.run("shop_a_b")
    with pytest.raises(UsageError, match='no tool "ecko"; did you mean "echo"'):
        shop.run("shop_ecko")
    assert shop.run("spaced").outputs["text"] == "a b"


@pytest.mark.parametrize("failure_mode", ["refuse", "die", "hang"])
def test_failed_once_call_has_unknown_outcome_and_is_not_retried(shop, failure_mode):
    shop.run("shop_echo")
    order_count, timeout = (
        shop.read_calls().count("order"),
        "0.5s" if failure_mode == "hang" else "1m",
    )
    step = {"skill": "shop_order", "with": {"end": failure_mode}, "retry": 3, "timeout": timeout}
    result = shop.run(json.dumps({"steps": {"order": step}}))
    assert [wait.reason for wait in result.waiting] == ["outcome_unknown"]
    wait_until(lambda: shop.read_calls().count("order") == order_count + 1)
    assert shop.run("shop_order").outputs["text"] == "ordered"


def test_server_killed_between_calls_restarts_without_unknown_outcome(shop):
    pid = shop.run("shop_echo").outputs["data"]["pid"]
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_process_alive(pid))
    shop.run("calculator", {"expression": "1"})
    assert shop.run("shop_order").status == "ok"


def test_unresponsive_server_is_restarted(project):
    engine = configure_server(project, effect="read", timeout=2)
    pid = engine.run("shop_echo").outputs["data"]["pid"]
    frozen = project.run("steps: {a: {skill: shop_order, with: {end: freeze}, timeout: 0.2s}}")
    assert frozen.error.code == "TIMEOUT"
    wait_until(lambda: engine.run("shop_echo").status == "ok")
    assert project.read_calls() == ["start", "start", "order", "start"]
    wait_until(lambda: not is_process_alive(pid))


def test_atomic_tool_error_fails_call_and_progress_is_forwarded(project):
    engine = configure_server(
        project, tools={"order": {"atomic": True}, "echo": {"effect": "read"}}
    )
    error = project.run("shop_order", {"end": "refuse"}).error
    assert (error.code, error.message) == (
        "TOOL_FAILED",
        'the MCP server "shop" says: out of stock',
    )
    pid = project.run("shop_echo").outputs["data"]["pid"]
    with ThreadPoolExecutor() as pool:
        future = pool.submit(engine.run, "shop_order", {"end": "hang"}, run_id="r")
        wait_until(lambda: engine.progress().get("r", {}).get("shop_order", {}).get("fraction"))
        assert engine.progress()["r"]["shop_order"]["message"] == "packing"
        os.kill(pid, signal.SIGKILL)
        assert future.result().status == "waiting"


def test_cached_tool_list_allows_fallback_while_server_is_down(project):
    project.write(".env", "SHOP_SECRET=Sesame-4711-open")
    project.write("workflows/w.yaml", PRICE_WORKFLOW)
    engine = configure_server(project, env={"SHOP_KEY": "${{ secrets.SHOP_SECRET }}"})
    engine.run("calculator", {"expression": "1"})
    assert project.read_calls() == []
    assert engine.check("w") == project.reopen().check("w") == []
    assert project.read_calls() == ["start"]
    project.write("down", "")
    result = project.run("w", accept="medium")
    assert (result.outputs, result.degradations[0].cause) == ({"total": 9}, "UNAVAILABLE")
    assert "shop_echo" in format_failed_checks(project)
    refreshed = project.run_cli("mcp", "--refresh")
    assert (
        refreshed.status == 2 and "it last wrote: startup failed with key ***" in refreshed.stderr
    )
    (project.directory / "down").unlink()
    assert "shop_echo" not in format_failed_checks(project)
    pid = project.run("shop_echo").outputs["data"]["pid"]
    project.engine.close()
    assert not is_process_alive(pid)
    assert "Sesame" not in (project.directory / ".skillway/mcp/shop.json").read_text()


def test_tool_cache_is_invalidated_by_script_edit_and_refresh(project):
    script = project.write("shop.py", Path(SHOP_COMMAND[1]).read_text())
    configure_server(project, args=["shop.py"]).signature("shop_echo")
    script.write_text(script.read_text().replace('"echo"', '"repeat"'))
    assert project.reopen().signature("shop_repeat").domain == "shop"
    project.write("extra.json", json.dumps(EDGE_CASE_TOOLS[:1]))
    refreshed = project.run_cli("mcp", "--refresh", "--json")
    assert (refreshed.json[-1]["name"], refreshed.stderr) == ("shop_a_b", "")


@pytest.mark.parametrize(
    ("server_settings", "message"),
    [
        ({"command": "no-such-program -y"}, 'cannot be started: .*go in "args"'),
        ({"args": ["-c", "input(); input(); input()"], "connect_timeout": "0.2s"}, "within 0.2s"),
        ({"env": {"KEY": "${{ secrets.NO_SUCH }}"}}, "NO_SUCH is not set"),
        ({"cwd": "nowhere"}, "is not a folder"),
        (
            {"command": CLI_COMMAND[0], "args": [*CLI_COMMAND[1:], "mcp", "shop_*"]},
            "cannot be reached",
        ),
    ],
)
def test_unreachable_server_affects_only_its_tools(project, server_settings, message):
    engine = configure_server(project, **server_settings)
    with pytest.raises(UsageError, match=message):
        engine.run("shop_echo")
    assert engine.run("calculator", {"expression": "1"}).status == "ok"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("shop: {args: [a]}", 'either a "command" or a "url"'),
        ("shop: {url: example.com}", "must start with http"),
        ("shop: {command: a, headers: {A: b}}", 'only for a server with a "url"'),
        ("my-shop: {command: a}", "letters, digits and underscores"),
        ("shop: {command: a, tools: {b: {timeout: 0}}}", "duration above 0"),
    ],
)
def test_invalid_setting_error_has_location(project, settings, message):
    project.write("skillway.yaml", f"mcp:\n  {settings}")
    with pytest.raises(UsageError, match=rf"skillway.yaml:2:\d+: .*{message}"):
        Engine(project.directory)


def test_missing_sdk_error_has_install_command(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(UsageError, match=r'pip install "skillway\[mcp\]"'):
        configure_server(project).run("shop_echo")


@contextmanager
def serve_shop_over_http(project, port):
    command = [*SHOP_COMMAND, str(port)]
    with subprocess.Popen(command, cwd=project.directory, stdout=subprocess.PIPE) as server:
        try:
            yield int(server.stdout.readline())
        finally:
            server.kill()


def test_http_server_restart_or_outage_causes_no_unknown_outcome(project):
    with serve_shop_over_http(project, 0) as port:
        configure_server(project, url=f"http://127.0.0.1:{port}/mcp")
        assert project.run("shop_order").status == "ok"
    unavailable = project.run("shop_order")
    assert (unavailable.status, unavailable.error.code) == ("failed", "UNAVAILABLE")
    with serve_shop_over_http(project, port):
        assert project.run("shop_order").status == "ok"
        assert project.run("shop_order", {"end": "die"}).status == "waiting"
    assert project.read_calls() == ["order"] * 3


@pytest.mark.parametrize("page", ["mcp.md", "schedules.md"])
def test_documented_settings_are_valid(project, page):
    text = re.search(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]
    project.write("skillway.yaml", text)
    assert getattr(project.engine.settings, page.removesuffix(".md"))
