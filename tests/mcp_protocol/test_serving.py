"""`skillway mcp`, tested with the official client and with a second skillway as client."""

import asyncio
import json
import signal
import subprocess
from contextlib import asynccontextmanager

import httpx2
import pytest

from skillway import UsageError
from support import CLI_COMMAND, ROOT, Project, wait_for_exit, wait_until

mcp = pytest.importorskip("mcp")

from mcp.client.streamable_http import streamable_http_client  # noqa: E402

ANN_TOKEN = "ann-0123456789-abcdef"
WORKFLOWS = {
    "report": """
        description: Total the sales.
        inputs: {year: integer, down: {type: boolean, default: false}}
        steps:
          sales:
            cases:
              - if: inputs.down
                skill: fail
              - skill: echo_value
                with:
                  value: ${{ inputs.year }}
            fallback:
              - value: {value: 0}
                note: These are old figures.
          file:
            skill: make_file
            with: {text: 销售}
        outputs:
          total: ${{ steps.sales.value }}
          path: ${{ steps.file.text }}
    """,
    "slow": """
        inputs: {until: string}
        steps:
          first:
            skill: log_name
            with: {name: first}
            undo: {skill: log_name, with: {name: undone}}
          second:
            needs: [first]
            skill: log_name
            with:
              name: second
              after: ${{ inputs.until }}
    """,
    "payroll": "permissions: [hr]\nsteps: {a: {value: 1}}",
}


def populate_project(project):
    project.write("skills/sample.py", (ROOT / "tests/sample_skills.py").read_text())
    project.write(
        "skills/noisy.py",
        """
        import os
        from skillway import Context, skill

        @skill(effect="read")
        def write_encoded_file(text: str, encoding: str, ctx: Context) -> str:
            path = ctx.artifact("encoded.txt")
            path.write_text(text, encoding)
            return str(path)

        @skill(effect="read")
        def print_noise() -> int:
            print("noise")
            return os.system("echo more noise; cat")

        @skill(effect="read")
        def get_surrogate_name() -> str:
            return os.fsdecode(b"caf\\xe9")
        """,
    )
    for name, text in WORKFLOWS.items():
        project.write(f"workflows/{name}.yaml", text)
    server = {"callers": {"ann": {"token": ANN_TOKEN, "roles": ["hr"]}}}
    project.write("skillway.yaml", json.dumps({"roles": {"hr": ["hr"]}, "server": server}))
    return project


@pytest.fixture(scope="module")
def server_project(tmp_path_factory):
    project = populate_project(Project(tmp_path_factory.mktemp("server_project").resolve()))
    process = project.start(
        "mcp", "--http", "--port", "0", "--json", "--tools", "each", stderr=subprocess.DEVNULL
    )
    project.url, project.token = json.loads(process.stdout.readline()).values()
    yield project
    process.terminate()
    assert wait_for_exit(process).status == 0
    project.close()


def connect_stdio(project, *args, **options):
    arguments = [*CLI_COMMAND[1:], "mcp", *args, "--project", str(project.directory)]
    env = {"SKILLWAY_EMBEDDINGS": "none"}
    parameters = mcp.StdioServerParameters(command=CLI_COMMAND[0], args=arguments, env=env)
    return mcp.Client(parameters, **options)


@asynccontextmanager
async def connect_http(server_project, token=None, **options):
    headers = {"Authorization": f"Bearer {token or server_project.token}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60) as http,
        mcp.Client(
            streamable_http_client(server_project.url, http_client=http), **options
        ) as client,
    ):
        yield client


def run_with_client(connection):
    """Return a decorator that immediately runs a coroutine function with a connected client."""

    async def run_session(scenario):
        async with connection as client:
            await scenario(client)

    return lambda scenario: asyncio.run(run_session(scenario))


async def get_tools(client):
    return {tool.name: tool for tool in (await client.list_tools()).tools}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_text_resource_is_decoded_from_detected_encoding(server_project, encoding):
    @run_with_client(connect_http(server_project))
    async def _(client):
        text = "地区,销售额\n华东地区的销售额比去年同期有所增长,1200\n"
        arguments = {"text": text, "encoding": encoding}
        link = (await client.call_tool("write_encoded_file", arguments)).content[1]
        assert (await client.read_resource(link.uri)).contents[0].text == text


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("connect", [connect_stdio, connect_http])
def test_official_client_lists_and_calls_workflow(server_project, connect, mode):
    @run_with_client(connect(server_project, mode=mode))
    async def _(client):
        tools = await get_tools(client)
        report, charge = tools["report"], tools["charge"].annotations
        assert (report.description, report.input_schema["required"]) == (
            "Total the sales.",
            ["year"],
        )
        assert "total" in report.output_schema["properties"]["outputs"]["anyOf"][0]["properties"]
        assert report.annotations.read_only_hint and not charge.read_only_hint
        assert charge.destructive_hint and not charge.idempotent_hint

        response = await client.call_tool("report", {"year": "2026"})
        result = response.structured_content
        assert result == server_project.engine.result(result["run_id"]).to_dict()
        assert (response.is_error, result["status"], result["outputs"]["total"]) == (
            False,
            "ok",
            2026,
        )
        assert (await client.read_resource(response.content[1].uri)).contents[0].text == "销售"

        degraded = await client.call_tool("report", {"year": 2026, "down": True})
        first, *lines = degraded.content[0].text.splitlines()
        assert (first.split(":")[0], degraded.is_error) == ("DEGRADED", False)
        assert lines[:2] == ["This result has medium confidence.", "These are old figures."]
        assert (await client.call_tool("print_noise")).structured_content["outputs"] == 0
        surrogate = await client.call_tool("get_surrogate_name")
        assert surrogate.structured_content["outputs"] == r"caf\udce9"
        assert "not valid Unicode" in surrogate.content[0].text


def test_errors_are_returned_as_text_with_hints(server_project):
    server_project.write("uninstalled.yaml", "steps: {a: {value: 1}}")

    @run_with_client(connect_http(server_project))
    async def _(client):
        invalid = await client.call_tool("report", {"yaer": 1})
        assert invalid.is_error and 'did you mean "year"' in invalid.content[0].text
        assert invalid.structured_content["run_id"] is None
        failed = await client.call_tool("fail")
        assert failed.is_error and "UNAVAILABLE: the raw error" in failed.content[0].text
        for name in ("uninstalled.yaml", "workflows/report.yaml", "report@1.0.0", "payroll"):
            with pytest.raises(mcp.MCPError, match="no skill is called"):
                await client.call_tool(name)
        truncated = await client.call_tool("echo_text", {"text": "x" * 200_000})
        assert "INCOMPLETE TEXT" in truncated.content[0].text
        assert len(truncated.structured_content["outputs"]["text"]) == 200_000


def test_client_is_sandboxed_and_side_effects_require_approval(server_project):
    @run_with_client(connect_http(server_project))
    async def _(client):
        denied = await client.call_tool("read_file", {"path": "skillway.yaml"})
        assert denied.structured_content["error"]["code"] == "PERMISSION_DENIED"
        waiting = await client.call_tool("charge", {"name": "paid"})
        run_id = waiting.structured_content["run_id"]
        assert waiting.is_error and f"skillway approve {run_id} charge" in waiting.content[0].text
        assert "paid" not in server_project.read_calls()
        server_project.engine.approve(run_id, "charge")
        completed = await client.call_tool("run-status", {"run_id": run_id})
        assert (completed.is_error, completed.structured_content["outputs"]) == (
            False,
            {"text": "paid"},
        )


def test_roles_runs_and_files_are_isolated_per_caller(server_project):
    @run_with_client(connect_http(server_project, ANN_TOKEN))
    async def _(ann):
        assert not (await ann.call_tool("payroll")).is_error
        ann_response = await ann.call_tool("report", {"year": 1})
        run_id = ann_response.structured_content["run_id"]
        with pytest.raises(mcp.MCPError, match="has no file"):
            await ann.read_resource(
                f"skillway://runs/{run_id}{server_project.directory}/skillway.yaml"
            )
        async with connect_http(server_project) as other:
            assert "payroll" not in await get_tools(other)
            status_response = await other.call_tool("run-status", {"run_id": run_id})
            assert status_response.structured_content["error"]["code"] == "NOT_FOUND"
            with pytest.raises(mcp.MCPError, match="you have no run"):
                await other.read_resource(ann_response.content[1].uri)


def test_http_validates_token_origin_and_host(server_project):
    token = {"Authorization": f"Bearer {server_project.token}"}
    assert httpx2.post(server_project.url, json={}).status_code == 401
    assert (
        httpx2.post(server_project.url, headers=token | {"Origin": "http://a.test"}).status_code
        == 403
    )
    assert httpx2.post(server_project.url, headers=token | {"Host": "a.test"}).status_code == 421


def test_workflow_can_be_added_edited_and_removed_while_serving(server_project):
    @run_with_client(connect_http(server_project))
    async def _(client):
        for value in (1, 22):
            path = server_project.write(
                "workflows/new.yaml", f"steps: {{a: {{value: 0}}}}\noutputs: {{n: {value}}}"
            )
            assert (await client.call_tool("new")).structured_content["outputs"] == {"n": value}
        path.write_text("steps: {a: {skill: undefined}}")
        assert "undefined" in (await client.call_tool("new")).content[0].text
        path.unlink()
        with pytest.raises(mcp.MCPError, match="no skill is called"):
            await client.call_tool("new")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_progress_is_reported_and_cancellation_rolls_back(server_project, mode):
    @run_with_client(connect_http(server_project, mode=mode))
    async def _(client):
        progress_received, undo_count = asyncio.Event(), server_project.read_calls().count("undone")

        async def on_progress(*progress):
            if progress == (pytest.approx(1, abs=0.01), 2, "second"):
                progress_received.set()

        call = asyncio.create_task(client.call_tool("slow", {"until": "never"}, 60, on_progress))
        await asyncio.wait_for(progress_received.wait(), 60)
        call.cancel()
        await asyncio.to_thread(
            wait_until, lambda: server_project.read_calls().count("undone") > undo_count
        )


@pytest.mark.parametrize("stop_method", ["close", "signal"])
def test_stdio_shutdown_rolls_back_runs(project, stop_method):
    process = populate_project(project).start("mcp", stdin=subprocess.PIPE)
    initialize_params = {
        "protocolVersion": "2024-11-05",
        "capabilities": {},
        "clientInfo": {"name": "a", "version": "1"},
    }
    for message in (
        {"id": 1, "method": "initialize", "params": initialize_params},
        {"method": "notifications/initialized"},
        {
            "id": 2,
            "method": "tools/call",
            "params": {"name": "slow", "arguments": {"until": "never"}},
        },
    ):
        print(json.dumps({"jsonrpc": "2.0"} | message), file=process.stdin, flush=True)
    wait_until(lambda: [run for run in project.engine.runs() if run.steps["first"].status == "ok"])
    if stop_method == "signal":
        process.send_signal(signal.SIGTERM)
        process.wait(60)
    completed = wait_for_exit(process)
    assert (completed.status, project.read_calls()) == (0, ["first", "undone"])
    assert project.engine.runs()[0].status == "cancelled" and "Traceback" not in completed.stderr


@pytest.mark.parametrize(
    ("drain_seconds", "mode", "expected_status"), [(600, "auto", "ok"), (0, "legacy", "cancelled")]
)
def test_http_shutdown_drains_or_cancels_call(project, drain_seconds, mode, expected_status):
    limits = {"drain_seconds": drain_seconds, "runs": 1}
    populate_project(project).write("skillway.yaml", json.dumps({"server": {"limits": limits}}))
    process = project.start("mcp", "--http", "--port", "0", "--json")
    project.url, project.token = json.loads(process.stdout.readline()).values()

    @run_with_client(connect_http(project, mode=mode, validate_tool_results=False))
    async def _(client):
        async def get_error_code():
            return (await client.call_tool("echo_value")).structured_content["error"]["code"]

        call = asyncio.create_task(client.call_tool("slow", {"until": "go"}))
        await asyncio.to_thread(wait_until, project.read_calls)
        assert await get_error_code() == "RATE_LIMITED"
        process.terminate()
        if drain_seconds:
            while await get_error_code() != "UNAVAILABLE":
                pass
            project.run("log_name", {"name": "go"})
        assert (await call).structured_content["status"] == expected_status
        completed = await asyncio.to_thread(wait_for_exit, process)
        assert (completed.status, completed.stderr) == (0, "")


def test_large_catalogue_exposes_search_tools_instead_of_list(project):
    populate_project(project)
    for number in range(101):
        project.write(f"workflows/w{number}.yaml", f"steps: {{a: {{value: {number}}}}}")

    @run_with_client(connect_stdio(project, "w*", "report", "pay*", "--role", "hr"))
    async def _(client):
        assert list(await get_tools(client)) == ["find", "run", "run-status"]
        find_response = await client.call_tool("find", {"query": "total the sales", "limit": 1})
        (top_match,) = find_response.structured_content["matches"]
        assert (top_match["name"], top_match["input_schema"]["required"]) == ("report", ["year"])
        run_response = await client.call_tool("run", {"name": "report", "arguments": {"year": 7}})
        assert run_response.structured_content["outputs"]["total"] == 7
        assert not (await client.call_tool("run", {"name": "payroll"})).is_error
        for name in ("sum_numbers", "workflows/w1.yaml"):
            unknown = await client.call_tool("run", {"name": name})
            assert unknown.structured_content["error"]["code"] == "UNKNOWN_SKILL"
        assert (await client.call_tool("find", {"query": "a", "limit": 500})).is_error


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["reprot"], 'did you mean "report"'),
        (["--role", "rh"], 'there is no role "rh"'),
        (["--port", "1"], "go with --http"),
    ],
)
def test_invalid_usage_is_rejected_before_serving(server_project, args, message):
    completed = server_project.run_cli("mcp", *args)
    assert completed.status == 2 and message in completed.stderr


def configure_client(server_project, project, token):
    headers = {"Authorization": "Bearer ${{ secrets.HQ_TOKEN }}"}
    server_settings = {
        "url": server_project.url,
        "headers": headers,
        "effect": "read",
        "tools": {"charge": {"effect": "once", "atomic": True}},
    }
    project.write(".env", f"HQ_TOKEN={token}")
    project.write("skillway.yaml", json.dumps({"mcp": {"hq": server_settings}}))
    return project.reopen()


def test_skillway_client_propagates_confidence_notes_and_error_codes(server_project, project):
    engine = configure_client(server_project, project, server_project.token)
    workflow = """
        inputs: {down: boolean}
        steps:
          a:
            skill: hq_report
            with:
              year: 5
              down: ${{ inputs.down }}
        outputs:
          total: ${{ steps.a.total }}
    """
    assert project.run(workflow, {"down": False}).outputs == {"total": 5}
    degraded = project.run(workflow, {"down": True})
    assert (degraded.status, degraded.confidence) == ("degraded", 0.5)
    assert [degradation.note for degradation in degraded.degradations] == ["These are old figures."]
    assert engine.run("hq_fail", {"code": "NEED_OCR"}).error.code == "NEED_OCR"
    assert engine.run("hq_read_file", {"path": "workflows"}).error.code == "PERMISSION_DENIED"
    # The remote run is waiting for approval, so the call may still execute.
    assert engine.run("hq_charge", {"name": "x"}).waiting[0].reason == "outcome_unknown"
    misspelt = project.write("invalid.yaml", workflow.replace("a.total", "a.totl"))
    assert 'did you mean "total"' in engine.check(misspelt)[0].message


def test_invalid_token_error_mentions_headers(server_project, project):
    with pytest.raises(UsageError, match='HTTP 401 Unauthorized; check its "headers"'):
        configure_client(server_project, project, "wrong-0123456789").run("hq_same")
