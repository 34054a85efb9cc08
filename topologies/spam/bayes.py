"""Multinomial Naive Bayes with add-one smoothing, whose counts are shared state."""

from collections import Counter
from math import log

from gale import Bolt, Context, Output, Reject, Tuple

# Every count is a pair, in this order.
LABELS = ("ham", "spam")


class Filter(Bolt):
    def open(self, context: Context) -> None:
        self.messages = context.shared.value("messages")
        self.lengths = context.shared.value("lengths")
        self.words = context.shared.map("words")
        self.task = context.task

    def process(self, tup: Tuple, out: Output) -> None:
        words: Counter[str] = Counter(tup["words"])
        known = {word: counts for word in words if (counts := self.words.get(word))}
        if tup.source == "messages":
            out.emit(self.judge(words, known), sum(self.messages.get([0, 0])), tup["text"])
            return
        if tup["label"] not in LABELS:
            raise Reject(f"a label is `ham` or `spam`, not {tup['label']!r}")
        # All tasks have the same model, so one marks it for all.
        if self.task == 0:
            out.to("marks").emit(int(self.judge(words, known) == tup["label"]))
        self.learn(words, known, LABELS.index(tup["label"]))

    def judge(self, words: Counter[str], known: dict[str, list[int]]) -> str:
        """Words that were never seen say nothing, and a tie is ham."""
        lengths, vocabulary = self.lengths.get([0, 0]), len(self.words)
        scores = [log(count + 1) for count in self.messages.get([0, 0])]
        for word, counts in known.items():
            for label, count in enumerate(counts):
                scores[label] += words[word] * log((count + 1) / (lengths[label] + vocabulary))
        return "spam" if scores[1] > scores[0] else "ham"

    def learn(self, words: Counter[str], known: dict[str, list[int]], label: int) -> None:
        def plus(pair: list[int], more: int) -> list[int]:
            pair[label] += more
            return pair

        self.messages.set(plus(self.messages.get([0, 0]), 1))
        self.lengths.set(plus(self.lengths.get([0, 0]), words.total()))
        for word, times in words.items():
            self.words[word] = plus(known.get(word, [0, 0]), times)
