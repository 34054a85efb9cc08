from collections import Counter

from gale import Bolt, Output, Tuple


class Split(Bolt):
    """Emits each word of a line."""

    def process(self, tup: Tuple, out: Output) -> None:
        for word in tup["line"].split():
            out.emit(word=word)


class Count(Bolt):
    """Counts words, and emits the totals that have changed on each tick and at the end."""

    def __init__(self) -> None:
        self.totals: Counter[str] = Counter()
        self.changed: set[str] = set()

    def process(self, tup: Tuple, out: Output) -> None:
        word = tup["word"]
        self.totals[word] += 1
        self.changed.add(word)

    def tick(self, out: Output) -> None:
        self.flush(out)

    def flush(self, out: Output) -> None:
        for word in sorted(self.changed):
            out.emit(word=word, count=self.totals[word])
        self.changed.clear()
