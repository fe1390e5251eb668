"""The `web_screenshot` and `web_text` skills."""

import re
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

from skillway import Context, SkillError, Url, skill
from skillway_skills.web._executable import check_browser_installed
from skillway_skills.web._statuses import HTTP_ERRORS, redact_url, strip_userinfo

if TYPE_CHECKING:
    from skillway_skills.web._page_session import PageSession

#: Screenshot size limits, in pixels.
MAX_HEIGHT = 20_000
MAX_WIDTH = 4096
MAX_TEXT_LENGTH = 5_000_000
_SKILL_OPTIONS: dict[str, Any] = {
    "domain": "web",
    "weight": "medium",
    "timeout": "1m",
    "errors": [*HTTP_ERRORS, "ELEMENT_NOT_FOUND", "NOT_A_PAGE", "NOT_CONFIGURED"],
    "requires": {"playwright": "skillway[web]"},
    "preflight": check_browser_installed,
    "optional_env": ["SKILLWAY_BROWSER", "SKILLWAY_BROWSER_SANDBOX"],
}
_LOAD_LAZY_IMAGES_JS = """() => [...document.querySelectorAll('img[loading=lazy]')]
    .map(image => image.loading = 'eager').length"""
_PAGE_SIZE_JS = """() => ['scrollWidth', 'scrollHeight'].map(side =>
    Math.max(document.documentElement[side], document.body?.[side] ?? 0))"""
# innerText omits shadow DOM content, so elements that contain any are traversed manually.
# The text is truncated in the browser, so that a huge page is never copied out of it.
_EXTRACT_TEXT_JS = r"""(elements, maxLength) => {
    const getShadowNodes = node =>
        node.shadowRoot?.childNodes ?? node.assignedNodes?.({flatten: true});
    const getText = node => {
        if (node.nodeType == Node.TEXT_NODE) return node.data.replace(/\s+/g, " ");
        if (node.nodeType != Node.ELEMENT_NODE) return "";
        const display = getComputedStyle(node).display;
        if (display == "none") return "";
        const text = [node, ...node.querySelectorAll("*")].some(getShadowNodes)
            ? [...getShadowNodes(node) ?? node.childNodes].map(getText).join("")
                .replace(/ *\n\s*/g, "\n")
            : node.innerText ?? node.textContent;
        return /^(inline|contents)/.test(display) ? text : `\n${text}\n`;
    };
    return elements.map(node => getText(node).trim()).join("\n").slice(0, maxLength).toWellFormed();
}"""

_ViewportPixels = Annotated[int, Field(ge=200, le=MAX_WIDTH)]
_WaitSeconds = Annotated[float, Field(ge=0, le=30)]


class Screenshot(BaseModel):
    path: Path
    title: str
    url: str = Field(description="The page's address, after any redirects.")
    taken: datetime


class PageText(BaseModel):
    text: str
    title: str
    url: str = Field(description="The page's address, after any redirects.")


def _is_png(screenshot: Screenshot) -> bool:
    with screenshot.path.open("rb") as file:
        return file.read(4) == b"\x89PNG"


@skill(
    effect="read",
    expect=_is_png,
    use_when=["someone wants a picture of a web page, or of one part of it"],
    avoid_when=[
        "they want what the page says; use web_text",
        "they want several pages in one PDF; use snapshot_pages",
    ],
    examples=["Take a screenshot of https://example.com", "给这个网页截图"],
    **_SKILL_OPTIONS,
)
async def web_screenshot(
    url: Url,
    ctx: Context,
    selector: str | None = None,
    full_page: bool = False,
    width: _ViewportPixels = 1280,
    height: _ViewportPixels = 720,
    wait: _WaitSeconds = 0,
) -> Screenshot:
    """Open a web page in a browser and keep a PNG picture of it with the run.

    Args:
        selector: A CSS selector. The picture shows only the first visible element that matches.
        full_page: Whether to show the whole page, not just what fits the window.
        width: The window's width in pixels.
        height: The window's height in pixels.
        wait: Seconds to wait once the page has loaded, for one that draws late.
    """
    from skillway_skills.web._page_session import open_page_session

    async with open_page_session(ctx, url, {"width": width, "height": height}, wait) as session:
        if selector:
            png = await _capture_element(session, selector)
        elif full_page:
            png = await _capture_full_page(session, ctx)
        else:
            png = await session.take_screenshot()
        title, final_url = await session.page.title(), strip_userinfo(session.page.url)
    name = re.sub(r"\W+", "-", urlsplit(final_url).hostname or "page")[:60]
    path = ctx.artifact(f"{name}.png")
    path.write_bytes(png)
    timestamp = datetime.now().astimezone().replace(microsecond=0)
    return Screenshot(path=path, title=title, url=final_url, taken=timestamp)


async def _capture_element(session: "PageSession", selector: str) -> bytes:
    element = (await session.wait_for_element(selector)).first
    box = await element.bounding_box()
    if box and (box["width"] > MAX_WIDTH or box["height"] > MAX_HEIGHT):
        message = f"the element is over {MAX_WIDTH} by {MAX_HEIGHT} pixels; select a smaller one"
        raise SkillError("TOO_LARGE", message)
    return await session.take_screenshot(element)


async def _capture_full_page(session: "PageSession", ctx: Context) -> bytes:
    page = session.page
    # Lazy images load only on scroll, which a full-page screenshot does not trigger.
    if await page.evaluate(_LOAD_LAZY_IMAGES_JS):
        await session.wait_until_idle()
    width, height = await page.evaluate(_PAGE_SIZE_JS)
    if width > MAX_WIDTH or height > MAX_HEIGHT:
        url = redact_url(page.url)
        note = f"The screenshot of {url} is clipped to {MAX_WIDTH} by {MAX_HEIGHT} pixels."
        ctx.degrade("high", note)
    clip = {"x": 0, "y": 0, "width": MAX_WIDTH, "height": MAX_HEIGHT}
    return await session.take_screenshot(full_page=True, clip=clip)


@skill(
    effect="read",
    expect=lambda page: len(page.text) <= MAX_TEXT_LENGTH,
    use_when=["someone wants to read, search or summarise what a web page says"],
    avoid_when=[
        "the address is an API or a file; use http_get",
        "they want to see the page; use web_screenshot",
    ],
    examples=["What does https://example.com/news say?", "读取这个网页的文字内容"],
    **_SKILL_OPTIONS,
)
async def web_text(
    url: Url, ctx: Context, selector: str | None = None, wait: _WaitSeconds = 0
) -> PageText:
    """Open a web page in a browser, let its scripts run, and give the text that a reader sees.

    Args:
        selector: A CSS selector. Only the visible elements that match are read, one after another.
        wait: Seconds to wait once the page has loaded, for one that draws late.
    """
    from skillway_skills.web._page_session import open_page_session

    async with open_page_session(ctx, url, {"width": 1280, "height": 720}, wait) as session:
        page = session.page
        elements = await session.wait_for_element(selector) if selector else page.locator(":root")
        text = await elements.evaluate_all(_EXTRACT_TEXT_JS, MAX_TEXT_LENGTH + 1)
        title, final_url = await page.title(), strip_userinfo(page.url)
    if len(text) > MAX_TEXT_LENGTH:
        message = f'the page has over {MAX_TEXT_LENGTH:,} characters; read a part with "selector"'
        raise SkillError("TOO_LARGE", message)
    return PageText(text=text, title=title, url=final_url)
