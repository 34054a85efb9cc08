import unittest

from bolts import Count, Split
from gale.testing import BoltHarness


class BoltsTest(unittest.TestCase):
    def test_a_line_is_split_into_words(self):
        split = BoltHarness(Split, input=["line"], emits=["word"])
        self.assertEqual(split.process("to be").rows, [("to",), ("be",)])

    def test_a_tick_emits_what_changed(self):
        count = BoltHarness(Count, input=["word"], emits=["word", "count"])
        count.process("be")
        count.process("be")
        self.assertEqual(count.tick().rows, [("be", 2)])
        self.assertEqual(count.tick().rows, [])
