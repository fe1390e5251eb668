"""Data loading, scoring and response caching for the benchmarks on public evaluation sets.

The sets are read from `../shared/evals`, next to the repository. Model responses are cached in
`CACHE_DIRECTORY`, so an interrupted benchmark resumes without repeating requests.
"""

from __future__ import annotations

import hashlib
import json
import random
import re
import time
from pathlib import Path
from typing import Any

import httpx2

DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "evals"
CACHE_DIRECTORY = Path.home() / ".cache" / "skillway-benchmarks"
SEED = 4

Case = dict[str, Any]


def read_jsonl(path: str) -> list[Case]:
    return [json.loads(line) for line in (DATA_DIRECTORY / path).read_text("utf-8").splitlines()]


def split_cases(cases: list[Case], sample_size: int) -> tuple[list[Case], list[Case]]:
    """Split `cases` into a fixed evaluation sample and a development set for tuning prompts."""
    rng = random.Random(SEED)
    evaluation_cases = rng.sample(cases, sample_size)
    development_cases = [case for case in cases if case not in evaluation_cases]
    rng.shuffle(development_cases)
    return evaluation_cases, development_cases


def normalize_value(value: Any) -> Any:
    """Normalize `value` for comparison, following the evaluation sets' scoring rules."""
    if isinstance(value, str):
        return re.sub(r"[ ,./\-_*^]", "", value.lower()).replace("'", '"')
    if isinstance(value, list):
        return [normalize_value(item) for item in value]
    if isinstance(value, dict):
        return {key: normalize_value(item) for key, item in value.items() if item is not None}
    # In Python True == 1, but the scoring rules distinguish them.
    return (value,) if isinstance(value, bool) else value


class CachingTransport(httpx2.BaseTransport):
    """Caches responses on disk, and totals the tokens and latency of the original requests."""

    def __init__(self) -> None:
        self._transport = httpx2.HTTPTransport()
        self.request_count = self.prompt_tokens = self.completion_tokens = 0
        self.seconds = 0.0
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        cache_file = CACHE_DIRECTORY / f"{hashlib.sha256(request.read()).hexdigest()}.json"
        if not cache_file.exists():
            start_time = time.perf_counter()
            response = self._transport.handle_request(request)
            if response.status_code not in (200, 400):
                return response
            body = json.loads(response.read())
            seconds = time.perf_counter() - start_time
            cache_file.write_text(json.dumps([response.status_code, body, seconds]))
        status, body, seconds = json.loads(cache_file.read_text())
        usage = body.get("usage", {})
        self.request_count += 1
        self.prompt_tokens += usage.get("prompt_tokens", 0)
        self.completion_tokens += usage.get("completion_tokens", 0)
        self.seconds += seconds
        return httpx2.Response(status, json=body)

    def format_cost(self, case_count: int) -> str:
        return (
            f"a case: {self.request_count / case_count:.1f} requests, "
            f"{self.prompt_tokens / case_count:.0f} + "
            f"{self.completion_tokens / case_count:.0f} tokens, {self.seconds / case_count:.1f} s"
        )
