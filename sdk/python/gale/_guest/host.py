"""What Gale offers a guest: its log, HTTP and state."""

import io
import logging
import random
import sys
from datetime import timedelta
from typing import Any

from componentize_py_types import Err
from wit_world.imports import http as wit_http
from wit_world.imports import log as wit_log
from wit_world.imports import state as wit_state

from .. import http
from .._errors import plain_text
from .._values import dumps, escape, loads, micros

_CHUNK_BYTES = 1 << 20
_START, _WAIT, _CANCEL, _STARTED = range(4)


def connect() -> None:
    """The host's functions exist only once a task runs, and not at build time."""
    http._transport, http._network = _exchange, _Network()
    root = logging.getLogger()
    root.handlers[:] = [_Handler()]
    root.setLevel(logging.INFO if root.level == logging.WARNING else root.level)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    # Or every task would draw the numbers that the snapshot was about to.
    random.seed()


def ask_state(request: str) -> str:
    answer = wit_state.request(wit_state.Payload_Text(request)).value
    return answer if isinstance(answer, str) else answer.decode()


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Python's levels are the tens from 10.
        level = wit_log.Level(min(max(record.levelno // 10 - 1, 0), 3))
        wit_log.write(level, plain_text(self.format(record)))


def _exchange(request: http.Request) -> http.Response:
    return _response(*_send(_message(request)))


class _Network:
    def start(self, request: http.Request) -> int:
        code, said = _send([_START, _message(request)])
        if code != _STARTED:
            raise http.Refused(said)
        return int(said)

    def wait(self, seconds: float | None) -> tuple[int, http.Response | http.HttpError] | None:
        _, *ended = _send([_WAIT, None if seconds is None else round(seconds * 1e6)])
        try:
            return (ended[0], _response(*ended[1])) if ended else None
        except http.HttpError as error:
            return ended[0], error

    def cancel(self, number: int) -> None:
        _send([_CANCEL, number])


def _message(request: http.Request) -> list[object]:
    time = micros(timedelta(seconds=request.timeout))
    return [request.method, request.url, list(request.headers.items()), request.body, time]


def _send(message: list[object]) -> Any:
    # As text, because componentize-py leaks the bytes that it sends.
    return loads(wit_http.send(wit_http.Payload_Text(dumps(escape(message)[1]))).decode())


def _response(code: int, *head: Any) -> http.Response:
    if code != 0:
        raise (http.Refused if code == 1 else http.Unanswered)(head[0])
    status, url, pairs, *_ = head
    headers: dict[str, str] = {}
    for name, value in pairs:
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    try:
        body = b"".join(iter(lambda: wit_http.receive(_CHUNK_BYTES), b""))
    except Err as error:
        raise http.Unanswered(error.value) from None
    return http.Response(status, body, headers, url)
