name: windows
spouts:
  rows:
    use: file
    with: { path: in.csv, header: false, time_format: unix, per_second: 100 }
    emits: { at: time, key: string, n: int, x: float }
    event_time: { field: at, lag: 1s }
bolts:
  sliding:
    use: window
    inputs: &keyed [{ from: rows, grouping: fields, by: [key] }]
    with:
      size: 4s
      slide: 2s
      aggregates: &all
        count: count()
        sum: sum(n)
        avg: avg(x)
        min: min(x)
        max: max(key)
        median: median(n)
        stddev: stddev(x)
        first: first(n)
        last: last(n)
        collect: collect(n)
  daily:
    use: window
    inputs: *keyed
    tick: 1h
    with: { size: 1d, timezone: Europe/Oslo, output: update, aggregates: *all }
  sessions: { use: window, inputs: *keyed, with: { gap: 3s, aggregates: *all } }
  counted: { use: window, inputs: *keyed, with: { size: 3, slide: 2, aggregates: *all } }
  every:
    code: ../../../guests/bolts.rs:Every
    stateful: true
    inputs: [{ from: rows, grouping: global }]
    emits: [due]
  save:
    use: file
    with: { path: out.jsonl, if_exists: replace }
    inputs: [sliding, sliding.late, daily, sessions, counted, every]
