"""Runs a bolt or a spout natively, through the same code that runs it in Gale.

split = BoltHarness(Split, input=["line"], emits=["word"])
assert split.process("to be").rows == [("to",), ("be",)]
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

from . import _codes as codes
from . import http
from ._operators import BatchBolt, Bolt, Next, Spout
from ._store import Store, key_part
from ._stream import Stream
from ._tasks import open_task
from ._values import dumps, escape, loads

__all__ = ["BoltHarness", "Effects", "Emitted", "SpoutHarness", "serve_http"]

Fields = Sequence[str] | Mapping[str, str]
"""Names, or names and their types, as under `emits`."""

AnyBolt = TypeVar("AnyBolt", bound=Bolt | BatchBolt)
AnySpout = TypeVar("AnySpout", bound=Spout)


@dataclass(frozen=True)
class Emitted:
    stream: str
    values: tuple[Any, ...]
    anchors: list[int]
    """The inputs that it descends from, in ascending order."""
    task: int | None
    id: int | None


@dataclass
class Effects:
    """What one call did. Inputs are named by their numbers, and mapped to their causes."""

    emitted: list[Emitted] = field(default_factory=list)
    held: list[int] = field(default_factory=list)
    acked: list[int] = field(default_factory=list)
    failed: dict[int, str] = field(default_factory=dict)
    rejected: dict[int, str] = field(default_factory=dict)
    released: list[int] = field(default_factory=list)
    """Held inputs that will come again, because the method that settled them then raised."""
    unreadable: list[tuple[bytes, str]] = field(default_factory=list)
    retry: str | None = None
    error: str | None = None
    """That of a method other than `process`."""
    next: Next | timedelta = Next.MORE
    positions: dict[str, Any] = field(default_factory=dict)
    wake: timedelta | None = None
    """How long the batch that this call began will wait."""

    @property
    def rows(self) -> list[tuple[Any, ...]]:
        """The values emitted on the default stream."""
        return self.rows_on("default")

    def rows_on(self, stream: str) -> list[tuple[Any, ...]]:
        return [tup.values for tup in self.emitted if tup.stream == stream]


class _Harness:
    def __init__(
        self,
        kind: type[Any],
        inputs: Mapping[str, Fields],
        is_stateful: bool = False,
        *,
        emits: Fields = (),
        streams: Mapping[str, Fields] | None = None,
        direct: Mapping[str, int] | None = None,
        options: Mapping[str, object] | None = None,
        task: int = 0,
        tasks: int = 1,
    ) -> None:
        emitted = {"default": emits, **(streams or {})}
        self._streams = list(emitted)
        self._inputs = {name: _described(name, fields) for name, fields in inputs.items()}
        setup = {
            "topology": "test",
            "component": "tested",
            "task": task,
            "tasks": tasks,
            "options": dict(options or {}),
            "stateful": is_stateful,
            "inputs": list(self._inputs.values()),
            "streams": [
                {**_described(name, fields), "direct_tasks": (direct or {}).get(name)}
                for name, fields in emitted.items()
            ],
        }
        self._store = Store(is_stateful=is_stateful)
        self._task = open_task(kind, setup, self._store.answer)
        self._store.is_open = True

    def _call(self, event: list[Any], rows: str = "[]", so_far: Effects | None = None) -> Effects:
        actions, emitted = self._task.call(event, rows)
        effects, values = so_far or Effects(), iter(loads(emitted))
        for action in loads(actions):
            self._record(action, values, effects)
        return effects

    def _record(self, action: list[Any], values: Iterator[list[Any]], effects: Effects) -> None:
        match action:
            case [codes.EMIT | codes.EMIT_WITH_ID as code, stream, count, anchors, *task]:
                id, anchors = (None, anchors) if code == codes.EMIT else (anchors, None)
                anchors = [anchors] if isinstance(anchors, int) else sorted(set(anchors or ()))
                name, target = self._streams[stream], task[0] if task else None
                for _ in range(count):
                    effects.emitted.append(Emitted(name, tuple(next(values)), anchors, target, id))
            case [codes.HOLD | codes.ACK | codes.RELEASE as code, number]:
                lists = {codes.HOLD: effects.held, codes.ACK: effects.acked}
                lists.get(code, effects.released).append(number)
            case [codes.FAIL | codes.REJECT as code, number, cause]:
                (effects.failed if code == codes.FAIL else effects.rejected)[number] = cause
            case [codes.UNREADABLE, cause, _, raw]:
                effects.unreadable.append((raw, cause))
            case [codes.POSITIONS, positions]:
                effects.positions = positions
            case [codes.VALUES, written]:
                self._store.write(written)
            case [codes.WAKE_AFTER, micros]:
                effects.wake = timedelta(microseconds=micros)
            case [codes.RETRY, _, cause]:
                effects.retry = cause
            case [codes.FAILED, cause]:
                effects.error = cause
            case [codes.IDLE, *wait]:
                effects.next = timedelta(microseconds=wait[0]) if wait else Next.IDLE
            case [codes.ENDED]:
                effects.next = Next.ENDED


def _described(name: str, fields: Fields) -> dict[str, Any]:
    source, _, stream = name.partition(".")
    types = fields if isinstance(fields, Mapping) else dict.fromkeys(fields, "any")
    return {
        "name": name,
        "source": source,
        "stream": stream or "default",
        "fields": [{"name": name, "type": holds} for name, holds in types.items()],
        "direct_tasks": None,
        "is_read": True,
    }


class BoltHarness(_Harness, Generic[AnyBolt]):
    """An opened bolt. Its inputs are numbered from 0, in the order given.

    `input` is the fields of its one input; `inputs` has those of several, by `component` or
    `component.stream`. The rest stands in for the topology file: `emits`, `streams`, `options`,
    `task`, `tasks`, and `direct`, which gives the number of readers of each direct stream.

    Either of these makes it `stateful`: `by` is the fields of the key, none for `global`, and
    `shared` names the input that is read with `all`.
    """

    def __init__(
        self,
        kind: type[AnyBolt],
        *,
        input: Fields = (),
        inputs: Mapping[str, Fields] | None = None,
        by: Sequence[str] | None = None,
        shared: str | None = None,
        **topology: Any,
    ) -> None:
        is_stateful = by is not None or shared is not None
        timers = {"timers": [*(by or ()), "due", "is_event_time"]} if is_stateful else {}
        super().__init__(kind, {**(inputs or {"input": input}), **timers}, is_stateful, **topology)
        self._by, self._shared = by, shared
        self.bolt: AnyBolt = self._task.operator
        self._given = 0

    def process(self, /, *values: object, **fields: object) -> Effects:
        """Gives it a tuple from its first input."""
        return self.process_from(next(iter(self._inputs)), *values, **fields)

    def process_from(self, origin: str, /, *values: object, **fields: object) -> Effects:
        return self._give(
            origin, Stream(0, self._inputs[origin]).row_of(*values, **fields), Effects()
        )

    def elapse(self, time: timedelta) -> Effects:
        """Lets time pass for state: it expires, and the timers that are then due fire as inputs."""
        effects = Effects()
        for row in self._store.elapse(time):
            self._give("timers", escape(row)[1], effects)
        return effects

    def watermark(self, time: datetime) -> Effects:
        """Moves the watermark: the timers in event time that it reaches fire as inputs."""
        effects = Effects()
        while row := self._store.take_event_timer(time):
            self._give("timers", escape(row)[1], effects)
        return effects

    def _give(self, origin: str, row: Sequence[Any], effects: Effects) -> Effects:
        number, run = self._given, [list(self._inputs).index(origin), 1]
        self._given += 1
        event, is_sharing = [codes.PROCESS, number, [run]], origin == self._shared
        if self._store.is_stateful:
            fields = zip(self._inputs[origin]["fields"], row, strict=True)
            parts = {it["name"]: (value, it["type"]) for it, value in fields}
            key = (
                None
                if is_sharing or self._by is None
                else [key_part(*parts[it]) for it in self._by]
            )
            event += self._store.begin(key, is_sharing=is_sharing)
        self._call(event, dumps([row]), effects)
        has_failed = number in (*effects.failed, *effects.rejected) or effects.retry is not None
        self._store.end(has_failed=has_failed)
        if not has_failed and number not in (*effects.held, *effects.acked):
            effects.acked.append(number)
        return effects

    def tick(self) -> Effects:
        return self._call([codes.TICK])

    def flush(self) -> Effects:
        return self._call([codes.FLUSH])

    def finish(self) -> Effects:
        return self._call([codes.FINISH])

    def wake(self) -> Effects:
        """Ends a batch bolt's wait."""
        return self._call([codes.WAKE])


class SpoutHarness(_Harness, Generic[AnySpout]):
    """An opened spout. It takes the options of `BoltHarness`, but for the inputs."""

    def __init__(self, kind: type[AnySpout], **topology: Any) -> None:
        super().__init__(kind, {}, **topology)
        self.spout: AnySpout = self._task.operator

    def resume(self, saved: Mapping[str, object]) -> Effects:
        """Has it go on from positions that another has given."""
        return self._call([codes.RESUME, loads(dumps(escape(saved)[1]))])

    def poll(self, most: int = 1) -> Effects:
        """Calls `next` up to `most` times, as long as it emits and says that there is more."""
        return self._call([codes.NEXT, most])

    def ack(self, id: int) -> Effects:
        return self._call([codes.SETTLED, [id], []])

    def fail(self, id: int) -> Effects:
        return self._call([codes.SETTLED, [], [id]])


@contextmanager
def serve_http(server: Callable[[http.Request], http.Response]) -> Iterator[None]:
    """Has `server` answer the requests of `gale.http`, which are otherwise refused."""
    before, http._transport = http._transport, server
    try:
        yield
    finally:
        http._transport = before
