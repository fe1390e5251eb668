"""CLI commands against a Temporal server, and connection and configuration errors."""

import asyncio
import os
import ssl
import threading

import pytest
import trustme

from fleet import find_free_port
from skillway import Caller, Engine, UsageError
from support import Project, wait_for_exit, wait_until

APPROVAL_WORKFLOW = "steps: {pay: {approval: Go?, skill: charge, with: {name: pay}}}"


def test_another_machine_lists_approves_and_audits_a_run(sample_project, tmp_path):
    sample_project.write("workflows/approval.yaml", APPROVAL_WORKFLOW)
    assert sample_project.run_cli("run", "approval", "--run-id", "first").status == 4
    sample_project.run("fail", run_id="second", caller=Caller("bo"))
    (tmp_path / "other_machine").mkdir()
    other_project = Project(tmp_path / "other_machine")
    wait_until(
        lambda: (
            [(run["run_id"], run["status"]) for run in other_project.run_cli("runs", "--json").json]
            == [("second", "failed"), ("first", "waiting")]
        )
    )
    assert [run.run_id for run in other_project.engine.runs(status="failed", caller="bo")] == [
        "second"
    ]
    assert other_project.run_cli("approve", "first", "pay").status == 0
    assert (
        sample_project.run_cli("run", "approval", "--run-id", "first").status,
        sample_project.read_calls(),
    ) == (0, ["pay"])
    assert [entry.action for entry in other_project.engine.audit(run_id="first")] == [
        "call",
        "decision",
        "run",
    ]
    assert [(stats.skill, stats.calls) for stats in other_project.engine.stats()] == [
        ("charge", 1),
        ("fail", 1),
    ]
    assert "charge@1.0.0" in other_project.run_cli("runs", "show", "first").stdout
    with pytest.raises(UsageError, match="is taken"):
        sample_project.run("echo_value", run_id="first", caller=Caller("bo"))
    other_project.close()


def test_run_survives_its_caller_and_resume_reattaches(sample_project):
    run_process = sample_project.start(
        "run", "block_until_logged", "name=held", "until=go", "--run-id", "r"
    )
    wait_until(sample_project.read_calls)
    run_process.kill()
    assert sample_project.engine.result("r").status == "running"
    resume_process = sample_project.start("resume", "r")
    sample_project.run("log_name", {"name": "go"})
    assert (wait_for_exit(resume_process).stdout, sample_project.read_calls()) == (
        "value: held\n",
        ["held", "go"],
    )


@pytest.mark.parametrize(
    ("method_name", "calls"), [("cancel", ["pay", "undo pay"]), ("terminate", ["pay"])]
)
def test_cancelling_or_terminating_the_temporal_workflow_cancels_the_run(
    sample_project, temporal, method_name, calls
):
    from temporalio.client import Client

    run_id = sample_project.run("""
        steps:
          pay: {skill: charge, with: {name: pay}, undo: {skill: refund, with: {name: pay}}}
          ask: {needs: [pay], approval: Go?, value: 1}
        """).run_id

    async def stop_workflow():
        await getattr(
            (await Client.connect(temporal)).get_workflow_handle(
                f"{sample_project.queue}/{run_id}"
            ),
            method_name,
        )()

    asyncio.run(stop_workflow())
    wait_until(lambda: sample_project.engine.result(run_id).status == "cancelled")
    assert sample_project.read_calls() == calls


def test_exception_in_workflow_code_fails_the_run(sample_project, monkeypatch):
    monkeypatch.setattr("skillway.backends.temporal.messages.pack_call", None)
    assert sample_project.run("echo_value").error.code == "INTERNAL"


def test_skill_missing_on_the_worker_is_reported(sample_project):
    sample_project.run("echo_value")
    sample_project.write(
        "skills/newer.py",
        "from skillway import skill\n@skill(effect='once')\ndef newer() -> None: ...",
    )
    with Engine(sample_project.directory) as engine:
        assert "give it the same skills" in engine.run("newer").error.message
        engine.reload()
        wait_until(lambda: engine.run("newer").status == "ok")


@pytest.mark.parametrize(
    ("variables", "expected_message"),
    [
        ({"SKILLWAY_TEMPORAL": "127.0.0.1:PORT"}, "cannot be reached"),
        ({"SKILLWAY_TEMPORAL_NAMESPACE": "nowhere"}, 'has no namespace "nowhere"'),
        ({"SKILLWAY_STORE": "nothing://at/all"}, "name a directory or s3://"),
    ],
)
def test_invalid_setting_is_an_error_and_never_runs_locally(
    sample_project, variables, expected_message
):
    sample_project.starts_worker = False
    variables = {
        name: value.replace("PORT", str(find_free_port())) for name, value in variables.items()
    }
    for command in (["run", "log_name", "name=ran"], ["runs"], ["worker"]):
        cli_result = sample_project.run_cli(*command, env=variables)
        assert (
            cli_result.status,
            expected_message in cli_result.stderr,
            "Traceback" in cli_result.stderr,
        ) == (
            2,
            True,
            False,
        )
    assert sample_project.read_calls() == []


def test_worker_command_requires_a_temporal_address(sample_project):
    sample_project.starts_worker = False
    assert (
        "set SKILLWAY_TEMPORAL"
        in sample_project.run_cli("worker", env={"SKILLWAY_TEMPORAL": ""}).stderr
    )


def test_connects_through_mutual_tls(sample_project, temporal, monkeypatch):
    certificate_authority, port = trustme.CA(), find_free_port()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    certificate_authority.issue_cert("temporal.example").configure_cert(context)
    certificate_authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])

    async def copy_stream(source, sink):
        while data := await source.read(65536):
            sink.write(data)
        sink.close()

    async def proxy_connection(reader, writer):
        upstream = await asyncio.open_connection(*temporal.split(":"))
        await asyncio.gather(
            copy_stream(reader, upstream[1]),
            copy_stream(upstream[0], writer),
            return_exceptions=True,
        )

    loop = asyncio.new_event_loop()
    loop.run_until_complete(asyncio.start_server(proxy_connection, "127.0.0.1", port, ssl=context))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    client_certificate = certificate_authority.issue_cert("client")
    for name, pem in {
        "ca": certificate_authority.cert_pem,
        "cert": client_certificate.cert_chain_pems[0],
        "key": client_certificate.private_key_pem,
    }.items():
        pem.write_to_path(sample_project.directory / f"{name}.pem")
    monkeypatch.delenv("SKILLWAY_TEMPORAL")
    sample_project.write(
        "skillway.yaml",
        f"""
        temporal:
          address: 127.0.0.1:{port}
          api_key: a-key
          tls: {{ca: ca.pem, cert: cert.pem, key: key.pem, server_name: temporal.example}}
        """,
    )
    assert sample_project.run("echo_value", {"value": 1}).outputs == {"value": 1}
    assert not (sample_project.directory / ".skillway/store.sqlite").exists()


def test_http_api_and_schedules_run_on_temporal(sample_project):
    httpx2 = pytest.importorskip("httpx2")
    pytest.importorskip("fastapi")
    sample_project.write(
        "workflows/approval.yaml",
        APPROVAL_WORKFLOW.replace(
            "}}}", "}}, file: {skill: make_file, with: {text: made}}}\noutputs: ${{ steps.file }}"
        ),
    )
    sample_project.write(
        "skillway.yaml",
        "schedules: {tick: {workflow: log_name, cron: '* * * * * *', inputs: {name: tick}}}",
    )
    port, token = find_free_port(), os.urandom(16).hex()
    server = sample_project.start("serve", "--port", port, env={"SKILLWAY_OWNER_TOKEN": token})
    wait_until(lambda: sample_project.read_calls().count("tick") > 1 or server.poll() is not None)
    with httpx2.Client(
        base_url=f"http://127.0.0.1:{port}/api",
        headers={"Authorization": f"Bearer {token}"},
        timeout=60,
    ) as api:
        api.post("/runs", json={"name": "approval", "run_id": "web"}).raise_for_status()
        assert api.get("/runs/web?wait=30").json()["status"] == "waiting"
        api.post("/runs/web/approve", json={"step": "pay"}).raise_for_status()
        result = api.get("/runs/web?wait=30").json()
        assert api.get("/runs/web/file", params={"path": result["outputs"]["text"]}).text == "made"
        assert {node["status"] for node in api.get("/runs/web/graph").json()["nodes"]} == {"ok"}
        assert "charge@1.0.0" in api.get("/runs/web/events").text
