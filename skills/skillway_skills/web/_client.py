"""Sends HTTP requests and follows redirects, checking each hop against the allowed hosts."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Collection
from contextlib import aclosing, asynccontextmanager
from functools import partial
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2

from skillway import Context, SkillError
from skillway_skills.web._bodies import read_error_text
from skillway_skills.web._requests import is_http_url
from skillway_skills.web._statuses import make_status_error, redact_url

MAX_REDIRECTS = 10
#: Only connecting has its own timeout; the step's timeout bounds the rest.
_TIMEOUT = httpx2.Timeout(None, connect=10)
_CONNECT_ERRORS = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
#: Any other header may contain a secret, regardless of its name.
_PUBLIC_HEADERS = frozenset({"accept", "accept-encoding", "accept-language", "range", "user-agent"})


@asynccontextmanager
async def open_response(
    ctx: Context,
    request: httpx2.Request,
    accept_statuses: Collection[int] = (),
    *,
    check_host: bool = True,
) -> AsyncIterator[httpx2.Response]:
    """Yield the successful response with its body unread. Every failure raises SkillError.

    Args:
        accept_statuses: Additional status codes that count as success.
        check_host: False for a URL that the operator configured and no caller can choose.
    """
    try:
        async with aclosing(
            await _follow_redirects(ctx, request, accept_statuses, check_host)
        ) as response:
            yield response
    except httpx2.DecodingError as error:
        message = f"the response from {redact_url(request.url)} cannot be decompressed: {error}"
        raise SkillError("PARSE_FAILED", message) from None
    except httpx2.TransportError as error:
        raise SkillError("UNAVAILABLE", _describe_disconnect(request, error)) from None


async def _follow_redirects(
    ctx: Context, request: httpx2.Request, accept_statuses: Collection[int], check_host: bool
) -> httpx2.Response:
    for _ in range(MAX_REDIRECTS + 1):
        response = await _send_once(ctx, request, check_host)
        if response.is_success or response.status_code in accept_statuses:
            return response
        async with aclosing(response):
            if not response.has_redirect_location:
                raise await _read_status_error(response)
            request = _build_redirect(response)
    raise _make_redirect_limit_error(request)


async def send_mutation(
    ctx: Context, request: httpx2.Request, accept_statuses: Collection[int]
) -> httpx2.Response:
    """Send a state-changing `request` and return the successful response. The caller closes it.

    Raises SkillError if the server definitely did not apply it, and ConnectionError if it may have.
    """
    for _ in range(MAX_REDIRECTS + 1):
        try:
            response = await _send_once(ctx, request, check_host=True)
        except httpx2.HTTPError as error:
            raise ConnectionError(_describe_disconnect(request, error)) from None
        status = response.status_code
        # 303 See Other means that the request was applied.
        if response.is_success or status == 303 or status in accept_statuses:
            return response
        async with aclosing(response):
            if status not in (307, 308):
                status_failure = await _read_status_error(response)
                raise (
                    status_failure
                    if _was_not_applied(response)
                    else ConnectionError(status_failure.message)
                )
            target = _build_redirect(response)
        if target.url.origin != request.url.origin:
            message = (
                f"{redact_url(request.url)} redirects to {redact_url(target.url)}, "
                "and the body is not "
                "forwarded to another origin; use that URL if you trust it"
            )
            raise SkillError("BAD_REDIRECT", message)
        request = target
    raise _make_redirect_limit_error(request)


def _was_not_applied(response: httpx2.Response) -> bool:
    # A gateway also returns 503 if it loses its upstream mid-request, but without Retry-After.
    is_throttled = response.status_code == 503 and "retry-after" in response.headers
    return response.is_client_error or response.status_code in (501, 505) or is_throttled


def _build_redirect(response: httpx2.Response) -> httpx2.Request:
    """Build the redirected request. A cross-origin one keeps only `_PUBLIC_HEADERS`."""
    request = response.request
    try:
        url = request.url.join(response.headers["location"]).copy_with(userinfo=b"")
    except (KeyError, httpx2.InvalidURL, ValueError):
        url = httpx2.URL()
    if not is_http_url(url):
        message = (
            f"{redact_url(request.url)} redirects to a location that is not an http or https URL"
        )
        raise SkillError("BAD_REDIRECT", message)
    is_same_origin = url.origin == request.url.origin
    headers = [
        (name, value)
        for name, value in request.headers.raw
        if is_same_origin or name.decode().lower() in _PUBLIC_HEADERS
    ]
    return httpx2.Request(request.method, url, headers=headers, content=request.content)


async def _send_once(ctx: Context, request: httpx2.Request, check_host: bool) -> httpx2.Response:
    """Send `request` and read the response headers. Raises SkillError if it cannot connect."""
    origin = f"{request.url.scheme}://{request.url.netloc.decode()}"
    addresses = await asyncio.to_thread(ctx.check_url, origin) if check_host else []
    # The pool keys pinned connections by IP address and would reuse one for another hostname.
    # A write sent on a stale keep-alive connection would have an unknown outcome.
    keep_alive = request.method == "GET" and not addresses
    factory = partial(_create_client, keep_alive=keep_alive, use_proxy=not addresses)
    client = ctx.resource(("http", keep_alive, not addresses), factory)
    for attempt in [_pin_request(request, address) for address in addresses] or [request]:
        try:
            response = await client.send(attempt, stream=True)
        except _CONNECT_ERRORS as error:
            failure = _make_connect_error(origin, error)
        else:
            response.request = request
            return response
    raise failure


def _pin_request(request: httpx2.Request, address: str) -> httpx2.Request:
    """Copy `request` with `address` as its host. TLS still verifies the original hostname."""
    return httpx2.Request(
        request.method,
        request.url.copy_with(host=address),
        headers=request.headers,
        stream=request.stream,
        extensions={"sni_hostname": request.url.raw_host.decode()},
    )


def _create_client(*, keep_alive: bool, use_proxy: bool) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        verify=httpx2.create_ssl_context(),
        trust_env=use_proxy,
        timeout=_TIMEOUT,
        limits=httpx2.Limits(
            max_connections=None, max_keepalive_connections=32 if keep_alive else 0
        ),
        # All callers share the client, so it must not store cookies.
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
    )


async def _read_status_error(response: httpx2.Response) -> SkillError:
    detail = await read_error_text(response)
    if response.has_redirect_location:
        detail = f"it points to {redact_url(response.headers['location'])}"
    return make_status_error(response.request.url, response.status_code, response.headers, detail)


def _make_connect_error(origin: str, error: Exception) -> SkillError:
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    if cause and not isinstance(cause, ssl.SSLEOFError | ssl.SSLWantReadError):
        return SkillError("TLS_FAILED", f"the TLS handshake with {origin} failed: {cause}")
    return SkillError("UNAVAILABLE", f"{origin} cannot be reached: {str(error) or 'no response'}")


def _describe_disconnect(request: httpx2.Request, error: Exception) -> str:
    reason = str(error) or type(error).__name__
    return f"the connection to {redact_url(request.url)} was lost: {reason}"


def _make_redirect_limit_error(request: httpx2.Request) -> SkillError:
    message = f"{redact_url(request.url)} still redirects after {MAX_REDIRECTS} redirects"
    return SkillError("BAD_REDIRECT", message)
