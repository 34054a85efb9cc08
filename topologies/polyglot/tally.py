"""Emits each distinct word of a line, with how many times it is there."""

from collections import Counter

from gale import Bolt, Output, Tuple


class Tally(Bolt):
    def process(self, tup: Tuple, out: Output) -> None:
        for word, times in Counter(tup["words"]).items():
            out.emit(word=word, times=times)
