import operator
from collections.abc import Callable
from typing import Any, TypeVar

from ._codes import ACK, EMIT, EMIT_WITH_ID, FAIL, HOLD, REJECT, RELEASE, UNREADABLE
from ._errors import Reject, Retry, explain, plain_text
from ._stream import Row, Stream
from ._tuple import Tuple
from ._values import dumps, escape

Message = tuple[Any, ...]
Result = TypeVar("Result")


class Output:
    """Where a bolt or a spout emits tuples, and settles the inputs that it holds."""

    def __init__(self, streams: list[dict[str, Any]]) -> None:
        self._streams = {it["name"]: Stream(index, it) for index, it in enumerate(streams)}
        self._rows: list[Row] = []
        self._actions: list[Message] = []
        self._covered = 0
        """How many rows have an action. The rest are on the default stream."""
        self._inputs: int | list[int] | None = None
        """The input or the batch that is being processed."""
        default = self._streams["default"]
        if default.direct_tasks is None and streams[0]["fields"]:
            self.emit = default.emitter(self._rows.append)  # type: ignore[method-assign]

    def emit(self, /, *values: object, **fields: object) -> None:
        """Emits on the default stream: a value for each field of `emits`, in order or by name."""
        self.to("default").emit(*values, **fields)

    def to(self, stream: str) -> "Emitter":
        """Starts an emit on a named stream."""
        if stream not in self._streams:
            raise ValueError(f"there is no stream `{stream}`: declare it under `streams`")
        return Emitter(self, self._streams[stream])

    def direct(self, task: int) -> "Emitter":
        """Starts an emit to one task of each bolt that reads the stream with `direct`."""
        return self.to("default").direct(task)

    def anchored(self, *inputs: Tuple) -> "Emitter":
        """Starts an emit that descends from held inputs, as well as from the one being processed.

        In a batch, it descends from these alone.
        """
        return self.to("default").anchored(*inputs)

    def with_id(self, id: int) -> "Emitter":
        """Starts an emit whose fate the spout will be told of, under this id."""
        return self.to("default").with_id(id)

    def hold(self, tup: Tuple) -> Tuple:
        """Keeps the input unacked when `process` returns. Settle it at the latest in `flush`."""
        self._act((HOLD, tup._id))
        return tup

    def ack(self, tup: Tuple) -> None:
        self._act((ACK, tup._id))

    def fail(self, tup: Tuple, cause: object) -> None:
        """Fails a held input, so that it is replayed."""
        self._act((FAIL, tup._id, plain_text(cause)))

    def reject(self, tup: Tuple, cause: object) -> None:
        """Makes a held input a dead letter."""
        self._act((REJECT, tup._id, plain_text(cause)))

    def unreadable(self, raw: bytes | str, origin: object, cause: object) -> None:
        """Makes a dead letter of a record that a spout cannot parse; `origin` says where it was."""
        data = plain_text(raw).encode() if isinstance(raw, str) else bytes(raw)
        self._act((UNREADABLE, plain_text(cause), plain_text(origin), escape(data)[1]))

    def _act(self, action: Message) -> None:
        self._cover()
        self._actions.append(action)

    def _cover(self) -> None:
        count = len(self._rows)
        if count > self._covered:
            self._actions.append((EMIT, 0, count - self._covered, self._inputs))
            self._covered = count

    def _attempt(self, inputs: int | list[int] | None, method: Callable[[], Result]) -> Result:
        """Runs one of the user's methods, and undoes what it did if it raises."""
        self._inputs = inputs
        rows, actions = len(self._rows), len(self._actions)
        try:
            result = method()
        except BaseException as error:
            self._undo(rows, actions, error)
            raise
        self._cover()
        return result

    def _undo(self, rows: int, actions: int, error: BaseException) -> None:
        own = set(self._inputs) if isinstance(self._inputs, list) else {self._inputs}
        settled = [it[1] for it in self._actions[actions:] if it[0] in (ACK, FAIL, REJECT)]
        del self._rows[rows:], self._actions[actions:]
        self._covered = rows
        # The bolt has let go of these, and what it made of them is gone.
        others = [number for number in settled if number not in own]
        if isinstance(error, Reject | Retry):
            self._actions += [(RELEASE, number) for number in others]
        elif others:
            cause = explain(error)
            self._actions += [(FAIL, number, cause) for number in others]

    def _conclude(self, outcome: Message) -> tuple[str, str]:
        self._cover()
        self._actions.append(outcome)
        reply = dumps(self._actions), dumps(self._rows)
        self._actions.clear()
        self._rows.clear()
        self._covered = 0
        return reply


class Emitter:
    """An emit that is being described. Start it from `Output`; nothing is sent until `emit`."""

    __slots__ = ("_anchors", "_id", "_out", "_stream", "_task")

    def __init__(
        self,
        out: Output,
        stream: Stream,
        task: int | None = None,
        anchors: tuple[int, ...] = (),
        id: int | None = None,
    ) -> None:
        self._out, self._stream = out, stream
        self._task, self._anchors, self._id = task, anchors, id

    def direct(self, task: int) -> "Emitter":
        """See `Output.direct`."""
        return Emitter(self._out, self._stream, int(operator.index(task)), self._anchors, self._id)

    def anchored(self, *inputs: Tuple) -> "Emitter":
        """See `Output.anchored`."""
        anchors = (*self._anchors, *[tup._id for tup in inputs])
        return Emitter(self._out, self._stream, self._task, anchors, self._id)

    def with_id(self, id: int) -> "Emitter":
        """See `Output.with_id`."""
        number = escape(int(operator.index(id)))[1]
        return Emitter(self._out, self._stream, self._task, self._anchors, number)

    def emit(self, /, *values: object, **fields: object) -> None:
        """See `Output.emit`."""
        out, stream = self._out, self._stream
        row = stream.row_of(*values, **fields)
        stream.check_target(self._task)
        code, anchors = EMIT, out._inputs
        if self._anchors:
            anchors = [*self._anchors, anchors] if isinstance(anchors, int) else [*self._anchors]
        elif anchors is None and self._id is not None:
            code, anchors = EMIT_WITH_ID, self._id
        out._act((code, stream.index, 1, anchors, self._task))
        out._rows.append(row)
        out._covered += 1
