"""The ask and plan routes, with a stub model."""

import pytest

from server.harness import get_status_and_code, requires_server, run_shared_server

pytestmark = requires_server
NO_TOOL_REPLY = {"name": "no-tool"}


@pytest.fixture(scope="module")
def server(tmp_path_factory, model):
    with run_shared_server(tmp_path_factory.mktemp("agent"), env=model.env) as process:
        yield process


def test_reply_reports_degradation_and_is_private_to_caller(server, model):
    model.replies = [{"name": "stale"}, NO_TOOL_REPLY, "All is well."]
    reply = (
        server.create_caller_client("ann").post("/api/ask", json={"request": "Run stale"}).json()
    )
    assert (reply["status"], reply["tag"]) == ("degraded", "medium")
    assert reply["text"].endswith("These are yesterday's figures.")
    request_path = f"/api/runs/{reply['results'][0]['run_id']}/request"
    assert server.owner.get(request_path).json()["caller"] == "ann"
    follow_up = {"request": "And now?", "conversation": reply["conversation"]}
    assert get_status_and_code(
        server.create_caller_client("bo").post("/api/ask", json=follow_up)
    ) == (403, "PERMISSION_DENIED")


def test_model_side_effect_requires_approval_even_for_owner(server, model):
    model.replies = [{"name": "pay"}, NO_TOOL_REPLY, "It is paid."]
    reply = server.owner.post("/api/ask", json={"request": "Run pay"}).json()
    run_id = reply["results"][0]["run_id"]
    assert (reply["status"], f"paid {run_id}" in server.project.read_calls()) == ("waiting", False)
    server.owner.post(f"/api/runs/{run_id}/approve?wait=60", json={"step": "pay"})
    resumed = server.owner.post("/api/ask/resume", json={"conversation": reply["conversation"]})
    assert (resumed.json()["status"], resumed.json()["text"]) == ("ok", "It is paid.")


def test_plan_starts_no_run_until_submitted(server, model):
    bo = server.create_caller_client("bo")
    model.replies = [{"steps": [{"task": "", "skill": "stale"}]}]
    plan = bo.post("/api/plan", json={"goal": "Run stale"}).json()
    assert [node["path"] for node in plan["graph"]["nodes"]] == ["stale"]
    assert bo.get("/api/runs").json() == []
    assert bo.start_run(None, yaml=plan["yaml"])["status"] == "degraded"


def test_model_failure_returns_5xx(server, model):
    model.replies = [401]
    response = server.owner.post("/api/plan", json={"goal": "Run stale"})
    assert response.status_code >= 500
    assert "OPENAI_API_KEY" in response.text
    assert get_status_and_code(server.owner.post("/api/ask", json={"request": " "})) == (
        422,
        "INVALID_PARAMS",
    )
