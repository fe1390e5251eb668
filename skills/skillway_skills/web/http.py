"""The `http_get` and `http_send` skills."""

from collections.abc import Sequence
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, Field

from skillway import Context, SkillError, Url, skill
from skillway_skills.web._statuses import HTTP_ERRORS

if TYPE_CHECKING:
    import httpx2

_Scalar = str | int | float | bool
_Fields = dict[str, _Scalar | list[_Scalar] | None]
_Status = Annotated[int, Field(ge=200, le=599)]


class HttpResult(BaseModel):
    status: int
    url: str = Field(description="Where the answer came from, after any redirects.")
    headers: dict[str, str] = Field(description="By lower-case name, without cookies.")
    data: Any = Field(None, description="The body, if it is JSON.")
    text: str | None = Field(None, description="The body, if it is other text.")
    path: Path | None = Field(None, description="The body, if it was saved as a file.")


def _build_result(response: "httpx2.Response", body: dict[str, Any]) -> HttpResult:
    headers = {name: value for name, value in response.headers.items() if name != "set-cookie"}
    url = str(response.request.url)
    return HttpResult(status=response.status_code, url=url, headers=headers, **body)


def _is_complete(result: HttpResult) -> bool:
    return result.status >= 200 and (result.path is None or result.path.is_file())


@skill(
    effect="read",
    domain="web",
    timeout="2m",
    errors=[*HTTP_ERRORS, "PARSE_FAILED"],
    expect=_is_complete,
    use_when=["data is to be fetched from a web API, or a file downloaded from an address"],
    avoid_when=[
        "they want the text of a web page as a reader sees it; use web_text",
        "the request changes something; use http_send",
    ],
    examples=["Fetch https://api.example.com/orders/17", "下载这个链接的文件"],
)
async def http_get(
    url: Url,
    ctx: Context,
    params: _Fields | None = None,
    headers: dict[str, str] | None = None,
    format: Literal["auto", "json", "text", "file"] = "auto",
    accept_statuses: Sequence[_Status] = (),
) -> HttpResult:
    """Fetch an address with HTTP GET: JSON as `data`, other text as `text`, the rest as a file.

    Args:
        params: Values to add to the address's query. A list repeats its name.
        headers: Such as Authorization. They are not passed on to another origin.
        format: How to read the body. `auto` goes by its media type; `file` saves it at `path`.
        accept_statuses: Statuses besides 2xx to return as an answer, such as 404.
    """
    from skillway_skills.web._bodies import read_body
    from skillway_skills.web._client import open_response
    from skillway_skills.web._requests import build_request, merge_params, parse_http_url

    request = build_request("GET", merge_params(parse_http_url(url), params or {}), headers)
    async with open_response(ctx, request, accept_statuses) as response:
        return _build_result(response, await read_body(response, format, ctx))


@skill(
    effect="once",
    domain="web",
    timeout="2m",
    errors=HTTP_ERRORS,
    expect=_is_complete,
    use_when=["data is to be posted to a web API or a webhook, or something changed through one"],
    avoid_when=["data is only to be fetched; use http_get", "it is an e-mail; use email_send"],
    examples=["Post this order to https://api.example.com/orders", "把这条消息发送到这个 webhook"],
)
async def http_send(
    url: Url,
    ctx: Context,
    method: Literal["POST", "PUT", "PATCH", "DELETE"] = "POST",
    json: Any = None,
    form: _Fields | None = None,
    text: str | None = None,
    headers: dict[str, str] | None = None,
    accept_statuses: Sequence[_Status] = (),
) -> HttpResult:
    """Send an HTTP request that changes something, with an Idempotency-Key, and give its answer.

    Args:
        json: The body, to send as JSON. Give at most one of json, form and text.
        form: The body, as the fields of a web form.
        text: The body, as it is. Name its Content-Type in headers if it is not plain text.
        headers: Such as Authorization. They are not passed on to another origin.
        accept_statuses: Statuses besides 2xx and 303 that mean success here, such as 302.
    """
    import httpx2

    from skillway_skills.web._bodies import read_body
    from skillway_skills.web._client import send_mutation
    from skillway_skills.web._requests import build_request, parse_http_url

    if sum(body is not None for body in (json, form, text)) > 1:
        raise SkillError("INVALID_PARAMS", 'give only one of "json", "form" and "text"')
    default_headers = {"Idempotency-Key": ctx.idempotency_key}
    if text is not None:
        default_headers["Content-Type"] = "text/plain; charset=utf-8"
    try:
        request = build_request(
            method,
            parse_http_url(url),
            default_headers | (headers or {}),
            json=json,
            data=form,
            content=text,
        )
    except UnicodeError as error:
        raise SkillError(
            "INVALID_PARAMS", f"the request contains invalid Unicode: {error}"
        ) from None
    async with aclosing(await send_mutation(ctx, request, accept_statuses)) as response:
        try:
            return _build_result(response, await read_body(response, "auto", ctx))
        except (SkillError, httpx2.HTTPError) as error:
            # The request was applied, so an unreadable response must not fail the step.
            cause = error.code if isinstance(error, SkillError) else "UNAVAILABLE"
            ctx.degrade("high", f"The request succeeded, but its response is unreadable ({cause}).")
            return _build_result(response, {})
