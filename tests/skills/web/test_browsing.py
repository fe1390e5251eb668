import os
import signal
import socket
from pathlib import Path

import pytest

from skills.web.mock_server import (
    BROWSER,
    UNTRUSTED,
    make_redirect,
    make_response,
    needs_browser,
    read_png_size,
    reserve_closed_port,
    serve_http,
)
from support import Project, wait_until

pytestmark = needs_browser

SVG_IMAGE = make_response(
    '<svg xmlns="http://www.w3.org/2000/svg" width="50" height="500"/>',
    content_type="image/svg+xml",
)


@pytest.fixture(scope="module")
def site():
    with serve_http() as site:
        yield site


@pytest.fixture(scope="module")
def browser_project(tmp_path_factory, site):
    """One project, hence one browser, for the module. Untrusted callers may reach `site`."""
    project = Project(tmp_path_factory.mktemp("browsing").resolve())
    project.write("skillway.yaml", f'allow: {{hosts: ["{site.host}"]}}')
    yield project
    project.close()


@pytest.fixture
def screenshot(browser_project):
    return lambda url, **arguments: browser_project.run(
        "web_screenshot", {"url": url, **arguments}, accept="high"
    )


@pytest.fixture
def page_text(browser_project):
    def extract_text(url, caller=None, **arguments):
        return browser_project.run(
            "web_text", {"url": url, **arguments}, accept="high", caller=caller
        )

    return extract_text


@pytest.fixture
def long_idle_timeout(monkeypatch):
    """On a loaded machine, a page's scripts can exceed the default idle timeout."""
    monkeypatch.setattr("skillway_skills.web._page_session._IDLE_TIMEOUT_SECONDS", 10.0)


@pytest.fixture
def short_load_timeout(monkeypatch):
    monkeypatch.setattr("skillway_skills.web._page_session.LOAD_TIMEOUT_SECONDS", 1.0)


def test_screenshot_captures_viewport_full_page_or_element(screenshot, site):
    site.add_route("/dot", SVG_IMAGE)
    url = site.add_route(
        "/long",
        """<!doctype html><title>Long</title><body style="margin: 0">
        <p class="box" hidden></p><div class="box" style="width: 300px; height: 9000px"></div>
        <img src="/dot" loading="lazy" style="display: block">""",
    )
    viewport = screenshot(site.add_route("/moved", make_redirect(url))).outputs
    assert (read_png_size(viewport["path"]), viewport["title"], viewport["url"]) == (
        (1280, 720),
        "Long",
        url,
    )
    assert read_png_size(screenshot(url, full_page=True, width=400).outputs["path"]) == (400, 9500)
    assert read_png_size(screenshot(url, selector=".box").outputs["path"]) == (300, 9000)


def test_oversized_page_is_clipped_and_degraded(screenshot, site):
    url = site.add_route("/endless", '<div style="height: 1000000px"></div>')
    result = screenshot(url, full_page=True, width=200)
    assert (result.status, read_png_size(result.outputs["path"])) == ("degraded", (200, 20_000))


def test_visible_text_is_extracted_after_scripts_run(page_text, site, long_idle_timeout):
    site.add_route("/price", ["12 €"])
    url = site.add_route(
        "/shop",
        """<h1>Shop</h1><p hidden>secret</p><style>p {}</style><li>Tea</li><li id="price"></li>
        <script>alert(1); setTimeout(async () => {
            const answer = await fetch("/price");
            setTimeout(text => price.append(text), 200, await answer.json());
        }, 200)</script>""",
    )
    assert page_text(url).outputs["text"] == "Shop\nTea\n12 €"
    assert page_text(url, selector="li").outputs["text"] == "Tea\n12 €"


def test_text_includes_shadow_dom_with_scripts_disabled(page_text, site):
    page = """<h1>Shop</h1><div><template shadowrootmode="open"><style>p {}</style>
        <p>Price: <slot></slot></p></template><b>12 €</b></div><p>End"""
    result = page_text(
        site.add_route("/card", make_response(page, content_security_policy="sandbox"))
    )
    assert (result.status, result.outputs["text"]) == ("ok", "Shop\nPrice: 12 €\nEnd")


def test_page_is_captured_after_idle_timeout(screenshot, site, monkeypatch):
    monkeypatch.setattr("skillway_skills.web._page_session._IDLE_TIMEOUT_SECONDS", 0.3)
    site.add_route("/never", site.block_forever)
    script = 'fetch("/never"); setInterval(() => fetch("/tick"), 50)'
    result = screenshot(site.add_route("/busy", f"<title>Live</title><script>{script}</script>"))
    assert (result.status, result.outputs["title"]) == ("ok", "Live")


def test_load_timeout_captures_partial_page(screenshot, site, short_load_timeout):
    site.add_route("/never", site.block_forever)
    page = """<title>Slow</title><style>@font-face {font-family: x; src: url(/never?font)}</style>
        <p style="font-family: x">Text<img src="/never?image"><script src="/never"></script>"""
    result = screenshot(site.add_route("/slow", page))
    assert (result.status, result.outputs["title"]) == ("degraded", "Slow")
    assert "had not finished loading" in result.degradations[0].note


def test_hung_page_times_out_without_affecting_other_calls(browser_project, page_text, site):
    url = site.add_route("/stuck", "<script>while (true);</script>")
    workflow = f'steps: {{look: {{skill: web_text, with: {{url: "{url}"}}, timeout: 1s}}}}'
    assert browser_project.run(workflow).error.code == "TIMEOUT"
    assert page_text(site.add_route("/fine", "Fine")).outputs["text"] == "Fine"


def test_calls_share_no_cookies_or_storage(page_text, site):
    script = "document.write(document.cookie, localStorage.a); document.cookie = localStorage.a = 1"
    url = site.add_route("/state", f"<script>{script}</script>")
    assert [page_text(url).outputs["text"] for _ in range(2)] == ["undefined"] * 2


@pytest.mark.parametrize(
    ("response", "code"),
    [
        (make_response("Gone", 404), "NOT_FOUND"),
        (make_response("", 503), "UNAVAILABLE"),
        (make_response(b"PK", content_disposition="attachment"), "NOT_A_PAGE"),
        (make_response(b"%PDF-", content_type="application/pdf"), "NOT_A_PAGE"),
        ('<script>location = "/missing"</script>', "NOT_FOUND"),
        ('<meta http-equiv="refresh" content="0; url=/missing">', "NOT_FOUND"),
    ],
)
def test_error_page_fails_the_call(page_text, site, response, code):
    error = page_text(site.add_route("/failing", response) + "?key=hunter2").error
    assert error.code == code
    assert "hunter2" not in error.message


def test_invalid_selector_or_url_maps_to_error_code(screenshot, site, short_load_timeout):
    url = site.add_route("/plain", "<p>Plain")
    assert screenshot(url, selector="#nothing").error.code == "ELEMENT_NOT_FOUND"
    assert screenshot(url, selector="p[").error.code == "INVALID_PARAMS"
    assert screenshot(Path(__file__).as_uri()).error.code == "INVALID_PARAMS"
    with reserve_closed_port() as closed_url:
        assert screenshot(closed_url).error.code == "UNAVAILABLE"


def test_missing_browser_is_not_configured(project, site):
    project.write(".env", "SKILLWAY_BROWSER=no-such-browser")
    error = project.run("web_text", {"url": site.url}).error
    assert (error.code, "SKILLWAY_BROWSER" in error.message) == ("NOT_CONFIGURED", True)


#: Requests TARGET/NAME through every kind of subresource. `#done` appears when all have finished.
SUBRESOURCE_PAGE = """
<link rel="stylesheet" href="TARGET/style"><script src="TARGET/script"></script>
<img src="TARGET/image"><img src="/bounce"><iframe src="TARGET/frame"></iframe>
<script>
const waitForEvent = target => new Promise(resolve => target.onmessage = target.onerror = resolve);
const makeFetch = name => `fetch("TARGET/${name}", {mode: "no-cors"}).catch(() => {})`;
const toBlobUrl = code => URL.createObjectURL(new Blob([code], {type: "text/javascript"}));
Promise.allSettled([
    eval(makeFetch("fetch")),
    waitForEvent(new WebSocket("TARGET/socket".replace("http", "ws"))),
    waitForEvent(new Worker(toBlobUrl(makeFetch("worker") + ".then(() => postMessage(1))"))),
    waitForEvent(new SharedWorker(toBlobUrl(
        `onconnect = e => ${makeFetch("shared")}.then(() => e.ports[0].postMessage(1))`)).port),
    navigator.serviceWorker.register("/service.js").then(() => navigator.serviceWorker.ready),
]).then(() => document.body.insertAdjacentHTML("beforeend", "<p id=done>done"));
</script>
"""
SERVICE_WORKER = 'oninstall = e => e.waitUntil(fetch("TARGET/service").catch(() => {}))'
SUBRESOURCES = "style script image bounced frame fetch socket worker shared service"


def add_subresource_page(site, target):
    site.add_route("/bounce", make_redirect(target.url + "/bounced"))
    script = SERVICE_WORKER.replace("TARGET", target.url)
    site.add_route("/service.js", make_response(script, content_type="text/javascript"))
    return site.add_route("/reaching", SUBRESOURCE_PAGE.replace("TARGET", target.url))


def test_confined_page_loads_subresources_from_allowed_host(page_text, site):
    assert page_text(add_subresource_page(site, site), UNTRUSTED, selector="#done").status == "ok"
    assert {f"/{name}" for name in SUBRESOURCES.split()} <= set(site.paths)


def test_confined_page_blocks_subresources_from_disallowed_host(page_text, site, other_site):
    result = page_text(add_subresource_page(site, other_site), UNTRUSTED, selector="#done")
    assert (result.outputs["text"], other_site.connection_count) == ("done", 0)
    assert "may not reach 127.0.0.1" in result.degradations[0].note


def test_trusted_page_connects_to_any_host(page_text, site, other_site):
    assert (
        page_text(site.add_route("/framing", f'<iframe src="{other_site.url}/frame">')).status
        == "ok"
    )
    assert "/frame" in other_site.paths


@pytest.mark.parametrize("navigate", [make_redirect, '<script>location = "{}"</script>'.format])
def test_confined_page_cannot_navigate_to_disallowed_host(page_text, site, other_site, navigate):
    result = page_text(
        site.add_route("/leaving", navigate(other_site.add_route("/private", "Private"))), UNTRUSTED
    )
    assert (result.error.code, other_site.connection_count) == ("PERMISSION_DENIED", 0)


def test_confined_page_cannot_send_udp(page_text, site):
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.setblocking(False)
        host = f"127.0.0.1:{listener.getsockname()[1]}"
        page = f"""<body><script>
            const peer = new RTCPeerConnection({{iceServers: [{{urls: "stun:{host}"}}]}});
            peer.createDataChannel("");
            Promise.allSettled([peer.setLocalDescription(), new WebTransport("https://{host}/").ready])
                .then(() => document.body.innerHTML = "<p>done")</script>"""
        result = page_text(site.add_route("/calling", page), UNTRUSTED, selector="p", wait=0.3)
        assert result.outputs["text"] == "done"
        with pytest.raises(BlockingIOError):
            listener.recv(100)


def test_browser_is_shared_and_relaunched_after_crash(project, site):
    # Playwright makes the wrapper the leader of the browser's process group.
    pid_file = project.directory / "starts"
    script = f'#!/bin/sh\necho $$ >> "{pid_file}"\nexec "{BROWSER}" "$@"\n'
    project.write("browser", script).chmod(0o755)
    project.write(".env", f"SKILLWAY_BROWSER={project.directory / 'browser'}")
    arguments = {"url": site.add_route("/fine", "Fine")}
    assert [project.run("web_text", arguments).status for _ in range(2)] == ["ok", "ok"]
    (pid,) = map(int, pid_file.read_text().split())
    os.killpg(pid, signal.SIGKILL)
    # A call made before the crash is detected fails with UNAVAILABLE.
    wait_until(lambda: project.run("web_text", arguments).status == "ok")
    project.close()
    wait_until(lambda: not is_running(int(pid_file.read_text().split()[1])))


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True
