import asyncio
from datetime import timedelta

import pytest
from gale import BatchBolt, Bolt, Next, Retry, Spout, http
from gale.testing import BoltHarness, SpoutHarness, serve_http


class Join(Bolt):
    def open(self, context):
        self.left = []

    def process(self, tup, out):
        if tup.source == "left":
            self.left.append(out.hold(tup))
            return
        other = self.left.pop()
        out.to("pairs").direct(1).anchored(other).emit(other["n"], tup["n"])
        out.ack(other)
        if tup["n"] < 0:
            raise SystemExit("negative")


def test_a_join_anchors_to_both_sides_and_an_error_fails_what_it_had_acked():
    inputs, streams = {"left": ["n"], "right.side": ["n"]}, {"pairs": ["a", "b"]}
    join = BoltHarness(Join, inputs=inputs, streams=streams, direct={"pairs": 2})
    assert join.process(1).held == [0]
    joined = join.process_from("right.side", n=2)
    [pair] = joined.emitted
    assert (pair.values, pair.anchors, pair.task, joined.acked) == ((1, 2), [0, 1], 1, [0, 1])

    join.process(3)
    failed = join.process_from("right.side", -1)
    assert (sorted(failed.failed), failed.acked, failed.emitted) == ([2, 3], [], [])
    assert failed.failed[3].startswith("SystemExit: negative\n  at ")


class Upload(BatchBolt):
    batch_size = 2

    def process_batch(self, batch, out):
        try:
            response = http.post("http://store", params={"q": "a&b"}, json=[n for (n,) in batch])
        except http.HttpError as error:
            raise Retry(error) from error
        out.emit(response.json()["stored"])


def test_a_batch_is_kept_until_its_service_answers():
    upload = BoltHarness(Upload, input=["n"], emits=["stored"])
    assert upload.process(1).wake == timedelta(milliseconds=100)
    assert "serve_http" in upload.process(2).retry

    def store(request):
        assert (request.url, request.body) == ("http://store?q=a%26b", "[1, 2]")
        return http.Response(200, b'{"stored": 2}')

    with serve_http(store):
        woken = upload.wake()
    assert (woken.rows, woken.emitted[0].anchors, woken.acked) == ([(2,)], [0, 1], [0, 1])


class Countdown(Spout):
    def resume(self, saved):
        self.n = saved["n"]

    def positions(self):
        return {"n": self.n}

    def next(self, out):
        self.n -= 1
        out.with_id(self.n).emit(self.n)
        return {2: timedelta(seconds=1), 1: True, 0: Next.ENDED}.get(self.n)


def test_a_spout_says_when_to_ask_again():
    spout = SpoutHarness(Countdown, emits=["n"])
    spout.resume({"n": 4})
    first = spout.poll(10)
    assert [tup.id for tup in first.emitted] == [3, 2]
    assert (first.next, first.positions) == (timedelta(seconds=1), {"n": 2})
    assert "must return a `Next`" in spout.poll().error
    assert spout.poll().next is Next.ENDED


def test_a_method_that_yields_is_refused_since_none_of_it_would_run():
    class Yields(Bolt):
        def process(self, tup, out):
            yield tup

    with pytest.raises(TypeError, match="cannot use `yield`"):
        BoltHarness(Yields)


def test_a_missing_option_is_named():
    class Needs(Join):
        def open(self, context):
            self.limit = context.options["limit"]

    assert BoltHarness(Needs, options={"limit": 3}).bolt.limit == 3
    with pytest.raises(KeyError, match="option `limit` is missing from `with`"):
        BoltHarness(Needs)


def test_an_async_method_runs_to_its_end_and_what_it_leaves_behind_never_emits():
    class Gathers(Bolt):
        async def process(self, tup, out):
            async def ask(name, seconds):
                await asyncio.sleep(seconds)
                out.emit((await http.get_async(f"http://a.test/{name}")).text)

            self.forgotten = asyncio.create_task(ask("forgotten", 0.5))
            await asyncio.gather(ask("slow", 0.3 * tup["n"]), ask("quick", 0))

    with serve_http(lambda request: http.Response(200, request.url[14:].encode())):
        bolt = BoltHarness(Gathers, inputs={"in": ["n"]}, emits=["name"])
        for _ in range(2):
            assert [it.values for it in bolt.process(1).emitted] == [("quick",), ("slow",)]
