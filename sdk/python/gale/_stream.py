"""Checks each emit against the stream that it is for."""

import sys
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NoReturn, TypeVar

from . import _decimals
from ._values import MAX_INT, MIN_INT, escape

Row = tuple[Any, ...]
Result = TypeVar("Result")

_ABSENT = object()

# By declared type: when the value `v` needs no more checking or copying.
_IS_TEXT = "type({v}) is str and {v}.isascii()"
_IS_INT = f"type({{v}}) is int and {MIN_INT} <= {{v}} <= {MAX_INT}"
_IS_READY = {"any": f"{_IS_TEXT} or {_IS_INT}", "string": _IS_TEXT, "int": _IS_INT}
_TYPES = {"bool", "int", "float", "decimal", "string", "bytes", "time", "list", "map"}


class Stream:
    def __init__(self, index: int, described: dict[str, Any]) -> None:
        self.index = index
        self.name: str = described["name"]
        self.direct_tasks: int | None = described["direct_tasks"]
        self._is_read: bool = described["is_read"]
        self._fields: list[str] = [field["name"] for field in described["fields"]]
        self._types: list[str] = [field["type"] for field in described["fields"]]
        self.row_of = self.emitter(lambda row: row)

    def emitter(self, sink: Callable[[Row], Result]) -> Callable[..., Result]:
        """A function whose parameters are the fields, and which hands `sink` the checked row.

        It is generated, as a dataclass's methods are, because one that took `*args` and `**kwargs`
        would cost more than all the rest of a simple bolt.
        """
        slots = [f"v{place}" for place in range(len(self._fields))]
        row = "".join(f"{slot}, " for slot in slots)
        lines = [
            f"def emit({''.join(f'{slot}=absent, ' for slot in slots)}*more):",
            f"    if more: miscount({len(slots)} + len(more))",
        ]
        for place, (slot, holds) in enumerate(zip(slots, self._types, strict=True)):
            is_ready = _IS_READY.get(holds, "False").format(v=slot)
            lines.append(f"    if not ({is_ready}): {slot} = check({place}, {slot})")
        lines.append(f"    return sink(({row}))")
        scope: dict[str, Any] = {
            "absent": _ABSENT,
            "check": self._check,
            "miscount": self._miscount,
            "sink": sink,
        }
        exec(compile("\n".join(lines), "<gale emit>", "exec"), scope)
        # The fields' names are put in afterwards, so that they are never read as code.
        emit = scope["emit"]
        names = (*map(sys.intern, self._fields), "*more")
        emit.__code__ = emit.__code__.replace(co_varnames=names)
        emitter: Callable[..., Result] = emit
        return emitter

    def check_target(self, task: int | None) -> None:
        tasks = self.direct_tasks
        if task is None and tasks is not None:
            self._refuse("it is read with `direct`, so name a task")
        if task is not None and tasks is None and self._is_read:
            self._refuse("it names a task, but its readers do not use `direct`")
        if task is not None and not 0 <= task < (tasks or 2**32):
            self._refuse(f"there is no task {task}; its readers have {tasks}")

    def _check(self, place: int, value: object) -> Any:
        name, holds = self._fields[place], self._types[place]
        if value is _ABSENT:
            self._refuse(f"no value for `{name}`; the stream's fields are {self._listed()}")
        try:
            found, escaped = escape(_converted(value, holds))
        except (TypeError, ValueError) as error:
            self._refuse(f"field `{name}`: {error}")
        if holds in _TYPES and found not in (holds, "null") and (holds, found) != ("float", "int"):
            self._refuse(f"field `{name}`: expected {holds}, found {found}")
        return escaped

    def _miscount(self, count: int) -> NoReturn:
        if not self._fields:
            self._refuse("it has no fields; list them under `emits` in the topology")
        self._refuse(f"{count} values, but the stream's fields are {self._listed()}")

    def _listed(self) -> str:
        return f"[{', '.join(self._fields)}]"

    def _refuse(self, why: str) -> NoReturn:
        raise ValueError(f"cannot emit on stream `{self.name}`: {why}") from None


def _converted(value: object, holds: str) -> object:
    """A number as the type that its field is declared to hold."""
    if holds == "float" and isinstance(value, Decimal):
        return _decimals.to_float(value)
    if holds == "decimal" and isinstance(value, Decimal | int) and not isinstance(value, bool):
        return _decimals.for_field(value)
    return value
