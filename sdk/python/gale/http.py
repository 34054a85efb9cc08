"""HTTP, to the hosts of the component's `allow.http`. Other tasks run while a request waits.

Redirects are followed. A response of any status is returned, and `HttpError` says that none came.
"""

import json as _json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol
from urllib.parse import urlencode

from ._clock import clock
from ._decimals import as_json_number

__all__ = [
    "HttpError",
    "Refused",
    "Request",
    "Response",
    "Unanswered",
    "get",
    "get_async",
    "post",
    "post_async",
    "request",
    "request_async",
]


class HttpError(Exception):
    """It fails the tuple. Raise `Retry` from it to wait for the service instead."""


class Refused(HttpError):
    """The request is malformed, or its host is not allowed."""


class Unanswered(HttpError):
    """A later try may work."""


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: dict[str, str]
    body: bytes | str | None
    timeout: float


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    """Names are in lower case. The values of a repeated one are joined with commas."""
    url: str = ""
    """After any redirects."""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return self.body.decode()

    def json(self) -> Any:
        return _json.loads(self.body)


def request(
    method: str,
    url: str,
    *,
    params: Mapping[str, object] | None = None,
    headers: Mapping[str, str] | None = None,
    body: bytes | str | None = None,
    json: object = None,
    timeout: float = 30,
) -> Response:
    """`params` are added to the query, `json` becomes the body, and `timeout` is in seconds."""
    clock.has_waited = True
    return _transport(_prepared(method, url, params, headers, body, json, timeout))


async def request_async(
    method: str,
    url: str,
    *,
    params: Mapping[str, object] | None = None,
    headers: Mapping[str, str] | None = None,
    body: bytes | str | None = None,
    json: object = None,
    timeout: float = 30,
) -> Response:
    """Like `request`, but other coroutines run meanwhile. A task may have 1,024 under way."""
    from ._event_loop import response_to

    prepared = _prepared(method, url, params, headers, body, json, timeout)
    clock.has_waited = True
    return await response_to(_network, prepared) if _network else _transport(prepared)


def _prepared(
    method: str,
    url: str,
    params: Mapping[str, object] | None,
    headers: Mapping[str, str] | None,
    body: bytes | str | None,
    json: object,
    timeout: float,
) -> Request:
    given = {name.lower(): value for name, value in (headers or {}).items()}
    if params:
        url += ("&" if "?" in url else "?") + urlencode(params, doseq=True)
    if json is not None:
        if body is not None:
            raise TypeError("give `body` or `json`, not both")
        body = _json.dumps(json, allow_nan=False, default=as_json_number)
        given.setdefault("content-type", "application/json")
    return Request(method.upper(), url, given, body, timeout)


def get(url: str, **options: Any) -> Response:
    """Takes the options of `request`."""
    return request("GET", url, **options)


def post(url: str, **options: Any) -> Response:
    """Takes the options of `request`."""
    return request("POST", url, **options)


async def get_async(url: str, **options: Any) -> Response:
    """Takes the options of `request`."""
    return await request_async("GET", url, **options)


async def post_async(url: str, **options: Any) -> Response:
    """Takes the options of `request`."""
    return await request_async("POST", url, **options)


class _Network(Protocol):
    """The host's side of requests that are under way together, each known by a number."""

    def start(self, request: Request) -> int: ...

    def wait(self, seconds: float | None) -> tuple[int, Response | HttpError] | None: ...

    def cancel(self, number: int) -> None: ...


def _no_network(_: Request) -> Response:
    raise Refused("only a running task can make requests; in a test, use `serve_http`")


_transport: Callable[[Request], Response] = _no_network
_network: _Network | None = None
