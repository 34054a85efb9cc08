from datetime import datetime, timedelta, timezone

from gale import Bolt
from gale.testing import BoltHarness

MINUTE = timedelta(minutes=1)


class Keeper(Bolt):
    def open(self, context):
        self.state = context.state
        self.sum = context.state.value("sum")
        self.seen = context.state.list("seen", expiring=2 * MINUTE)
        self.factors = context.shared.map("factors")

    def process(self, tup, out):
        if tup.source == "rules" or tup["n"] == 0:
            self.factors[tup["name"]] = tup["n"]
            return
        self.sum.set(self.sum.get(0) + tup["n"] * self.factors.get(tup["name"], 1))
        self.seen.append(tup["n"])
        if len(self.seen) == 1:
            self.state.set_timer(datetime.now(timezone.utc) + MINUTE)
        if tup["n"] < 0:
            raise ValueError("negative")
        out.emit(self.sum.get(), list(self.seen))

    def timer(self, tup, out):
        out.emit(self.sum.get(), [tup["name"], *self.state.key])


def keeper(**state):
    inputs = {"numbers": ["name", "n"], "rules": ["name", "n"]}
    return BoltHarness(Keeper, inputs=inputs, emits=["sum", "seen"], **state)


def test_state_is_by_key_and_is_undone_and_expires():
    bolt = keeper(by=["name"], shared="rules")
    assert bolt.process("a", 2).rows == [(2, [2])]
    assert bolt.process("b", -1).failed
    assert bolt.process("a", -1).failed
    bolt.process_from("rules", "a", 10)
    assert bolt.process("a", 3).rows == [(32, [2, 3])]
    assert bolt.elapse(MINUTE / 2).rows == []
    assert bolt.elapse(MINUTE).rows == [(32, ["a", "a"])]
    assert bolt.elapse(MINUTE).rows == []
    assert bolt.process("a", 1).rows == [(42, [1])]


def test_state_out_of_its_place_is_an_error():
    assert "has no state" in keeper().process("a", 1).failed[0]
    assert "`all` grouping" in keeper(by=["name"]).process("a", 0).failed[0]
    assert "needs a key" in keeper(shared="rules").process("a", 1).failed[0]


def test_a_value_is_a_copy():
    class Meddler(Bolt):
        def open(self, context):
            self.kept = context.state.value("kept")

        def process(self, tup, out):
            mine = [1]
            self.kept.set(mine)
            mine.append(2)
            self.kept.get().append(3)
            out.emit(self.kept.get())

    assert BoltHarness(Meddler, input=["n"], by=[], emits=["kept"]).process(0).rows == [([1],)]


def test_the_watermark_fires_timers_in_event_time():
    class Silence(Bolt):
        def open(self, context):
            self.state, self.due = context.state, context.state.value("due")

        def process(self, tup, out):
            if old := self.due.get():
                self.state.cancel_event_timer(old)
            self.due.set(tup["at"] + 10 * MINUTE)
            self.state.set_event_timer(self.due.get())

        def timer(self, tup, out):
            out.emit(tup["name"], tup["is_event_time"])

    start = datetime(2020, 1, 1, tzinfo=timezone.utc)
    bolt = BoltHarness(Silence, input=["name", "at"], by=["name"], emits=["name", "is_event"])
    for name, minutes in [("a", 0), ("b", 1), ("a", 5)]:
        bolt.process(name, start + minutes * MINUTE)
    assert bolt.elapse(MINUTE).rows == bolt.watermark(start + 10 * MINUTE).rows == []
    assert bolt.watermark(start + 15 * MINUTE).rows == [("b", True), ("a", True)]
