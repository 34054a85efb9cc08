"""Turns the host's events into calls of the user's methods."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any, Generic, TypeVar

from . import _codes as codes
from ._call import Call, Transport
from ._clock import STEPS_PER_LOOK, clock
from ._context import Context
from ._errors import Reject, Retry, StateError, explain
from ._operators import BatchBolt, Bolt, Next, Spout
from ._output import Message, Output
from ._tuple import Input, Tuple
from ._values import escape, loads, micros

Operator = Bolt | BatchBolt | Spout
Opened = TypeVar("Opened", bound=Operator)

_DONE = (codes.DONE, 0)
_MAX_IDLE_MICROS = 2**32 - 1


class Task(ABC, Generic[Opened]):
    def __init__(self, operator: Opened, setup: dict[str, Any], call: Call) -> None:
        self.operator = operator
        self._inputs = [Input(described) for described in setup["inputs"]]
        self._out = Output(setup["streams"])
        self._call = call
        operator.open(Context(setup, call))

    def call(self, event: list[Any], rows: str) -> tuple[str, str]:
        """Gives the reply's actions and rows."""
        clock.start()
        try:
            outcome = self._handle(event, rows)
        except BaseException as error:
            outcome = failure(error)
        return self._out._conclude(outcome)

    @abstractmethod
    def _handle(self, event: list[Any], rows: str) -> Message: ...

    def _run(self, method: Callable[[Output], None]) -> Message:
        self._out._attempt(None, partial(method, self._out))
        return _DONE

    def _tuples(self, first: int, runs: list[list[int]], rows: str) -> list[Tuple]:
        origins = [origin for index, count in runs for origin in [self._inputs[index]] * count]
        return list(map(Tuple, loads(rows), origins, range(first, first + len(origins))))


def failure(error: BaseException) -> Message:
    cause = explain(error)
    return (codes.RETRY, 0, cause) if isinstance(error, Retry) else (codes.FAILED, cause)


def charge(number: int, error: BaseException) -> Message:
    return (codes.REJECT if isinstance(error, Reject) else codes.FAIL, number, explain(error))


class BoltTask(Task[Bolt]):
    def _handle(self, event: list[Any], rows: str) -> Message:
        bolt = self.operator
        if event[0] == codes.PROCESS:
            tuples = self._tuples(event[1], event[2], rows)
            return self._process_keyed(tuples, *event[3:5]) if event[3:] else self._process(tuples)
        methods = {codes.TICK: bolt.tick, codes.FLUSH: bolt.flush, codes.FINISH: bolt.finish}
        return self._run(methods[event[0]])

    def _process(self, tuples: list[Tuple]) -> Message:
        # `Output._attempt` and `_cover` are written out here, since a call for each would show.
        out, process, taken = self._out, self.operator.process, 0
        rows, actions = out._rows, out._actions
        for tup in tuples:
            out._inputs = number = tup._id
            rows_before, actions_before = out._covered, len(actions)
            try:
                process(tup, out)
            except BaseException as error:
                out._undo(rows_before, actions_before, error)
                if isinstance(error, Retry):
                    return (codes.RETRY, taken, explain(error))
                actions.append(charge(number, error))
            count = len(rows)
            if count > out._covered:
                actions.append((codes.EMIT, 0, count - out._covered, number))
                out._covered = count
            taken += 1
            if (not taken % STEPS_PER_LOOK or clock.has_waited) and clock.is_up(count):
                break
        return (codes.DONE, taken)

    def _process_keyed(
        self, tuples: list[Tuple], slots: list[int], values: list[list[Any]]
    ) -> Message:
        """Stops at the first failure, so that no later input sees what the host has yet to undo."""
        out, call, taken = self._out, self._call, 0
        call.begin(values)
        try:
            for tup, slot in zip(tuples, slots, strict=True):
                call.input, call.slot = tup._id, slot
                try:
                    out._attempt(tup._id, partial(self._step, tup))
                except Retry as error:
                    return (codes.RETRY, taken, explain(error))
                except BaseException as error:
                    out._act(charge(tup._id, error))
                    return (codes.DONE, taken + 1)
                call.keep()
                taken += 1
                if (not taken % STEPS_PER_LOOK or clock.has_waited) and clock.is_up(len(out._rows)):
                    break
            return (codes.DONE, taken)
        finally:
            out._act((codes.VALUES, call.end()))

    def _step(self, tup: Tuple) -> None:
        bolt, actions, before = self.operator, self._out._actions, len(self._out._actions)
        (bolt.timer if tup._input is self._inputs[-1] else bolt.process)(tup, self._out)
        if len(actions) > before and any(it[0] != codes.EMIT for it in actions[before:]):
            del actions[before:]
            raise StateError(
                "a stateful bolt cannot hold or settle inputs itself: keep them in state, or raise"
            )


class BatchTask(Task[BatchBolt]):
    def __init__(self, operator: BatchBolt, setup: dict[str, Any], call: Call) -> None:
        if setup.get("stateful"):
            raise StateError(
                "a batch bolt cannot be `stateful`: gather its inputs in list state, with a timer"
            )
        super().__init__(operator, setup, call)
        if not isinstance(operator.batch_size, int) or operator.batch_size < 1:
            raise TypeError("`batch_size` must be an int, 1 or more")
        if not isinstance(operator.batch_wait, timedelta):
            raise TypeError("`batch_wait` must be a `timedelta`")
        self._waiting: list[Tuple] = []

    def _handle(self, event: list[Any], rows: str) -> Message:
        if event[0] in (codes.TICK, codes.FINISH):
            return self._run(self.operator.tick if event[0] == codes.TICK else self.operator.finish)
        is_process = event[0] == codes.PROCESS
        out, waiting, taken, has_begun = self._out, self._waiting, 0, False
        try:
            # A full one is left only by a `Retry`.
            if not is_process or len(waiting) >= self.operator.batch_size:
                self._process()
            for tup in self._tuples(event[1], event[2], rows) if is_process else ():
                has_begun |= not waiting
                waiting.append(out.hold(tup))
                taken += 1
                if len(waiting) >= self.operator.batch_size:
                    self._process()
                    if clock.is_up(len(out._rows)):
                        break
        except Retry as error:
            out._act((codes.WAKE_AFTER, 0))
            return (codes.RETRY, taken, explain(error))
        if has_begun and waiting:
            out._act((codes.WAKE_AFTER, micros(self.operator.batch_wait)))
        return (codes.DONE, taken)

    def _process(self) -> None:
        """Settles all that is waiting, or else raises `Retry` and keeps the rest."""
        out, waiting, size = self._out, self._waiting, len(self._waiting)
        while waiting:
            batch, actions_before = tuple(waiting[:size]), len(out._actions)
            numbers = [tup._id for tup in batch]
            try:
                out._attempt(numbers, partial(self.operator.process_batch, batch, out))
            except Retry:
                raise
            except BaseException as error:
                if size > 1:
                    size = 1
                    continue
                out._act(charge(numbers[0], error))
            else:
                since = out._actions[actions_before:]
                named = {it[1] for it in since if codes.HOLD <= it[0] <= codes.REJECT}
                out._actions += [(codes.ACK, number) for number in numbers if number not in named]
            del waiting[:size]


class SpoutTask(Task[Spout]):
    def _handle(self, event: list[Any], rows: str) -> Message:
        try:
            if event[0] == codes.NEXT:
                return self._next(event[1])
            if event[0] == codes.SETTLED:
                return self._settled(event[1], event[2])
            return self._run(lambda _: self.operator.resume(event[1]))
        finally:
            if positions := self.operator.positions():
                self._out._act((codes.POSITIONS, escape(dict(positions))[1]))

    def _next(self, most: int) -> Message:
        out = self._out
        method = partial(self.operator.next, out)
        for step in range(1, most + 1):
            actions_before = len(out._actions)
            said = out._attempt(None, method)
            if said is Next.ENDED:
                return (codes.ENDED,)
            if said is Next.IDLE:
                return (codes.IDLE,)
            if isinstance(said, timedelta):
                return (codes.IDLE, min(micros(said), _MAX_IDLE_MICROS))
            if said not in (None, Next.MORE):
                raise TypeError("`next` must return a `Next`, a `timedelta` or None")
            if len(out._actions) == actions_before:
                break
            if (not step % STEPS_PER_LOOK or clock.has_waited) and clock.is_up(len(out._rows)):
                break
        return _DONE

    def _settled(self, acked: list[int], failed: list[int]) -> Message:
        """Tells the spout of every id, even if it raises on one, and keeps the first error."""
        outcome: Message = _DONE
        for method, ids in ((self.operator.ack, acked), (self.operator.fail, failed)):
            for id in ids:
                try:
                    method(id)
                except BaseException as error:
                    outcome = failure(error) if outcome is _DONE else outcome
        return outcome


def open_task(kind: type[Operator], setup: dict[str, Any], transport: Transport) -> Task[Any]:
    awaited = check_methods(kind)
    operator, call = kind(), Call(transport)
    for name in awaited:
        # Importing `asyncio` takes long, so code that has no use for it goes without.
        from ._event_loop import blocking

        setattr(operator, name, blocking(getattr(operator, name)))
    if isinstance(operator, Bolt):
        return BoltTask(operator, setup, call)
    if isinstance(operator, BatchBolt):
        return BatchTask(operator, setup, call)
    return SpoutTask(operator, setup, call)


def check_methods(kind: type[Operator]) -> list[str]:
    """Gives the names of the `async` methods, and refuses generators.

    Calling a generator would run none of it, and ack the input all the same.
    """
    generator, coroutine, async_generator = 0x20, 0x80, 0x200
    names = ("open", "process", "process_batch", "timer", "tick", "flush", "finish", "next")
    awaited = []
    for name in (*names, "resume", "ack", "fail"):
        code = getattr(getattr(kind, name, None), "__code__", None)
        if code and code.co_flags & (generator | async_generator):
            raise TypeError(f"`{kind.__name__}.{name}` cannot use `yield`; call `out.emit`")
        if code and code.co_flags & coroutine:
            awaited.append(name)
    return awaited
