"""Token authentication, Host and Origin checks, and request limits."""

import os
import socket
import subprocess
import sys

import pytest

from server.harness import (
    ServerProcess,
    get_status_and_code,
    get_token,
    populate_project,
    requires_server,
)

pytestmark = requires_server


def test_every_route_except_health_requires_token(server):
    paths = server.owner.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if path != "/health"]
    assert len(routes) > 20
    for client in (server.create_client(None), server.create_client("wrong-0123456789-token")):
        for method, path in [*routes, ("get", "/openapi.json")]:
            response = client.request(method, path)
            assert get_status_and_code(response) == (401, "UNAUTHENTICATED"), path
            assert response.headers["www-authenticate"] == "Bearer"
        assert client.get("/health").json() == {"status": "ok"}
        assert client.get("/").headers["content-type"].startswith("text/html")


def test_link_uses_loopback_and_passes_token_in_fragment(server):
    assert server.link == f"{server.url}/#token={server.token}"
    assert server.url.startswith("http://127.0.0.1:")
    assert server.create_client(None).get(f"/api/me?token={server.token}").status_code == 401


def test_tokens_map_to_callers_and_roles(server):
    assert server.create_caller_client("ann").get("/api/me").json()["id"] == "ann"
    auditor = server.create_caller_client("auditor").get("/api/me").json()
    assert (auditor["roles"], auditor["is_owner"]) == (["auditor"], False)
    assert auditor["permissions"] == ["runs.read_all", "server.monitor"]


def test_tokens_are_redacted_from_results(server):
    tokens = [server.token, get_token("ann"), get_token("bo")]
    assert server.owner.start_run("echo_value", {"value": tokens})["outputs"] == {
        "value": ["***"] * 3
    }


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8000", 200),
        ("[::1]:8000", 200),
        ("FLOWS.example.com", 200),
        ("other.example.com", 421),
        ("127.0.0.1.example.com", 421),
        ("localhost@example.com", 421),
    ],
)
def test_host_header_is_validated(server, host, status):
    for path in ("/api/me", "/"):
        assert server.owner.get(path, headers={"host": host}).status_code == status


def test_origin_header_is_validated(server):
    def get_status_code(origin):
        return server.owner.get("/api/me", headers={"origin": origin}).status_code

    assert [get_status_code(server.url), get_status_code("https://flows.example.com")] == [200, 200]
    foreign_origins = [
        "https://other.example.com",
        "null",
        "http://127.0.0.1:1",
        server.url + ".example.com",
    ]
    assert list(map(get_status_code, foreign_origins)) == [403] * 4


def test_static_route_rejects_path_traversal(server):
    for path in ("/page/%2e%2e/app.py", "/page/..%2fapi%2fme", "/page/%00"):
        assert server.create_client(None).get(path).status_code == 404


def test_oversized_body_is_rejected_whether_sized_or_chunked(server):
    for content in (b" " * (2**20 + 1), iter([b" " * 2**19] * 3)):
        response = server.create_caller_client("bo").post("/api/check", content=content)
        assert get_status_and_code(response) == (413, "TOO_LARGE")
        assert "body_bytes" in response.text


def test_rate_limit_is_per_caller(project):
    with ServerProcess(populate_project(project, "  limits: {requests_per_second: 1}")) as server:
        ann = server.create_caller_client("ann")
        responses = (ann.get("/api/me") for _ in range(100))
        rejected = next(response for response in responses if response.status_code != 200)
        assert get_status_and_code(rejected) == (429, "RATE_LIMITED")
        assert rejected.headers["retry-after"] == "1"
        assert server.create_caller_client("bo").get("/api/me").status_code == 200


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ("callers: {a: {token: short}}", "16 or more"),
        ("callers: {a: {token: '${{ secrets.NONE }}'}}", "the secret NONE is not set"),
        ("callers: {a: {token: &t 0123456789abcdefgh}, b: {token: *t}}", "is also that of a"),
        ("callers: {owner: {token: 0123456789abcdefgh}}", "printed token"),
        ("hosts: ['https://example.com']", "must be a host's name"),
        ("limits: {runs: 0}", "must be at least 1"),
    ],
)
def test_unsafe_settings_prevent_startup(project, settings, expected_message):
    project.write("skillway.yaml", f"server: {{{settings}}}")
    completed = project.run_cli("serve", "--port", 0)
    assert completed.status == 2
    assert expected_message in completed.stderr
    assert "0123456789abcdefgh" not in completed.stderr


def test_port_in_use_error_suggests_port_option(project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        completed = project.run_cli("serve", "--port", listener.getsockname()[1])
    assert completed.status == 2
    assert "in use; choose another --port" in completed.stderr


def test_missing_extra_error_has_install_command(project):
    script = "import sys; sys.modules['fastapi'] = None; from skillway.cli.main import main; sys.exit(main())"
    command = [sys.executable, "-c", script, "serve", "--json"]
    completed = subprocess.run(
        command, cwd=project.directory, env=os.environ, capture_output=True, text=True
    )
    assert completed.returncode == 2
    assert "NOT_CONFIGURED" in completed.stdout
    assert 'pip install "skillway[server]"' in completed.stderr
