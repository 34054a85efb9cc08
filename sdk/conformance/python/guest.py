"""A port of ../rust/guest.rs."""

import asyncio
import logging
import os
import random
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any

from gale import (
    BatchBolt,
    Bolt,
    Context,
    DistantTime,
    Next,
    Output,
    Reject,
    Retry,
    Spout,
    Tuple,
    http,
)

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


class Shout(Bolt):
    """Reads changes and emits them."""

    def process(self, tup: Tuple, out: Output) -> None:
        out.emit(word=tup["line"].upper(), count=tup["count"], _op=tup["_op"])


class Echo(Bolt):
    def process(self, tup: Tuple, out: Output) -> None:
        name, value = tup
        out.emit(name=name, value=value)
        if isinstance(value, float):
            out.to("floats").emit(name, -value)
        elif isinstance(value, Decimal):
            out.to("floats").emit(name, value)
            out.to("decimals").emit(name, value + Decimal("0.01"))
        else:
            out.to("twisted").emit(value=twist(value), name=name)


def twist(value: object) -> object:
    match value:
        case bool():
            return not value
        case int():
            return value - 1 if value > 0 else value + 1
        case str() | bytes() | list():
            return value[::-1]
        case datetime():
            is_later = value > datetime(1970, 1, 1, tzinfo=timezone.utc)
            return value + timedelta(microseconds=-1 if is_later else 1)
        case DistantTime(micros):
            return DistantTime(micros - 1 if micros > 0 else micros + 1)
        case dict():
            return {key + "!": item for key, item in value.items()}
    return "null"


class Obey(Bolt):
    def open(self, context: Context) -> None:
        greeting = context.options.get("greeting", "")
        if greeting == "refuse":
            raise ValueError("told not to open")
        place = f"{context.topology} {context.component} {context.task}/{context.tasks}"
        self.context = f"{place} {context.direct_tasks('picked') or 0} {greeting}"
        self.said = self.retries = self.ticks = 0
        self.has_failed = False
        self.held: list[Tuple] = []

    def process(self, tup: Tuple, out: Output) -> None:
        order, _, argument = tup["line"].partition(" ")
        match order:
            case "say":
                self.said += 1
                out.emit(argument)
            case "count":
                out.emit(f"said {self.said}")
            case "side":
                out.to("side").emit(argument)
            case "direct":
                out.to("picked").direct(int(argument)).emit("context")
            case "context":
                out.emit(f"{self.context} {tup.source}.{tup.stream}")

            case "throw" | "reject":
                out.emit("lost")
                raise (ValueError if order == "throw" else Reject)(f"told to {order}")
            case "retry" if self.retries < 3:
                self.retries += 1
                out.emit("lost")
                raise Retry("told to retry")
            case "retry":
                out.emit("retried")
            case "fail-once" if not self.has_failed:
                self.has_failed = True
                raise ValueError("told to fail once")
            case "fail-once":
                out.emit("passed")

            case "too-many":
                out.emit("a", "b")
            case "mistyped":
                out.to("typed").emit("seven")
            case "nowhere":
                out.to("nowhere").emit("a")
            case "undirected":
                out.to("picked").emit("a")
            case "no-field":
                out.emit(tup["absent"])

            case "hold":
                self.held.append(out.hold(tup))
            case "join":
                out.anchored(*self.held).emit(argument)
                self.ack_held(out)
            case "fail-held":
                while self.held:
                    out.fail(self.held.pop(), "failed late")
            case "reject-held":
                while self.held:
                    out.reject(self.held.pop(), "rejected late")
            case "ack-held-and-reject":
                self.ack_held(out)
                raise Reject("told to reject")

            case "log":
                logging.warning(argument)
            case "print":
                print(argument)
            case "env":
                out.emit(os.environ.get(argument, "unset"))
            case "read":
                out.emit(Path(argument).read_text() if os.path.exists(argument) else "unreadable")
            case "random":
                out.emit(str(random.random()))
            case "clock":
                out.emit(str(int(time.time())))
            case "get":
                out.emit(fetch("GET", argument))
            case "gather":
                out.emit(asyncio.run(gather(argument)))
            case "hurry":
                out.emit(fetch("GET", argument, timeout=0.2))
            case "post":
                out.emit(fetch("POST", argument, body=bytes([0, 255, 128])))
            case _:
                raise Reject("no such order")

    def tick(self, out: Output) -> None:
        self.ticks += 1
        out.emit(f"tick {self.ticks}")
        if self.ticks == 2:
            raise ValueError("the second tick fails")

    def flush(self, out: Output) -> None:
        if self.held:
            out.to("side").anchored(*self.held).emit(f"flushed {len(self.held)}")
            self.ack_held(out)

    def finish(self, out: Output) -> None:
        out.to("side").emit("finished")

    def ack_held(self, out: Output) -> None:
        while self.held:
            out.ack(self.held.pop())


async def gather(url: str) -> str:
    slow = asyncio.wait_for(http.get_async(url.replace("/meet/", "/after/")), 0.01)
    await asyncio.gather(slow, return_exceptions=True)
    requests = map(http.get_async, ["http://refused.test/", *[url] * 40])
    results = await asyncio.gather(*requests, return_exceptions=True)
    return "".join("-" if isinstance(it, http.Refused) else "+" for it in results)


def fetch(method: str, url: str, **options: Any) -> str:
    try:
        response = http.request(method, url, headers={"X-Question": "why"}, **options)
    except http.Refused as cause:
        return f"refused: {cause}"
    except http.Unanswered as cause:
        return f"unanswered: {cause}"
    answer = response.headers.get("x-answer", "none")
    return f"{response.status} {answer} {len(response.body)} {sum(response.body)}"


class Batches(BatchBolt):
    def open(self, context: Context) -> None:
        self.batch_size = context.options["size"]
        self.batch_wait = timedelta(milliseconds=context.options["wait_ms"])
        self.retries = 0

    def process_batch(self, batch: Sequence[Tuple], out: Output) -> None:
        out.emit(",".join(tup["line"] for tup in batch))
        for tup in batch:
            match tup["line"]:
                case "throw":
                    raise ValueError("told to throw")
                case "retry" if self.retries < 3:
                    self.retries += 1
                    raise Retry("told to retry")
                case "reject":
                    out.reject(tup, "told to reject")
                case "alone":
                    out.anchored(tup).emit("fail-once")


class Numbers(Spout):
    def open(self, context: Context) -> None:
        self.last = context.options["last"]
        self.n = self.pending = self.acked = self.failed = 0
        self.again: deque[int] = deque()

    def resume(self, saved: Mapping[str, Any]) -> None:
        self.n = saved.get("numbers", 0)

    def positions(self) -> dict[str, int]:
        return {"numbers": self.n}

    def next(self, out: Output) -> Next | timedelta | None:
        if self.again:
            id = self.again.popleft()
            out.with_id(id).emit(f"say {id} again")
            return timedelta(milliseconds=5)
        if self.n == self.last and self.pending:
            return Next.IDLE
        if self.n == self.last:
            out.emit(f"say acked {self.acked} failed {self.failed}")
            return Next.ENDED
        self.n += 1
        if self.n == 5:
            out.unreadable(bytes([255, 5]), "numbers:5", "not a number")
        else:
            out.with_id(self.n).emit("fail-once" if self.n == 3 else f"say {self.n}")
            self.pending += 1
        return None

    def ack(self, id: int) -> None:
        self.acked += 1
        self.pending -= 1

    def fail(self, id: int) -> None:
        self.failed += 1
        self.again.append(id)


class Keep(Bolt):
    def open(self, context: Context) -> None:
        self.context = context
        self.spent: set[str] = set()

    def process(self, tup: Tuple, out: Output) -> None:
        read: list[object] = []
        for step in tup["steps"]:
            if step == ["hold"]:
                out.hold(tup)
            else:
                read += self.step(*step)
        out.emit(tup["key"], read)

    def timer(self, tup: Tuple, out: Output) -> None:
        due = (tup["due"] - EPOCH) // timedelta(microseconds=1)
        sort = "event-timer" if tup["is_event_time"] else "timer"
        out.emit(tup["key"], [sort, due, self.context.state.value("a").get()])

    def step(
        self, verb: str, what: Any = "", first: Any = None, second: Any = None
    ) -> list[object]:
        name = str(what)
        state = self.context.shared if name.startswith("shared") else self.context.state
        time = timedelta(milliseconds=int(name[4:])) if name.startswith("for ") else None
        value, items = state.value(name, expiring=time), state.list(name, expiring=time)
        entries = state.map(name, expiring=time)
        reads: dict[str, Callable[[], object]] = {
            "get": value.get,
            "items": lambda: list(items),
            "length": lambda: len(items),
            "entry": lambda: entries.get(first),
            "entries": lambda: dict(entries.items()),
            "size": lambda: len(entries),
            "key": lambda: state.key,
        }
        changes: dict[str, Callable[[], None]] = {
            "set": lambda: value.set(first),
            "unset": value.clear,
            "append": lambda: items.append(first),
            "drop": lambda: items.drop_first(first),
            "empty": items.clear,
            "put": lambda: entries.__setitem__(first, second),
            "remove": lambda: entries.__delitem__(first),
            "wipe": entries.clear,
            "timer": lambda: state.set_timer(EPOCH + timedelta(microseconds=what)),
            "cancel": lambda: state.cancel_timer(EPOCH + timedelta(microseconds=what)),
            "event-timer": lambda: state.set_event_timer(EPOCH + timedelta(microseconds=what)),
            "event-cancel": lambda: state.cancel_event_timer(EPOCH + timedelta(microseconds=what)),
        }
        if verb in reads:
            return [reads[verb]()]
        if verb in changes:
            changes[verb]()
        elif verb in ("reject", "fail"):
            raise (Reject if verb == "reject" else ValueError)(f"told to {verb}")
        elif name not in self.spent:
            self.spent.add(name)
            raise (Retry if verb == "retry-once" else ValueError)(name)
        return []
