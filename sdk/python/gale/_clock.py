"""When a call should hand back what it has, so that ticks and acks keep flowing."""

from time import monotonic

_CALL_SECONDS = 0.02
_CALL_ROWS = 32_768

STEPS_PER_LOOK = 16
"""Reading the clock leaves the sandbox, so it is done only this often, and after a request."""


class Clock:
    def __init__(self) -> None:
        self.has_waited = False
        self._deadline = 0.0

    def start(self) -> None:
        self._deadline = monotonic() + _CALL_SECONDS

    def is_up(self, rows: int) -> bool:
        self.has_waited = False
        return rows > _CALL_ROWS or monotonic() > self._deadline


clock = Clock()
