"""Authorization: visibility of runs between callers, and who may approve or cancel them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from server.harness import get_status_and_code, requires_server
from skillway import Caller
from support import wait_until

pytestmark = requires_server
DENIED, NOT_FOUND = (403, "PERMISSION_DENIED"), (404, "NOT_FOUND")


def post_approval(client, run_id, step="pay", **fields):
    return client.post(f"/api/runs/{run_id}/approve?wait=60", json={"step": step, **fields})


def get_inbox(client):
    return {run["run_id"]: run["waiting"][0] for run in client.get("/api/inbox").json()}


def test_other_callers_run_returns_404(server):
    result = server.create_caller_client("ann").start_run("stale")
    run_id, bo = result["run_id"], server.create_caller_client("bo")
    paths = server.owner.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if "{run_id}" in path]
    assert len(routes) >= 10
    for method, path in routes:
        body = {"step": "fetch"} if path.endswith("approve") else {}
        query = {"path": result["outputs"]["report"]}
        response = bo.request(method, path.format(run_id=run_id), params=query, json=body)
        assert get_status_and_code(response) == NOT_FOUND, path
    assert get_status_and_code(bo.get(f"/api/inbox?run_id={run_id}")) == NOT_FOUND
    assert run_id not in bo.get("/api/runs").text
    assert get_status_and_code(bo.get("/api/runs?caller=ann")) == DENIED
    assert (
        get_status_and_code(bo.post("/api/runs", json={"name": "stale", "run_id": run_id}))
        == DENIED
    )
    assert server.create_caller_client("auditor").get_run(run_id) == result
    assert (
        server.create_caller_client("auditor").get("/api/runs?caller=ann").json()[0]["run_id"]
        == run_id
    )


def test_local_account_is_distinct_from_token_caller_with_same_name(server):
    server.project.engine.run("stale", caller=Caller("bo", trusted=True), run_id="local")
    bo = server.create_caller_client("bo")
    assert get_status_and_code(bo.get("/api/runs/local")) == NOT_FOUND
    assert "local" not in [run["run_id"] for run in bo.get("/api/runs").json()]
    assert (
        get_status_and_code(bo.post("/api/runs", json={"name": "stale", "run_id": "local"}))
        == DENIED
    )


def test_run_serves_only_its_artifacts(server):
    ann_report = server.create_caller_client("ann").start_run("stale")["outputs"]["report"]
    project_directory, bo = server.project.directory, server.create_caller_client("bo")
    bo_report = bo.start_run("stale")["outputs"]["report"]
    forbidden_paths = [
        ann_report,
        project_directory / ".env",
        project_directory / ".skillway/store.sqlite",
        project_directory / "calls.log",
    ]
    paths = [
        *map(str, forbidden_paths),
        "skillway.yaml",
        f"{bo_report}/../../../../store.sqlite",
        "",
        "\0",
    ]
    run_id = bo.start_run("echo_value", {"value": paths})["run_id"]
    assert bo.get(f"/api/runs/{run_id}/files").json() == []
    for path in paths:
        assert bo.get(f"/api/runs/{run_id}/file", params={"path": path}).status_code in (403, 404)


@pytest.mark.parametrize("name", ["workflows/stale.yaml", "stale.yaml", "stale@1-a.yml", "../x"])
def test_name_is_never_resolved_as_file_path(server, name):
    server.project.write("stale.yaml", "steps: {a: {value: 1}}")
    for path in ("/api/runs", "/api/check"):
        response = server.owner.post(path, json={"name": name})
        assert get_status_and_code(response) == NOT_FOUND
        assert "give a name, not a file" in response.text
    assert get_status_and_code(server.owner.get("/api/catalogue/stale.yaml/graph")) == NOT_FOUND


def test_owner_runs_are_sandboxed(server):
    result = server.owner.start_run("read_file", {"path": ".env"})
    assert result["error"]["code"] == "PERMISSION_DENIED"
    text = "steps: {a: {skill: echo_value, with: {value: '${{ secrets.ANN }}'}}}"
    assert get_status_and_code(server.owner.post("/api/runs", json={"yaml": text})) == DENIED


def test_only_owner_can_self_approve(server):
    owner_run = server.owner.start_run("pay")
    assert owner_run["status"] == "waiting"
    assert post_approval(server.owner, owner_run["run_id"]).json()["status"] == "ok"
    for name in ("ann", "approver"):
        client = server.create_caller_client(name)
        run_id = client.start_run("pay")["run_id"]
        assert (
            get_inbox(client)[run_id]["may_approve"],
            get_inbox(client)[run_id]["may_deny"],
        ) == (False, True)
        assert get_status_and_code(post_approval(client, run_id)) == DENIED
        assert post_approval(client, run_id, deny=True).json()["error"]["code"] == "APPROVAL_DENIED"
        assert f"paid {run_id}" not in server.project.read_calls()


def test_approver_can_read_run_only_while_it_waits(server):
    run_id, approver = (
        server.create_caller_client("ann").start_run("pay")["run_id"],
        server.create_caller_client("approver"),
    )
    assert run_id not in get_inbox(server.create_caller_client("bo"))
    assert (
        get_status_and_code(post_approval(server.create_caller_client("auditor"), run_id)) == DENIED
    )
    assert get_status_and_code(approver.post(f"/api/runs/{run_id}/cancel")) == DENIED
    assert get_inbox(approver)[run_id]["arguments"] == {"name": f"paid {run_id}"}
    assert post_approval(approver, run_id).json()["outputs"] is None
    assert server.create_caller_client("ann").get_run(run_id, wait=60)["outputs"] == {
        "receipt": f"paid {run_id}"
    }
    assert get_status_and_code(approver.get(f"/api/runs/{run_id}")) == NOT_FOUND
    events = server.owner.get(f"/api/runs/{run_id}/timeline").json()
    assert [event["by"] for event in events if event["event"] == "decision"] == ["approver"]


def test_long_poll_does_not_leak_outputs_to_approver(server):
    text = "steps: {pay: {skill: charge, with: {name: y}}, b: {skill: block_until, with: {name: b, until: go b}}}"
    run_id = server.create_caller_client("ann").start_run(None, yaml=text, wait=0)["run_id"]
    approver = server.create_caller_client("approver")
    wait_until(lambda: run_id in get_inbox(approver))
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(approver.get, f"/api/runs/{run_id}?wait=60")
        wait_until(lambda: 'in_use{limit="streams"} 1' in server.owner.get("/metrics").text)
        server.owner.post(f"/api/runs/{run_id}/approve", json={"step": "pay"})
        server.unblock("go b")
        assert get_status_and_code(future.result()) == NOT_FOUND


def test_approval_with_role_requires_that_role(server):
    server.project.write(
        "workflows/signed.yaml",
        "steps: {sign: {skill: echo_value, approval: {text: Sign it, role: finance}}}",
    )
    run_id = server.create_caller_client("ann").start_run("signed")["run_id"]
    assert (
        get_status_and_code(post_approval(server.create_caller_client("approver"), run_id, "sign"))
        == NOT_FOUND
    )
    assert post_approval(server.create_caller_client("treasurer"), run_id, "sign").is_success
    assert server.create_caller_client("ann").get_run(run_id, wait=60)["status"] == "ok"


def test_inline_workflow_cannot_set_approver_role(server):
    text = "steps: {pay: {skill: charge, with: {name: x}, approval: {text: Fine, role: finance}}}"
    run_id = server.create_caller_client("ann").start_run(None, yaml=text)["run_id"]
    assert (
        get_status_and_code(post_approval(server.create_caller_client("treasurer"), run_id))
        == NOT_FOUND
    )
    assert get_inbox(server.owner)[run_id]["may_approve"]


def test_invalid_workflow_error_omits_source_text(server):
    server.project.write("workflows/broken.yaml", "steps: {a: {skill: sane}}  # confidential")
    response = server.create_caller_client("ann").post("/api/runs", json={"name": "broken"})
    assert get_status_and_code(response) == (422, "INVALID_WORKFLOW")
    assert "broken.yaml:1:" in response.text
    assert "confidential" not in response.text
    assert response.json()["findings"][0] in server.owner.get("/api/findings").json()


def test_permissions_filter_catalogue_and_restrict_runs(server):
    ann = server.create_caller_client("ann")
    assert "ledger" not in [entry["name"] for entry in ann.get("/api/catalogue").json()]
    for suffix in ("", "/graph", "/drill"):
        assert get_status_and_code(ann.get(f"/api/catalogue/ledger{suffix}")) == DENIED
    assert ann.start_run("ledger")["error"]["code"] == "PERMISSION_DENIED"
    assert server.create_caller_client("treasurer").start_run("ledger")["status"] == "ok"
    for path in ("/metrics", "/api/schedules", "/api/stats", "/api/findings", "/api/audit"):
        assert get_status_and_code(ann.get(path)) == DENIED
        assert server.create_caller_client("auditor").get(path).status_code == 200


def test_only_operator_cancels_other_callers_run(server):
    run_id = server.create_caller_client("ann").start_run("pay")["run_id"]
    assert (
        get_status_and_code(
            server.create_caller_client("auditor").post(f"/api/runs/{run_id}/cancel")
        )
        == DENIED
    )
    cancelled = server.create_caller_client("operator").post(f"/api/runs/{run_id}/cancel?wait=60")
    assert cancelled.json()["status"] == "cancelled"


def test_only_owner_injects_faults_or_reads_tracebacks(server):
    ann, body = server.create_caller_client("ann"), {"name": "stale", "fail": {"file": "TIMEOUT"}}
    assert get_status_and_code(ann.post("/api/runs", json=body)) == DENIED
    assert server.owner.start_run(**body)["error"]["code"] == "TIMEOUT"
    timeline = f"/api/runs/{ann.start_run('crash', {'message': 'oops'})['run_id']}/timeline"
    assert "raise RuntimeError" in server.owner.get(timeline).text
    assert "raise RuntimeError" not in ann.get(timeline).text
