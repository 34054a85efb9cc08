"""Write Gale bolts and spouts in Python.

    from gale import Bolt

    class Split(Bolt):
        def process(self, tup, out):
            for word in tup["line"].split():
                out.emit(word=word)

`gale.http` makes requests, and `gale.testing` runs a bolt or a spout under pytest or unittest.
`print` and `logging` go to Gale's log.
"""

from ._context import Context
from ._errors import Reject, Retry, StateError
from ._operators import BatchBolt, Bolt, Next, Spout
from ._output import Emitter, Output
from ._state import ListState, MapState, State, ValueState
from ._tuple import Tuple
from ._values import DistantTime

__all__ = [
    "BatchBolt",
    "Bolt",
    "Context",
    "DistantTime",
    "Emitter",
    "ListState",
    "MapState",
    "Next",
    "Output",
    "Reject",
    "Retry",
    "Spout",
    "State",
    "StateError",
    "Tuple",
    "ValueState",
]
