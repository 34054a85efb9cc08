"""What a user subclasses. Each task has an instance of its own, made with no arguments.

When a method raises, whatever it emitted is dropped. The instance is kept.
"""

import enum
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from ._context import Context
from ._output import Output
from ._tuple import Tuple


class _Opened:
    def open(self, context: Context) -> None:
        """Runs first, and again on a fresh instance after a crash."""


class _Reading(_Opened):
    def tick(self, out: Output) -> None:
        """Runs as often as the component's `tick` says."""

    def finish(self, out: Output) -> None:
        """The input has ended for good. It follows a last flush, and does not run on Ctrl-C."""


class Bolt(_Reading, ABC):
    """A step that reads tuples."""

    @abstractmethod
    def process(self, tup: Tuple, out: Output) -> Awaitable[None] | None:
        """What this emits is anchored to `tup`, which is acked on return unless it was held."""

    def timer(self, tup: Tuple, out: Output) -> None:
        """Runs in place of `process` for a timer that is due, with its key's state.

        `tup` has the fields of the key, `due` and `is_event_time`.
        """
        raise NotImplementedError("a timer is due, but the bolt has no `timer` method")

    def flush(self, out: Output) -> None:
        """No more input is coming for now: settle every held tuple."""


class BatchBolt(_Reading, ABC):
    """A bolt that gets its inputs in batches.

    A batch is due when it has `batch_size` inputs, when the first has waited for `batch_wait`, and
    at a flush. Set either in the class or in `open`.
    """

    batch_size: int = 100
    batch_wait: timedelta = timedelta(milliseconds=100)

    @abstractmethod
    def process_batch(self, batch: Sequence[Tuple], out: Output) -> Awaitable[None] | None:
        """What this emits is anchored to the whole batch, unless the emit names its anchors.

        Returning acks each input that was not settled otherwise. After `Retry` the same batch
        comes again. After any other exception each input comes as a batch of its own, to find the
        guilty.
        """


class Next(enum.Enum):
    """What a spout expects of its next call."""

    MORE = enum.auto()
    """There may be more at once."""
    IDLE = enum.auto()
    """There is nothing now. Gale asks again soon, and then less often."""
    ENDED = enum.auto()
    """There will be no more, unless a tuple fails."""


class Spout(_Opened, ABC):
    """A source of tuples."""

    @abstractmethod
    def next(self, out: Output) -> Next | timedelta | None:
        """Emits a tuple, or a few. It is called only while the topology has room.

        A `timedelta` says that there is nothing until then, and None is `Next.MORE`.
        """

    def resume(self, saved: Mapping[str, Any]) -> None:
        """Runs before the first `next`, with the saved positions of all the component's splits."""

    def positions(self) -> Mapping[str, object]:
        """Where this task's splits stand now.

        Gale saves that once all that was emitted before it is settled. Under `replay: spout`, do
        not pass a failed tuple that has yet to be sent again.
        """
        return {}

    def ack(self, id: int) -> None:
        """The tuple emitted with this id has been dealt with in full."""

    def fail(self, id: int) -> None:
        """The tuple with this id failed. Called only under `replay: spout`."""
