import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from skills.web.mock_server import make_response, respond_in_order, serve_http

USERS = [{"id": 2**62 + n, "name": f"O'Neil {n}", "tags": ["a"]} for n in range(5)]
ROWS = [(user["id"], user["name"]) for user in USERS]
UPSERT = """
    CREATE TABLE IF NOT EXISTS users (id INTEGER PRIMARY KEY, name TEXT);
    INSERT INTO users VALUES (:id, :name) ON CONFLICT (id) DO UPDATE SET name = excluded.name
"""


@pytest.fixture
def site():
    with serve_http() as site:
        yield site


@pytest.fixture
def sync(project, site):
    def run_sync(api, **inputs):
        defaults = {"url": site.add_route("/users", api), "database": "crm.sqlite", "sql": UPSERT}
        return project.run("sync_api", defaults | inputs, accept="low")

    return run_sync


def read_users(project):
    if not (project.directory / "crm.sqlite").exists():
        return None
    with closing(sqlite3.connect(project.directory / "crm.sqlite")) as database:
        return database.execute("SELECT * FROM users ORDER BY id").fetchall()


def make_paged_api(render, parameter="at"):
    """Return a handler with two users per page. `render` takes them and the next offset or None."""

    def handle_request(request):
        offset = int(request.query.get(parameter, 0))
        return render(USERS[offset : offset + 2], offset + 2 if offset + 2 < len(USERS) else None)

    return handle_request


def render_link_header(users, offset):
    return make_response(
        users, link=offset and f'</users>; rel="first", </users?at={offset}>; rel="next"'
    )


def serve_numbered_page(request):
    offset = 2 * int(request.query.get("page", 1)) - 2
    return (
        {"users": USERS[offset : offset + 2], "errors": []}
        if offset < len(USERS)
        else make_response("", 404)
    )


@pytest.mark.parametrize(
    ("api", "inputs"),
    [
        (make_paged_api(render_link_header), {}),
        (
            make_paged_api(
                lambda users, offset: {
                    "count": 5,
                    "next": offset and f"?at={offset}",
                    "results": users,
                }
            ),
            {},
        ),
        (
            make_paged_api(
                lambda users, offset: {
                    "value": users,
                    "@odata.nextLink": offset and f"?at={offset}",
                }
            ),
            {},
        ),
        (
            make_paged_api(
                lambda users, offset: {
                    "_embedded": {"users": users},
                    "_links": {"next": {"href": f"/users?at={offset}"}} if offset else {},
                }
            ),
            {},
        ),
        (
            make_paged_api(
                lambda users, offset: {"data": users, "meta": {"next_cursor": offset}}, "cursor"
            ),
            {"paging": "cursor"},
        ),
        (
            make_paged_api(lambda users, offset: {"a": [], "b": {"c": users}, "go": offset}),
            {"paging": "cursor", "parameter": "at", "records_field": "b.c", "next_field": "go"},
        ),
        (make_paged_api(lambda users, offset: {"items": users}, "offset"), {"paging": "offset"}),
        (serve_numbered_page, {"paging": "page"}),
    ],
)
def test_each_pagination_style_reads_all_pages(project, sync, api, inputs):
    result = sync(api, **inputs)
    assert (result.status, result.outputs["records"], read_users(project)) == ("ok", 5, ROWS)


def test_second_sync_upserts_after_rate_limit_retry(project, sync):
    sync(make_paged_api(render_link_header))
    result = sync(
        respond_in_order(make_response("", 429, retry_after=0), [USERS[0] | {"name": "New"}])
    )
    assert result.outputs == {"pages": 1, "records": 1, "changed_rows": 1, "kept_file": None}
    assert read_users(project) == [(USERS[0]["id"], "New"), *ROWS[1:]]


@pytest.mark.parametrize(
    ("api", "inputs", "code"),
    [
        (
            respond_in_order(render_link_header(USERS[:2], 2), make_response("", 401)),
            {},
            "LOGIN_FAILED",
        ),
        ({"data": USERS, "has_more": True}, {}, "PAGING_FAILED"),
        ({"data": USERS, "nextPageToken": "abc"}, {}, "PAGING_FAILED"),
        ({"data": USERS, "page": 1, "total_pages": 3}, {}, "PAGING_FAILED"),
        ({"users": USERS, "teams": USERS}, {}, "PAGING_FAILED"),
        ({"ok": False, "error": "bad token"}, {}, "PAGING_FAILED"),
        (USERS, {"paging": "page"}, "PAGING_FAILED"),
    ],
)
def test_pagination_failure_writes_nothing(project, sync, api, inputs, code):
    assert (sync(api, **inputs).error.code, read_users(project)) == (code, None)


def test_empty_response_writes_nothing(project, sync):
    assert (sync([]).outputs["records"], read_users(project)) == (0, None)


def test_record_count_below_reported_total_writes_nothing(project, sync):
    result = sync({"items": USERS[:2], "total": 5})
    assert (result.tag, read_users(project)) == ("low", None)
    assert "reports 5 records but led to only 2" in result.degradations[0].note


def test_unavailable_database_falls_back_to_file(project, sync):
    project.write("crm.sqlite", "This is no database." * 100)
    result = sync(make_paged_api(render_link_header))
    assert (result.tag, result.outputs["changed_rows"]) == ("low", 0)
    records = json.loads(Path(result.outputs["kept_file"]).read_text())
    assert [(user["id"], user["name"]) for user in records] == ROWS


def test_secret_is_sent_to_every_page_but_not_cross_origin(project, site):
    project.write(".env", "TOKEN=token-1234")
    url = site.add_route("/users", {"data": USERS[:2], "next": "/second?key=token-1234"})
    with serve_http() as other_site:
        site.add_route("/second", {"data": USERS[2:], "next": other_site.add_route("/third", [])})
        result = project.run(f"""
            steps:
              sync:
                skill: sync_api
                with:
                  url: {url}?key=${{{{ secrets.TOKEN }}}}
                  database: crm.sqlite
                  sql: DELETE FROM users WHERE id = :id
                  headers:
                    Authorization: Bearer ${{{{ secrets.TOKEN }}}}
        """)
    assert [request.headers["authorization"] for request in site.requests] == [
        "Bearer token-1234"
    ] * 2
    assert [request.query["key"] for request in site.requests] == ["token-1234"] * 2
    assert (result.error.code, other_site.connection_count) == ("PAGING_FAILED", 0)
