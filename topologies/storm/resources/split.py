"""Emits each word of a line."""

from pystorm import Bolt


class Split(Bolt):
    def process(self, tup):
        for word in tup.values.line.split():
            self.emit([word])


if __name__ == "__main__":
    Split().run()
