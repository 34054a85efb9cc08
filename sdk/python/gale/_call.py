"""The keyed values that came with a call, and the way to the host for all other state."""

from collections.abc import Callable
from typing import Any

from ._errors import StateError
from ._values import dumps, escape, loads

Transport = Callable[[str], str]
Written = tuple[Any, Any, int | None]
"""A value, the same escaped, and its lifetime."""


class Call:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._given: list[list[Any]] = []
        self._written: dict[int, dict[str, Written]] = {}
        self._pending: dict[str, Written] = {}
        """What the running method has written."""
        self.input: int | None = None
        self.slot = -1

    def begin(self, values: list[list[Any]]) -> None:
        self._given = values

    def keep(self) -> None:
        """The running method has succeeded."""
        if self._pending:
            self._written.setdefault(self.slot, {}).update(self._pending)
            self._pending.clear()

    def end(self) -> list[Any]:
        """Gives what has been kept."""
        values = [
            part
            for slot, of_slot in self._written.items()
            for name, (_, escaped, lifetime) in of_slot.items()
            for part in (slot, name, escaped, lifetime)
        ]
        self._given, self._written, self._pending, self.input, self.slot = [], {}, {}, None, -1
        return values

    def get(self, name: str) -> Any:
        written = self._pending.get(name) or self._written.get(self.slot, {}).get(name)
        if written:
            value = written[0]
        else:
            given = self._given[self.slot]
            value = dict(zip(given[::2], given[1::2], strict=True)).get(name)
        # A copy, or a change to it would last until the end of the call, and no longer.
        return loads(dumps(escape(value)[1])) if isinstance(value, list | dict) else value

    def set(self, name: str, value: object, lifetime: int | None) -> None:
        escaped = escape(value)[1]
        self._pending[name] = (
            value if escaped is value else loads(dumps(escaped)),
            escaped,
            lifetime,
        )

    def request(self, code: int, is_shared: bool, *arguments: object) -> Any:
        message = [code, self.input, is_shared, *[escape(it)[1] for it in arguments]]
        is_refused, result = loads(self._transport(dumps(message)))
        if is_refused:
            raise StateError(result)
        return result
