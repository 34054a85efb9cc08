"""Runs `async` code in the sandbox, where the only events are timers and HTTP responses."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any

from . import http
from ._clock import clock

_responses: "dict[int, asyncio.Future[http.Response]]" = {}


class _Selector:
    def select(self, timeout: float | None) -> list[object]:
        clock.has_waited |= timeout != 0
        if _responses and http._network:
            while ended := http._network.wait(timeout):
                future, timeout = _responses.pop(ended[0]), 0
                if future.done():
                    continue
                if isinstance(ended[1], http.Response):
                    future.set_result(ended[1])
                else:
                    future.set_exception(ended[1])
        elif timeout is None:
            raise RuntimeError("every coroutine waits for another, so none can go on")
        elif timeout > 0:
            time.sleep(timeout)
        return []


class Loop(asyncio.BaseEventLoop):
    """The standard loop cannot be used, because it wakes itself through a pair of sockets."""

    _selector = _Selector()

    def _process_events(self, _: list[object]) -> None:
        pass

    def _write_to_self(self) -> None:
        pass


_loop: Loop | None = None


def install() -> None:
    """Makes `asyncio.run` work in the sandbox."""
    for module in (asyncio, asyncio.events):
        vars(module)["new_event_loop"] = Loop


def blocking(method: Callable[..., Coroutine[Any, Any, Any]]) -> Callable[..., Any]:
    """Runs an `async` method to its end, and cancels the tasks that it leaves behind.

    Those would otherwise emit later, in the name of another tuple.
    """

    def run(*arguments: object) -> Any:
        global _loop
        # One loop serves every call, since a semaphore that `open` makes belongs to its first.
        _loop = _loop or Loop()
        try:
            return _loop.run_until_complete(method(*arguments))
        finally:
            if left := asyncio.all_tasks(_loop):
                for task in left:
                    task.cancel()
                _loop.run_until_complete(asyncio.gather(*left, return_exceptions=True))

    return run


async def response_to(network: http._Network, request: http.Request) -> http.Response:
    number = network.start(request)
    _responses[number] = asyncio.get_running_loop().create_future()
    try:
        return await _responses[number]
    finally:
        if _responses.pop(number, None) is not None:
            network.cancel(number)
