"""Emits the lines of a file, and sends a line again if it fails."""

import sys
from pathlib import Path

from pystorm import ReliableSpout


class Lines(ReliableSpout):
    def initialize(self, conf, context):
        path = Path(conf.get("gale.data.folder", ""), conf["lines.path"])
        self.lines = enumerate(path.open(encoding="utf-8"))

    def next_tuple(self):
        number, line = next(self.lines, (None, None))
        if line is not None:
            self.emit([line.rstrip("\n")], tup_id=number)
        elif not self.unacked_tuples:
            # To Gale, this is the end of the input.
            sys.exit(0)


if __name__ == "__main__":
    Lines().run()
