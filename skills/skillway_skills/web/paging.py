"""The `http_page` skill, which reads a paginated JSON API."""

import json
from hashlib import sha256
from typing import Any, Literal

from pydantic import BaseModel, Field

from skillway import Context, SkillError, Url, skill
from skillway_skills.web._statuses import HTTP_ERRORS, redact_url

Paging = Literal["link", "cursor", "page", "offset"]


class PageCursor(BaseModel):
    url: str
    seen: int = Field(description="How many records the pages before it held.")
    digest: str = Field(description="Of the page before it, to notice an API that repeats itself.")


class PageResult(BaseModel):
    records: list[dict[str, Any]]
    next: PageCursor | None = Field(description="Where the next page is; null after the last.")


@skill(
    effect="read",
    domain="web",
    timeout="2m",
    errors=[*HTTP_ERRORS, "PARSE_FAILED", "PAGING_FAILED"],
    expect=lambda page: page.next is None or page.next.seen >= len(page.records),
    use_when=["a workflow repeats a step to read all the records of a paged JSON API"],
    avoid_when=[
        "one request gives all that is needed; use http_get",
        "every page is to be copied into a database; use sync_api",
    ],
    examples=["Read the next page of https://api.example.com/customers"],
)
async def http_page(
    url: Url,
    ctx: Context,
    position: PageCursor | None = None,
    headers: dict[str, str] | None = None,
    paging: Paging = "link",
    parameter: str = "",
    records_field: str = "",
    next_field: str = "",
) -> PageResult:
    """Fetch one page of records from a JSON API, and find out where the next page is.

    Args:
        url: The first page.
        position: The `next` of the page before. Without it, the first page is fetched.
        headers: Such as Authorization. They are not passed on to another origin.
        paging: How the API leads on: by a link in the Link header or the body, by a cursor in the
            body, or by counting pages or records until a page is empty.
        parameter: The query parameter that takes the cursor, page or offset, if named otherwise.
        records_field: The field with the records, such as `data.users`, if that is in doubt.
        next_field: The field with the next link or cursor, if its name is unusual.
    """
    from skillway_skills.web._bodies import read_json
    from skillway_skills.web._client import open_response
    from skillway_skills.web._pagination import ApiPage, restore_secrets
    from skillway_skills.web._requests import build_request, parse_http_url

    first_url = parse_http_url(url)
    page_url = restore_secrets(first_url, parse_http_url(position.url)) if position else first_url
    if page_url.origin != first_url.origin:
        message = (
            f"the next page, {redact_url(page_url)}, "
            f"is not at the origin of the first, {redact_url(first_url)}"
        )
        raise SkillError("PAGING_FAILED", message)
    request = build_request(
        "GET",
        page_url.copy_with(userinfo=first_url.userinfo),
        {"Accept": "application/json"} | (headers or {}),
    )
    # Some page-numbered APIs return 404 after the last page.
    accept_statuses = [404] if position and paging == "page" else []
    async with open_response(ctx, request, accept_statuses) as response:
        body = await read_json(response) if response.is_success else None
    page = ApiPage(response, body, records_field)
    seen = len(page.records) + (position.seen if position else 0)
    digest = sha256(json.dumps(page.records).encode()).hexdigest()[:16]
    next_url = page.get_next_url(paging, parameter or paging, next_field)
    if next_url == request.url or (position and page.records and digest == position.digest):
        message = (
            f'{redact_url(first_url)} returned the same page twice; check "paging" and "parameter"'
        )
        raise SkillError("PAGING_FAILED", message)
    if next_url:
        return PageResult(
            records=page.records, next=PageCursor(url=str(next_url), seen=seen, digest=digest)
        )
    if (total := page.total_count) > seen:
        note = f'The API reports {total:,} records but led to only {seen:,}; check "paging".'
        ctx.degrade("low", note)
    return PageResult(records=page.records, next=None)
