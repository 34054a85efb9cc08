from gale import Bolt, Output, Tuple


class Split(Bolt):
    def process(self, tup: Tuple, out: Output) -> None:
        for word in tup["line"].split():
            out.emit(word=word)
