"""Loads a page and waits, up to a timeout, until it is idle."""

import asyncio
import math
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from playwright.async_api import Error, Locator, Page, Request, Response, ViewportSize, WebSocket

from skillway import Context, SkillError
from skillway_skills.web._browser import open_isolated_page
from skillway_skills.web._proxy import SocksProxy, start_proxy
from skillway_skills.web._statuses import make_status_error, redact_url

#: The timeout for a page to load, and for an element to appear.
LOAD_TIMEOUT_SECONDS = 10.0
#: The timeout for network idle after the load event. Some pages never stop fetching.
_IDLE_TIMEOUT_SECONDS = 2.0
#: The time without incoming data after which the network counts as idle.
_IDLE_WINDOW_SECONDS = 0.25
_POLL_SECONDS = 0.025
_MAX_LISTED_HOSTS = 5
# Track short timers, so that only a page with a pending one is waited for.
_TRACK_TIMERS_JS = """{
    const due = window[Symbol.for("timers")] = new Set(), set = setTimeout, clear = clearTimeout;
    window.setTimeout = (action, delay, ...rest) => {
        const id = set(action, delay, ...rest);
        if (delay > 1500) return id;
        due.add(id);
        set(() => due.delete(id), delay);
        return id;
    };
    window.clearTimeout = id => { due.delete(id); clear(id); };
}"""
_IS_IDLE_JS = """async () => {
    if (!matchMedia("(scripting: none)").matches) await new Promise(requestAnimationFrame);
    return document.readyState == "complete" && !window[Symbol.for("timers")]?.size;
}"""
_ERROR_CODES = {
    r"ERR_(CERT|SSL)_": "TLS_FAILED",
    r"ERR_(TOO_MANY_REDIRECTS|UNSAFE_REDIRECT|INVALID_REDIRECT)": "BAD_REDIRECT",
    r"ERR_(UNSAFE_PORT|INVALID_URL)|invalid URL": "INVALID_PARAMS",
    r"ERR_INVALID_AUTH_CREDENTIALS": "LOGIN_FAILED",
    r"ERR_ABORTED|Download is starting": "NOT_A_PAGE",
}


class PageSession:
    """A page and the state of its network requests."""

    def __init__(self, page: Page, proxy: SocksProxy | None, ctx: Context) -> None:
        self.page = page
        self._proxy, self._ctx = proxy, ctx
        self._pending: set[Request] = set()
        self._last_data_time = -math.inf
        #: The main frame's latest navigation request; a script may navigate again.
        self._navigation: Request | None = None
        self._response: Response | None = None
        page.on("request", self._on_request)
        page.on("response", self._on_response)
        page.on("requestfinished", self._on_request_done)
        page.on("requestfailed", self._on_request_done)
        page.on("websocket", self._on_websocket)

    def _on_request(self, request: Request) -> None:
        if request.resource_type not in ("eventsource", "media"):
            self._pending.add(request)
        with suppress(Error):  # The first request of a pop-up has no frame yet.
            if request.is_navigation_request() and request.frame == self.page.main_frame:
                self._navigation, self._response = request, None

    def _on_response(self, response: Response) -> None:
        if response.request == self._navigation:
            self._response = response

    def _on_request_done(self, request: Request) -> None:
        self._pending.discard(request)
        if request.resource_type in ("fetch", "xhr"):
            self._on_data()

    def _on_websocket(self, socket: WebSocket) -> None:
        self._on_data()
        socket.on("framereceived", self._on_data)

    def _on_data(self, *_: object) -> None:
        self._last_data_time = time.monotonic()

    async def load_url(self, url: str) -> None:
        await self.page.add_init_script(_TRACK_TIMERS_JS)
        try:
            await self.page.goto(url, wait_until="commit")
        except Error as error:
            raise self._get_navigation_error() or _make_browser_error(url, error.message) from None
        if failure := self._get_navigation_error():
            raise failure
        await self.wait_until_idle()

    async def wait_until_idle(self) -> None:
        """Wait until the page is loaded and idle, for at most `LOAD_TIMEOUT_SECONDS`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(LOAD_TIMEOUT_SECONDS):
                await self.page.wait_for_load_state("load")
                loaded_at = time.monotonic()
                while not await self._is_idle(time.monotonic() - loaded_at):
                    await asyncio.sleep(_POLL_SECONDS)
                return
        self._ctx.degrade("high", f"{redact_url(self.page.url)} had not finished loading.")
        # A stalled script, stylesheet or font would block rendering indefinitely.
        cdp_session = await self.page.context.new_cdp_session(self.page)
        await cdp_session.send("Page.stopLoading")

    async def _is_idle(self, elapsed: float) -> bool:
        if elapsed > _IDLE_TIMEOUT_SECONDS:
            # Stop waiting for data, but not for the document or a font, which block rendering.
            return not any(
                request == self._navigation or request.resource_type == "font"
                for request in self._pending
            )
        if not self._is_network_idle():
            return False
        try:
            return await self.page.evaluate(_IS_IDLE_JS) and self._is_network_idle()
        except Error:
            # `evaluate` fails while the page is navigating.
            if self.page.is_closed():
                raise
            return False

    def _is_network_idle(self) -> bool:
        return not self._pending and time.monotonic() - self._last_data_time > _IDLE_WINDOW_SECONDS

    async def wait_for_element(self, selector: str) -> Locator:
        """Wait until `selector` matches a visible element, and return all visible matches."""
        matches = self.page.locator(selector).filter(visible=True)
        try:
            async with asyncio.timeout(LOAD_TIMEOUT_SECONDS):
                await matches.first.wait_for()
        except TimeoutError:
            message = f'nothing visible on {redact_url(self.page.url)} matches "{selector}"'
            raise self._get_navigation_error() or SkillError("ELEMENT_NOT_FOUND", message) from None
        except Error as error:
            if not re.search(r"selector|Unknown engine|XPath", error.message.splitlines()[0]):
                raise
            raise SkillError("INVALID_PARAMS", f'"{selector}" is not a CSS selector') from None
        return matches

    async def take_screenshot(self, element: Locator | None = None, **options: Any) -> bytes:
        capture = partial((element or self.page).screenshot, animations="disabled", **options)
        try:
            return await capture()
        except Error as error:
            # Chromium returns this error until it has rendered the first frame.
            if "Unable to capture screenshot" not in error.message:
                raise
        await asyncio.sleep(_IDLE_WINDOW_SECONDS)
        return await capture()

    def check_outcome(self) -> None:
        """Raise if the page is an error page, and degrade the result if hosts were blocked."""
        if failure := self._get_navigation_error():
            raise failure
        if denied := self._proxy.denied_hosts if self._proxy else []:
            hosts = ", ".join(denied[:_MAX_LISTED_HOSTS]) + " and more" * (
                len(denied) > _MAX_LISTED_HOSTS
            )
            url = redact_url(self.page.url)
            note = f"Parts of {url} are missing: this caller may not reach {hosts}."
            self._ctx.degrade("high", note)

    def _get_navigation_error(self) -> SkillError | None:
        if (request := self._navigation) is None:
            return None
        if response := self._response:
            if response.status >= 400:
                return make_status_error(request.url, response.status, response.headers)
            if response.headers.get("content-type", "").startswith("application/pdf"):
                return _make_not_a_page_error(request.url)
        # An aborted navigation leaves the page unchanged.
        if not request.failure or "ERR_ABORTED" in request.failure:
            return None
        parts = urlsplit(request.url)
        endpoint = parts.hostname or "", parts.port or (80 if parts.scheme == "http" else 443)
        proxy_error = self._proxy.failures.get(endpoint) if self._proxy else None
        return proxy_error or _make_browser_error(request.url, request.failure)


def _make_not_a_page_error(url: str) -> SkillError:
    message = f'{redact_url(url)} is not a web page; fetch it with http_get and "format: file"'
    return SkillError("NOT_A_PAGE", message)


def _make_browser_error(url: str, message: str) -> SkillError:
    # The rest of Playwright's message repeats the unredacted URL.
    reason = re.split(r"\n| at http", message)[0].split(": ", 1)[-1]
    codes = (code for pattern, code in _ERROR_CODES.items() if re.search(pattern, reason))
    if (code := next(codes, "UNAVAILABLE")) == "NOT_A_PAGE":
        return _make_not_a_page_error(url)
    return SkillError(code, f"the browser could not load {redact_url(url)}: {reason}")


@asynccontextmanager
async def open_page_session(
    ctx: Context, url: str, viewport: ViewportSize, delay: float
) -> AsyncIterator[PageSession]:
    """Yield a session for `url` once the page is idle. Browser errors become SkillError."""
    if not url.lower().startswith(("http://", "https://")):
        raise SkillError("INVALID_PARAMS", f'"{redact_url(url)}" is not an http or https URL')
    try:
        async with start_proxy(ctx) as proxy, open_isolated_page(ctx, viewport, proxy) as page:
            session = PageSession(page, proxy, ctx)
            await session.load_url(url)
            await asyncio.sleep(delay)
            yield session
            session.check_outcome()
    except Error as error:
        raise _make_browser_error(url, error.message) from None
