"""One Chromium process per engine, with a new browser context per call."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from playwright.async_api import (
    Browser,
    Error,
    Page,
    Playwright,
    ProxySettings,
    ViewportSize,
    async_playwright,
)

from skillway import Context, SkillError
from skillway_skills.web._executable import find_browser
from skillway_skills.web._proxy import SocksProxy

CHROMIUM_FLAGS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-sync",
    "--no-first-run",
    # Without these it still contacts Google for component updates and form autofill.
    "--autofill-server-url=about:blank",
    "--component-updater=url-source=about:blank",
    # UDP bypasses a context's proxy. The headless shell has its own name for the WebRTC flag.
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
)
_DISABLED_FEATURES = (
    # Each context has a window, for which these features start unused renderer processes.
    "BackForwardCache InitialWebUI PreloadTopChromeWebUI RenderDocument "
    "SpareRendererForSitePerProcess WebUIOmniboxAimPopup WebUIOmniboxPopup "
    # This list overrides Playwright's, which disables these for stability and isolation.
    "AimEnabled AvoidCorsURLLoaderRestartOnRedirect AvoidUnnecessaryBeforeUnloadCheckSync "
    "DestroyProfileOnBrowserClose HttpsFirstBalancedModeAutoEnable HttpsUpgrades LensOverlay "
    "MediaRouter NetworkTimeServiceQuerying OptimizationHints PaintHolding PreconnectToSearch "
    "TcpPortRandomizationWin msEdgeUpdateLaunchServicesPreferredVersion msForceBrowserSignIn"
)


class SharedBrowser:
    """A browser that is launched on first use and relaunched after a crash."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._playwright: Playwright | None = None
        self._launch_task: asyncio.Task[Browser] | None = None
        self._prewarmed: asyncio.Task[Page] | None = None
        self._is_used = False

    async def open_page(self, proxy: SocksProxy | None) -> asyncio.Task[Page]:
        """Return a task that opens a page. Opening is slow, so one is prewarmed after two calls."""
        browser = await self._get_browser()
        if proxy:
            return asyncio.create_task(_create_page(browser, proxy))
        page_task = self._prewarmed or asyncio.create_task(_create_page(browser, None))
        if self._is_used:
            self._prewarmed = asyncio.create_task(_create_page(browser, None))
        self._is_used = True
        return page_task

    async def _get_browser(self) -> Browser:
        task = self._launch_task
        if not task or (task.done() and (task.exception() or not task.result().is_connected())):
            task = self._launch_task = asyncio.create_task(self._launch_browser())
        # One call's timeout must not cancel the launch that other calls are awaiting.
        return await asyncio.shield(task)

    async def _launch_browser(self) -> Browser:
        await self._stop_playwright()
        self._playwright = await async_playwright().start()
        executable = find_browser(self._env, self._playwright.chromium.executable_path)
        # Chromium refuses to use its sandbox as root.
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        sandbox = not is_root and self._env.get("SKILLWAY_BROWSER_SANDBOX") != "off"
        flags = [*CHROMIUM_FLAGS, f"--disable-features={_DISABLED_FEATURES.replace(' ', ',')}"]
        try:
            return await self._playwright.chromium.launch(
                executable_path=executable,
                args=flags,
                chromium_sandbox=sandbox,
                handle_sigint=False,
            )
        except Error as error:
            message = f"{executable} did not start: {error.message.splitlines()[0]}"
            if sandbox and "sandboxing failed" in error.message:
                message += "; if its sandbox cannot work here, set SKILLWAY_BROWSER_SANDBOX=off"
            raise SkillError("NOT_CONFIGURED", message) from None

    async def _stop_playwright(self) -> None:
        if prewarmed := self._prewarmed:
            self._prewarmed = None
            await asyncio.gather(prewarmed, return_exceptions=True)
        if playwright := self._playwright:
            self._playwright = None
            # Stopping the Playwright driver closes the browsers that it launched.
            await playwright.stop()

    async def aclose(self) -> None:
        if self._launch_task:
            await asyncio.wait([self._launch_task])
        await self._stop_playwright()


async def _create_page(browser: Browser, proxy: SocksProxy | None) -> Page:
    settings: ProxySettings | None = None
    if proxy:
        # Chromium bypasses the proxy for loopback addresses by default.
        settings = {"server": f"socks5://127.0.0.1:{proxy.port}", "bypass": "<-loopback>"}
    # `new_page` creates a dedicated context, which closes with the page.
    page = await browser.new_page(proxy=settings, accept_downloads=False)
    # Only the step's timeout applies.
    page.set_default_timeout(0)
    return page


@asynccontextmanager
async def open_isolated_page(
    ctx: Context, viewport: ViewportSize, proxy: SocksProxy | None
) -> AsyncIterator[Page]:
    """Open a blank page that shares no cookies, storage or cache with other pages."""
    page_task = await ctx.resource("browser", lambda: SharedBrowser(ctx.env)).open_page(proxy)

    async def close_page() -> None:
        with suppress(Error):
            await (await page_task).context.close()

    try:
        page = await asyncio.shield(page_task)
        if page.viewport_size != viewport:
            await page.set_viewport_size(viewport)
        yield page
    finally:
        # A cancelled call must not leave its page running in the shared browser.
        await asyncio.shield(close_page())
