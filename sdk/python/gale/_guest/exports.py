"""The component's exports."""

import gc
from typing import Any

from wit_world import exports
from wit_world.exports import operator as wit

from .._codes import DONE, FAILED, OPEN
from .._errors import explain
from .._operators import Spout
from .._tasks import Task, open_task
from .._values import dumps, loads
from . import host
from .load import Project, load


def exports_of(project: Project) -> type[exports.Operator]:
    kinds = load(project)
    # The collector then never touches the snapshot, so tasks go on sharing its pages.
    gc.collect()
    gc.freeze()

    class Operator(exports.Operator):
        task: Task[Any]

        def describe(self) -> wit.Manifest:
            entries = [
                wit.Entry(name, wit.Role.SPOUT if issubclass(kind, Spout) else wit.Role.BOLT)
                for name, kind in kinds.items()
            ]
            return wit.Manifest(wit.Encoding.JSON, entries, ["decimal"])

        def call(self, event: wit.Payload, rows: wit.Payload) -> wit.Reply:
            message = loads(_text(event))
            if message[0] == OPEN:
                actions, emitted = dumps([_open(message[1])]), ""
            else:
                actions, emitted = Operator.task.call(message, _text(rows))
            # As text, because componentize-py leaks the bytes that it sends.
            return wit.Reply(wit.Payload_Text(actions), wit.Payload_Text(emitted))

    def _open(setup: dict[str, Any]) -> tuple[int, object]:
        try:
            host.connect()
            Operator.task = open_task(kinds[setup["operator"]], setup, host.ask_state)
        except BaseException as error:
            return (FAILED, explain(error))
        return (DONE, 0)

    return Operator


def _text(payload: wit.Payload) -> str:
    return payload.value if isinstance(payload.value, str) else payload.value.decode()
