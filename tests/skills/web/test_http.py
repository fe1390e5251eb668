import gzip
import json
import ssl
from pathlib import Path

import pytest
import trustme

from skills.web.mock_server import (
    DISCONNECT,
    UNTRUSTED,
    make_redirect,
    make_response,
    reserve_closed_port,
    respond_in_order,
    serve_http,
)
from skillway import Engine
from skillway.executor.call_context import CallContext
from skillway_skills.web._statuses import make_status_error
from skillway_skills.web.http import http_get, http_send

MIB = 2**20
SECRET_HEADERS = {"Authorization": "Bearer abc", "X-Shop": "key", "Cookie": "id=1"}


@pytest.fixture(scope="module")
def engine():
    with Engine(skills=[http_get, http_send], durable=False) as engine:
        yield engine


@pytest.fixture
def get(engine):
    return lambda url, **arguments: engine.run("http_get", {"url": url, **arguments})


@pytest.fixture
def send(engine):
    return lambda url, **arguments: engine.run("http_send", {"url": url, **arguments})


def test_json_response_preserves_large_integers(get, site):
    response = get(
        site.add_route("/a", make_response({"id": 2**63 + 1, "name": "Zoë"}, x_left="9"))
    ).outputs
    assert response["data"] == {"id": 2**63 + 1, "name": "Zoë"}
    assert (response["status"], response["headers"]["x-left"], response["text"]) == (200, "9", None)


def test_lone_surrogate_in_json_is_handled(project, site):
    url = site.add_route("/a", make_response('["cut \\ud83d"]', content_type="application/json"))
    assert project.run_cli("run", "http_get", f"url={url}").status == 0


def test_text_is_decoded_with_declared_charset(get, site):
    url = site.add_route(
        "/a", make_response("Zoë".encode("latin-1"), content_type="text/csv; charset=latin-1")
    )
    assert get(url).outputs["text"] == "Zoë"


def test_binary_body_is_saved_with_media_type_suffix(get, site):
    url = site.add_route("/export", make_response(b"%PDF-\xff", content_type="application/pdf"))
    saved = Path(get(url).outputs["path"])
    assert (saved.name, saved.read_bytes()) == ("export.pdf", b"%PDF-\xff")


@pytest.mark.parametrize("body", ["<html>Sign in</html>", '{"a": NaN}', "[1e999]", "[" * 10_000])
def test_invalid_json_fails_to_parse(get, site, body):
    assert get(site.add_route("/a", body), format="json").error.code == "PARSE_FAILED"


def test_params_are_encoded_and_merged_into_query(get, site):
    params = {"q": "a&b=c d", "tag": ["x", "y"], "on": True, "gone": None, "n": 2}
    get(site.add_route("/a", "") + "?sig=a%2Fb+c&n=1", params=params)
    assert site.requests[0].target == "/a?sig=a%2Fb+c&q=a%26b%3Dc%20d&tag=x&tag=y&on=true&n=2"


@pytest.mark.parametrize(
    ("status", "code"),
    [
        (400, "REJECTED"),
        (401, "LOGIN_FAILED"),
        (403, "FORBIDDEN"),
        (404, "NOT_FOUND"),
        (429, "RATE_LIMITED"),
        (500, "UNAVAILABLE"),
        (504, "TIMEOUT"),
    ],
)
def test_status_maps_to_error_code_with_server_message(get, site, status, code):
    url = site.add_route("/a", make_response({"error": "no such shop"}, status))
    error = get(url + "?key=hunter2").error
    assert error.code == code
    assert "no such shop" in error.message
    assert "hunter2" not in error.message
    assert get(url, accept_statuses=[status]).outputs["status"] == status


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "Mon, 02 Mar 2026 10:01:30 GMT", "date": "2 Mar 2026 10:00:00 GMT"}, 90),
        ({"retry-after": "Mon, 02 Mar 2020 10:01:30 GMT"}, 0),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "-1"}, None),
    ],
)
def test_retry_after_parses_seconds_and_dates(headers, seconds):
    assert make_status_error("http://shop/", 429, headers).retry_after == seconds


def test_403_with_retry_after_is_retried(project, site):
    url = site.add_route(
        "/a", respond_in_order(make_response("", 403, retry_after="0.05"), {"ok": True})
    )
    result = project.run(f"""
        steps:
          fetch: {{skill: http_get, with: {{url: "{url}"}}, retry: {{delay: 1ms}}}}
    """)
    assert (result.status, result.steps["fetch"].attempts) == ("ok", 2)


@pytest.mark.parametrize(
    "response",
    [
        make_response(b"", content_length=17 * MIB),
        make_response(bytes(17 * MIB), content_length=None),
        make_response(gzip.compress(bytes(17 * MIB), 1), content_encoding="gzip"),
    ],
    ids=["declared", "undeclared", "compressed"],
)
def test_response_size_is_limited(get, site, response):
    assert get(site.add_route("/a", response), format="text").error.code == "TOO_LARGE"


@pytest.mark.parametrize("response", [DISCONNECT, make_response("half", content_length=100)])
def test_truncated_response_is_unavailable(get, site, response):
    assert get(site.add_route("/a", response)).error.code == "UNAVAILABLE"


@pytest.mark.parametrize(
    "arguments",
    [
        {"url": "ftp://127.0.0.1/a"},
        {"url": "http://"},
        {"url": "http://127.0.0.1:99999/"},
        {"headers": {"X-A": "1\r\nX-B: 2"}},
        {"headers": {"X A": "1"}},
        {"headers": {"Content-Length": "1"}},
    ],
)
def test_malformed_request_is_not_sent(get, send, site, arguments):
    for call in (get, send):
        assert call(**{"url": site.url} | arguments).error.code == "INVALID_PARAMS"
    assert site.connection_count == 0


def test_cross_origin_redirect_strips_secret_headers(get, site, other_site):
    site.add_route(
        "/b", make_redirect(other_site.add_route("/c", make_redirect(site.add_route("/d", "end"))))
    )
    response = get(
        site.add_route("/a", make_redirect("/b")), headers=SECRET_HEADERS | {"Accept": "x/y"}
    )
    assert response.outputs["url"] == site.url + "/d"
    secret_names = {name.lower() for name in SECRET_HEADERS}
    received = [
        secret_names & request.headers.keys() for request in (*site.requests, *other_site.requests)
    ]
    assert received == [secret_names, secret_names, set(), set()]
    assert (other_site.requests[0].headers["accept"], other_site.requests[0].headers["host"]) == (
        "x/y",
        other_site.host,
    )


def test_url_credentials_are_not_sent_cross_origin(get, site, other_site):
    site.add_route("/a", make_redirect(other_site.add_route("/b", "end")))
    get(f"http://ann:p%40ss@{site.host}/a")
    assert site.requests[0].headers["authorization"] == "Basic YW5uOnBAc3M="
    assert "authorization" not in other_site.requests[0].headers


def test_cookies_do_not_persist_between_calls(get, site):
    url = site.add_route("/a", make_response("", set_cookie="session=1"))
    assert "set-cookie" not in get(url).outputs["headers"]
    get(url)
    assert "cookie" not in site.requests[1].headers


@pytest.mark.parametrize("target", ["/a", "file:///a", "http://[bad"])
def test_redirect_loop_or_invalid_location_fails(get, site, target):
    assert get(site.add_route("/a", make_redirect(target))).error.code == "BAD_REDIRECT"


def test_confined_call_rejects_redirect_to_disallowed_host(project, site, other_site):
    project.write("skillway.yaml", f'allow: {{hosts: ["{site.host}"]}}')
    site.add_route("/in", make_redirect(site.add_route("/end", "fine")))
    site.add_route("/out", make_redirect(other_site.add_route("/end", "private")))

    def fetch_url(url):
        return project.run("http_get", {"url": url}, caller=UNTRUSTED)

    assert fetch_url(site.url + "/in").outputs["text"] == "fine"
    assert fetch_url(site.url + "/out").error.code == "PERMISSION_DENIED"
    assert fetch_url(other_site.url + "/end").error.code == "PERMISSION_DENIED"
    assert other_site.connection_count == 0


@pytest.fixture
def tls_site(tmp_path):
    """A TLS server with a certificate for shop.test, and the path of its CA certificate."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("shop.test").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    with serve_http(context) as site:
        yield site, tmp_path / "authority.pem"


def test_untrusted_certificate_is_rejected(get, tls_site):
    assert get(tls_site[0].add_route("/a", "")).error.code == "TLS_FAILED"


def test_pinned_address_still_verifies_hostname(project, tls_site, monkeypatch):
    site, authority = tls_site
    site.add_route("/a", "fine")
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    monkeypatch.setattr(CallContext, "check_url", lambda self, url: ["127.0.0.1"])

    def fetch_url(name):
        return project.run("http_get", {"url": f"https://{name}:{site.server_port}/a"})

    assert fetch_url("shop.test").outputs["url"] == f"https://shop.test:{site.server_port}/a"
    assert site.requests[0].headers["host"] == f"shop.test:{site.server_port}"
    assert fetch_url("bank.test").error.code == "TLS_FAILED"


@pytest.mark.parametrize(
    ("arguments", "content_type", "body"),
    [
        ({"json": {"a": "é"}}, "application/json", '{"a":"é"}'),
        ({"json": []}, "application/json", "[]"),
        (
            {"form": {"a": "1&2", "b": [1, 2]}},
            "application/x-www-form-urlencoded",
            "a=1%262&b=1&b=2",
        ),
        ({"text": "<a/>", "headers": {"content-type": "text/xml"}}, "text/xml", "<a/>"),
    ],
)
def test_json_form_and_text_bodies_are_sent(send, site, arguments, content_type, body):
    response = send(
        site.add_route("/a", make_response({"id": 7}, 201)), method="PUT", **arguments
    ).outputs
    (request,) = site.requests
    assert (request.method, request.headers["content-type"], request.body.decode()) == (
        "PUT",
        content_type,
        body,
    )
    assert (response["status"], response["data"]) == (201, {"id": 7})


def test_idempotency_key_is_stable_across_attempts_and_unique_per_run(project, site):
    url = site.add_route(
        "/a", respond_in_order(make_response("", 503, retry_after=0), make_response("", 429), {})
    )
    workflow = f"""
        steps:
          pay: {{skill: http_send, with: {{url: "{url}"}}, retry: {{delay: 1ms}}}}
    """
    assert [project.run(workflow).status for _ in range(2)] == ["ok", "ok"]
    first, second, third, next_run = (
        request.headers["idempotency-key"] for request in site.requests
    )
    assert first == second == third != next_run


@pytest.mark.parametrize(
    "response",
    [
        DISCONNECT,
        make_response("", 500),
        make_response("", 503),
        make_response("", 504),
        make_redirect("/b"),
    ],
)
def test_unknown_outcome_suspends_run(send, site, response):
    result = send(site.add_route("/a", response), json={})
    assert [wait.reason for wait in result.waiting] == ["outcome_unknown"]
    assert site.paths == ["/a"]


def test_unapplied_request_fails_without_suspending(send, site):
    assert send(site.add_route("/a", make_response("", 422))).error.code == "REJECTED"
    assert send(site.url, json={}, text="").error.code == "INVALID_PARAMS"
    with reserve_closed_port() as url:
        assert send(url).error.code == "UNAVAILABLE"


@pytest.mark.parametrize(
    "response",
    [
        make_response("{", content_type="application/json"),
        make_response("half", content_length=100),
        make_response("", content_length=17 * MIB),
        make_response("[" * 200 + "]" * 200, content_type="application/json"),
    ],
)
def test_success_with_unreadable_body_is_degraded(engine, site, response):
    result = engine.run("http_send", {"url": site.add_route("/a", response)}, accept="high")
    assert (result.status, result.outputs["status"]) == ("degraded", 200)


def test_body_follows_only_same_origin_redirects(send, site, other_site):
    site.add_route("/b", make_redirect("/done", 303))
    assert send(site.add_route("/a", make_redirect("/b", 308)), json=[1]).outputs["status"] == 303
    assert [(request.path, json.loads(request.body)) for request in site.requests] == [
        ("/a", [1]),
        ("/b", [1]),
    ]
    assert (
        send(site.add_route("/c", make_redirect(other_site.url, 307)), json=[1]).error.code
        == "BAD_REDIRECT"
    )
    assert other_site.connection_count == 0
