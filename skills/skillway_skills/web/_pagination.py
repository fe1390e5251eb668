"""Detects the records and the next-page link of a JSON API page by conventional field names."""

import re
from collections.abc import Iterator
from typing import Any

import httpx2

from skillway import SkillError
from skillway_skills.web._requests import merge_params
from skillway_skills.web._statuses import redact_url

_MAX_FIELD_DEPTH = 4
_MASK = "***"
# These match the end of a field path after `_normalize_path`.
_RECORDS = re.compile(r"(data|items|results?|records|values?|entries|rows|hits|content)$")
_NOT_RECORDS = re.compile(r"(links|errors|warnings)$")
_NEXT = re.compile(r"(next(page)?(url|uri|link|href|cursor|token)?|endcursor|continuationtoken)$")
_HAS_MORE = re.compile(r"(more|hasnext(page)?|morerecords)$")
_TOTAL = re.compile(r"(total(count|items|records|results|entries|elements|size)?|^count)$")
_PAGE_COUNT = re.compile(r"(pages|pagecount|lastpage)$")
_PAGE_NUMBER = re.compile(r"(^|meta|paging|pagination|current)page(number)?$")
_LINK = re.compile(r"https?://|[/?]|[\w./-]+\?")


class ApiPage:
    """One page of a paginated JSON response."""

    def __init__(self, response: httpx2.Response, body: Any, records_field: str) -> None:
        self._url = response.request.url
        self._response = response
        self._fields = dict(_flatten_fields(body))
        if body is None or isinstance(body, list):
            records = body or []
        else:
            records = self._get_field(records_field or self._detect_records_field()) or []
        if not isinstance(records, list) or not all(isinstance(item, dict) for item in records):
            raise self._make_error(
                'has records that are not a list of objects; set "records_field"'
            )
        self.records: list[dict[str, Any]] = records

    @property
    def total_count(self) -> int:
        """The total record count that the API reports, or 0 if it reports none."""
        header = self._response.headers.get("x-total-count", "")
        return int(header) if header.isdecimal() else self._find_number(_TOTAL)

    def get_next_url(self, paging: str, parameter: str, next_field: str) -> httpx2.URL | None:
        """Return the next page's URL, or None if this is the last page."""
        if paging in ("page", "offset"):
            return self._increment_url(paging, parameter)
        has_more = [item for item in self._find_values(_HAS_MORE) if type(item) is bool]
        if has_more and not any(has_more):
            return None
        # APIs often omit the field on the last page.
        values = [self._fields.get(next_field)] if next_field else self._find_values(_NEXT)
        tokens = [str(item) for item in values if item and type(item) in (str, int)]
        links = [token for token in tokens if next_field or _LINK.match(token)]
        if paging == "cursor" and tokens:
            cursor = next((token for token in tokens if token not in links), tokens[0])
            return merge_params(self._url, {parameter: cursor})
        if link := self._response.links.get("next", {}).get("url") or next(iter(links), None):
            return self._resolve_link(link)
        if (
            tokens
            or any(has_more)
            or self._find_number(_PAGE_COUNT) > self._find_number(_PAGE_NUMBER) > 0
        ):
            raise self._make_error(
                'has more pages but no link to them; set "paging" to cursor, page or offset, with '
                'the query\'s "parameter" and any "next_field"'
            )
        return None

    def _increment_url(self, paging: str, parameter: str) -> httpx2.URL | None:
        if not self.records:
            return None
        current = self._url.params.get(parameter, "1" if paging == "page" else "0")
        if not current.isdecimal():
            raise self._make_error(f'has "{parameter}" in its query, but not as a number')
        step = 1 if paging == "page" else len(self.records)
        return merge_params(self._url, {parameter: int(current) + step})

    def _resolve_link(self, link: str) -> httpx2.URL:
        try:
            url = self._url.join(link).copy_with(userinfo=b"")
        except (httpx2.InvalidURL, ValueError):
            raise self._make_error("has a next-page link that is not a valid URL") from None
        # An API behind a TLS-terminating proxy often generates http links.
        if url.netloc == self._url.netloc and self._url.scheme == "https":
            return url.copy_with(scheme="https")
        return url

    def _detect_records_field(self) -> str:
        candidates = [
            path
            for path, value in self._fields.items()
            if isinstance(value, list)
            and all(isinstance(item, dict) for item in value)
            and not _NOT_RECORDS.search(_normalize_path(path))
        ]
        for matches in (
            candidates,
            [path for path in candidates if _RECORDS.search(_normalize_path(path))],
        ):
            if len(matches) == 1:
                return matches[0]
        names = ", ".join(candidates or list(self._fields)[:20])
        raise self._make_error(
            f'has no single list of records; set "records_field" (it has {names})'
        )

    def _get_field(self, path: str) -> Any:
        if path not in self._fields:
            raise self._make_error(
                f'has no field "{path}" (it has {", ".join([*self._fields][:20])})'
            )
        return self._fields[path]

    def _find_values(self, pattern: re.Pattern[str]) -> list[Any]:
        return [
            value for path, value in self._fields.items() if pattern.search(_normalize_path(path))
        ]

    def _find_number(self, pattern: re.Pattern[str]) -> int:
        return max((item for item in self._find_values(pattern) if type(item) is int), default=0)

    def _make_error(self, reason: str) -> SkillError:
        return SkillError("PAGING_FAILED", f"{redact_url(self._url)} {reason}")


def restore_secrets(first_url: httpx2.URL, url: httpx2.URL) -> httpx2.URL:
    """Restore secrets from `first_url` that output masking replaced with `***` in `url`."""
    masked = [name for name, value in url.params.items() if _MASK in value]
    url = merge_params(url, {name: first_url.params.get(name) for name in masked})
    return url.copy_with(path=first_url.path) if _MASK in url.path else url


def _flatten_fields(value: Any, prefix: str = "", depth: int = 1) -> Iterator[tuple[str, Any]]:
    """Yield `(dotted_path, value)` for each field outside the records."""
    if isinstance(value, dict) and depth <= _MAX_FIELD_DEPTH:
        for name, child in value.items():
            yield prefix + name, child
            yield from _flatten_fields(child, f"{prefix}{name}.", depth + 1)
    elif isinstance(value, list) and prefix.endswith("links."):
        for link in value:
            if isinstance(link, dict) and "rel" in link:
                yield f"{prefix}{link['rel']}", link.get("href")


def _normalize_path(path: str) -> str:
    return re.sub(r"[\W_]+", "", path.lower())
