"""Time twenty screenshots against Playwright with a browser per call.

    python benchmarks/screenshots.py [--rounds 3] [--browser chromium]

Each implementation is one process that captures the same twenty pages from a loopback server, with
the same Chromium and viewport. Playwright uses its defaults, plus the flags that disable Chromium's
background networking. Rounds are interleaved, so system load affects both. Results are medians.
"""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from shutil import which

from skillway_skills.web._browser import CHROMIUM_FLAGS

PAGE_COUNT = 20
PR_SET_CHILD_SUBREAPER = 36
WORKFLOW = """
inputs: {urls: array}
steps:
  shots:
    foreach: ${{ inputs.urls }}
    concurrency: CONCURRENCY
    skill: web_screenshot
    with:
      url: ${{ item }}
"""
BROWSER_PER_CALL = """
import asyncio, json, sys
from playwright.async_api import async_playwright

browser_path, flags, urls, concurrency = json.loads(sys.argv[1])

async def capture_page(playwright, semaphore, index, url):
    async with semaphore:
        browser = await playwright.chromium.launch(executable_path=browser_path, args=flags)
        page = await browser.new_page()
        await page.goto(url)
        await page.screenshot(path=f"{index}.png")
        await browser.close()

async def main():
    semaphore = asyncio.Semaphore(concurrency)
    async with async_playwright() as playwright:
        captures = (capture_page(playwright, semaphore, *item) for item in enumerate(urls))
        await asyncio.gather(*captures)

asyncio.run(main())
"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


def write_pages(directory):
    """Write pages that each have a stylesheet, an image and a script-generated table."""
    (directory / "style.css").write_text(
        "body {font-family: sans-serif} td {border: 1px solid teal}"
    )
    (directory / "logo.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg"><circle r="90"/></svg>'
    )
    for index in range(PAGE_COUNT):
        (directory / f"{index}.html").write_text(f"""<!doctype html>
            <link rel="stylesheet" href="style.css"><h1>Page {index}</h1><img src="logo.svg">
            <table id="prices"></table><script>
            for (let row = 0; row < 200; row++)
                prices.insertRow().innerHTML = `<td>Item ${{row}}<td>${{row * {index}}}`
            </script>""")


def measure_process(command, directory):
    """Return the wall and CPU seconds of `command`, including its descendant processes."""
    before = os.times()
    subprocess.run([sys.executable, *command], cwd=directory, check=True, stdout=subprocess.DEVNULL)
    wall = os.times().elapsed - before.elapsed
    with suppress(ChildProcessError):
        while True:
            os.wait()
    after = os.times()
    return wall, sum(after[2:4]) - sum(before[2:4])


def compare_screenshots(directory, browser_path, urls, concurrency, round_count):
    (directory / "shots.yaml").write_text(WORKFLOW.replace("CONCURRENCY", str(concurrency)))
    skillway_command = ["-m", "skillway", "run", "shots.yaml", f"urls={json.dumps(urls)}"]
    baseline_command = [
        "-c",
        BROWSER_PER_CALL,
        json.dumps([browser_path, CHROMIUM_FLAGS, urls, concurrency]),
    ]
    samples = [
        (
            *measure_process(skillway_command, directory),
            *measure_process(baseline_command, directory),
        )
        for _ in range(round_count)
    ]
    medians = [statistics.median(column) for column in zip(*samples, strict=True)]
    for clock, shared_seconds, per_call_seconds in zip(
        ("wall", "CPU"), medians[:2], medians[2:], strict=True
    ):
        print(
            f"concurrency {concurrency}, {clock}: web_screenshot {shared_seconds:.1f} s, "
            f"a browser per call {per_call_seconds:.1f} s, "
            f"ratio {per_call_seconds / shared_seconds:.1f}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--browser", default="chromium")
    options = parser.parse_args()
    browser_path = which(options.browser) or sys.exit(f"{options.browser} is not installed")
    # Chromium's subprocesses outlive their parent. As their subreaper we can count their CPU time.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        write_pages(directory)
        (directory / ".env").write_text(f"SKILLWAY_BROWSER={browser_path}")
        with ThreadingHTTPServer(
            ("127.0.0.1", 0), partial(QuietHandler, directory=temporary_directory)
        ) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            urls = [f"http://127.0.0.1:{server.server_port}/{n}.html" for n in range(PAGE_COUNT)]
            for concurrency in (4, 1):
                compare_screenshots(directory, browser_path, urls, concurrency, options.rounds)


if __name__ == "__main__":
    main()
