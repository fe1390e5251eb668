"""Server capacity limits, graceful shutdown and crash recovery."""

import signal

from server.harness import ServerProcess, get_status_and_code, populate_project, requires_server
from support import wait_for_exit, wait_until

pytestmark = requires_server


def start_blocked_run(server, run_id):
    server.owner.start_run("blocked", {"until": "go"}, wait=0, run_id=run_id)
    server.wait_for_call(f"blocked {run_id}")


def test_server_at_capacity_rejects_new_runs_but_reports_existing(project):
    with ServerProcess(populate_project(project, "  limits: {runs: 2, streams: 1}")) as server:
        start_blocked_run(server, "a")
        start_blocked_run(server, "b")
        body = {"name": "blocked", "inputs": {"until": "go"}}
        rejected = server.owner.post("/api/runs", json=body | {"run_id": "c"})
        assert get_status_and_code(rejected) == (429, "RATE_LIMITED")
        assert server.owner.get("/api/runs/c").status_code == 404
        assert server.owner.post("/api/runs", json=body | {"run_id": "a"}).status_code == 202

        event_stream = server.owner.stream_events("a")
        next(event_stream)
        assert get_status_and_code(server.owner.get("/api/runs/b/events")) == (429, "RATE_LIMITED")
        event_stream.close()
        wait_until(lambda: 'in_use{limit="streams"} 0' in server.owner.get("/metrics").text)

        server.unblock("go")
        assert [server.owner.get_run(run_id, wait=60)["status"] for run_id in "ab"] == ["ok", "ok"]
        assert server.owner.start_run("stale")["status"] == "degraded"


def test_accepted_runs_survive_kill_without_repeating_finished_steps(project):
    with ServerProcess(populate_project(project)) as first:
        start_blocked_run(first, "started")
        waiting_run_id = first.owner.start_run("pay")["run_id"]
        run_ids = [
            first.owner.start_run("blocked", {"until": "go"}, wait=0)["run_id"] for _ in range(20)
        ]
        first.process.kill()
        wait_for_exit(first.process)
    first.unblock("go")
    with ServerProcess(project) as second:
        assert {second.owner.get_run(run_id, wait=60)["status"] for run_id in run_ids} == {"ok"}
        assert second.owner.get_run("started", wait=60)["outputs"] == {"calls": 1}
        assert second.owner.get_run(waiting_run_id)["status"] == "waiting"
        assert second.create_client(first.token).get("/api/me").status_code == 401


def test_sigterm_drains_runs_and_rejects_new_ones(project):
    with ServerProcess(populate_project(project)) as server:
        start_blocked_run(server, "last")
        event_stream = server.owner.stream_events("last")
        next(event_stream)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: server.owner.get("/health").status_code == 503)
        assert get_status_and_code(server.owner.post("/api/runs", json={"name": "stale"})) == (
            503,
            "UNAVAILABLE",
        )
        server.unblock("go")
        assert list(event_stream)[-1][2]["status"] == "ok"
    assert wait_for_exit(server.process).status == 0


def test_run_exceeding_drain_timeout_resumes_on_restart(project):
    token = "a-fixed-token-0123456789"
    tokens = {"SKILLWAY_OWNER_TOKEN": token, "SKILLWAY_TOKEN": "mcp-client-token-0123456789"}
    with ServerProcess(populate_project(project, "  limits: {drain_seconds: 0}")) as first:
        start_blocked_run(first, "slow")
        first.process.send_signal(signal.SIGINT)
        completed = wait_for_exit(first.process)
    assert (
        completed.status,
        "Left 1 run" in completed.stderr,
        "Traceback" in completed.stderr,
    ) == (
        0,
        True,
        False,
    )
    first.unblock("go")
    with ServerProcess(project, "--role", "finance", env=tokens) as second:
        assert second.create_client(tokens["SKILLWAY_TOKEN"]).get("/api/me").status_code == 401
        assert token not in second.link
        assert second.create_client(token).get_run("slow", wait=60)["outputs"] == {"calls": 1}
        assert second.create_client(token).start_run("ledger")["status"] == "ok"


def test_scheduled_runs_are_visible_only_with_read_all(project):
    schedules = "\nschedules: {often: {workflow: stale, cron: '* * * * * *', timezone: UTC}}"
    with ServerProcess(populate_project(project, schedules)) as server:
        runs = wait_until(lambda: server.owner.get("/api/runs?status=degraded").json())
        assert runs[0]["caller"] == "schedule:often"
        assert server.owner.get("/api/schedules").json()[0]["workflow"] == "stale"
        assert server.create_caller_client("ann").get("/api/runs").json() == []
        server.process.terminate()
    assert wait_for_exit(server.process).status == 0
