"""Checks out.jsonl and late.jsonl against DuckDB. The arguments are those of `--set`."""

import json
import math
import sys
from datetime import datetime
from pathlib import Path

import duckdb

given = dict(argument.split("=", 1) for argument in sys.argv[1:])
lag, size, slide, gap = (given.get(it, "0s")[:-1] for it in ("lag", "size", "slide", "gap"))
key, at, value = given["key"], given["at"], given["value"]

db = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
db.execute("set TimeZone = 'UTC'")
db.execute("create table file as from read_csv(?, all_varchar = true)", [given["input"]])
has_key = key in db.table("file").columns
db.execute(f"""
    create table rows as
    select rowid n, {key if has_key else "null"} k, epoch({at}::timestamptz)::bigint t,
        {value}::double v,
        max(t) over (order by n rows between unbounded preceding and 1 preceding)
            - {"null" if given["lag"] == "all" else lag} watermark
    from file""")

if "gap" in given:
    late = "select k, t, n from rows where t < watermark"
    members = f"""
        with steps as (
            select *, coalesce(t - lag(t) over (partition by k order by t, n) >= {gap}, true) begins
            from rows anti join late using (n)),
        sessions as (select *, sum(begins::int) over (partition by k order by t, n) id from steps)
        select *, min(t) over one s, max(t) over one + {gap} e
        from sessions window one as (partition by k, id)"""
else:
    if "timezone" in given:
        day = f"date_trunc('day', timezone('{given['timezone']}', to_timestamp(t)))"
        start, end = (
            f"epoch(timezone('{given['timezone']}', {day} + interval {days} day))::bigint"
            for days in (0, 1)
        )
        spread = f"select *, {start} s, {end} e from rows"
    else:
        spread = f"""
            select *, (t // {slide} - back) * {slide} s, s + {size} e
            from rows, range({size} // {slide} + 1) steps(back) where t < e"""
    late = f"select distinct k, t, n from ({spread}) where e <= watermark"
    members = f"from ({spread}) anti join late using (n)"

db.execute(f"create table late as {late}")
expected = db.execute(f"""
    select k, s, e, count(*), count(v), sum(v), min(v), max(v), avg(v), median(v),
        quantile_cont(v, 0.9), stddev_samp(v),
        first(v order by t, n) filter (v is not null), last(v order by t, n) filter (v is not null),
        coalesce(list(v order by t, n) filter (v is not null), [])
    from ({members}) group by k, s, e""").fetchall()


def read(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def second(text):
    return int(datetime.fromisoformat(text).timestamp())


def is_same(a, b):
    return math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-9) if isinstance(a, float) else a == b


def in_order(rows):
    return sorted(rows, key=lambda row: (str(row[0]), row[1]))


rows = [row.values() for row in read("out.jsonl")]
found = [(k, second(start), second(end), *rest) for k, start, end, *rest in rows]
assert len(found) == len(expected) > 0, (len(found), len(expected))
for ours, theirs in zip(in_order(found), in_order(expected), strict=True):
    assert all(is_same(a, b) for a, b in zip(ours, theirs, strict=True)), (ours, theirs)

found_late = [(row[key], second(row[at])) for row in read("late.jsonl")]
assert in_order(found_late) == in_order(db.execute("select k, t from late").fetchall())
print(f"{len(found)} windows and {len(found_late)} late tuples agree")
