from typing import Any

from ._call import Call
from ._state import State


class _Options(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise KeyError(f"option `{name}` is missing from `with`")


class Context:
    """Where a task stands in its topology."""

    def __init__(self, setup: dict[str, Any], call: Call) -> None:
        self.topology: str = setup["topology"]
        self.component: str = setup["component"]
        self.task: int = setup["task"]
        """This task's index within its component, from 0."""
        self.tasks: int = setup["tasks"]
        self.options: dict[str, Any] = _Options(setup["options"] or {})
        """The component's `with`."""
        self.state = State(call, is_shared=False)
        """The state of the key being processed, for a `stateful` bolt."""
        self.shared = State(call, is_shared=True)
        """What all its tasks share, which only the input with `all` grouping can change."""
        self._direct_tasks: dict[str, int | None] = {
            stream["name"]: stream["direct_tasks"] for stream in setup["streams"]
        }

    def direct_tasks(self, stream: str = "default") -> int | None:
        """How many tasks a direct emit can choose from; None if no bolt reads it with `direct`."""
        return self._direct_tasks.get(stream)
