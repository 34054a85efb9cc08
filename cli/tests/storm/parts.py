"""Components that use pystorm. The first argument names the one to run."""

import collections
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pystorm


class Split(pystorm.Bolt):
    def process(self, tup):
        for word in tup.values.line.split():
            self.emit([word])


class Count(pystorm.Bolt):
    def initialize(self, conf, context):
        self.counts = collections.Counter()

    def process(self, tup):
        self.counts[tup.values.word] += 1

    def process_tick(self, tup):
        for word, count in self.counts.items():
            self.emit([word, count])


class Batches(pystorm.BatchingBolt):
    def process_batch(self, key, tups):
        self.emit([len(tups)])


class Tickless(pystorm.TicklessBatchingBolt):
    secs_between_batches = 0.1

    def process_batch(self, key, tups):
        self.emit([len(tups)])


class Router(pystorm.Bolt):
    """Sends each line on by key, and directly to the last task of the component that it names."""

    def process(self, tup):
        line, names = tup.values.line, self.context["task->component"]
        chosen = max(int(task) for task, name in names.items() if name == line)
        told = self.emit([line], need_task_ids=True)
        self.emit([line], stream="picked", direct_task=chosen)
        seen = {"conf": self.storm_conf, "context": self.context, "sender": tup.task}
        self.emit([line, told, seen], stream="report")


class Stamp(pystorm.Bolt):
    def process(self, tup):
        self.emit([tup.values[0], self.task_id])


class Mean(pystorm.Bolt):
    def process(self, tup):
        import numpy

        self.emit([float(numpy.array(tup.values.line.split(), dtype=float).mean())])


class Broken(pystorm.Bolt):
    def initialize(self, conf, context):
        raise LookupError("no such model")


class Obey(pystorm.Bolt):
    """Does what each line says, and then passes it on."""

    def process(self, tup):
        order, *args = tup.values.line.split()
        if order == "once":
            marker = Path(self.storm_conf["gale.data.folder"], "-".join(args) + ".done")
            order, *args = ["pass"] if marker.exists() else args
            marker.touch()
        if hasattr(self, f"do_{order}"):
            getattr(self, f"do_{order}")(*args)
        self.emit([tup.values.line, self.pid])

    def do_raise(self):
        raise ValueError("as ordered")

    def do_exit(self):
        print("out of luck", file=sys.stderr, flush=True)
        os._exit(3)

    def do_die(self):
        os.kill(self.pid, signal.SIGKILL)

    def do_print(self, *words):
        os.write(1, " ".join(words).encode().decode("unicode_escape").encode("latin-1"))

    def do_garble(self):
        os.write(1, b'{"command": "emit", "tuple": [\nend\n')

    def do_hang(self):
        print("waiting for a lock", file=sys.stderr, flush=True)
        time.sleep(3600)

    def do_flood(self, lines):
        for _ in range(int(lines)):
            print("noise " * 100, file=sys.stderr)

    def do_nap(self):
        time.sleep(0.5)

    def do_toil(self, seconds):
        for _ in range(int(seconds) * 2):
            time.sleep(0.5)
            self.log("still at it")

    def do_many(self, count):
        for _ in range(int(count)):
            self.emit(["x" * 1000, 0])

    def do_report(self):
        self.log("a warning", level="warn")
        self.report_metric("widgets", 7)

    def do_read(self, name):
        self.emit([Path(name).read_text(), 0])

    def do_env(self):
        self.emit([json.dumps(dict(os.environ)), 0])

    def do_dig_in(self):
        """Starts a grandchild. Neither it nor this process reads its input or heeds SIGTERM."""
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        grandchild = subprocess.Popen(["sleep", "3600"])
        record = {"pids": [self.pid, grandchild.pid], "folder": os.getcwd()}
        Path(self.storm_conf["gale.data.folder"], "dug-in.json").write_text(json.dumps(record))
        self.log("has dug in")
        time.sleep(3600)


class Forgiving(Obey):
    exit_on_exception = False


class Orders(pystorm.Spout):
    """Emits its `lines` under its `ids`, replays those that fail, and keeps a journal."""

    def initialize(self, conf, context):
        self.lines = dict(zip(map(json.dumps, conf["ids"]), conf["lines"], strict=True))
        self.left = collections.deque(conf["ids"])
        self.journal = Path(conf["gale.data.folder"], "journal.jsonl")

    def note(self, event, key=None):
        with self.journal.open("a") as journal:
            print(json.dumps({"event": event, "id": key}), file=journal)

    def next_tuple(self):
        if self.left:
            key = self.left.popleft()
            self.emit([self.lines[json.dumps(key)]], tup_id=key)

    def ack(self, key):
        self.note("ack", key)
        del self.lines[json.dumps(key)]
        if not self.lines:
            self.log("all are acked")

    def fail(self, key):
        self.note("fail", key)
        self.left.append(key)

    def activate(self):
        self.note("activate")

    def deactivate(self):
        self.note("deactivate")


class Stuck(pystorm.Spout):
    def next_tuple(self):
        time.sleep(3600)


class Hasty(pystorm.Spout):
    """Emits all its `tuples` in one turn, and exits without waiting to hear of them."""

    def next_tuple(self):
        for key, values in enumerate(self.storm_conf["tuples"]):
            self.emit(values, tup_id=key)
        marker = Path(self.storm_conf["gale.data.folder"], "crash")
        if marker.exists():
            marker.unlink()
            raise ConnectionError("the queue has gone")
        sys.exit(0)


if __name__ == "__main__":
    globals()[sys.argv[1]]().run()
