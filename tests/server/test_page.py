"""The web page in Chromium. Any script error or cross-origin request fails the test."""

import json
import re
from shutil import which

import pytest

from server.harness import (
    ServerProcess,
    get_token,
    populate_project,
    requires_server,
    run_shared_server,
)

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
CHROMIUM = which("chromium-headless-shell") or which("chromium")
pytestmark = [requires_server, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")]

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
REPORT_WORKFLOW = """
inputs:
  title: string
steps:
  warm_up: {skill: block_until, with: {name: warming, until: "go ${{ inputs.title }}"}}
  sales:
    needs: [warm_up]
    skill: sql_query
    with: {database: missing.sqlite, query: "SELECT region, amount FROM sales"}
    retry: {attempts: 2, delay: 1ms, errors: [FILE_NOT_FOUND]}
    fallback:
      - {skill: table_read, with: {path: export.csv}, confidence: medium, note: This is last week's export.}
  report:
    approval: Print the report?
    skill: pdf_report
    with: {title: "${{ inputs.title }}", table: "${{ steps.sales.table }}"}
outputs:
  report: ${{ steps.report.path }}
"""
ALL_TYPES_WORKFLOW = """
inputs:
  code: string
  count: integer
  share: {type: number, default: 0.5}
  urgent: {type: boolean, default: true}
  size: {enum: [small, 2], default: small}
  to: {type: array, items: {type: string}, default: []}
  extra: {type: object, default: {}}
  note: {type: string, default: unchanged}
steps:
  all: {value: "${{ inputs }}"}
outputs: ${{ steps.all }}
"""


def populate_page_project(project):
    populate_project(
        project, "\nschedules: {yearly: {workflow: stale, cron: '0 0 1 1 *', timezone: UTC}}"
    )
    project.write("export.csv", "region,amount\nNorth,120\n")
    project.write("workflows/broken.yaml", "steps: {a: {skill: sane}}")
    project.write("workflows/report.yaml", REPORT_WORKFLOW)
    project.write("workflows/all_types.yaml", ALL_TYPES_WORKFLOW)
    steps = {f"s{n}": {"value": n, "needs": [f"s{n - 10}"] * (n >= 10)} for n in range(200)}
    steps["s195"] = {
        "needs": ["s185"],
        "skill": "fail",
        "fallback": [{"value": 0, "confidence": "low"}],
    }
    project.write("workflows/large.yaml", json.dumps({"steps": steps}))
    step = {"skill": "crash", "with": {"message": MARKUP}, "approval": MARKUP + "\u202e"}
    step["fallback"] = [{"value": {MARKUP: MARKUP}, "note": MARKUP}]
    markup_workflow = {"description": MARKUP, "steps": {"a": step}, "outputs": "${{ steps.a }}"}
    project.write("workflows/markup.yaml", json.dumps(markup_workflow))


@pytest.fixture(scope="module")
def server(tmp_path_factory, model):
    with run_shared_server(
        tmp_path_factory.mktemp("page"), populate_page_project, model.env
    ) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        expect.set_options(timeout=60_000)
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser, server):
    with browser.new_context(base_url=server.url) as context:
        page, violations = context.new_page(), []
        page.on("pageerror", lambda error: violations.append(error.stack))
        page.on(
            "console",
            lambda message: "Content Security" in message.text and violations.append(message.text),
        )
        page.on(
            "request",
            lambda request: request.url.startswith(server.url) or violations.append(request.url),
        )
        page.goto(server.link)
        expect(page.get_by_role("heading", name="Catalogue")).to_be_visible()
        yield page
    assert violations == []


def get_node(page, step):
    return page.locator(f'.node[data-step="{step}"]')


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def get_status_badge(page):
    return page.locator("main header").get_by_role("status")


def test_start_degrade_approve_and_download_report(page, server):
    from pypdf import PdfReader

    assert server.token not in page.url
    expect(page.locator("main")).to_contain_text("workflows/broken.yaml:1")
    page.get_by_label("Search").fill("repor")
    page.get_by_role("link", name=re.compile(r"^report\b")).click()
    expect(get_node(page, "sales")).to_contain_text("table_read on any error")
    page.get_by_role("tab", name="Drill").click()
    expect(page.get_by_role("row", name=re.compile("^sales UNAVAILABLE"))).to_contain_text(
        "degraded"
    )

    page.get_by_label("title").fill("Week 12")
    get_button(page, "Start run").click()
    expect(get_node(page, "warm_up")).to_contain_text("blocking")
    expect(get_node(page, "sales")).to_have_attribute("data-status", "not_run")
    server.unblock("go Week 12")
    expect(get_node(page, "sales")).to_have_attribute("data-tone", "medium")
    expect(get_node(page, "warm_up")).to_have_attribute("data-tone", "full")

    get_node(page, "sales").click()
    step = page.get_by_role("region", name="Step sales")
    for text in (
        "This is last week's export.",
        "attempt 2",
        "FILE_NOT_FOUND",
        "missing.sqlite",
        "North",
    ):
        expect(step).to_contain_text(text)

    decision = page.get_by_role("region", name="Decision on report")
    expect(decision).to_contain_text("It would use degraded data")
    get_button(decision, "Approve").click()
    expect(get_status_badge(page)).to_have_text("degradedmedium confidence")
    outputs = page.get_by_role("region", name="Outputs")
    expect(outputs).to_contain_text("degraded")
    with page.expect_download() as download:
        outputs.get_by_role("button").click()
    assert download.value.suggested_filename.endswith(".pdf")
    pdf_text = PdfReader(download.value.path()).pages[0].extract_text()
    assert all(text in pdf_text for text in ("Week 12", "North", "medium confidence"))


def test_form_submits_each_input_type_without_loss(page, server):
    page.goto("/#/catalogue/all_types")
    field_values = {
        "code": "007",
        "count": "many",
        "to": "a@x.example\n\nb, c",
        "extra": "{",
        "note": "",
    }
    for name, text in field_values.items():
        page.get_by_label(name, exact=True).fill(text)
    page.get_by_label("urgent").select_option(label="false")
    page.get_by_label("size").select_option(label="2")
    get_button(page, "Start run").click()
    expect(page.get_by_role("alert")).to_contain_text("extra is not valid JSON")
    page.get_by_label("extra").fill('{"id": 9007199254740993}')
    get_button(page, "Start run").click()
    expect(page.get_by_role("alert")).to_contain_text("count")
    page.get_by_label("count").fill("9007199254740995")
    expected = {"code": "007", "count": 9007199254740995, "share": 0.5, "urgent": False, "size": 2}
    expected |= {"to": ["a@x.example", "b, c"], "extra": {"id": 9007199254740993}, "note": ""}
    for _ in range(2):
        get_button(page, "Start run").click()
        expect(page.get_by_role("region", name="Outputs")).to_contain_text("9007199254740995")
        assert server.owner.get_run(page.url.rpartition("/")[2])["outputs"] == expected
        page.get_by_role("link", name="Run again").click()
    assert len(server.owner.get("/api/runs?name=all_types").json()) == 2


def test_user_text_is_escaped(page, server):
    def is_markup_escaped():
        expect(page.locator("main")).to_contain_text(MARKUP)
        return page.locator("main img").count() == 0

    run_id = server.owner.start_run("markup")["run_id"]
    for route in ("catalogue", "catalogue/markup", "runs", "inbox"):
        page.goto(f"/#/{route}")
        expect(page.locator("h1")).to_have_text(re.compile(route.split("/")[-1], re.I))
        assert is_markup_escaped(), route
    decision = page.get_by_role("region", name="Decision on a")
    expect(decision).to_contain_text("\\u202e")
    get_button(decision, "Approve").click()
    expect(decision).to_have_count(0)
    page.goto(f"/#/runs/{run_id}?step=a")
    expect(get_status_badge(page)).to_contain_text("degraded")
    assert is_markup_escaped()


def test_large_graph_supports_search_and_keyboard_navigation(page, server):
    page.goto(f"/#/runs/{server.owner.start_run('large')['run_id']}")
    expect(page.locator(".node")).to_have_count(200)
    expect(get_node(page, "s195")).to_be_in_viewport()
    page.get_by_label("Find a step").fill("s23")
    page.keyboard.press("Enter")
    expect(get_node(page, "s23")).to_be_in_viewport()
    get_button(page, "199 ok").focus()
    for key in ("Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("region", name="Step s33")).to_be_visible()
    get_button(page, "1 degraded").click()
    expect(page.get_by_role("region", name="Step s195")).to_contain_text("Why it is degraded")
    get_button(page, "Show the whole graph").click()
    for step in ("s0", "s199"):
        expect(get_node(page, step)).to_be_in_viewport()
    page.get_by_role("tab", name="Graph").press("ArrowRight")
    expect(page.get_by_role("row")).to_have_count(201)


def test_views_fit_mobile_viewport_and_theme_persists(page, server):
    run_id = server.owner.start_run("pay")["run_id"]
    page.set_viewport_size({"width": 360, "height": 700})
    views = {"runs": "Runs", f"runs/{run_id}?step=pay": "pay", "inbox": "Inbox", "ask": "Ask"}
    views |= {"catalogue/export_sales_report": "export_sales_report", "schedules": "Schedules"}
    for route, title in views.items():
        page.goto(f"/#/{route}")
        expect(page.locator("h1")).to_have_text(title)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, route
    expect(page.get_by_role("row", name="yearly")).to_contain_text("Not yet")
    get_button(page, "Switch between light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 17, 23)")


def test_resolve_unknown_outcome_and_cancel_run(page, server):
    run_id = server.owner.start_run("charge", {"name": "unknown", "end": "drop"})["run_id"]
    page.goto(f"/#/runs/{run_id}")
    get_button(page, "Approve").click()
    get_button(page, "It did not happen").click()
    expect(page.locator("main")).to_contain_text("Failed: NOT_DONE")
    page.goto(f"/#/runs/{server.owner.start_run('blocked', {'until': 'never'}, wait=0)['run_id']}")
    page.once("dialog", lambda dialog: dialog.accept())
    get_button(page, "Cancel run").click()
    expect(get_status_badge(page)).to_have_text("cancelled")


def test_ask_and_plan_views(page, model):
    model.replies = [{"name": "pay"}, {"name": "no-tool"}, "It is paid."]
    page.get_by_role("link", name="Ask", exact=True).click()
    page.get_by_label("Request").fill("Run pay")
    page.keyboard.press("Enter")
    get_button(page, "Approve").click()
    expect(page.get_by_role("log")).to_contain_text("It is paid.")

    model.replies = [{"steps": [{"task": "", "skill": "stale"}]}]
    page.get_by_label("Request").fill("Run stale")
    get_button(page, "Plan a workflow").click()
    expect(get_node(page, "stale")).to_be_visible()
    get_button(page, "Run this plan").click()
    expect(get_status_badge(page)).to_contain_text("degraded")


def test_non_owner_signs_in_and_cannot_self_approve(page, server):
    run_id = server.create_caller_client("ann").start_run("pay")["run_id"]
    get_button(page, "Sign out").click()
    page.get_by_label("Token").fill("not-a-token")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not known")
    page.get_by_label("Token").fill(get_token("ann"))
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Inbox").click()
    expect(page.get_by_role("region", name="Decision on pay")).to_contain_text(run_id)
    expect(get_button(page, "Deny")).to_be_visible()
    expect(get_button(page, "Approve")).to_have_count(0)


def test_run_view_reconnects_after_server_restart(browser, project):
    env = {"SKILLWAY_OWNER_TOKEN": get_token("owner")}
    with (
        ServerProcess(populate_project(project), env=env) as first,
        browser.new_context() as context,
    ):
        first.create_client(get_token("owner")).start_run(
            "blocked", {"until": "go"}, wait=0, run_id="open"
        )
        page = context.new_page()
        page.goto(f"{first.url}/#token={get_token('owner')}")
        page.get_by_role("link", name="Runs", exact=True).click()
        page.get_by_role("link", name="blocked").click()
        expect(get_node(page, "then")).to_have_attribute("data-status", "running")
        first.process.kill()
        expect(page.get_by_text("The server cannot be reached")).to_be_visible()
        first.unblock("go")
        with ServerProcess(project, "--port", first.url.rpartition(":")[2], env=env):
            expect(get_status_badge(page)).to_contain_text("ok")
            expect(page.get_by_text("The server cannot be reached")).to_be_hidden()
