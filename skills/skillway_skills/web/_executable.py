"""Locates a Chromium executable."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from skillway import SkillError

#: Names on PATH or absolute paths, in order of preference.
_EXECUTABLES = (
    "chromium-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "microsoft-edge",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
    r"C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe",
)
#: Cache directories, relative to the home directory, where Playwright downloads browsers.
_CACHE_DIRS = (".cache", "Library/Caches", "AppData/Local")


def find_browser(env: Mapping[str, str], *extra_paths: str) -> str:
    if configured := env.get("SKILLWAY_BROWSER"):
        candidates = [str(Path(configured).expanduser())]
        message = f'SKILLWAY_BROWSER names "{configured}", which is not an executable'
    else:
        candidates = [*_EXECUTABLES, *extra_paths]
        message = (
            'no Chromium is installed; run "apt install chromium" or "playwright install '
            'chromium", or set SKILLWAY_BROWSER to its path'
        )
    if executable := next(filter(None, map(shutil.which, candidates)), None):
        return executable
    raise SkillError("NOT_CONFIGURED", message)


def check_browser_installed(env: Mapping[str, str]) -> None:
    """Raise if no browser is installed. Any Playwright cache passes, since it is slow to query."""
    has_cache = "PLAYWRIGHT_BROWSERS_PATH" in os.environ or any(
        (Path.home() / cache_dir / "ms-playwright").is_dir() for cache_dir in _CACHE_DIRS
    )
    if env.get("SKILLWAY_BROWSER") or not has_cache:
        find_browser(env)
