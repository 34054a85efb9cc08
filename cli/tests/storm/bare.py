#!/usr/bin/env python3
"""Components that speak multilang with no library, in the ways of storm.py and storm.js."""

import collections
import json
import sys
import time

commands = collections.deque()


def send(**message):
    print(json.dumps(message), "end", sep="\n", flush=True)


def read():
    lines = []
    while (line := sys.stdin.readline()) != "end\n":
        if not line:
            raise EOFError
        lines.append(line)
    return json.loads("".join(lines))


def next_command():
    return commands.popleft() if commands else read()


def emit(**message):
    """Waits for the task ids, which come unless they are declined."""
    send(command="emit", **message)
    while not isinstance(answer := read(), list):
        commands.append(answer)
    return answer


def tuples():
    while True:
        tup = next_command()
        if tup["stream"] == "__heartbeat":
            send(command="sync")
        else:
            yield tup


def literal():
    """Each line is the keys of an emit, in Python's JSON."""
    for tup in tuples():
        emit(**{"anchors": [tup["id"]], **json.loads(tup["tuple"][0])})
        send(command="ack", id=tup["id"])


def raw():
    """Each line is written as it is, with Python's escapes and with the input's id for `ID`."""
    for tup in tuples():
        text = tup["tuple"][0].replace("ID", tup["id"]).encode().decode("unicode_escape")
        sys.stdout.buffer.write(text.encode("latin-1"))
        sys.stdout.buffer.flush()
        if "need_task_ids" not in text:
            while not isinstance(answer := read(), list):
                commands.append(answer)
        send(command="ack", id=tup["id"])


def verbatim():
    """Emits the very text of each tuple, so that Python rounds no number."""
    for line in sys.stdin:
        if '"__heartbeat"' in line:
            send(command="sync")
        elif line != "end\n":
            print('{"command": "emit", "need_task_ids": false,', line[1:-2] + ', "task": 0}\nend')
            send(command="ack", id=json.loads(line)["id"])


def total():
    """Emits as it starts, and again when its input has closed."""
    emit(tuple=["start", sys.argv[2:]])
    count = 0
    try:
        for tup in tuples():
            count += 1
            send(command="ack", id=tup["id"])
    except EOFError:
        send(command="emit", tuple=["end", count], need_task_ids=False)


def late():
    """A spout that emits only after each `sync`."""
    for number in range(5):
        next_command()
        send(command="sync")
        time.sleep(0.02)
        emit(tuple=[number])


if __name__ == "__main__":
    open(read()["pidDir"] + "/1", "w").close()
    send(pid=1)
    globals()[sys.argv[1]]()
