"""Checks what compared.yaml and words.yaml wrote. The arguments are the trips, zones and text."""

import json
import math
import sys
from pathlib import Path

import duckdb

trips, zones, text = sys.argv[1:]
db = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
db.execute("set TimeZone = 'UTC'")
db.execute(
    """create table trips as
    select epoch(tpep_pickup_datetime::timestamptz)::bigint s,
        epoch(tpep_dropoff_datetime::timestamptz)::bigint e, PULocationID::int origin,
        DOLocationID::int goal, fare_amount::double fare, tip_amount::double tip, color
    from read_csv(?, all_varchar = true)""",
    [trips],
)
db.execute("create table zones as from read_csv(?)", [zones])
db.execute(
    """create table words as
    select unnest(regexp_extract_all(lower(content), '[a-z]+')) word from read_text(?)""",
    [text],
)

PAIR = "select coalesce(l.goal, r.origin), l.e, r.s, l.fare + r.fare from trips l"
QUERIES = {
    "select": """
        select origin, tip / fare, e - s, hour(timezone('America/New_York', to_timestamp(s))),
            if(fare > 20, 'long ', 'short ') || upper(color)[1:2]
        from trips where tip > fare * 0.2::double and (color = 'green' or origin % 2 = 0)
            and coalesce(goal not in (1, 161), true)""",
    "inner": f"{PAIR} join trips r on l.goal = r.origin and abs(r.s - l.e) <= 300",
    "full": f"""{PAIR} full join trips r
        on l.goal = r.origin and r.s between l.e and l.e + 600 and l.color = r.color""",
    "as-of": """select l.goal, l.e, coalesce(r.s, -1) from trips l
        asof left join trips r on l.goal = r.origin and l.e >= r.s""",
    "aggregates": """
        select origin, count(distinct timezone('America/New_York', to_timestamp(s))::date),
            count(distinct strftime(to_timestamp(s), '%G-%V')) filter (tip > 0),
            sum(round((fare + tip) * 100)::bigint) filter (color = 'yellow'),
            max_by(goal, (e - s) * 1000 + goal), min_by(goal, s * 1000 + goal)
        from trips group by origin""",
    "over": """select origin, s, count(*) over w, min(s) over w, lag(s) over w from trips
        window w as (partition by origin order by s rows 2 preceding)""",
    "lookup": "select s, goal, zone, borough from trips left join zones on goal = LocationID",
}


def read(name):
    return [json.loads(line) for line in Path(f"{name}.jsonl").read_text().splitlines()]


def check_top(found, values, k):
    counts = dict(db.execute(f"select v, count(*) from ({values}) t(v) group by v").fetchall())
    counts.pop(None, None)
    bound = 0 if len(counts) < 0.75 * 1024 else 3.5 / 1024 * sum(counts.values())
    assert len(found) == k
    for it in found:
        assert it["count"] <= counts.pop(it["value"]) <= it["count"] + it["error"], it
        assert it["error"] <= bound, (it, bound)
    assert max(counts.values()) <= found[-1]["count"] + bound
    print(f"top_k of `{values}`: an error of {found[0]['error']}, and {bound:.0f} allowed")


def check_distinct(found, values):
    [(exact,)] = db.execute(f"select count(distinct v) from ({values}) t(v)").fetchall()
    assert math.isclose(found, exact, rel_tol=0.05), (found, exact)
    print(f"approx_distinct of `{values}`: {found} for {exact}")


for name, query in QUERIES.items():
    found = sorted((tuple(row.values()) for row in read(name)), key=repr)
    expected = sorted(db.execute(query).fetchall(), key=repr)
    assert len(found) == len(expected) > 100, (name, len(found), len(expected))
    for ours, theirs in zip(found, expected, strict=True):
        assert ours == theirs, (name, ours, theirs)
    print(f"{name}: {len(found)} rows agree")

assert sorted(row["color"] for row in read("sketches")) == ["green", "yellow"]
for row in read("sketches"):
    own = f"from trips where color = '{row['color']}'"
    check_top(row["zones"], f"select origin {own}", 10)
    check_top(row["fares"], f"select fare {own}", 10)
    check_distinct(row["times"], f"select s {own}")
    ranks = f"select avg((fare < $1)::int), avg((fare <= $1)::int) {own}"
    [(below, up_to)] = db.execute(ranks, [row["tail"]]).fetchall()
    # The sketch is random, and leaves the manual's bound once in 100 runs. This is twice that.
    assert below - 0.0266 <= 0.9 <= up_to + 0.0266, (below, up_to)

[row] = read("words")
check_top(row["top"], "from words", 20)
check_distinct(row["different"], "from words")
