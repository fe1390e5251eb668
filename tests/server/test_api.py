"""The HTTP API with a single caller."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from server.harness import get_status_and_code, requires_server

pytestmark = requires_server


def test_run_result_matches_engine_result_and_openapi_schema(server):
    result = server.owner.start_run("stale")
    assert (result["status"], result["tag"]) == ("degraded", "medium")
    assert result["degradations"][0]["note"] == "These are yesterday's figures."
    assert result == server.project.engine.result(result["run_id"]).to_dict()
    openapi = server.owner.get("/openapi.json").json()
    assert openapi["components"]["schemas"]["RunResult"]["properties"].keys() == result.keys()
    assert "itemSchema" not in str(openapi)
    assert openapi["security"] == [{"token": []}]


def test_start_returns_202_and_wait_timeout_does_not_cancel_run(server):
    body = {"name": "blocked", "inputs": {"until": "go early"}, "run_id": "early"}
    response = server.owner.post("/api/runs", json=body)
    assert (response.status_code, response.json()["status"]) == (202, "running")
    assert server.owner.get_run("early", wait=0.01)["status"] == "running"
    server.unblock("go early")
    assert server.owner.get_run("early", wait=60)["outputs"] == {"calls": 1}


def test_concurrent_starts_with_same_id_create_one_run(server):
    def start_run(_):
        return server.owner.start_run("count", {"name": "only once"}, run_id="same-id")["outputs"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(start_run, range(16))) == [{"total": 1}] * 16


def test_events_stream_live_and_resume_from_last_event_id(server):
    server.owner.start_run("blocked", {"until": "go streamed"}, wait=0, run_id="streamed")
    events = []
    for event_type, event_id, data in server.owner.stream_events("streamed"):
        events.append((event_type, event_id, data))
        if event_type == "progress" and data.get("then", {}).get("message") == "blocking":
            server.unblock("go streamed")
    assert (events[-1][0], events[-1][2]["status"]) == ("result", "ok")
    recorded = [event for event in events if event[1]]
    assert [int(event_id) for _, event_id, _ in recorded] == list(range(1, len(recorded) + 1))
    assert [data for *_, data in recorded] == server.owner.get("/api/runs/streamed/timeline").json()
    replayed = list(server.owner.stream_events("streamed", headers={"last-event-id": "2"}))
    assert replayed == [*recorded[2:], events[-1]]


def test_cancel_terminates_run(server):
    server.owner.start_run("blocked", {"until": "never"}, wait=0, run_id="to-cancel")
    result = server.owner.post("/api/runs/to-cancel/cancel?wait=60").json()
    assert (result["status"], result["error"]["message"]) == ("cancelled", "cancelled by owner")


def test_resume_resolves_unknown_outcome(server):
    run_id = server.owner.start_run("charge", {"name": "unknown", "end": "drop"})["run_id"]
    waiting = server.owner.post(
        f"/api/runs/{run_id}/approve?wait=60", json={"step": "charge"}
    ).json()
    assert waiting["waiting"][0]["reason"] == "outcome_unknown"
    invalid = server.owner.post(f"/api/runs/{run_id}/approve", json={"step": "charge"})
    assert get_status_and_code(invalid) == (409, "NOT_WAITING")
    decision = {"done": {"charge": {"text": "confirmed"}}}
    result = server.owner.post(f"/api/runs/{run_id}/resume?wait=60", json=decision).json()
    assert result["outputs"] == {"text": "confirmed"}
    assert server.project.read_calls().count("unknown") == 1


def test_file_download_is_attachment_with_degradation_headers(server):
    result = server.owner.start_run("stale")
    run_id, path = result["run_id"], result["outputs"]["report"]
    listing = server.owner.get(f"/api/runs/{run_id}/files").json()
    assert listing == [{"path": path, "name": "made.txt", "bytes": 3}]
    response = server.owner.get(f"/api/runs/{run_id}/file", params={"path": path})
    assert response.text == "old"
    assert response.headers["content-disposition"] == 'attachment; filename="made.txt"'
    assert response.headers["skillway-status"] == "degraded"
    assert response.headers["skillway-confidence"] == "medium"


def test_run_list_is_paginated_and_filtered(server):
    run_ids = [
        server.owner.start_run("sum_numbers", {"numbers": [number]})["run_id"]
        for number in range(5)
    ]
    first_page = server.owner.get("/api/runs?name=sum_numbers&limit=3").json()
    second_page = server.owner.get(
        f"/api/runs?name=sum_numbers&before={first_page[-1]['run_id']}"
    ).json()
    assert [run["run_id"] for run in first_page + second_page] == run_ids[::-1]
    assert server.owner.get("/api/runs?name=sum_numbers&status=failed").json() == []


def test_catalogue_list_search_graph_and_drill_routes(server):
    get = server.owner.get
    assert {"stale", "calculator"} <= {entry["name"] for entry in get("/api/catalogue").json()}
    assert (
        get("/api/catalogue?q=export the sales report").json()[0]["name"] == "export_sales_report"
    )
    assert get("/api/catalogue/blocked").json()["input_schema"]["required"] == ["until"]
    assert {"fetch", "file"} <= {
        node["path"] for node in get("/api/catalogue/stale/graph").json()["nodes"]
    }
    rows = get("/api/catalogue/stale/drill").json()
    assert {row["step"]: row["status"] for row in rows} == {"fetch": "degraded", "file": "failed"}


def test_invalid_yaml_returns_findings_and_starts_no_run(server):
    broken = {"yaml": "steps:\n  a: {skill: sane}\n"}
    [finding] = server.owner.post("/api/check", json=broken).json()
    assert (finding["line"], finding["severity"]) == (2, "error")
    response = server.owner.post("/api/runs", json=broken)
    assert (response.status_code, response.json()["findings"]) == (422, [finding])
    assert server.owner.post("/api/check", json={"name": "stale"}).json() == []


@pytest.mark.parametrize(
    ("body", "status", "expected_message"),
    [
        (b'{"name": "stael"}', 404, 'did you mean "stale"'),
        (b'{"name": "sum_numbers", "inputs": {"numbers": "x"}}', 422, "numbers"),
        (b'{"name": "stale", "input": {}}', 422, 'no field "input"'),
        (b'{"name": "stale", "caller": {"trusted": true}}', 422, 'no field "caller"'),
        (b'{"name": "stale", "run_id": "../x"}', 422, "a run's id"),
        (b'{"name": "stale", "run_id": ""}', 422, "a run's id"),
        (b'{"name": "stale", "fail": {"nothing": "X"}}', 422, "nothing"),
        (b'{"name": "echo_value", "inputs": {"value": NaN}}', 422, "JSON values"),
        (b'{"name": "\\ud800"}', 404, "name"),
        pytest.param(b'{"yaml": "' + b" " * 100_001 + b'"}', 422, "at most 100000", id="long"),
        (b"{}", 422, 'either "name" or "yaml"'),
        (b"[]", 422, "the body"),
        (b"{", 422, "not JSON"),
        (b"", 422, "the body"),
        (b"\xff", 400, "body"),
        pytest.param(
            b'{"name": "echo_value", "inputs": {"value": ' + b"[" * 900 + b"]" * 900 + b"}}",
            422,
            "deep",
            id="deep",
        ),
        pytest.param(b"[" * 100_000, 400, "body", id="deeper"),
    ],
)
def test_invalid_start_request_is_rejected_with_cause(server, body, status, expected_message):
    response = server.owner.post(
        "/api/runs", content=body, headers={"content-type": "application/json"}
    )
    assert response.status_code == status
    assert expected_message in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/api/runs/none", (404, "NOT_FOUND")),
        ("/api/runs/none/events", (404, "NOT_FOUND")),
        ("/api/runs/%00", (404, "NOT_FOUND")),
        ("/api/runs?status=fine", (422, "INVALID_PARAMS")),
        ("/api/runs?since=soon", (422, "INVALID_PARAMS")),
        ("/api/runs?limit=0", (422, "INVALID_PARAMS")),
        ("/api/runs/none?wait=nan", (422, "INVALID_PARAMS")),
        ("/api/nothing", (404, "NOT_FOUND")),
        ("/api/check", (405, "USAGE")),
    ],
)
def test_all_errors_share_one_response_format(server, path, expected):
    assert get_status_and_code(server.owner.get(path)) == expected


def test_form_body_returns_415_with_expected_content_type(server):
    response = server.owner.post("/api/runs", data={"name": "stale"})
    assert (response.status_code, "application/json" in response.text) == (415, True)


def test_ask_without_model_reports_missing_setting(server):
    response = server.owner.post("/api/ask", json={"request": "Hello"})
    assert get_status_and_code(response) == (501, "NOT_CONFIGURED")
    assert "SKILLWAY_MODEL" in response.text


def test_metrics_count_runs_calls_and_requests(server):
    from prometheus_client.parser import text_string_to_metric_families

    def read_metrics():
        families = text_string_to_metric_families(server.owner.get("/metrics").text)
        return {(s.name, *s.labels.values()): s.value for entry in families for s in entry.samples}

    before = read_metrics()
    server.owner.start_run("stale")
    server.owner.post("/api/runs?wait=60", json={"yaml": "name: inline\nsteps: {a: {value: 1}}"})
    after = read_metrics()
    for key, increment in {
        ("skillway_runs_total", "stale", "degraded"): 1,
        ("skillway_runs_total", "(text)", "ok"): 1,
        ("skillway_calls_total", "UNAVAILABLE", "fail@1.0.0"): 1,
        ("skillway_requests_total", "POST", "/api/runs", "200"): 2,
    }.items():
        assert after[key] - before.get(key, 0) == increment
